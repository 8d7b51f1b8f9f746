"""Real reports, read by what users read them with: a JSON Schema validator, Chromium, DuckDB and PyArrow."""

import datetime as dt
import json
import uuid
from collections import Counter
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from jsonschema import Draft202012Validator
from playwright.sync_api import expect
from report_readers import ROOT, SCHEMA, VALIDATOR, visit

EXAMPLE = [ROOT / "examples/before.csv", ROOT / "examples/after.csv"]
STATUSES = ("changed", "missing", "extra")

# Each column's type, a value, and another value.
KINDS = {
    "boolean": (pa.bool_(), True, False),
    "int8": (pa.int8(), -128, 127),
    "uint64": (pa.uint64(), 2**64 - 1, 0),
    "float32": (pa.float32(), 0.5, 1.25),
    "float64": (pa.float64(), 0.1, float("inf")),
    "decimal": (pa.decimal128(38, 2), Decimal("9" * 36 + ".01"), Decimal("-0.05")),
    "string": (pa.string(), "Zoë", ""),
    "binary": (pa.binary(), b"\xff\x00", b"a"),
    "uuid": (pa.uuid(), uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes),
    "date": (pa.date32(), dt.date(1, 1, 1), dt.date(9999, 12, 31)),
    "timestamp": (pa.timestamp("us"), dt.datetime(2026, 3, 14, 1, 2, 3, 4), dt.datetime(1969, 1, 1)),
    "zoned": (pa.timestamp("ms", "UTC"), 1_773_450_000_123, 0),
    "time": (pa.time64("us"), dt.time(1, 2, 3, 4), dt.time(23)),
    "duration": (pa.duration("ms"), 1500, -1),
    "list": (pa.list_(pa.int32()), [1, None], []),
    "struct": (pa.struct({"a": pa.list_(pa.string()), "b": pa.int64()}), {"a": ["x"], "b": 1}, {"a": None, "b": 1}),
    "map": (pa.map_(pa.string(), pa.float64()), [("k", 1.5)], [("k", 2.5), ("l", None)]),
}


@pytest.fixture
def typed(tmp_path):
    """Row n has another value in the nth column. Row 100 is missing, 101 is extra, and 102 is equal."""

    def write(name, ids, edited):
        columns = {"id": pa.array(ids, pa.int64())}
        for n, (column, (kind, value, other)) in enumerate(KINDS.items()):
            columns[column] = pa.array([other if edited and row == n else value for row in ids], kind)
        pq.write_table(pa.table(columns), tmp_path / name, row_group_size=5)
        return tmp_path / name

    rows = [*range(len(KINDS)), 102]
    return [write("source.parquet", [*rows, 100], False), write("target.parquet", [101, *reversed(rows)], True)]


@pytest.mark.parametrize(
    ("status", "args"),
    [
        (0, ["diff", EXAMPLE[0], EXAMPLE[0], "-k", "order_id"]),
        (1, ["diff", *EXAMPLE, "-k", "order_id"]),
        (0, ["diff", *EXAMPLE, "-k", "order_id", "--max-diffs", "100%", "--tolerance", "amount=50"]),
        (1, ["diff", *EXAMPLE, "-k", "order_id", "--fail-fast"]),
        (1, ["diff", *EXAMPLE, "-k", "coupon"]),
        (1, ["diff", *EXAMPLE]),
        (1, ["diff", *EXAMPLE, "--by-position"]),
        (1, ["diff", *EXAMPLE, "-k", "order_id", "--mask", "order_id,amount"]),
        (1, ["diff", *EXAMPLE, "-k", "order_id", "--samples", "0"]),
        (0, ["schema", *EXAMPLE]),
        (2, ["diff", *EXAMPLE, "-k", "no_such_column"]),
    ],
)
def test_reports_follow_the_schema(shardiff, status, args):
    done = shardiff(*args, "--json", "-")
    assert done.status == status, done.stderr
    VALIDATOR.validate(json.loads(done.stdout))


def test_reports_of_every_type_follow_the_schema(diff, shardiff, typed):
    report = diff(*typed, "-k", "id", "--samples", "100").report
    assert any("paths" in cell for row in report["samples"]["changed"] for cell in row["cells"].values())
    VALIDATOR.validate(report)
    report = json.loads(shardiff("schema", *typed, "--physical", "--json", "-").stdout)
    assert report["physical"]["source"][0]["leaves"]
    VALIDATOR.validate(report)


def fields(value, path=()):
    """Each scalar in a report, by its path."""
    if isinstance(value, dict | list):
        entries = value.items() if isinstance(value, dict) else enumerate(value)
        return {place: leaf for key, item in entries for place, leaf in fields(item, (*path, key)).items()}
    return {path: value}


def test_what_the_first_release_wrote_is_still_written(diff, tmp_path):
    """The kept files are from the README's first command. They are never written again."""
    kept = ROOT / "tests/format-1"
    old = json.loads((kept / "report.json").read_text())
    VALIDATOR.validate(old)
    new = fields(diff(*EXAMPLE, "-k", "order_id", "--manifest", tmp_path / "m.parquet").report)
    for path, value in fields(old).items():
        if path[0] in ("verdict", "complete", "format_version", "rows", "keys", "columns", "schema", "samples"):
            assert new[path] == value, path
        elif path[0] in ("provenance", "metrics") and not any(isinstance(step, int) for step in path):
            assert type(new[path]) is type(value), path
    old_rows, new_rows = (pq.read_table(file) for file in (kept / "manifest.parquet", tmp_path / "m.parquet"))
    assert new_rows.schema == old_rows.schema
    assert sorted(new_rows.to_pylist(), key=str) == sorted(old_rows.to_pylist(), key=str)


