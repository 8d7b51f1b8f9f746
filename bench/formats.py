#!/usr/bin/env python3
"""Times a diff of ORC, and of Avro, against Parquet, next to the time that pyarrow or Polars take to read both.

bench/formats.py --bin target/release/shardiff [--rows 10000000]
"""

import argparse
import io
import os
import subprocess
import sys
from pathlib import Path

from job import Job, measure, summary

MEMORY_MIB = 512
EDITED_EVERY = 1000
# The source's file, and who reads it beside the target.
READERS = {
    "plain.orc": "import pyarrow.orc as o, pyarrow.parquet as p; o.read_table({0!r}); p.read_table({1!r}); print(1)",
    "zstd.orc": "import pyarrow.orc as o, pyarrow.parquet as p; o.read_table({0!r}); p.read_table({1!r}); print(1)",
    "snappy.avro": "import polars as p; p.read_avro({0!r}); p.read_parquet({1!r}); print(1)",
}


def write(folder: Path, rows: int) -> None:
    """One order in a thousand has another amount in the target."""
    import numpy as np
    import polars as pl
    import pyarrow.orc

    from tables import orders

    ids = np.arange(rows, dtype=np.int64)
    source = orders(ids, np.zeros(rows, dtype=bool))
    folder.mkdir(parents=True, exist_ok=True)
    table = source.to_arrow(compat_level=pl.CompatLevel.oldest())
    pyarrow.orc.write_table(table, folder / "plain.orc")
    pyarrow.orc.write_table(table, folder / "zstd.orc", compression="zstd", dictionary_key_size_threshold=0.8)
    # Blocks of about the size of Java's. Polars would repeat the header before each, and always uses one marker.
    with open(folder / "snappy.avro", "wb") as file:
        for rows_of_block in source.iter_slices(1000):
            rows_of_block.rechunk().write_avro(alone := io.BytesIO(), "snappy", name="row")
            written = alone.getvalue()
            file.write(written.partition(written[-16:])[2] if file.tell() else written)
    target = source.with_columns(amount=pl.col("amount") + (pl.col("id") % EDITED_EVERY == 0))
    target.write_parquet(folder / "target.parquet")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", required=True)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="only write the data")
    args = parser.parse_args()
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    folder = cache / "shardiff-bench" / f"formats-{args.rows}"
    target = str(folder / "target.parquet")
    if args.write:
        return write(folder, args.rows)
    # In a child, so that its memory is not charged to the runners.
    if not Path(target).exists():
        subprocess.run([sys.executable, *sys.argv, "--write"], check=True)
    changed = -(-args.rows // EDITED_EVERY)
    expected = {"changed": changed, "missing": 0, "extra": 0, "cells": changed}
    print("| source | shardiff | memory | reading both | ratio |\n|---|---|---|---|---|")
    for name, reader in READERS.items():
        job = Job(str(folder / name), target, ["id"], unique=True, tolerances={}, peers=[], expected=expected)
        command = [args.bin, "diff", job.source, target, f"--memory={MEMORY_MIB}MiB", *job.options()]
        runs = [measure(command) for _ in range(args.runs)]
        job.check("shardiff", runs[0].printed)
        ours = summary(runs)
        peer = summary([measure([sys.executable, "-c", reader.format(job.source, target)]) for _ in range(args.runs)])
        ratio = ours.seconds / peer.seconds
        print(f"| {name} | {ours.seconds:.2f} s | {ours.mib:.0f} MiB | {peer.seconds:.2f} s | {ratio:.2f} |")


if __name__ == "__main__":
    main()
