"""ORC, Avro and Arrow IPC files as pyarrow, fastavro and Polars write them."""

import datetime as dt
import io
import json
import random
import uuid
from decimal import Decimal

import fastavro
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import orc

ROWS = 30_000
AVRO_TYPES = {pa.int64(): "long", pa.int32(): "int", pa.string(): "string", pa.float64(): "double"}


def avro(schema, records, **options):
    file = io.BytesIO()
    fields = [{"name": name, "type": kind} for name, kind in schema.items()]
    fastavro.writer(file, {"type": "record", "name": "row", "fields": fields}, records, **options)
    return file.getvalue()


def saved(table, kind, **options):
    """The table's bytes, in many stripes, blocks or batches."""
    file = io.BytesIO()
    if kind == "avro":
        return avro({it.name: ["null", AVRO_TYPES[it.type]] for it in table.schema}, table.to_pylist(), **options)
    if kind == "orc":
        orc.write_table(table, file, **{"stripe_size": 64 << 10} | options)
    elif kind == "parquet":
        pq.write_table(table, file)
    else:
        begin = pa.ipc.new_file if kind == "arrow" else pa.ipc.new_stream
        with begin(file, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table, max_chunksize=1000)
    return file.getvalue()


@pytest.fixture
def put(tmp_path):
    """put(name, table or bytes) writes a file in the format of its extension."""

    def write(name, content, **options):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else saved(content, path.suffix[1:], **options))
        return name

    return write


def orders(edited=()):
    rng = random.Random(1)
    notes = [rng.randbytes(40).hex() for _ in range(ROWS)]
    amounts = [None if n % 7 == 3 else n / 4 + (n in edited) for n in range(ROWS)]
    return pa.table({"id": range(ROWS), "note": notes, "amount": amounts})


def codes(run):
    return {note["code"] for note in run["notes"]}


def changed(run):
    return [(row["key"]["id"], *row["cells"]["amount"].values()) for row in run["samples"]["changed"]]


EDITED = (0, 12_345, ROWS - 1)
CHANGES = [("0", "0.0", "1.0"), ("12345", "3086.25", "3087.25"), ("29999", "7499.75", "7500.75")]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *(("orc", {"compression": codec}) for codec in ("uncompressed", "zlib", "snappy", "lz4", "zstd")),
        ("orc", {"file_version": "0.11", "dictionary_key_size_threshold": 1.0}),
        *(("avro", {"codec": codec}) for codec in ("null", "deflate", "bzip2", "xz")),
        ("avro", {"sync_interval": 1 << 30}),
        ("arrow", {"compression": "zstd"}),
        ("arrows", {"compression": "lz4"}),
    ],
)
def test_changed_rows_are_found_again_in_every_part_of_a_file(put, diff, kind, options):
    run = diff(put(f"a.{kind}", orders(), **options), put("b.parquet", orders(EDITED)), "-k", "id", "--threads", 2)
    assert (run["rows"]["match"], changed(run)) == (ROWS - len(EDITED), CHANGES)


