#!/usr/bin/env python3
"""Time the `parquet` workload as Delta and as Iceberg tables, and check every answer.

    lakehouse.py --bin target/release/shardiff tables    # each format against the plain files' time
    lakehouse.py --bin ... deletes                       # 1% of each side's rows deleted by position, in 256 MiB

The tables are metadata over hard links to the workload's files, made beside them and removed afterwards. Delta's
deletes are deletion vectors; Iceberg's are files of positions, and then version 3's vectors.
"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from job import HERE, Counts, Job, Run, measure, prepared, summary

sys.path.append(str(HERE.parent / "tests" / "system"))

WORKLOAD = "parquet"
KINDS = {"tables": ["delta", "iceberg"], "deletes": ["delta-vectors", "iceberg-positions", "iceberg-vectors"]}
# Streams of `tables.noise`, one for each side, so that the two lose different rows.
STREAMS = (210, 211)


def write_table(kind: str, file: Path, stream: int, folder: Path) -> str:
    """Makes a table of one Parquet file, and returns its folder."""
    import numpy as np
    import pyarrow.parquet as pq
    from deltalake import convert_to_deltalake
    from lake_deletes import IcebergDeletes, delta_adds, delta_delete
    from pyiceberg.catalog.sql import SqlCatalog

    from tables import noise

    table = folder / "bench" / file.stem
    table.mkdir(parents=True)
    (table / file.name).hardlink_to(file)
    rows = np.flatnonzero(noise(pq.read_table(file, columns=["id"])["id"].to_numpy(), stream, 100) == 0).tolist()
    if kind.startswith("delta"):
        convert_to_deltalake(table)
    else:
        catalog = SqlCatalog("bench", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
        catalog.create_namespace_if_not_exists("bench")
        catalog.create_table(("bench", file.stem), pq.read_schema(file)).add_files([f"file://{table / file.name}"])
    if kind == "delta-vectors":
        delta_delete(table, delta_adds(table)[0], rows)
    elif kind in KINDS["deletes"]:
        iceberg = IcebergDeletes(table)
        (data,) = iceberg.data_files()
        iceberg.commit([iceberg.vector(data, rows) if kind == "iceberg-vectors" else iceberg.positions([(data, rows)])])
    return str(table)


def answer_after_deletes(job: Job) -> Counts:
    """Which rows are deleted or edited follows from their ids."""
    import numpy as np
    import pyarrow.parquet as pq

    from tables import noise
    from workloads import WORKLOADS

    stored = (pq.read_table(file, columns=["id"])["id"].to_numpy() for file in (job.source, job.target))
    source, target = (ids[noise(ids, stream, 100) != 0] for ids, stream in zip(stored, STREAMS, strict=True))
    return WORKLOADS[WORKLOAD].answer(source, np.intersect1d(source, target), np.setdiff1d(target, source))


def as_tables(job: Job, kind: str, folder: Path) -> Job:
    files = zip((job.source, job.target), STREAMS, strict=True)
    source, target = (write_table(kind, Path(file), stream, folder / kind) for file, stream in files)
    expected = answer_after_deletes(job) if kind in KINDS["deletes"] else job.expected
    return replace(job, source=source, target=target, expected=expected)


def take_turns(jobs: dict[str, Job], flags: list[str], args: argparse.Namespace) -> dict[str, Run]:
    """Each job's median time and highest memory."""
    done: dict[str, list[Run]] = {name: [] for name in jobs}
    for _ in range(args.runs):
        for name, job in jobs.items():
            done[name].append(measure([args.bin, "diff", job.source, job.target, *job.options(), *flags]))
            job.check(name, done[name][-1].printed)
    figures = {name: summary(runs) for name, runs in done.items()}
    for name, run in figures.items():
        print(f"{WORKLOAD} x{args.scale:g}  {name:<19}{run.seconds:8.2f} s {run.mib:8.0f} MiB", flush=True)
    return figures


def benchmark(name: str, plain: Job, args: argparse.Namespace) -> bool:
    with tempfile.TemporaryDirectory(dir=Path(plain.source).parent.parent) as folder:
        # A child's peak memory starts from its parent's size, so another process loads the writers.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as writer:
            jobs = {kind: writer.submit(as_tables, plain, kind, Path(folder)).result() for kind in KINDS[name]}
        flags = [f"--memory={args.max_mib}MiB"] if name == "deletes" else []
        files, *tables = take_turns({"plain files": plain} | jobs, flags, args).values()
    ratio, mib = max(run.seconds for run in tables) / files.seconds, max(run.mib for run in tables)
    if name == "deletes":
        print(f"deletes: peak {mib:.0f} MiB (asked at most {args.max_mib})")
        return bool(mib <= args.max_mib)
    print(f"tables: the slower takes {ratio:.2f} times the plain files' time (asked at most {args.max_ratio:g})")
    return bool(ratio <= args.max_ratio)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", required=True, type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--max-ratio", type=float, default=1.2, help="for `tables`")
    parser.add_argument("--max-mib", type=int, default=256, help="for `deletes`: the --memory given, and the limit")
    parser.add_argument("names", nargs="+", choices=KINDS)
    args = parser.parse_args()
    plain = prepared(WORKLOAD, args.scale)
    passed = [benchmark(name, plain, args) for name in args.names]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