def test_the_schema_refuses_a_damaged_report(diff):
    Draft202012Validator.check_schema(SCHEMA)
    report = diff(*EXAMPLE, "-k", "order_id").report
    published = Draft202012Validator(SCHEMA)
    assert published.is_valid(report | {"added_later": 1})
    for damage in [{"verdict": "fine"}, {"rows": {}}, {"columns": {"a": {"changed": -1}}}]:
        assert not published.is_valid(report | damage)


def test_the_two_sides_of_a_changed_cell_never_look_alike(shardiff, tmp_path):
    for name, kind, middle in [("a.parquet", pa.float64(), "old"), ("b.parquet", pa.float32(), "new")]:
        columns = {"id": [1], "risk": pa.array([0.265], kind), "body": ["é" * 50_000 + middle + "z" * 50_000]}
        pq.write_table(pa.table(columns), tmp_path / name)
    text = shardiff("diff", "a.parquet", "b.parquet", "-k", "id").stdout
    assert "0.265 → 0.26499998569488525" in text
    assert "éoldz" in text and "énewz" in text


def test_the_page_filters_offline_and_keeps_text_as_text(diff, browser, tmp_path):
    script, image = "<script>document.title='ran'</script>", "<img src=x.png>"
    source, target = tmp_path / "<b>source.csv", tmp_path / "target.csv"
    source.write_text(f"id,{image}\n1,plain\n2,gone\n3,apple\n")
    target.write_text(f"id,{image}\n1,{script}\n3,pear\n4,new\n")
    path = tmp_path / "report.html"
    assert diff(source, target, "-k", "id", "--html", path).status == 1

    page, requests, complaints = visit(browser, path)
    expect(page.locator("h1")).to_have_text("The tables are different")
    expect(page.locator("header")).to_contain_text("<b>source.csv")
    samples = page.locator("#samples tbody:visible")
    expect(samples).to_have_count(4)
    expect(samples.first).to_contain_text(script)
    expect(samples.first).to_contain_text(image)
    page.get_by_label("Status").select_option("changed")
    expect(samples).to_have_count(2)
    page.get_by_label("Find").fill("PEAR")
    expect(samples).to_have_count(1)
    expect(samples).to_contain_text("id=3")

    def ink(**media):
        page.emulate_media(**media)
        return page.evaluate("getComputedStyle(document.body).color")

    assert ink(color_scheme="light") != ink(color_scheme="dark")
    assert ink(media="print", color_scheme="dark") == ink(media="screen", color_scheme="light")
    assert (page.title() != "ran", page.locator("img").count(), page.locator("script").count()) == (True, 0, 1)
    assert (requests, complaints) == ([path.as_uri()], [])


@pytest.fixture
def manifest(diff, tmp_path):
    """The report and the manifest, once both engines have found the report's counts in it."""

    def read(name, *args):
        path = tmp_path / name
        report = diff(*args, "--manifest", path)
        counts = {status: report["rows"][status] for status in STATUSES if report["rows"][status]}
        cells = {name: column["changed"] for name, column in report["columns"].items() if column["changed"]}
        assert path.is_file() if name.endswith(".parquet") else (path / "_SUCCESS").is_file()

        table = pq.read_table(path)
        assert Counter(table["status"].to_pylist()) == counts
        rows = duckdb.read_parquet(str(path if path.is_file() else path / "*.parquet"))
        assert dict(rows.aggregate("status, count(*)").fetchall()) == counts
        assert dict(rows.select("unnest(changed_columns) as name").aggregate("name, count(*)").fetchall()) == cells
        assert len(rows.select("source::varchar, target::varchar").fetchall()) == len(table)
        return report.report, table

    return read


def stored(value):
    """A manifest holds a UUID as its bytes, and a duration as a count of its column's unit."""
    if isinstance(value, dt.timedelta):
        return value // dt.timedelta(milliseconds=1)
    return value.bytes if isinstance(value, uuid.UUID) else value


@pytest.mark.parametrize("name", ["diff.parquet", "diff"])
def test_the_manifest_holds_every_type_as_it_was(manifest, typed, name):
    _, table = manifest(name, *typed, "-k", "id", "--buckets", "3", "--samples", "1")
    rows = {row["key"]["id"]: row for row in table.to_pylist()}
    assert set(rows) == {*range(len(KINDS)), 100, 101}
    assert [rows[n]["changed_columns"] for n in range(len(KINDS))] == [[column] for column in KINDS]
    assert (rows[100]["target"], rows[101]["source"]) == (None, None)
    for side, path in zip(("source", "target"), typed, strict=True):
        originals = [row for row in pq.read_table(path).to_pylist() if row["id"] != 102]
        for original in originals:
            assert {c: rows[original["id"]][side][c] for c in KINDS} == {c: stored(original[c]) for c in KINDS}


def test_a_keyless_manifest_has_no_key(manifest, typed):
    report, table = manifest("diff.parquet", *typed)
    assert report["rows"]["missing"] == report["rows"]["extra"] == len(KINDS) + 1
    assert "key" not in table.column_names


def test_a_manifest_of_equal_tables_is_empty_and_readable(manifest):
    for name in ("diff.parquet", "diff"):
        assert len(manifest(name, EXAMPLE[0], EXAMPLE[0], "-k", "order_id")[1]) == 0


def test_a_masked_column_is_in_no_output(manifest, tmp_path):
    page = tmp_path / "report.html"
    report, table = manifest("diff.parquet", *EXAMPLE, "-k", "order_id", "--mask", "customer", "--html", page)
    assert report["columns"]["customer"]["changed"] == 3
    assert "customer" not in [field.name for side in ("source", "target") for field in table[side].type]
    for output in (json.dumps(report), page.read_text(), str(table.to_pylist())):
        assert "Martin" not in output and "Ortega" not in output and "Berg" not in output
