"""Many tables, one verdict."""

import os
import tempfile
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from ._diff import Option, command_line, execute
from ._report import Error, Printed, Report

Side: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class SuiteReport(Printed):
    """A suite's result. Its verdict is the worst of its tables', and "different" if a table is on one side only."""

    @property
    def tables(self) -> dict[str, Report]:
        """Those that were compared, by the source's name. Only the suite has a terminal report and a page."""
        tables: dict[str, dict[str, Any]] = self.data["tables"]
        return {
            name: Report(table, f"{name}: {table['verdict']}", "")
            for name, table in tables.items()
            if "verdict" in table
        }

    @property
    def errors(self) -> dict[str, Error]:
        """Why each of the others could not be."""
        faults = {name: table["error"] for name, table in self.data["tables"].items() if "error" in table}
        return {name: Error(fault["message"], fault["class"], fault["retryable"]) for name, fault in faults.items()}

    @property
    def only_in_source(self) -> list[str]:
        return list(self.data["only_in_source"])

    @property
    def only_in_target(self) -> list[str]:
        return list(self.data["only_in_target"])

    @property
    def skipped(self) -> list[str]:
        return list(self.data["skipped"])


class SuiteError(Error):
    """Some tables could not be compared. `report` has the others, and no verdict."""

    report: SuiteReport


def suite(
    source: Side | None = None,
    target: Side | None = None,
    *,
    config: Side | None = None,
    env: Mapping[str, str] | None = None,
    **options: Option,
) -> SuiteReport:
    """Compares every table of a database or folder with its partner. Give both sides, a suite file, or both.

    Options are keywords, as in `diff`. If a table cannot be compared the others still are, and `SuiteError` is raised.
    """
    if "init" in options:
        raise TypeError("init is not an option here: run `shardiff suite --init`")
    if (source is None) != (target is None) or (source is None and config is None):
        raise TypeError("give a source and a target, or a config")
    flags = command_line({"config": config, **options})
    sides = [os.fspath(side) for side in (source, target) if side is not None]
    with tempfile.TemporaryDirectory(prefix="shardiff-") as folder:
        data, text, page, error = execute("suite", flags, sides, Path(folder), env)
    if error and "tables" not in data:
        raise error
    report = SuiteReport(data, text, page)
    notes = [("", data), *((f"{name}: ", table.data) for name, table in report.tables.items())]
    for name, holder in notes:
        for note in holder["notes"]:
            if note["level"] == "warning":
                warnings.warn(name + note["text"], stacklevel=2)
    if error:
        failed = SuiteError(str(error), error.kind, error.retryable)
        failed.report = report
        raise failed
    return report
