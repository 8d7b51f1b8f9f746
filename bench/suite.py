#!/usr/bin/env python3
"""Times a suite of 500 small tables, and one of mixed sizes beside a `diff` of each of its tables in turn.

bench/suite.py --bin target/release/shardiff [--scale 1]

Needs DuckDB, and about 1 GB of temporary disk.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from job import Run, measure, summary

SMALL_TABLES, SMALL_ROWS, MOST_SECONDS = 500, 1_000, 5
MIXED_ROWS = [10_000_000, *[2_000_000] * 3, *[100_000] * 12, *[SMALL_ROWS] * 48]
MOST_MIB = 512
# In every tenth table, the amount of each so many rows is off by one.
FAULTY, EVERY = 10, 500

# A child's peak memory starts from its parent's size, so another process writes the tables.
WRITE = """import duckdb, sys
duckdb.execute("set enable_progress_bar = false")
for statement in sys.stdin: duckdb.execute(statement)"""


def write(folder: Path, sizes: list[int]) -> dict[str, tuple[int, int]]:
    """Returns each table's rows, and how many of them changed. Every third table is CSV, and the target is reversed."""
    tables, statements = {}, []
    for n, rows in enumerate(sizes):
        name, is_faulty = f"t{n:03}.{'csv' if n % 3 == 2 else 'parquet'}", n % FAULTY == 0
        tables[name] = rows, rows // EVERY * is_faulty
        for side, numbers in ("old", f"1, {rows}"), ("new", f"{rows}, 1, -1"):
            (folder / side).mkdir(parents=True, exist_ok=True)
            statements.append(
                f"copy (select n as id, n % 9973 + ({is_faulty and side == 'new'} and n % {EVERY} = 0)::int as amount,"
                " 'customer ' || hash(n) % 100000 as name, timestamp '2026-01-01' + to_seconds(n) as placed,"
                f" n / 8 as weight from generate_series({numbers}) as s (n)) to '{folder / side / name}'"
            )
    subprocess.run([sys.executable, "-c", WRITE], input="\n".join(statements), text=True, check=True)
    return tables


def check(tables: dict[str, tuple[int, int]], reports: list[Any]) -> None:
    found = [(report["rows"]["match"], report["rows"]["changed"]) for report in reports]
    if found != [(rows - changed, changed) for rows, changed in tables.values()]:
        sys.exit(f"the matching and changed rows were {found}, for {tables}")


def together(binary: str, folder: Path, tables: dict[str, tuple[int, int]], options: list[str]) -> Run:
    run = measure([binary, "suite", f"{folder}/old", f"{folder}/new", *options])
    check(tables, list(json.loads(run.printed)["tables"].values()))
    return Run(run.seconds, run.mib, "")


def in_turn(binary: str, folder: Path, tables: dict[str, tuple[int, int]], options: list[str]) -> Run:
    runs = [measure([binary, "diff", f"{folder}/old/{name}", f"{folder}/new/{name}", *options]) for name in tables]
    check(tables, [json.loads(run.printed) for run in runs])
    return Run(sum(run.seconds for run in runs), max(run.mib for run in runs), "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", required=True)
    parser.add_argument("--scale", type=float, default=1, help="of the number of small tables, and the others' rows")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    options = ["--key=id", "--json=-", f"--memory={MOST_MIB}MiB"]
    with tempfile.TemporaryDirectory() as name:
        many, mixed = Path(name) / "many", Path(name) / "mixed"
        of_many = write(many, [SMALL_ROWS] * max(1, round(SMALL_TABLES * args.scale)))
        of_mixed = write(mixed, [max(1, round(rows * args.scale)) for rows in MIXED_ROWS])
        small = summary([together(args.bin, many, of_many, options) for _ in range(args.runs)])
        pairs = [[way(args.bin, mixed, of_mixed, options) for way in (together, in_turn)] for _ in range(args.runs)]
    suite, separate = (summary(list(runs)) for runs in zip(*pairs, strict=True))
    for label, run, asked in [
        (f"{len(of_many)} small tables", small, f"under {MOST_SECONDS} s"),
        (f"{len(of_mixed)} mixed, one by one", separate, ""),
        (f"{len(of_mixed)} mixed, as a suite", suite, f"no longer, within {MOST_MIB} MiB"),
    ]:
        print(f"{label:<24}{run.seconds:8.2f} s {run.mib:6.0f} MiB  {asked and f'(asked {asked})'}".rstrip())
    return 0 if small.seconds < MOST_SECONDS and suite.seconds <= separate.seconds and suite.mib <= MOST_MIB else 1


if __name__ == "__main__":
    sys.exit(main())
