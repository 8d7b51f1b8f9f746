"""Parquet files as real writers leave them: their statistics, their Variants, and very many columns or files."""

import datetime as dt
import random
import re
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = 6000
NAN = float("nan")


def awkward():
    """Each column rises through zero, but for a few rows that lie far outside their page's other values."""
    rng = random.Random(1)
    numbers = [rng.choice([-(10**6), 10**6]) if n % 1499 == 700 else n - ROWS // 2 for n in range(ROWS)]
    columns = {
        "id": pa.array(range(ROWS)),
        "n": pa.array(numbers),
        "u": pa.array([n % 2**64 for n in numbers], pa.uint64()),
        "x": pa.array([NAN if at % 1499 == 701 else float(n) for at, n in enumerate(numbers)]),
        "amount": pa.array([Decimal(n) for n in numbers], pa.decimal128(38, 2)),
        "day": pa.array([dt.date(2020, 1, 1) + dt.timedelta(n // 10) for n in numbers]),
        "s": pa.array([None if n % 2 else ("z" if n < 0 else "é") * 300 + str(n) for n in numbers]),
    }
    return pa.table(columns)


WRITERS = {
    "pyarrow": lambda rows, path: pq.write_table(
        rows, path, row_group_size=2048, write_page_index=True, data_page_size=1, write_batch_size=256
    ),
    "polars": lambda rows, path: pl.from_arrow(rows).write_parquet(path, row_group_size=2048, data_page_size=2048),
    "duckdb": lambda rows, path: duckdb.from_arrow(rows).write_parquet(str(path), row_group_size=2048),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_no_writer_s_statistics_hide_a_row_from_where(writer, diff, tmp_path):
    WRITERS[writer](awkward(), tmp_path / "a.parquet")
    pq.write_table(awkward(), tmp_path / "unpruned.parquet", write_statistics=False)
    filters = [f"{column} {test}" for column in ("n", "x", "amount") for test in ("= 1000000", "< -5000", "= -7")]
    for where in [*filters, "u > 9223372036854775807", "u < 9", "day < '1900-01-01'", "s > 'é'", "s IS NOT NULL"]:
        done = diff("a.parquet", "unpruned.parquet", "-k", "id", "--where", where)
        assert (done.status, done["rows"]["match"] > 0) == (0, True), where


@pytest.mark.parametrize(
    ("name", "where"), [("nan", "x < -10"), ("nan", "x = 500"), ("refund", "amount < 0"), ("debts", "amount > 0")]
)
def test_wrong_statistics_from_an_earlier_polars_hide_no_row(name, where, diff, tmp_path):
    """In each file, one row lies outside its row group's minimum and maximum."""
    written = Path(__file__).parent / f"data/polars-{name}.parquet"
    pq.write_table(pq.read_table(written), tmp_path / "unpruned.parquet", write_statistics=False)
    done = diff(written, "unpruned.parquet", "-k", "id", "--where", where)
    assert (done.status, done["rows"]["match"]) == (0, 1)


@pytest.mark.parametrize("writer", WRITERS)
def test_where_on_an_integer_skips_each_writer_s_row_groups(writer, diff, tmp_path):
    WRITERS[writer](pa.table({"id": range(200_000)}), tmp_path / "a.parquet")
    done = diff("a.parquet", "a.parquet", "-k", "id", "--where", "id = 7")
    assert done["rows"]["match"] == 1
    assert done["metrics"]["bytes_read"] < (tmp_path / "a.parquet").stat().st_size


def test_variants_whose_keys_are_not_sorted(diff, tmp_path):
    """DuckDB 1.5 keeps keys in the order that they came in, and some of its releases mark them as sorted."""
    value = b"\x02\x02\x00\x01\x00\x05\x0a\x14\x01\x00\x00\x00\x14\x02\x00\x00\x00"
    cells = [{"metadata": header + b"\x02\x00\x01\x02za", "value": value} for header in (b"\x01", b"\x11", b"\x11")]
    marks = {"org.apache.spark.sql.parquet.row.metadata": '{"type":"variant"}'}
    pq.write_table(pa.table({"id": [1, 2, 3], "v": cells}, metadata=marks), tmp_path / "a.parquet")
    lines = (f'{{"id": {n}, "v": {{"a": 2, "z": {z}}}}}\n' for n, z in [(1, 1), (2, 1), (3, 9)])
    (tmp_path / "b.jsonl").write_text("".join(lines))
    done = diff("a.parquet", "b.jsonl", "-k", "id")
    assert (done["rows"]["match"], done["samples"]["changed"][0]["cells"]["v"]["source"]) == (2, '{"a":2,"z":1}')


def many_columns(folder):
    columns = {"id": range(40)} | {f"c{n}": range(n, n + 40) for n in range(4999)}
    pq.write_table(pa.table(columns), folder / "t/a.parquet", row_group_size=4)


def many_files(folder):
    pq.write_table(pa.table({"id": [1]}), folder / "one.parquet")
    body = (folder / "one.parquet").read_bytes()
    for number in range(30_000):
        (folder / f"t/{number}.parquet").write_bytes(body)


@pytest.mark.parametrize(("make", "named"), [(many_columns, "5000 columns"), (many_files, "30000 files")])
def test_a_plan_is_refused_by_name_or_keeps_to_the_budget(make, named, within, tmp_path):
    (tmp_path / "t").mkdir()
    make(tmp_path)
    refused = within(64, "t", "t")
    assert f"t has {named}" in refused.stderr
    done = within(int(re.search(r"--memory to (\d+)MiB", refused.stderr)[1]), "t", "t")
    assert done.stdout.startswith("SAME"), done.stderr
