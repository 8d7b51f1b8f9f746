#!/usr/bin/env python3
"""Race shardiff against its peers on the same files, in one run, and check every answer.

    race.py --bin target/release/shardiff parquet csv    # medians, and the ratio to the best peer
    race.py --bin ... --scale 10 --peers none csv -- --memory 1GiB
    race.py --bin ... --save results.json all            # every workload; chart.py draws the results
    race.py --peers all wide                             # peers alone

workloads.py, run alone, lists the workloads. A peer that cannot do one is passed over.
Needs the packages in requirements.txt. Data is written once, under ~/.cache/shardiff-bench (25 GB for all).
"""

import argparse
import json
import statistics
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

from job import HERE, Run, measure, prepared
from peers import PEERS

Medians = dict[str, dict[str, float]]


def race(name: str, args: argparse.Namespace, flags: list[str]) -> Medians:
    """Each runner's median seconds and MiB. Runners take turns, so that a noisy moment hits them all."""
    job = prepared(name, args.scale)
    peers = [peer for peer in args.peers if peer in job.peers]
    runners = {peer: [sys.executable, str(HERE / "peers.py"), peer, json.dumps(asdict(job))] for peer in peers}
    if args.bin:
        runners["shardiff"] = [args.bin, "diff", job.source, job.target, *job.options(), *flags]
    runs: dict[str, list[Run]] = {runner: [] for runner in runners}
    for _ in range(args.runs):
        for runner, command in runners.items():
            runs[runner].append(measure(command))
            job.check(runner, runs[runner][-1].printed)
    return {
        runner: {"seconds": statistics.median(r.seconds for r in done), "mib": statistics.median(r.mib for r in done)}
        for runner, done in runs.items()
    }


def judge(name: str, medians: Medians, min_speedup: float, max_mib: float) -> bool:
    ours = medians["shardiff"]
    rivals = [figures["seconds"] for runner, figures in medians.items() if runner not in ("shardiff", "read-only")]
    speedup = min(rivals, default=float("inf")) / ours["seconds"]
    speed = f"{speedup:.2f}x the fastest peer (asked {min_speedup:g}), " if rivals else ""
    print(f"{name}: {speed}peak {ours['mib']:.0f} MiB (asked {max_mib:g})", flush=True)
    return speedup >= min_speedup and ours["mib"] <= max_mib


def peer_names(text: str) -> list[str]:
    names = {"all": list(PEERS), "none": []}.get(text, text.split(","))
    if not set(names) <= set(PEERS):
        raise argparse.ArgumentTypeError(f"the peers are {', '.join(PEERS)}")
    return names


def main() -> int:
    cut = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="+", help="their names, or all")
    parser.add_argument("--bin", help="a release build of shardiff")
    parser.add_argument(
        "--peers", type=peer_names, default="duckdb,polars,compara,read-only", help=f"all, none, or some of {[*PEERS]}"
    )
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--min-speedup", type=float, default=0)
    parser.add_argument("--max-mib", type=float, default=float("inf"))
    parser.add_argument("--save", type=Path, help="write the medians here, as JSON")
    args = parser.parse_args(sys.argv[1:cut])
    if args.workloads == ["all"]:
        args.workloads = subprocess.check_output([sys.executable, HERE / "workloads.py", "--names"], text=True).split()

    results: dict[str, Medians] = {}
    passed = True
    for name in args.workloads:
        results[name] = race(name, args, sys.argv[cut + 1 :])
        for runner, figures in results[name].items():
            print(
                f"{name} x{args.scale:g}  {runner:<11}{figures['seconds']:8.2f} s {figures['mib']:8.0f} MiB", flush=True
            )
        if args.bin:
            passed &= judge(name, results[name], args.min_speedup, args.max_mib)
        if args.save:
            args.save.write_text(json.dumps(results, indent=2) + "\n")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
