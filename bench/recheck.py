#!/usr/bin/env python3
"""Time a recheck of 1,000 keys beside the whole run, on an indexed PostgreSQL table of 10 million rows and its copy.

    recheck.py --bin target/release/shardiff

Needs what .ci/install installs, and about 4 GB of temporary disk.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

from job import HERE, measure, summary

sys.path.append(str(HERE.parent / "tests" / "system"))
from database_servers import Database, run_postgres

ROWS = 10_000_000
KEYS = 1_000
ASKED = 20


def fill(database: Database, rows: int, every: int) -> None:
    """The amount of every so many rows is off by one."""
    database.run(
        f"""create unlogged table orders as select n::bigint as id, n % 9973 + (n % {every} = 0)::int as amount,
            md5(n::text) as name, timestamp '2026-01-01' + n * interval '1 s' as placed
            from generate_series(1, {rows}) n""",
        "alter table orders add primary key (id)",
        "vacuum freeze analyze orders",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--bin", required=True, type=lambda path: str(Path(path).resolve()))
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    every = max(1, int(ROWS * args.scale) // KEYS)
    with run_postgres("ssl=off") as source, run_postgres("ssl=off") as target, tempfile.TemporaryDirectory() as folder:
        fill(source, every * KEYS, every * KEYS + 1)
        fill(target, every * KEYS, every)
        diff, manifest = [args.bin, "diff", source.url, target.url, "--table=orders", "-kid", "--json=-"], f"{folder}/m"
        measure([*diff, f"--manifest={manifest}"])
        seconds = []
        for name, options, rows in ("whole run", [], every * KEYS), ("recheck", [f"--keys-from={manifest}"], KEYS):
            runs = [measure(diff + options) for _ in range(args.runs)]
            for found in (json.loads(run.printed)["rows"] for run in runs):
                if (found["source"], found["target"], found["changed"]) != (rows, rows, KEYS):
                    sys.exit(f"the {name} answered {found}")
            seconds.append(summary(runs).seconds)
            print(f"{name:12} {seconds[-1]:6.2f} s", flush=True)
    print(f"recheck: 1/{seconds[0] / seconds[1]:.0f} of the whole run (asked under 1/{ASKED})")
    sys.exit(0 if seconds[1] * ASKED < seconds[0] else 1)


if __name__ == "__main__":
    main()
