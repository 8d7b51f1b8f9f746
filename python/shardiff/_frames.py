"""Giving the binary a table: a location as it is, and a frame as a temporary Parquet file."""

import os
import sys
from pathlib import Path
from typing import Any, Protocol, TypeAlias


class ArrowStream(Protocol):
    """A pandas, Polars or PyArrow frame, a DuckDB relation, or anything else that exports Arrow data."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyFrame(Protocol):
    """A Polars query."""

    def sink_parquet(self, path: Any) -> object: ...


Table: TypeAlias = str | os.PathLike[str] | ArrowStream | LazyFrame


def location(table: Table, file: Path) -> str:
    """Where the binary finds `table`. A frame is written to `file`."""
    if isinstance(table, str | os.PathLike):
        return os.fspath(table)
    # On the type, because pandas answers for an attribute with the column of that name.
    kind = type(table)
    # Polars and DuckDB write Parquet themselves, and so need no PyArrow.
    if write := getattr(kind, "sink_parquet", None) or getattr(kind, "write_parquet", None):
        write(table, str(file))
    elif hasattr(kind, "__arrow_c_stream__"):
        write_arrow(table, file)
    else:
        raise TypeError(f"a table is a path, a URL or an Arrow-compatible frame, and not a {kind.__name__}")
    return str(file)


def write_arrow(frame: Any, file: Path) -> None:
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError as error:
        raise ImportError(f"comparing a {type(frame).__name__} needs PyArrow: pip install pyarrow") from error

    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        # A named index is data. An unnamed one is only what filtering and sorting left of the row numbers.
        named = [name for name in frame.index.names if name is not None and name not in frame.columns]
        frame = pa.Table.from_pandas(frame.reset_index(level=named) if named else frame, preserve_index=False)
    batches = pa.RecordBatchReader.from_stream(frame)
    with pq.ParquetWriter(file, batches.schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
