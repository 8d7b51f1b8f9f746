"""From Python arguments to a command line, and from its outputs to a report."""

import json
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, TypeAlias, cast

from ._binary import run
from ._frames import Table, location
from ._report import Error, Report

Scalar: TypeAlias = str | int | float | Decimal | os.PathLike[str]
Option: TypeAlias = bool | Scalar | Sequence[Scalar] | Mapping[str, Scalar | Sequence[Scalar]] | None

OUTPUTS = {"json": "report.data", "html": "report.html", "exit_zero": "report.ok"}


def spell(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float | Decimal):
        return format(Decimal(str(value)), "f")
    if isinstance(value, list | tuple):
        return ",".join(map(spell, value))
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def arguments(name: str, value: Option) -> Iterator[str]:
    if name in OUTPUTS:
        raise TypeError(f"{name} is not an option here: use {OUTPUTS[name]}")
    flag = "--" + name.replace("_", "-")
    if value is True:
        yield flag
    elif isinstance(value, Mapping) and name == "expect":
        # Unlike a column's ways to normalize, its expected changes are one to an option.
        for key, steps in value.items():
            yield from (f"{flag}={key}={step}" for step in (steps if isinstance(steps, list | tuple) else [steps]))
    elif isinstance(value, Mapping):
        yield from (f"{flag}={key}={spell(item)}" for key, item in value.items())
    elif isinstance(value, Sequence | set | frozenset) and not isinstance(value, str):
        yield from (f"{flag}={spell(item)}" for item in value)
    elif value is not None and value is not False:
        yield f"{flag}={spell(value)}"


def read_json(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except FileNotFoundError:
        return {}


def command_line(options: Mapping[str, Option]) -> list[str]:
    return [flag for name, value in options.items() for flag in arguments(name, value)]


def execute(
    command: str, flags: list[str], tables: list[str], folder: Path, env: Mapping[str, str] | None
) -> tuple[dict[str, Any], str, str, Error | None]:
    """The JSON report, the text and the page, which pass through `folder`; and the error, if the command failed."""
    record, page = folder / "report.json", folder / "report.html"
    # The report's command leaves out what is in this folder.
    env = {**(env or {}), "SHARDIFF_SCRATCH": str(folder)}
    outputs = [f"--json={record}"] + [f"--html={page}"] * (command != "fingerprint")
    status, stdout, stderr = run([command, *outputs, *flags, "--", *tables], env)
    data, error = read_json(record), None
    if status not in (0, 1) or not data or "error" in data:
        fault = data.get("error", {"class": "bad_input" if status == 2 else "internal"})
        # What is printed has the hint too, after any lines of progress.
        start = stderr.find("error:")
        message = stderr[start:].removeprefix("error:").strip() if start >= 0 else fault.get("message")
        error = Error(message or f"shardiff ended with status {status}", fault["class"], fault.get("retryable", False))
    return data, stdout, page.read_text(encoding="utf-8") if page.exists() else "", error


def compare(
    source: Table, target: Table, options: Mapping[str, Option | Table], env: Mapping[str, str] | None
) -> Report:
    with tempfile.TemporaryDirectory(prefix="shardiff-") as name:
        folder = Path(name)
        if (keys := options.get("keys_from")) is not None:
            options = {**options, "keys_from": location(cast(Table, keys), folder / "keys.parquet")}
        flags = command_line(cast(Mapping[str, Option], options))
        tables = [location(source, folder / "source.parquet")]
        # A stream can be read only once.
        tables.append(tables[0] if target is source else location(target, folder / "target.parquet"))
        data, text, page, error = execute("diff", flags, tables, folder, env)
    if error:
        raise error
    report = Report(data, text, page)
    for note in data["notes"]:
        if note["level"] == "warning":
            warnings.warn(note["text"], stacklevel=3)
    return report


def diff(
    source: Table,
    target: Table,
    key: str | Sequence[str] | None = None,
    *,
    env: Mapping[str, str] | None = None,
    **options: Option | Table,
) -> Report:
    """Compares two tables, each a path, a URL or a frame. "Different" is a result; only a failure raises `Error`.

    Every option of `shardiff diff` is a keyword, with `_` for `-`. `True` gives a flag, a list repeats the option,
    and a dict gives `COLUMN=VALUE` for each entry. `keys_from` may be a frame. `env` adds to the binary's
    environment: secrets belong there.
    """
    return compare(source, target, {"key": key, **options}, env)


def assert_same(
    source: Table,
    target: Table,
    key: str | Sequence[str] | None = None,
    *,
    env: Mapping[str, str] | None = None,
    **options: Option | Table,
) -> Report:
    """Like `diff`, but raises `AssertionError`, with the terminal report as its text, unless `report.ok`."""
    __tracebackhide__ = True
    report = compare(source, target, {"key": key, **options}, env)
    if not report.ok:
        raise AssertionError(f"the tables differ\n\n{report}")
    return report