def test_avro_from_polars_with_snappy(put, diff, tmp_path):
    pl.from_arrow(orders()).write_avro(tmp_path / "a.avro", "snappy", name="row")
    assert changed(diff("a.avro", put("b.parquet", orders(EDITED)), "-k", "id")) == CHANGES
    damaged = bytearray((tmp_path / "a.avro").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    assert "damaged" in diff(put("a.avro", bytes(damaged)), "b.parquet", "-k", "id")["error"]["message"]


@pytest.mark.parametrize("kind", ["orc", "avro", "arrow"])
def test_reading_a_row_again_passes_over_the_rest(put, diff, tmp_path, kind):
    last = orders().set_column(2, "amount", orders([ROWS - 1])["amount"])
    same = diff(put(f"a.{kind}", orders()), put(f"b.{kind}", orders()), "-k", "id")
    other = diff(f"a.{kind}", put(f"b.{kind}", last), "-k", "id")
    assert other["rows"]["changed"] == 1
    assert other["metrics"]["bytes_read"] - same["metrics"]["bytes_read"] < (tmp_path / f"a.{kind}").stat().st_size


def test_orc_columns_left_out_are_not_read(put, diff, tmp_path):
    run = diff(put("a.orc", orders()), "a.orc", "-k", "id", "--ignore", "note")
    assert run.status == 0
    assert run["metrics"]["bytes_read"] < (tmp_path / "a.orc").stat().st_size


@pytest.mark.parametrize("kind", ["orc", "avro", "arrow", "arrows"])
def test_in_object_storage(put, diff, minio, kind):
    bucket = minio.bucket({f"t/day=1/a.{kind}": saved(orders(), kind)})
    target = put("b.parquet", orders(EDITED).append_column("day", [[1] * ROWS]))
    assert changed(diff(f"s3://{bucket}/t", target, "-k", "id", env=minio.env())) == CHANGES


@pytest.mark.parametrize("kind", ["orc", "avro", "arrow"])
def test_a_folders_parts_may_differ(put, diff, shardiff, kind):
    put(f"t/year=2025/a.{kind}", pa.table({"id": pa.array([1], pa.int32()), "old": ["x"]}))
    put(f"t/year=2026/a.{kind}", pa.table({"new": [0.5], "id": [2]}))
    whole = put("b.parquet", pa.table({"id": [1, 2], "old": ["x", None], "new": [None, 0.5], "year": [2025, 2026]}))
    assert diff("t", whole, "-k", "id", "--source-format", kind).status == 0
    assert diff("t", whole, "-k", "id", "--where", "year = 2026")["rows"]["source"] == 1
    assert shardiff("schema", "t", whole).status == 0
    put("t/year=2027/a.parquet", pa.table({"id": [3]}))
    assert "year=2027/a.parquet is not" in diff("t", whole, "-k", "id")["error"]["message"]


def test_orc_timestamps_before_1970_keep_their_fractions(put, diff):
    nanos = [-1, -100, -1000, -500_000_000, -1_000_000_001, -86_400_123_456_700, 1, None]
    columns = {"plain": pa.array(nanos, pa.timestamp("ns")), "zoned": pa.array(nanos, pa.timestamp("ns", "UTC"))}
    table = pa.table(columns | {"deep": pa.array([[it] for it in nanos], pa.list_(pa.timestamp("ns")))})
    assert diff(put("a.orc", table), put("b.parquet", table), "--by-position").status == 0


def test_orc_keeps_its_writers_wall_clock_and_calendar(put, diff):
    def patched(content, old, new):
        assert content.count(old) == 1
        return content.replace(old, new)

    def table(at, day):
        return pa.table({"at": [dt.datetime.fromisoformat(at)], "day": [dt.date.fromisoformat(day)]})

    content = saved(table("2020-07-01 12:00", "1500-03-10"), "orc")
    # A summer's noon is so many seconds from a winter's midnight in GMT, and an hour later where the clocks went on.
    zoned = patched(content, b"\x1a\x03GMT", b"\x1a\x03CET")
    assert diff(put("a.orc", zoned), put("b.parquet", table("2020-07-01 13:00", "1500-03-10"))).status == 0
    unknown = diff(put("a.orc", patched(content, b"\x1a\x03GMT", b"\x1a\x03XYZ")), "b.parquet")
    assert "`XYZ`" in unknown["error"]["message"]
    # The footer's `writer` becomes Java's, whose calendar is the hybrid one.
    hybrid = diff(put("a.orc", patched(content, b"\x48\x01\x62", b"\x48\x00\x62")), "b.parquet", "--by-position")
    assert hybrid["samples"]["changed"][0]["cells"]["day"]["source"] == "1500-03-01"
    assert "legacy_calendar_read" in codes(hybrid)


def test_hives_nameless_columns_take_the_other_sides(put, diff):
    put("t/year=1/000000_0", saved(pa.table({"_col0": [1, 2], "_col1": ["a", "b"]}), "orc"))
    run = diff("t", put("b.parquet", pa.table({"id": [1, 2], "name": ["a", "c"], "year": [1, 1]})), "-k", "id")
    assert (run["rows"]["match"], run["columns"]["name"]["changed"]) == (1, 1)
    assert "names_by_position" in codes(run)


@pytest.mark.parametrize("folder", ["base_0000002", "year=1/delta_0000001_0000001_0000"])
def test_a_hive_acid_folder_is_refused(put, diff, folder):
    put(f"t/{folder}/bucket_00000", saved(pa.table({"id": [1]}), "orc"))
    assert "Hive ACID" in diff("t", "t")["error"]["message"]


def test_an_avro_union_is_a_document(put, diff):
    point = {"type": "record", "name": "point", "fields": [{"name": "x", "type": ["null", "int"]}]}
    values = [1, "1", None, 0.5, {"x": None}, [True]]
    union = ["null", "long", "double", "string", point, {"type": "array", "items": "boolean"}]
    put("a.avro", avro({"id": "int", "v": union}, [{"id": n, "v": it} for n, it in enumerate(values)]))

    def documents(values):
        return put("b.jsonl", "".join(json.dumps({"id": n, "v": it}) + "\n" for n, it in enumerate(values)).encode())

    assert diff("a.avro", documents(values), "-k", "id").status == 0
    assert diff("a.avro", documents(["1", 1, 0, 0.25, {}, [1]]), "-k", "id")["rows"]["changed"] == len(values)


def test_avro_warns_of_sparks_legacy_calendar(put, diff):
    schema, rows = {"day": {"type": "int", "logicalType": "date"}}, [{"day": dt.date(1500, 1, 1)}]
    put("a.avro", avro(schema, rows, metadata={"org.apache.spark.legacyDateTime": ""}))
    assert "legacy_calendar" in codes(diff("a.avro", "a.avro"))


def test_arrows_rarer_layouts(put, diff):
    ids = [uuid.UUID(int=n).bytes for n in range(3)]
    lists, runs = [[1, None], None, []], pa.RunEndEncodedArray.from_arrays([2, 3], ["a", None])
    prices = [Decimal("1.5"), None, Decimal("-2.0")]
    source = {"runs": runs, "views": pa.array(lists, pa.list_view(pa.int8())), "ref": pa.array(ids, pa.uuid())}
    source["price"] = pa.array(prices, pa.decimal32(4, 1))
    target = {
        "runs": ["a", "a", None],
        "views": lists,
        "ref": [str(uuid.UUID(bytes=it)) for it in ids],
        "price": prices,
    }
    assert diff(put("a.arrow", pa.table(source)), put("b.parquet", pa.table(target)), "--by-position").status == 0


def test_an_arrow_stream_may_replace_its_dictionary(put, diff):
    batches = [pa.record_batch({"s": pa.array([word]).dictionary_encode()}) for word in ("a", "b")]
    put("a.arrows", pa.Table.from_batches(batches))
    assert diff("a.arrows", put("b.parquet", pa.table({"s": ["a", "b"]})), "--by-position").status == 0


@pytest.mark.parametrize("kind", ["orc", "arrow"])
def test_two_columns_of_one_name_are_refused(put, diff, kind):
    put(f"a.{kind}", pa.table([[1], [2]], names=["a", "a"]))
    assert "two columns are named `a`" in diff(f"a.{kind}", f"a.{kind}")["error"]["message"]


def test_a_stripe_that_cannot_fit_is_named(put, diff):
    put("a.orc", pa.table({"blob": [bytes(1 << 20)] * 80}), stripe_size=1 << 30)
    assert "a.orc: stripe 0" in diff("a.orc", "a.orc", "--memory", "64MiB")["error"]["message"]
