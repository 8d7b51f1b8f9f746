"""Compare two tables exactly, from Python. The work is done by the `shardiff` binary in this package.

>>> report = shardiff.diff("before.parquet", frame, key="id", tolerance={"price": "0.01"})
>>> report.verdict, report.rows.changed
('different', 2)
"""

from ._binary import find_binary
from ._diff import Option, assert_same, diff
from ._fingerprint import Fingerprint, fingerprint
from ._frames import Table
from ._report import Error, Report, Rows, Scope, Settle, Verdict
from ._suite import SuiteError, SuiteReport, suite

__all__ = [
    "Error",
    "Fingerprint",
    "Option",
    "Report",
    "Rows",
    "Scope",
    "Settle",
    "SuiteError",
    "SuiteReport",
    "Table",
    "Verdict",
    "assert_same",
    "diff",
    "find_binary",
    "fingerprint",
    "suite",
]
