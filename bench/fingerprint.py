#!/usr/bin/env python3
"""Times the fingerprint of the `parquet` workload's source, next to the time that reading both of its tables takes.

bench/fingerprint.py --bin target/release/shardiff [--scale 1]
"""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from job import HERE, Run, measure, prepared, summary

MOST_TIMES = 5
MOST_BYTES = 2_000_000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    job = prepared("parquet", args.scale)
    with tempfile.TemporaryDirectory() as folder:
        usual, large = Path(folder) / "usual.fp", Path(folder) / "large.fp"
        make = [args.bin, "fingerprint", job.source, "--key", ",".join(job.key), "--json", "-"]
        differing = sum(job.expected[status] for status in ("changed", "missing", "extra"))
        measure([*make, "-o", str(large), "--capacity", str(differing + 1)])
        runners = {
            "read-only": [sys.executable, str(HERE / "peers.py"), "read-only", json.dumps(asdict(job))],
            "fingerprint": [*make, "-o", str(usual)],
            "diff against one": [args.bin, "diff", str(large), job.target, "--json", "-"],
        }
        runs: dict[str, list[Run]] = {runner: [] for runner in runners}
        for _ in range(args.runs):
            for runner, command in runners.items():
                runs[runner].append(measure(command))
        size = usual.stat().st_size
    rows = json.loads(runs["diff against one"][0].printed)["rows"]
    job.check("shardiff", json.dumps({status: rows[status] for status in ("changed", "missing", "extra")}))
    medians = {runner: summary(done) for runner, done in runs.items()}
    for runner, median in medians.items():
        print(f"{runner:<17}{median.seconds:8.2f} s {median.mib:8.0f} MiB")
    times = medians["fingerprint"].seconds / medians["read-only"].seconds
    print(f"{times:.2f}x the reading (asked {MOST_TIMES}), {size:,} bytes (asked {MOST_BYTES:,})")
    return 0 if times <= MOST_TIMES and size < MOST_BYTES else 1


if __name__ == "__main__":
    sys.exit(main())
