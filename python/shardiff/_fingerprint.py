"""A small file that stands in for a table."""

import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._diff import Option, command_line, execute
from ._frames import Table, location


@dataclass(frozen=True)
class Fingerprint:
    """What was written. It can be given to `diff` as a side, or to `suite` if it is a folder."""

    path: str
    rows: int
    sha256: str | None
    """Of the file. A folder has none."""
    tables: dict[str, dict[str, Any]]
    """In a folder, each table's `rows`, `sha256` and `notes`."""
    notes: list[dict[str, Any]]

    def __fspath__(self) -> str:
        return self.path


def fingerprint(
    source: Table | None,
    output: str | os.PathLike[str],
    key: str | Sequence[str] | None = None,
    *,
    env: Mapping[str, str] | None = None,
    **options: Option,
) -> Fingerprint:
    """Writes the fingerprint of a table, which is a path, a URL or a frame, to the path or URL `output`.

    Options are keywords, as in `diff`. With `suite=True` or a `config`, `output` is a folder with a file for each table
    of the source, which is None if the config names it. A secret belongs in `env`, as SHARDIFF_FINGERPRINT_SECRET.
    """
    if source is None and options.get("config") is None:
        raise TypeError("give a source, or a config")
    flags = command_line({"output": output, "key": key, **options})
    with tempfile.TemporaryDirectory(prefix="shardiff-") as name:
        tables = [] if source is None else [location(source, Path(name) / "source.parquet")]
        data, _, _, error = execute("fingerprint", flags, tables, Path(name), env)
    if error:
        raise error
    made = Fingerprint(os.fspath(output), data["rows"], data.get("sha256"), data.get("tables", {}), data["notes"])
    for prefix, holder in [("", data), *((f"{name}: ", table) for name, table in made.tables.items())]:
        for note in holder["notes"]:
            if note["level"] == "warning":
                warnings.warn(prefix + note["text"], stacklevel=2)
    return made
