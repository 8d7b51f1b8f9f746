#!/usr/bin/env python3
"""Time shardiff on databases that this script starts and fills, and check every answer.

    databases.py --bin target/release/shardiff parquet   # PostgreSQL against Parquet, beside psql's own COPY
    databases.py --bin ... wide                          # PostgreSQL against MariaDB, in 512 MiB
    databases.py --bin ... inside                        # two tables of one PostgreSQL, inside it and streamed

Needs what .ci/install installs, and about 3 GB of temporary disk.
"""

import argparse
import dataclasses
import multiprocessing
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from job import HERE, Job, Run, measure, prepared, summary

sys.path.append(str(HERE.parent / "tests" / "system"))
from database_servers import Database, run_mariadb, run_postgres

SQL_TYPES = {"int64": "bigint", "int32": "int", "double": "float8", "bool": "boolean", "date32[day]": "date"}
ALLOWANCE = 1.3
MEMORY_MIB = 512


def fill(database: Database, file: str, table: str = "bench") -> None:
    """Makes a table of a Parquet file's rows."""
    import polars as pl
    import pyarrow.parquet as pq

    assert database.folder
    rows = database.folder / "rows.csv"
    pl.scan_parquet(file).sink_csv(rows, include_header=False, null_value="\\N")
    columns = ", ".join(f"{field.name} {SQL_TYPES.get(str(field.type), 'text')}" for field in pq.read_schema(file))
    if database.url.startswith("postgresql"):
        load = [f"copy {table} from '{rows}' (delimiter ',')", f"vacuum freeze analyze {table}", "checkpoint"]
    else:
        load = [f"load data infile '{rows}' into table {table} fields terminated by ','", f"analyze table {table}"]
    database.run(f"create table {table} ({columns})", *load)
    rows.unlink()


def take_turns(runners: dict[str, list[str]], job: Job, runs: int, timer: Callable[[list[str]], Run]) -> dict[str, Run]:
    """Each runner's median time and highest memory."""
    done: dict[str, list[Run]] = {name: [] for name in runners}
    for _ in range(runs):
        for name, command in runners.items():
            done[name].append(timer(command))
            if command[0] != "psql":
                job.check(name, done[name][-1].printed)
    figures = {name: summary(runs) for name, runs in done.items()}
    for name, run in figures.items():
        print(f"{name:32} {run.seconds:6.2f} s {run.mib:6.0f} MiB", flush=True)
    return figures


def against_parquet(args: argparse.Namespace, timer: Callable[[list[str]], Run]) -> bool:
    job = prepared("parquet", args.scale)
    with run_postgres("ssl=off", "DateStyle=ISO", "extra_float_digits=1", "max_wal_size=8GB") as postgres:
        fill(postgres, job.source)
        runners = {
            "psql's COPY to /dev/null": ["psql", "-X", postgres.url, "-c", "\\copy bench to /dev/null"],
            "Parquet against Parquet": [args.bin, "diff", job.source, job.target, *job.options()],
            "PostgreSQL against Parquet": [args.bin, "diff", postgres.url, job.target, "--source-table=bench"]
            + job.options(),
        }
        copy, files, ours = (run.seconds for run in take_turns(runners, job, args.runs, timer).values())
    print(f"parquet: {ours / (copy + files):.2f} times the first two together (asked at most {ALLOWANCE})")
    return ours <= ALLOWANCE * (copy + files)


def against_mariadb(args: argparse.Namespace, timer: Callable[[list[str]], Run]) -> bool:
    job = prepared("wide", args.scale)
    with run_postgres("max_wal_size=8GB") as postgres, run_mariadb("innodb-log-file-size=1G") as mariadb:
        fill(postgres, job.source)
        fill(mariadb, job.target)
        job = dataclasses.replace(job, source=postgres.url, target=mariadb.url)
        command = [args.bin, "diff", job.source, job.target, "--table=bench", f"--memory={MEMORY_MIB}MiB"]
        (ours,) = take_turns({"PostgreSQL against MariaDB": command + job.options()}, job, args.runs, timer).values()
    print(f"wide: peak {ours.mib:.0f} MiB (asked at most {MEMORY_MIB})")
    return ours.mib <= MEMORY_MIB


def inside(args: argparse.Namespace, timer: Callable[[list[str]], Run]) -> bool:
    job = prepared("parquet", args.scale)
    with run_postgres("ssl=off", "max_wal_size=8GB") as postgres:
        fill(postgres, job.source, "before")
        fill(postgres, job.target, "after")
        command = [args.bin, "diff", postgres.url, postgres.url, "--source-table=before", "--target-table=after"]
        runners = {
            f"--in-database {when}": [*command, f"--in-database={when}", *job.options()] for when in ("auto", "never")
        }
        take_turns(runners, job, args.runs, timer)
    return True


def main() -> None:
    benchmarks = {"parquet": against_parquet, "wide": against_mariadb, "inside": inside}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", required=True, type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("names", nargs="+", choices=benchmarks)
    args = parser.parse_args()
    # A child's peak memory starts from its parent's size, so a small process starts those that are measured.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as small:
        passed = [
            benchmarks[name](args, lambda command: small.submit(measure, command).result()) for name in args.names
        ]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
