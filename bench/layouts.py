"""The ways in which a side is saved."""

import gzip
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

Frames = Iterator[pl.DataFrame]


@dataclass(frozen=True)
class Layout:
    suffix: str
    write: Callable[[Frames, Path], None]


def arrow(frame: pl.DataFrame) -> pa.Table:
    """Polars has no maps, so a list of `key` and `value` stands for one."""
    table = frame.to_arrow()
    for n, (name, kind) in enumerate(frame.schema.items()):
        if kind == pl.List(pl.Struct({"key": pl.String, "value": pl.Int64})):
            lists = table[name].combine_chunks()
            entries = lists.values
            maps = pa.MapArray.from_arrays(lists.offsets.cast("int32"), entries.field("key"), entries.field("value"))
            table = table.set_column(n, name, maps)
    return table


def parquet(compression: str, row_group: int, pages: str = "1.0", **options: Any) -> Layout:
    """Spark and Trino write version 1 pages. pyarrow's default is version 2, on which compara is far slower."""
    options |= {"data_page_version": pages}

    def write(frames: Frames, path: Path) -> None:
        tables = map(arrow, frames)
        first = next(tables)
        with pq.ParquetWriter(path, first.schema, compression=compression, write_page_index=True, **options) as out:
            for table in itertools.chain([first], tables):
                out.write_table(table, row_group)

    return Layout(".parquet", write)


def one_row_group(compression: str) -> Layout:
    def write(frames: Frames, path: Path) -> None:
        whole = pl.concat(frames)
        parquet(compression, len(whole)).write(iter([whole]), path)

    return Layout(".parquet", write)


def small_files(compression: str) -> Layout:
    """A folder with 1,000 rows in each file."""

    def write(frames: Frames, path: Path) -> None:
        path.mkdir()
        for n, part in enumerate(part for frame in frames for part in frame.iter_slices(1000)):
            pq.write_table(arrow(part), path / f"part-{n:06}.parquet", compression=compression)

    return Layout("", write)


def variant(compression: str, shredding: str) -> Layout:
    """The key, and the nested rows' customer and items as one Variant, shredded to the given DuckDB type."""

    def write(frames: Frames, path: Path) -> None:
        plain = path.with_suffix(".plain")
        parquet("snappy", 125_000).write(frames, plain)
        with duckdb.connect() as db:
            db.sql("set enable_progress_bar = false")
            db.execute(
                f"""copy (select id, {{customer: customer, items: items}}::variant as payload from read_parquet($plain))
                to $path (format parquet, compression {compression}, shredding {{payload: '{shredding}'}})""",
                {"plain": str(plain), "path": str(path)},
            )
        plain.unlink()

    return Layout(".parquet", write)


def write_csv(frames: Frames, path: Path) -> None:
    with gzip.open(path, "wb", compresslevel=6) if path.suffix == ".gz" else path.open("wb") as out:
        for n, frame in enumerate(frames):
            cast(IO[bytes], out).write(frame.write_csv(include_header=n == 0).encode())


def write_json_lines(frames: Frames, path: Path) -> None:
    with path.open("wb") as out:
        for frame in frames:
            frame.write_ndjson(out)


CSV = Layout(".csv", write_csv)
GZIP = Layout(".csv.gz", write_csv)
JSON_LINES = Layout(".jsonl", write_json_lines)
SNAPPY = parquet("snappy", 500_000)
ZSTD = parquet("zstd", 125_000)
SNAPPY_V2 = parquet("snappy", 500_000, "2.0")
ZSTD_V2 = parquet("zstd", 125_000, "2.0")
