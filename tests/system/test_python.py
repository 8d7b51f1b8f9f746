"""The Python module, over the binary under test."""

import html
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import shardiff

BEFORE = pa.table({"id": [1, 2, 3], "name": ["a", "it's", "c"], "price": [1.0, 2.0, 3.0]})
AFTER = pa.table({"id": [4, 2, 1], "name": ["d", "it's", "a"], "price": [4.0, 2.001, 1.0]})
FRAMES = {
    "pyarrow": lambda table: table,
    "reader": lambda table: table.to_reader(max_chunksize=2),
    "pandas": lambda table: table.to_pandas(),
    "pandas with the key as its index": lambda table: table.to_pandas().set_index("id"),
    "pandas with a left-over index": lambda table: table.to_pandas().set_axis([9, 5, 7]),
    "polars": pl.from_arrow,
    "lazy polars": lambda table: pl.from_arrow(table).lazy(),
    "duckdb": duckdb.from_arrow,
}


@pytest.fixture(autouse=True)
def leaves_no_temporary_file(binary, tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("SHARDIFF_BIN", binary)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_are_compared(kind):
    report = shardiff.diff(FRAMES[kind](BEFORE), AFTER, key="id")
    assert (report.verdict, report.ok) == ("different", False)
    assert report.rows == shardiff.Rows(source=3, target=3, match=1, changed=1, missing=1, extra=1, tolerated=0)
    assert report.changed_columns == {"price": 1}
    assert report["schema"]["only_in_source"] == []


def test_paths_and_every_shape_of_option(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("-odd.csv").write_text("ID;label;price\n2;IT'S;2.00001\n9;z;9\n")
    report = shardiff.assert_same(
        BEFORE,
        "-odd.csv",
        key=["id"],
        map={"name": "label"},
        tolerance={"price": 1e-5},
        normalize={"name": ["trim", "lower"]},
        where="id = 2 AND name <> 'it''s not'",
        target_delimiter=";",
        unique_key=True,
        fail_fast=False,
        memory=None,
        manifest=tmp_path / "rows.parquet",
    )
    assert (report.rows.match, report.rows.tolerated) == (1, 1)
    assert (tmp_path / "rows.parquet").exists()


def test_expected_changes_and_the_scope():
    before = pa.table({"id": [1, 2], "price": [1.239, 5.0], "batch": [1, 1]})
    after = pa.table({"id": [1, 2], "price": [123, 500]})
    report = shardiff.assert_same(before, after, "id", ignore="batch", expect={"price": ["cut:2", "times:100"]})
    assert report.scope == shardiff.Scope(False, ["batch"], [], ["--expect price=cut:2", "--expect price=times:100"])


def test_assert_same_fails_with_the_terminal_report():
    with pytest.raises(AssertionError, match=r"(?s)the tables differ.*price.*2\.001"):
        shardiff.assert_same(BEFORE, AFTER, key="id")
    assert shardiff.assert_same(BEFORE, AFTER, key="id", max_diffs=3).verdict == "within_threshold"
    stream = BEFORE.to_reader()
    assert shardiff.assert_same(stream, stream).rows.match == 3


def test_a_failure_is_never_a_verdict(tmp_path):
    with pytest.raises(shardiff.Error, match="absent.csv") as raised:
        shardiff.assert_same(tmp_path / "absent.csv", AFTER)
    assert (raised.value.kind, raised.value.retryable) == ("bad_input", False)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    with pytest.raises(shardiff.Error, match="--tolerence"):
        shardiff.diff(BEFORE, AFTER, key="id", tolerence=1)
    with pytest.raises(TypeError, match="not a list"):
        shardiff.diff([1], AFTER)
    with pytest.raises(TypeError, match="report.ok"):
        assert shardiff.diff(BEFORE, AFTER)


def test_warnings_reach_python():
    twice = pd.DataFrame({"id": [1, 1]})
    with pytest.warns(UserWarning) as caught:
        shardiff.assert_same(twice, twice, key="id")
    assert {warning.filename for warning in caught} == {__file__}


def test_a_notebook_shows_the_page_with_cells_as_text():
    cell = '"></iframe><script>alert(1)</script>'
    report = shardiff.diff(pa.table({"id": [1], "x": ["a"]}), pa.table({"id": [1], "x": [cell]}), key="id")
    shown = report._repr_html_()
    assert shown.count("<") == 2
    assert html.unescape(shown.split('srcdoc="')[1].split('"')[0]) == report.html
    assert "<html" in report.html and cell not in report.html


def test_the_module_runs_as_the_command_line():
    env = os.environ | {"PYTHONPATH": str(Path(shardiff.__file__).parents[1])}
    command = [sys.executable, "-B", "-m", "shardiff", "--version"]
    assert subprocess.check_output(command, env=env, text=True).startswith("shardiff ")
    assert subprocess.run(command, env=env | {"SHARDIFF_BIN": "absent"}).returncode == 2
