"""What a diff gives back."""

import html
from dataclasses import dataclass, fields
from typing import Any, Literal, TypeAlias

Verdict: TypeAlias = Literal["same", "different", "within_threshold", "settled"]


class Error(Exception):
    """The tables could not be compared. `kind` is the error's class in the JSON report."""

    def __init__(self, message: str, kind: str = "bad_input", retryable: bool = False) -> None:
        super().__init__(message)
        self.kind = kind
        self.retryable = retryable


@dataclass(frozen=True)
class Rows:
    """`source` is `match + changed + missing`, and `target` is `match + changed + extra`."""

    source: int
    target: int
    match: int
    changed: int
    missing: int
    extra: int
    tolerated: int
    accepted: int = 0


@dataclass(frozen=True)
class Settle:
    """What `settle` made of the keys that differed, and how often it read them again."""

    rounds: int
    settled: int
    moving: int
    stuck: int


@dataclass(frozen=True)
class Scope:
    """What the verdict does not cover. It is `exact` if the three lists are empty."""

    exact: bool
    columns_left_out: list[str]
    filters: list[str]
    rules: list[str]


@dataclass(frozen=True, repr=False)
class Printed:
    """A run's result. It prints as the terminal report, and shows as the HTML page in a notebook."""

    data: dict[str, Any]
    """The JSON report. `report["samples"]` is short for `report.data["samples"]`."""
    text: str
    html: str

    @property
    def verdict(self) -> Verdict:
        verdict: Verdict = self.data["verdict"]
        return verdict

    @property
    def ok(self) -> bool:
        """Whether the tables are the same, differ within `max_diffs` or `accept`, or have settled."""
        return self.verdict in ("same", "within_threshold", "settled")

    def __getitem__(self, field: str) -> Any:
        return self.data[field]

    def __bool__(self) -> bool:
        # `assert diff(a, b)` and `if diff(a, b)` read as opposites, and one of them would pass without a word.
        raise TypeError("a report is neither true nor false: use report.ok")

    def __repr__(self) -> str:
        return self.text.rstrip()

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and script apart from the notebook's.
        style = "width: 100%; height: 720px; border: 0; resize: vertical"
        page = html.escape(self.html)
        return f'<iframe title="shardiff report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'


@dataclass(frozen=True, repr=False)
class Report(Printed):
    """What became of two tables."""

    @property
    def rows(self) -> Rows:
        return Rows(**{field.name: self.data["rows"].get(field.name, 0) for field in fields(Rows)})

    @property
    def settle(self) -> Settle | None:
        counts = self.data.get("settle")
        return Settle(**{field.name: counts[field.name] for field in fields(Settle)}) if counts else None

    @property
    def scope(self) -> Scope:
        return Scope(**{field.name: self.data["scope"][field.name] for field in fields(Scope)})

    @property
    def changed_columns(self) -> dict[str, int]:
        """The columns that have changed cells, and how many. A fingerprint counts none, so there it is 0."""
        columns = self.data["columns"].items()
        return {name: column["changed"] for name, column in columns if column["changed"] or column.get("differs")}
