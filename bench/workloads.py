"""The benchmark's table pairs: `workloads.py NAME SCALE FOLDER` writes one, and prints its job.

Which rows are edited, dropped or added follows from their ids, so the right answer comes from arithmetic and not
from any diff tool.
"""

import json
import shutil
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import layouts
import tables
from job import Counts, Job
from layouts import CSV, GZIP, JSON_LINES, SNAPPY, SNAPPY_V2, ZSTD, ZSTD_V2, Layout
from tables import Flags, Ids, Rows, noise


def order_cells(changed: Ids) -> int:
    return len(changed) + int(tables.status_edited(changed).sum())


def shuffled(ids: Ids) -> Ids:
    return np.random.default_rng(1).permutation(ids)


def in_order(ids: Ids) -> Ids:
    return ids


def nearly_in_order(ids: Ids) -> Ids:
    """One row in a hundred has moved to the end, as an updated row does in many stores."""
    moved = noise(ids, 202, 100) == 0
    return np.concatenate([ids[~moved], shuffled(ids[moved])])


EVERY_PEER = ("duckdb", "polars", "pointblank", "diffly", "datacompy", "compara", "read-only")
ONLY_DUCKDB = ("duckdb",)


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
    peers: tuple[str, ...] = ("duckdb", "compara")
    order: Callable[[Ids], Ids] = shuffled
    """Of the target's rows."""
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
LARGE_CELLS: dict[str, Any] = {"use_dictionary": False, "write_batch_size": 8}

ORDERS = Workload("10 columns, 0.3% differ", peers=EVERY_PEER)
WIDE = replace(ORDERS, table=tables.wide, rows=831_000, changed_per_1000=990, cells=lambda changed: 15 * len(changed))
LEDGER = Workload("", tables.ledger, rows=5_000_000, key=("account", "posting"), order=in_order, cells=len)

WORKLOADS = {
    "csv": replace(ORDERS, sides=(CSV, CSV)),
    "csv-ordered": replace(ORDERS, about="CSV, both sides in one order", sides=(CSV, CSV), order=in_order),
    "parquet-v1": replace(ORDERS, about="the same rows as Parquet"),
    "parquet-ordered": replace(ORDERS, about="Parquet, both sides in one order", order=in_order),
    "wide-v1": replace(WIDE, about="105 columns, 99% differ"),
    "parquet": replace(ORDERS, about="Parquet with version 2 pages", sides=(SNAPPY_V2, ZSTD_V2)),
    "wide": replace(WIDE, about="105 columns in version 2 pages", sides=(SNAPPY_V2, ZSTD_V2)),
    "cross": replace(ORDERS, about="CSV against Parquet", sides=(CSV, ZSTD_V2)),
    "same": replace(
        ORDERS,
        about="equal tables",
        sides=(SNAPPY_V2, ZSTD_V2),
        changed_per_1000=0,
        missing_per_1000=0,
        extra_per_100_000=0,
    ),
    "nearly-ordered": replace(ORDERS, about="CSV, 1% of the rows moved", sides=(CSV, CSV), order=nearly_in_order),
    "ledger-csv": replace(LEDGER, about="CSV in order: decimals, times, free text, two keys", sides=(CSV, CSV)),
    "ledger-parquet": replace(LEDGER, about="the same rows as Parquet"),
    "string-key": Workload("a key of 32 characters", tables.string_key),
    "composite-key": Workload("a key of three columns", tables.composite_key, key=("store", "day", "line")),
    "no-key": Workload("whole rows as multisets", key=(), unique=False, peers=ONLY_DUCKDB),
    "nested": Workload("a struct, a list of structs and a map", tables.nested, cells=len, peers=ONLY_DUCKDB),
    "variant": Workload(
        "a Variant, fully shredded against half shredded",
        tables.nested,
        (layouts.variant("snappy", f"STRUCT({CUSTOMER}, {ITEMS})"), layouts.variant("zstd", f"STRUCT({CUSTOMER})")),
        peers=ONLY_DUCKDB,
        cells=len,
    ),
    "one-key": Workload("one key in every row", tables.one_key, unique=False, peers=ONLY_DUCKDB),
    "tolerance": Workload("every row differs, within a tolerance", rewrite=tables.nudged, tolerances={"amount": 0.005}),
    "random-column": Workload(
        "every row differs, in a random column", tables.random_column, changed_per_1000=1000, cells=len
    ),
    "disjoint": Workload("no key in common", rewrite=tables.renumbered),
    "respelled": Workload(
        "CSV, every number spelled another way", sides=(CSV, CSV), rewrite=tables.respelled, peers=ONLY_DUCKDB
    ),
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
    copied = load.order(np.concatenate([kept, extra]))

    def chunks(all_ids: Ids) -> list[Ids]:
        return np.split(all_ids, range(load.chunk, len(all_ids), load.chunk))

    load.sides[0].write((load.table(part, np.zeros(len(part), bool)) for part in chunks(ids)), source)
    load.sides[1].write((load.rewrite(load.table(part, load.edited(part))) for part in chunks(copied)), target)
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
    return Job(str(source), str(target), list(load.key), load.unique, load.tolerances, list(load.peers), expected)


if __name__ == "__main__":
    if sys.argv[1:] == ["--names"]:
        print(*WORKLOADS)
    elif len(sys.argv) == 4 and sys.argv[1] in WORKLOADS:
        print(json.dumps(asdict(prepare(sys.argv[1], float(sys.argv[2]), Path(sys.argv[3])))))
    else:
        sys.exit("\n".join(["The workloads are:", *(f"  {name:<17}{load.about}" for name, load in WORKLOADS.items())]))
