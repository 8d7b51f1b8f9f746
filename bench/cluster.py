#!/usr/bin/env python3
"""Measure what a cluster and an object store cost, and check every answer.

    cluster.py --bin B workers --max-ratio 1.5 parquet       # two one-thread workers against the embedded run
    cluster.py --bin B latency --max-ratio 1.5 parquet       # MinIO with and without 50 ms added to each request
    cluster.py --bin B coordinator --max-mib 200 --scale 10 parquet -- --memory 512MiB

Options after -- go to the workers and to the embedded run. `latency` needs MinIO, which .ci/install installs.
"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from job import HERE, Job, Run, measure, prepared

sys.path.append(str(HERE.parent / "tests" / "system"))
from proxy import FaultProxy
from servers import clean_environment, free_port, run_minio

Runners = dict[str, Callable[[], Run]]


def embedded(binary: str, job: Job, flags: list[str], env: dict[str, str] | None = None) -> Run:
    return measure([binary, "diff", job.source, job.target, *job.options(), *flags], env)


def on_cluster(binary: str, job: Job, flags: list[str]) -> Run:
    """The coordinator's time and memory, with two one-thread workers and a staging folder."""
    address = f"127.0.0.1:{free_port()}"
    worker = [binary, "worker", "--coordinator", f"http://{address}", "--threads", "1", *flags]
    with tempfile.TemporaryDirectory() as staging, contextlib.ExitStack() as workers:
        for _ in range(2):
            workers.callback(workers.enter_context(subprocess.Popen(worker, stderr=subprocess.DEVNULL)).kill)
        tables = [job.source, job.target, *job.options()]
        return measure([binary, "coordinator", *tables, "--listen", address, "--staging", staging])


def on_minio(binary: str, job: Job, flags: list[str], servers: contextlib.ExitStack) -> Runners:
    """Embedded runs with both tables and staging on MinIO. Both pass through a proxy, so only the delay differs."""
    minio = servers.enter_context(run_minio(Path(servers.enter_context(tempfile.TemporaryDirectory()))))
    folder = Path(job.source).parent
    files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    # In another process, so that the upload's memory is not charged to the runs.
    with ProcessPoolExecutor(1) as uploader:
        bucket = f"s3://{uploader.submit(minio.bucket, files).result()}"
    remote = replace(job, source=f"{bucket}/{Path(job.source).name}", target=f"{bucket}/{Path(job.target).name}")

    def delayed(seconds: float) -> Run:
        with FaultProxy(minio.port, seconds) as proxy:
            env = clean_environment() | minio.env(url=proxy.url)
            return embedded(binary, remote, ["--staging", f"{bucket}/staging", *flags], env)

    return {"minio": lambda: delayed(0), "minio+50ms": lambda: delayed(0.05)}


def compare(job: Job, runners: Runners, args: argparse.Namespace) -> bool:
    """Prints each runner's medians, and holds the last runner to the limits."""
    runs: dict[str, list[Run]] = {name: [] for name in runners}
    for _ in range(args.runs):
        for name, runner in runners.items():
            runs[name].append(runner())
            job.check(name, runs[name][-1].printed)
    seconds = [statistics.median(run.seconds for run in done) for done in runs.values()]
    mib = [statistics.median(run.mib for run in done) for done in runs.values()]
    for n, (name, done) in enumerate(runs.items()):
        metrics = json.loads(done[-1].printed)["metrics"]
        moved = f"{metrics['bytes_read'] / 1e6:8.0f} MB read {metrics['bytes_staged'] / 1e6:8.0f} MB staged"
        print(f"{args.workload} x{args.scale:g}  {name:<13}{seconds[n]:8.2f} s {mib[n]:8.0f} MiB {moved}")
    ratio = seconds[-1] / seconds[0]
    if len(runs) > 1:
        print(f"{ratio:.2f}x the time (asked {args.max_ratio:g})")
    return bool(ratio <= args.max_ratio and mib[-1] <= args.max_mib)


def main() -> int:
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measurement", choices=["workers", "latency", "coordinator"])
    parser.add_argument("workload")
    parser.add_argument("--bin", required=True, help="a release build of shardiff")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--max-ratio", type=float, default=float("inf"))
    parser.add_argument("--max-mib", type=float, default=float("inf"), help="of the coordinator, on a cluster")
    args, flags = parser.parse_args(sys.argv[1:cut]), sys.argv[cut + 1 :]
    job = prepared(args.workload, args.scale)

    with contextlib.ExitStack() as servers:
        runners: Runners = {"coordinator": lambda: on_cluster(args.bin, job, flags)}
        if args.measurement == "workers":
            runners = {"embedded": lambda: embedded(args.bin, job, flags), **runners}
        elif args.measurement == "latency":
            runners = on_minio(args.bin, job, flags, servers)
        return 0 if compare(job, runners, args) else 1


if __name__ == "__main__":
    sys.exit(main())
