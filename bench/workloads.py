"""The benchmark's table pairs: `workloads.py NAME SCALE FOLDER` writes one, and prints its job.

Which rows are edited, dropped or added follows from their ids, so the right answer comes from arithmetic and not
from any diff tool. The target is always shuffled.
"""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

import layouts
import tables
from job import Counts, Job
from layouts import CSV, GZIP, JSON_LINES, SNAPPY, ZSTD, Layout
from tables import Flags, Ids, Rows, noise


def order_cells(changed: Ids) -> int:
    return len(changed) + int(tables.status_edited(changed).sum())


@dataclass(frozen=True)
class Workload:
    about: str
    table: Rows = tables.orders
    sides: tuple[Layout, Layout] = (SNAPPY, ZSTD)
    rows: int = 10_000_000
    chunk: int = 1_000_000
    key: tuple[str, ...] = ("id",)
    unique: bool = True
    tolerances: dict[str, float] = field(default_factory=dict)
    plain: bool = False
    changed_per_1000: int = 2
    missing_per_1000: int = 1
    extra_per_100_000: int = 25
    cells: Callable[[Ids], int] = order_cells
    """The cells that differ in these edited rows."""
    rewrite: Callable[[pl.DataFrame], pl.DataFrame] = lambda frame: frame
    """What is done to every row of the target."""

    def edited(self, ids: Ids) -> Flags:
        return noise(ids, 201, 1000) < self.changed_per_1000

    def answer(self, ids: Ids, kept: Ids, extra: Ids) -> Counts:
        changed = kept[self.edited(kept)]
        # Rows that cannot be paired are missing from one side and extra on the other.
        unpaired = len(kept) if self.rewrite is tables.renumbered else 0 if self.unique else len(changed)
        paired = changed[:0] if unpaired else changed
        missing = len(ids) - len(kept) + unpaired
        return {"changed": len(paired), "missing": missing, "extra": len(extra) + unpaired, "cells": self.cells(paired)}


CUSTOMER = "customer STRUCT(number BIGINT, region VARCHAR)"
ITEMS = "items STRUCT(sku VARCHAR, qty BIGINT)[]"
LARGE_CELLS = {"use_dictionary": False, "write_batch_size": 8}

WORKLOADS = {
    "csv": Workload("10 columns, 0.3% differ", sides=(CSV, CSV), plain=True),
    "parquet": Workload("the same rows as Parquet", plain=True),
    "cross": Workload("the same rows, CSV against Parquet", sides=(CSV, ZSTD), plain=True),
    "same": Workload("equal tables", plain=True, changed_per_1000=0, missing_per_1000=0, extra_per_100_000=0),
    "wide": Workload(
        "105 columns, 99% differ",
        tables.wide,
        rows=831_000,
        plain=True,
        changed_per_1000=990,
        cells=lambda changed: 15 * len(changed),
    ),
    "string-key": Workload("a key of 32 characters", tables.string_key),
    "composite-key": Workload("a key of three columns", tables.composite_key, key=("store", "day", "line")),
    "no-key": Workload("whole rows as multisets", key=(), unique=False),
    "nested": Workload("a struct, a list of structs and a map", tables.nested, cells=len),
    "variant": Workload(
        "a Variant, fully shredded against half shredded",
        tables.nested,
        (layouts.variant("snappy", f"STRUCT({CUSTOMER}, {ITEMS})"), layouts.variant("zstd", f"STRUCT({CUSTOMER})")),
        cells=len,
    ),
    "one-key": Workload("one key in every row", tables.one_key, unique=False),
    "tolerance": Workload("every row differs, within a tolerance", rewrite=tables.nudged, tolerances={"amount": 0.005}),
    "random-column": Workload(
        "every row differs, in a random column", tables.random_column, changed_per_1000=1000, cells=len
    ),
    "disjoint": Workload("no key in common", rewrite=tables.renumbered),
    "respelled": Workload("CSV, every number spelled another way", sides=(CSV, CSV), rewrite=tables.respelled),
    "quoted": Workload("CSV with quoted newlines in every row", tables.quoted, (CSV, CSV)),
    "gzip": Workload("gzip CSV", sides=(GZIP, GZIP)),
    "jsonl": Workload("JSON Lines", sides=(JSON_LINES, JSON_LINES)),
    "large-cells": Workload(
        "1 MB cells, in pages of 8 MB",
        tables.large_cells,
        (layouts.parquet("snappy", 128, **LARGE_CELLS), layouts.parquet("zstd", 64, **LARGE_CELLS)),
        rows=1000,
        chunk=128,
        changed_per_1000=20,
        missing_per_1000=10,
        extra_per_100_000=500,
        cells=len,
    ),
    "small-files": Workload("10,000 files a side", sides=(layouts.small_files("snappy"), layouts.small_files("zstd"))),
    "one-row-group": Workload(
        "one row group of 1 GB", tables.padded, (layouts.one_row_group("snappy"), layouts.one_row_group("zstd"))
    ),
}


def write(load: Workload, rows: int, source: Path, target: Path) -> Counts:
    ids = np.arange(rows, dtype=np.int64)
    extra = np.arange(rows, rows + rows * load.extra_per_100_000 // 100_000, dtype=np.int64)
    kept = ids[noise(ids, 200, 1000) >= load.missing_per_1000]
    shuffled = np.random.default_rng(1).permutation(np.concatenate([kept, extra]))

    def chunks(all_ids: Ids) -> list[Ids]:
        return np.split(all_ids, range(load.chunk, len(all_ids), load.chunk))

    load.sides[0].write((load.table(part, np.zeros(len(part), bool)) for part in chunks(ids)), source)
    load.sides[1].write((load.rewrite(load.table(part, load.edited(part))) for part in chunks(shuffled)), target)
    return load.answer(ids, kept, extra)


def prepare(name: str, scale: float, root: Path) -> Job:
    """Writes the pair unless it is there. The answer is saved last, and so marks a whole pair."""
    load = WORKLOADS[name]
    folder = root / f"{name}-x{scale:g}"
    source, target = folder / f"source{load.sides[0].suffix}", folder / f"target{load.sides[1].suffix}"
    answer = folder / "expected.json"
    if not answer.exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        answer.write_text(json.dumps(write(load, max(int(load.rows * scale), 10), source, target)))
    expected = json.loads(answer.read_text())
    return Job(str(source), str(target), list(load.key), load.unique, load.tolerances, load.plain, expected)


if __name__ == "__main__":
    if sys.argv[1:] == ["--names"]:
        print(*WORKLOADS)
    elif len(sys.argv) == 4 and sys.argv[1] in WORKLOADS:
        print(json.dumps(asdict(prepare(sys.argv[1], float(sys.argv[2]), Path(sys.argv[3])))))
    else:
        sys.exit("\n".join(["The workloads are:", *(f"  {name:<15}{load.about}" for name, load in WORKLOADS.items())]))
