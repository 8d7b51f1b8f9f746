"""Tests of the built binary against real servers. SHARDIFF_BIN names the binary. No test may skip."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from proxy import FaultProxy
from servers import clean_environment, run_azurite, run_minio

TIMEOUT = 300


def refuse_skip(report):
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a system test may not skip: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skip((yield))


@dataclass
class Run:
    """A finished command. `run["rows"]` is a field of its JSON report."""

    status: int
    report: dict
    stdout: str
    stderr: str

    def __getitem__(self, field):
        assert field in self.report, f"exit {self.status}: {self.stderr}"
        return self.report[field]


@pytest.fixture(scope="session")
def binary():
    assert "SHARDIFF_BIN" in os.environ, "set SHARDIFF_BIN to the binary to test"
    return str(Path(os.environ["SHARDIFF_BIN"]).resolve(strict=True))


@pytest.fixture
def shardiff(binary, tmp_path):
    """shardiff(*args, env={...}) runs the binary in the test's folder, with none of the machine's cloud settings."""

    def run(*args, env=None):
        env = clean_environment() | {name: str(value) for name, value in (env or {}).items()}
        command = [binary, *map(str, args)]
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=TIMEOUT)
        return Run(done.returncode, {}, done.stdout, done.stderr)

    return run


@pytest.fixture
def diff(shardiff):
    """diff(source, target, *options, env={...}) runs a diff to its JSON report."""

    def run(*args, env=None):
        done = shardiff("diff", *args, "--json", "-", env=env)
        assert done.stdout, f"exit {done.status} and no report: {done.stderr}"
        done.report = json.loads(done.stdout)
        return done

    return run


# A child's peak includes that of the process that started it, so a small one does.
MEASURE = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(os.waitstatus_to_exitcode(status), usage.ru_maxrss >> 10)"""


@pytest.fixture
def within(binary, tmp_path):
    """within(mib, *args) runs a diff, or `command`, on two threads, and fails if it takes more than that budget."""

    def measure(mib, *args):
        command = [sys.executable, "-Sc", MEASURE, binary, *args, "--threads=2", f"--memory={mib}MiB"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        status, peak = map(int, done.stdout.splitlines()[-1].split())
        return Run(status, {}, done.stdout, done.stderr), peak

    def run(mib, *args, command="diff"):
        (tmp_path / "least.csv").write_text("id\n1\n")
        # A debug build's own pages are not counted beyond the 16 MiB or so of a release build's.
        excess = measure(mib, "diff", "least.csv", "least.csv")[1] - 16
        done, peak = measure(mib, command, *args)
        assert peak - excess <= mib
        return done

    return run


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with run_minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def other_minio(tmp_path_factory):
    """A second account."""
    with run_minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    with run_azurite(tmp_path_factory.mktemp("azurite")) as server:
        yield server


@pytest.fixture
def proxy():
    """proxy(port) puts a FaultProxy before a server."""
    with contextlib.ExitStack() as stack:
        yield lambda port, latency=0.0: stack.enter_context(FaultProxy(port, latency))


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert program, "install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
