"""One prepared diff and its right answer, and the timing of a process that does it.

Only the standard library is imported: a child's peak memory starts from its parent's size.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent

Counts = dict[str, int]


@dataclass(frozen=True)
class Job:
    source: str
    target: str
    key: list[str]
    unique: bool
    """Whether a join on the key gives the answer."""
    tolerances: dict[str, float]
    peers: list[str]
    """Those that can do the job."""
    expected: Counts

    def options(self) -> list[str]:
        """What shardiff needs after the two tables."""
        key = ["--key", ",".join(self.key)] if self.key else []
        return [*key, *(f"--tolerance={column}={amount}" for column, amount in self.tolerances.items()), "--json", "-"]

    def check(self, runner: str, printed: str) -> None:
        """Ends the benchmark on a wrong answer: a peer's counts, or shardiff's report."""
        found = json.loads(printed)
        if "rows" in found:
            cells = sum(column["changed"] for column in found["columns"].values())
            found = {status: found["rows"][status] for status in ("changed", "missing", "extra")} | {"cells": cells}
        if any(self.expected[name] != count for name, count in found.items()):
            sys.exit(f"{self.source}: {runner} answered {found}, the right answer is {self.expected}")


def prepared(name: str, scale: float) -> Job:
    """Writes the data, once, in a child process, so that its memory is not charged to the runners."""
    root = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "shardiff-bench"
    command = [sys.executable, str(HERE / "workloads.py"), name, str(scale), str(root)]
    made = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if made.returncode != 0:
        sys.exit(made.returncode)
    return Job(**json.loads(made.stdout))


@dataclass(frozen=True)
class Run:
    seconds: float
    mib: float
    printed: str


def summary(runs: list[Run]) -> Run:
    """The median time and the highest memory."""
    return Run(statistics.median(run.seconds for run in runs), max(run.mib for run in runs), "")


def measure(command: list[str], env: dict[str, str] | None = None) -> Run:
    """Wall time, peak resident memory and standard output of one whole process."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=out, stderr=err, env=env)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        printed = out.read()
        if child.returncode not in (0, 1) or not printed:
            sys.exit(f"{' '.join(command)} failed with status {child.returncode}: {err.read()[-500:]}")
        return Run(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), printed)
