"""Delta and Iceberg tables against their own libraries' reading of them, and Hudi tables against the format's rules."""

import datetime as dt
import gzip
import json
import shutil
from decimal import Decimal

import fastavro
import lake_catalog
import lake_hudi
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from lake_deletes import IcebergDeletes, delta_adds, delta_commit, delta_delete, local, read_avro, with_ids
from lake_hudi import Hudi, deletes, rollback, updates
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.table import StaticTable
from pyiceberg.transforms import BucketTransform, DayTransform, TruncateTransform
from pyiceberg.types import LongType, StringType

CITIES = ["Oslo", "São Paulo", "a/b=c 50%", None]
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "city": pa.string(),
        "n": pa.int32(),
        "amount": pa.decimal128(20, 3),
        "day": pa.date32(),
        "seen": pa.timestamp("us", "UTC"),
        "tags": pa.list_(pa.string()),
        "address": pa.struct({"zip": pa.int32(), "street": pa.string()}),
    }
)


def orders(ids):
    start = dt.datetime(2026, 1, 1, tzinfo=dt.UTC)
    rows = [
        (n, CITIES[n % 4], n % 7 or None, Decimal(n) / 8, dt.date(2026, 1, 1 + n % 2))
        + (start + dt.timedelta(hours=n, microseconds=999), ["t"] * (n % 3), {"zip": n, "street": f"s{n}"})
        for n in ids
    ]
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


def plain(ids):
    return pa.table({"id": pa.array(ids, pa.int64()), "city": [CITIES[n % 2] for n in ids]})


def warnings(done):
    return [note["code"] for note in done["notes"] if note["level"] == "warning"]


@pytest.fixture
def holds(diff, tmp_path):
    """holds(table, rows, *options) asserts that the table is those rows, as scanned and as fetched again."""

    def check(table, rows, *options, env=None):
        rows = pa.Table.from_pylist(rows) if isinstance(rows, list) else rows
        pq.write_table(rows, tmp_path / "rows.parquet")
        same = diff(table, "rows.parquet", *options, env=env)
        assert (same.status, same["rows"]["match"]) == (0, len(rows)), same.report
        pq.write_table(rows.slice(0, 0), tmp_path / "none.parquet")
        diff(table, "none.parquet", *options, "--manifest", "missing.parquet", env=env)
        missing = pq.read_table(tmp_path / "missing.parquet").to_pylist()
        fetched = [(row.get("key") or row["source"])["id"] for row in missing]
        assert sorted(fetched) == sorted(rows["id"].to_pylist())
        return same

    return check


@pytest.fixture
def refuses(diff):
    def check(table, *words, options=(), env=None):
        done = diff(table, table, *options, env=env)
        assert done.status == 2, done.report
        assert all(word in done.stderr for word in words), done.stderr
        return done

    return check


@pytest.fixture(params=["local", "minio"])
def place(request, tmp_path):
    """A folder for tables, and the variables that reach it."""
    if request.param == "local":
        return str(tmp_path / "a lake"), {}
    minio = request.getfixturevalue("minio")
    return f"s3://{minio.bucket()}/lake", minio.env()


def new_iceberg(tmp_path, schema, root=None, env=None):
    names = {"endpoint": "ENDPOINT_URL", "access-key-id": "ACCESS_KEY_ID", "secret-access-key": "SECRET_ACCESS_KEY"}
    s3 = {f"s3.{key}": env[f"AWS_{name}"] for key, name in (names | {"region": "REGION"}).items()} if env else {}
    catalog = SqlCatalog("test", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=root or f"file://{tmp_path}", **s3)
    catalog.create_namespace("shop")
    return catalog.create_table("shop.orders", schema)


def test_each_delta_version_is_what_deltalake_reads(place, holds):
    path, env = f"{place[0]}/orders", place[1]
    options = {"storage_options": env | {"AWS_ALLOW_HTTP": "true"} if env else None}
    write_deltalake(path, orders(range(40)), partition_by=["city", "day"], **options)
    write_deltalake(path, orders(range(40, 60)), mode="append", **options)
    DeltaTable(path, **options).delete("id % 5 = 0")
    DeltaTable(path, **options).update({"n": "99"}, predicate="id < 9")
    DeltaTable(path, **options).create_checkpoint()
    wider = orders(range(60, 70)).append_column("note", pa.array(["new"] * 10))
    write_deltalake(path, wider, mode="append", schema_mode="merge", **options)
    DeltaTable(path, **options).optimize.compact()
    DeltaTable(path, **options).restore(2)
    write_deltalake(path, orders(range(5)), mode="overwrite", **options)
    latest = DeltaTable(path, **options).version()
    assert latest == 7
    for version in range(latest + 1):
        rows = DeltaTable(path, version=version, **options).to_pyarrow_table(engine="datafusion")
        done = holds(path, rows, "-k", "id", "--source-version", version, env=env)
        assert done["provenance"]["inputs"]["source"]["snapshot"] == str(version)


def test_each_iceberg_snapshot_is_what_pyiceberg_reads(place, holds, tmp_path):
    root, env = place
    table = new_iceberg(tmp_path, SCHEMA, root if env else None, env)
    table.append(orders(range(20)))
    with table.update_spec() as spec:
        spec.add_identity("city").add_field("id", BucketTransform(2)).add_field("seen", DayTransform())
    table.append(orders(range(20, 50)))
    table.delete("n = 3")
    table.overwrite(orders([7, 8, 9]), overwrite_filter="id < 10")
    with table.update_schema() as schema:
        schema.rename_column("amount", "price").update_column("n", LongType()).delete_column("tags")
        schema.rename_column("address.zip", "code").add_column("note", StringType())
    rows = table.scan().to_arrow()
    holds(table.location(), rows, env=env)
    table.append(rows.slice(0, 3))
    assert len(table.snapshots()) >= 5
    for snapshot in table.snapshots():
        rows = table.scan(snapshot_id=snapshot.snapshot_id).to_arrow()
        holds(table.location(), rows, "--source-version", snapshot.snapshot_id, env=env)
    holds(table.metadata_location, table.scan().to_arrow(), env=env)


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
@pytest.mark.parametrize(
    ("where", "count", "prunes"),
    [("id >= 200", 100, True), ("city = 'Oslo' AND id > 150", 37, True), ("n IS NULL OR id = 1", 44, False)]
    + [("seen > '2026-01-05 03:00:00.0005Z' AND id < 100", 1, False), ("city IS NULL", 75, False)],
)
def test_where_prunes_files_and_loses_no_row(kind, where, count, prunes, diff, tmp_path):
    if kind == "iceberg":
        table = new_iceberg(tmp_path, SCHEMA)
        table.update_spec().add_identity("city").commit()
    path, append = tmp_path / "shop/orders", table.append if kind == "iceberg" else None
    for start in (0, 100, 200):
        before, rows = set(path.glob("**/*.parquet")), orders(range(start, start + 100))
        append(rows) if append else write_deltalake(path, rows, mode="append", partition_by=["city"])
        # A file that is pruned is not opened, so it may as well be broken. The first is opened for its notes.
        if prunes and start == 0:
            for file in sorted(set(path.glob("**/*.parquet")) - before)[1:]:
                file.write_bytes(b"broken")
    pq.write_table(orders(range(300)), tmp_path / "rows.parquet")
    done = diff(path, "rows.parquet", "-k", "id", "--where", where)
    assert (done.status, done["rows"]["match"]) == (0, count)


def test_statistics_that_a_table_copied_from_a_file_hide_no_row(diff, tmp_path):
    """Polars has counted NULLs once for each page, and has compared decimals as unsigned bytes."""
    rows = orders(range(10)).select(["id", "n", "amount", "seen"])
    pq.write_table(rows, tmp_path / "rows.parquet")
    write_deltalake(tmp_path / "delta", rows)
    add = delta_adds(tmp_path / "delta")[0]
    stats = json.loads(add["stats"])
    stats["nullCount"]["n"] = 10
    delta_commit(tmp_path / "delta", [{"add": add | {"stats": json.dumps(stats)}}])
    new_iceberg(tmp_path, rows.schema).append(rows)
    manifest = IcebergDeletes(tmp_path / "shop/orders").manifests()[1][0]["manifest_path"]
    schema, entries, header = read_avro(manifest)
    # The timestamps' bounds count milliseconds.
    lies = {"null_value_counts": {2: 10}, "upper_bounds": {3: b"\0", 4: (1767225600000).to_bytes(8, "little")}}
    lies["lower_bounds"] = lies["upper_bounds"]
    entries[0]["data_file"] |= {it: [{"key": k, "value": v} for k, v in lie.items()] for it, lie in lies.items()}
    with local(manifest).open("wb") as out:
        fastavro.writer(out, schema, entries, metadata=header)
    for table in ("delta", "shop/orders"):
        for where in ("n IS NOT NULL", "amount > 1", "seen > '2026-01-01'"):
            assert diff(table, "rows.parquet", "-k", "id", "--where", where).status == 0, (table, where)


def test_the_calendar_of_every_file_is_told(holds, tmp_path):
    rows = orders(range(4)).select(["id", "seen"])
    write_deltalake(tmp_path / "t", rows[:2])
    legacy = tmp_path / "t/z.parquet"
    pq.write_table(rows[2:].replace_schema_metadata({"org.apache.spark.version": "2.4.8"}), legacy)
    add = delta_adds(tmp_path / "t")[0] | {"path": legacy.name, "size": legacy.stat().st_size, "stats": None}
    delta_commit(tmp_path / "t", [{"add": add}])
    assert warnings(holds(tmp_path / "t", rows)) == ["legacy_calendar"]


def test_two_versions_show_what_changed_and_where(diff, tmp_path):
    write_deltalake(tmp_path / "t", orders(range(40)), partition_by=["city"])
    DeltaTable(tmp_path / "t").update({"n": "99"}, predicate="id in (2, 6)")
    done = diff("t", f"../{tmp_path.name}/t/", "-k", "id", "--source-version", 0)
    assert (done["rows"]["changed"], done["columns"]["n"]["changed"]) == (2, 2)
    assert {place["path"] for place in done["locations"]} == {"city=a%2Fb%3Dc 50%25"}


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_a_commit_during_the_run_changes_nothing(kind, minio, proxy, diff, tmp_path):
    root, env = f"s3://{minio.bucket()}", minio.env()
    table = new_iceberg(tmp_path, plain([0]).schema, root, env) if kind == "iceberg" else None
    path, options = f"{root}/shop/orders", {"storage_options": env | {"AWS_ALLOW_HTTP": "true"}}
    written = []

    def overwrite(rows):
        if table:
            table.overwrite(rows) if written else table.append(rows)
        else:
            write_deltalake(path, rows, mode="overwrite", **options)
        written.append(str(table.current_snapshot().snapshot_id if table else len(written)))

    def rule(request):
        if ".parquet" in request.target and len(written) == 1:
            overwrite(plain([-1]))

    overwrite(plain(range(10)))
    pq.write_table(plain(range(10)), tmp_path / "rows.parquet")
    front = proxy(minio.port)
    front.rule = rule
    done = diff(path, "rows.parquet", "--where", "id >= 0", env=minio.env(url=front.url))
    assert (done.status, done["rows"]["match"], len(written)) == (0, 10, 2)
    assert done["provenance"]["inputs"]["source"]["snapshot"] == written[0]


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_partition_values_of_each_type(kind, holds, tmp_path):
    moment = dt.datetime(1969, 12, 31, 23, 59, 59, 999_999)
    values = {
        "flag": pa.array([True, None]),
        "small": pa.array([-7, None], pa.int32()),
        "price": pa.array([Decimal("10.50"), None], pa.decimal128(9, 2)),
        "ratio": pa.array([0.1, None]),
        "day": pa.array([moment.date(), None]),
        "local": pa.array([moment, None]),
        "utc": pa.array([moment, None], pa.timestamp("us", "UTC")),
    }
    if kind == "iceberg":
        values |= {"time": [moment.time(), None], "bytes": [b"\0\xff", None]}
    rows = pa.table({"id": [1, 2], **values})
    if kind == "iceberg":
        table = new_iceberg(tmp_path, rows.schema)
        with table.update_spec() as spec:
            for name in values:
                spec.add_identity(name)
        table.append(rows)
    else:
        write_deltalake(tmp_path / "shop/orders", rows, partition_by=list(values))
    holds("shop/orders", rows, "-k", "id")
    holds("shop/orders", rows.slice(0, 1), "-k", "id", "--where", " AND ".join(f'"{it}" IS NOT NULL' for it in values))


def test_a_table_s_files_are_not_taken_for_the_table_unawares(place, diff, tmp_path):
    root, env = place
    options = {"storage_options": env | {"AWS_ALLOW_HTTP": "true"} if env else None}
    write_deltalake(f"{root}/delta", plain(range(4)), partition_by=["city"], **options)
    iceberg = new_iceberg(tmp_path, plain([0]).schema, root if env else None, env)
    iceberg.append(plain(range(4)))
    hudi = Hudi(tmp_path / "hudi", 8)
    hudi.commit("10", hudi.base("10", [row(1, 1)]))
    (tmp_path / "loose/data/a=1").mkdir(parents=True)
    pq.write_table(plain([0]), tmp_path / "loose/data/a=1/rows.parquet")
    within = {
        "Delta": [f"{root}/delta/*/*.parquet", f"{root}/delta/city=Oslo", f"{root}/d*/**/*.parquet"],
        "Iceberg": [f"{iceberg.location()}/data", f"{iceberg.location()}/data/*.parquet"],
        "Hudi": ["hudi/city=a", "hudi/*/*.parquet"],
    }
    for kind, paths in within.items():
        for path in paths:
            done = diff(path, path, env=env)
            assert warnings(done) == ["loose_files", "loose_files", "same_input"], path
            assert f"{kind} table" in done.stderr
    assert warnings(diff("loose/data/a=1", "loose/**/*.parquet", "--ignore", "a")) == ["same_input"]


def test_a_folder_of_two_formats(holds, tmp_path):
    new_iceberg(tmp_path, plain([0]).schema).append(plain([1]))
    write_deltalake(tmp_path / "shop/orders", plain([2]))
    assert warnings(holds("shop/orders", plain([2]))) == ["several_formats"]
    assert warnings(holds("shop/orders", plain([2]), "--source-format", "delta")) == []
    assert warnings(holds("shop/orders", plain([1]), "--source-format", "iceberg")) == []


def test_delta_type_widening(holds, tmp_path):
    path, day = tmp_path / "t", dt.datetime(2026, 1, 2)
    ints = pa.array([-7], pa.int32())
    narrow = {"id": ints, "a": ints, "b": ints, "c": pa.array([0.1], pa.float32()), "d": [day.date()]}
    write_deltalake(path, pa.table(narrow | {"e": [Decimal("1.5")]}))
    actions = map(json.loads, (path / f"_delta_log/{0:020}.json").read_text().splitlines())
    metadata = next(action["metaData"] for action in actions if "metaData" in action)
    schema = json.loads(metadata["schemaString"])
    wider = ["long", "double", "decimal(12,2)", "double", "timestamp_ntz", "decimal(30,4)"]
    for field, ty in zip(schema["fields"], wider, strict=True):
        field |= {"type": ty, "metadata": {"delta.typeChanges": [{"fromType": field["type"], "toType": ty}]}}
    features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("typeWidening", "timestampNtz"))
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7} | features
    delta_commit(path, [{"protocol": protocol}, {"metaData": metadata | {"schemaString": json.dumps(schema)}}])
    rows = [{"id": -7, "a": -7, "b": -7, "c": narrow["c"][0].as_py(), "d": day, "e": 1.5}]
    holds(path, rows, "--where", "id < 0 AND a < 0 AND b < 0 AND d = '2026-01-02 00:00:00' AND e = 1.5")


@pytest.mark.parametrize("inline", [False, True])
def test_delta_deletion_vectors(inline, holds, refuses, tmp_path):
    path, gone = tmp_path / "t", [0, 5, 6, 7, 69_999]
    write_deltalake(path, plain(range(70_000)))
    delta_delete(path, delta_adds(path)[0], gone, inline=inline)
    holds(path, plain([n for n in range(70_000) if n not in gone]), "-k", "id")
    for file in path.glob("ab/*.bin"):
        file.write_bytes(file.read_bytes()[:-5] + b"\xff" * 5)
        refuses(path, file.name, "checksum")
        file.unlink()
        refuses(path, file.name, "missing")


def test_delta_refusals(refuses, diff, tmp_path):
    path = tmp_path / "t"
    for start in (0, 10, 20):
        write_deltalake(path, plain(range(start, start + 10)), mode="append")
    refuses(path, "version 9", options=["--version", 9])
    refuses(path, "`last`", options=["--version", "last"])
    refuses(f"{path}/*", "whole Delta table", options=["--format", "delta"])

    def copy(name):
        return shutil.copytree(path, tmp_path / name)

    (copy("gap") / f"_delta_log/{1:020}.json").unlink()
    refuses("gap", "_delta_log")
    (copy("torn") / f"_delta_log/{2:020}.json").write_text('{"add": {"path": "hush')
    assert "hush" not in refuses("torn", "_delta_log").stderr
    for version in 1, 2:
        (copy(f"empty{version}") / f"_delta_log/{version:020}.json").write_bytes(b"")
        refuses(f"empty{version}", f"{version:020}.json", "empty")
    assert diff("empty2", path, "--version", 1).status == 0
    name = delta_adds(path)[0]["path"]
    pq.write_table(plain(range(11)), copy("longer") / name)
    refuses("longer", name, "11 rows")
    (copy("lost") / name).unlink()
    refuses("lost", name, "missing")
    # A vector is added, and the file as it was is not removed.
    delta_delete(copy("twice"), delta_adds(path)[0], [1])
    delta_commit(tmp_path / "twice", [{"add": delta_adds(path)[0]}])
    refuses("twice", f"{name} twice")
    for feature in ("timeMachine", "catalogManaged"):
        features = {"readerFeatures": [feature], "writerFeatures": [feature, "inCommitTimestamp"]}
        delta_commit(copy(feature), [{"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features}])
        assert refuses(feature, feature).stderr.lower().replace("-", "").count(feature.lower()) > 1


@pytest.fixture
def by_city(tmp_path):
    """An Iceberg table of two partitions, with ids 0 to 19 at sequence number 1 and 20 to 39 at 2."""
    table = new_iceberg(tmp_path, plain([0]).schema)
    table.update_spec().add_identity("city").commit()
    table.append(plain(range(20)))
    table.append(plain(range(20, 40)))
    return IcebergDeletes(tmp_path / "shop/orders")


def file_with(table, row):
    return next(
        file
        for file in table.data_files()
        if row in pq.read_table(local(file["file_path"]), partitioning=None)["id"].to_pylist()
    )


def without(*gone):
    return plain([n for n in range(40) if n not in gone])


def test_iceberg_position_deletes_then_a_vector_in_a_moved_table(by_city, holds, tmp_path):
    first, second = file_with(by_city, 0), file_with(by_city, 20)
    metadata = by_city.commit([by_city.positions([(first, [0, 1]), (second, [9])])])
    assert (
        sorted(StaticTable.from_metadata(str(metadata)).scan().to_arrow()["id"].to_pylist())
        == without(0, 2, 38)["id"].to_pylist()
    )
    holds(by_city.table, without(0, 2, 38))
    # A vector takes the place of its file's position deletes.
    by_city.commit([by_city.vector(first, [1, 3])])
    holds(by_city.table.rename(tmp_path / "moved"), without(2, 6, 38))


def test_iceberg_position_deletes_whose_bounds_were_cut_short(by_city, holds):
    first = file_with(by_city, 0)
    cut = [{"key": 2147483546, "value": first["file_path"][:16].encode()}]
    by_city.commit([by_city.positions([(first, [0])]) | {"lower_bounds": cut, "upper_bounds": cut}])
    holds(by_city.table, without(0))


def test_iceberg_delete_file_that_is_listed_for_two_keys(holds, tmp_path):
    rows = pa.table({"id": [1, 2, 3], "n": [4, 5, 6]})
    new_iceberg(tmp_path, rows.schema).append(rows)
    table = IcebergDeletes(tmp_path / "shop/orders")
    file = table.equality({("id", 1): [1], ("n", 2): [5]}, {})
    table.commit([file | {"equality_ids": [1]}, file | {"equality_ids": [2]}])
    holds(table.table, rows[2:])


def test_iceberg_manifest_list_that_lost_its_deletes(by_city, holds):
    by_city.commit([by_city.positions([(file_with(by_city, 0), [0])])])
    assert warnings(holds(by_city.table, without(0))) == []
    schema, manifests, header = by_city.manifests()
    with local(by_city.metadata["snapshots"][-1]["manifest-list"]).open("wb") as out:
        fastavro.writer(out, schema, [it for it in manifests if it["content"] == 0], metadata=header)
    assert warnings(holds(by_city.table, without())) == ["snapshot_summary"]


def test_iceberg_equality_deletes_keep_to_their_partition_and_to_earlier_rows(by_city, holds):
    by_city.commit([by_city.equality({("id", 1): [2, 3, 22]}, {"city": "Oslo"})], sequence=2)
    holds(by_city.table, without(2))
    by_city.commit(
        [by_city.equality({("id", 1): [5, 25, 27], ("city", 2): [CITIES[1], CITIES[1], None]}, {"city": CITIES[1]})]
    )
    holds(by_city.table, without(2, 5, 25))


def test_iceberg_equality_deletes_by_a_nested_field_that_was_dropped(holds, tmp_path):
    written = new_iceberg(tmp_path, SCHEMA)
    written.append(orders(range(6)))
    address = written.schema().find_field("address")
    written.update_schema().delete_column("address").commit()
    table, number = IcebergDeletes(tmp_path / "shop/orders"), address.field_type.field_by_name("zip").field_id
    inner = pa.field("zip", pa.int32(), metadata={"PARQUET:field_id": str(number)})
    keys = with_ids({("address", address.field_id): pa.array([{"zip": 2}, None], pa.struct([inner]))})
    table.commit([table.file(keys, {}, content=2, equality_ids=[number])])
    holds(table.table, orders([0, 1, 3, 4, 5]).drop_columns("address"))


def test_iceberg_equality_deletes_by_two_fields_of_one_struct(holds, tmp_path):
    written = new_iceberg(tmp_path, SCHEMA)
    written.append(orders(range(4)))
    address = written.schema().find_field("address")
    keys = pa.table({"address": [{"zip": 1, "street": "s1"}, {"zip": 2, "street": "s3"}]})
    keys = keys.cast(pa.schema([written.schema().as_arrow().field("address")]))
    table, numbers = IcebergDeletes(tmp_path / "shop/orders"), [it.field_id for it in address.field_type.fields]
    table.commit([table.file(keys, {}, content=2, equality_ids=numbers)])
    holds(table.table, orders([0, 2, 3]))


def test_iceberg_defaults_keep_every_digit_and_an_unknown_type_can_be_ignored(by_city, holds, refuses):
    inner = [{"id": 6, "name": "a", "type": "int", "initial-default": 1}, {"id": 7, "name": "b", "type": "binary"}]
    by_city.metadata["schemas"][0]["fields"] += [
        {"id": 3, "name": "x", "type": "double", "initial-default": 2.2250738585072011e-308},
        {"id": 4, "name": "later", "type": "tensor"},
        {"id": 5, "name": "s", "type": {"type": "struct", "fields": inner}, "initial-default": {"7": "00FF"}},
    ]
    by_city.path.write_text(json.dumps(by_city.metadata))
    added = {"x": 2.2250738585072011e-308, "s": {"a": 1, "b": b"\0\xff"}}
    holds(by_city.table, [row | added for row in without().to_pylist()], "--ignore", "later")
    refuses(by_city.table, "`later`", "`tensor`")


def test_a_partition_derived_from_a_masked_column_is_masked(diff, tmp_path):
    table = new_iceberg(tmp_path, plain([0]).schema)
    table.update_spec().add_field("city", TruncateTransform(3)).commit()
    table.append(plain([0]))
    pq.write_table(plain([2]), tmp_path / "rows.parquet")
    done = diff(table.location(), "rows.parquet", "-k", "id", "--mask", "city")
    assert done["locations"][0]["path"].startswith("city_trunc")
    assert "Osl" not in json.dumps(done["locations"])


def test_iceberg_deletes_larger_than_memory(holds, tmp_path):
    count = 400_000
    new_iceberg(tmp_path, plain([0]).schema).append(plain(range(count)))
    table = IcebergDeletes(tmp_path / "shop/orders")
    keys = table.equality({("id", 1): [n for n in range(count) if n % 100]}, {})
    table.commit([keys, table.positions([(table.data_files()[0], range(count // 2))])])
    holds(table.table, plain(range(count // 2, count, 100)), "--memory", "128MiB", "--threads", 2)


def test_iceberg_name_mapping_and_its_absence(holds, refuses, tmp_path):
    table = new_iceberg(tmp_path, plain([0]).schema)
    pq.write_table(plain(range(5)), tmp_path / "outside.parquet")
    table.add_files([f"file://{tmp_path}/outside.parquet"])
    table.update_schema().rename_column("city", "town").commit()
    holds(table.location(), plain(range(5)).rename_columns(["id", "town"]))
    table.transaction().remove_properties("schema.name-mapping.default").commit_transaction()
    refuses(table.location(), "outside.parquet", "no field ids")


def test_iceberg_partition_value_comes_before_the_name_mapping(holds, tmp_path):
    written = new_iceberg(tmp_path, plain([0]).schema)
    written.update_spec().add_identity("city").commit()
    pq.write_table(plain([0, 2]), tmp_path / "outside.parquet")
    written.add_files([f"file://{tmp_path}/outside.parquet"])
    table = IcebergDeletes(tmp_path / "shop/orders")
    manifest = table.manifests()[1][0]["manifest_path"]
    schema, entries, header = read_avro(manifest)
    entries[0]["data_file"]["partition"]["city"] = "Rome"
    with local(manifest).open("wb") as out:
        fastavro.writer(out, schema, entries, metadata=header)
    holds(table.table, [{"id": n, "city": "Rome"} for n in (0, 2)], "--where", "city = 'Rome' AND id >= 0")
    table.commit([table.equality({("id", 1): [2], ("city", 2): ["Rome"]}, {"city": "Rome"})])
    holds(table.table, [{"id": 0, "city": "Rome"}])


def test_iceberg_current_metadata(by_city, holds, tmp_path):
    first = by_city.metadata["snapshots"][0]["snapshot-id"]
    by_city.metadata["refs"]["audit"] = {"snapshot-id": first, "type": "tag"}
    by_city.path.with_name("00010-a.gz.metadata.json").write_bytes(gzip.compress(json.dumps(by_city.metadata).encode()))
    holds(by_city.table, plain(range(20)), "--source-version", "audit")
    # The table is dropped and made again in its folder, where its old files have the higher numbers.
    (tmp_path / "catalog.db").unlink()
    new_iceberg(tmp_path, plain([0]).schema).append(plain([77]))
    assert "metadata_in_doubt" in [note["code"] for note in holds(by_city.table, plain([77]))["notes"]]


def test_iceberg_refusals(by_city, refuses):
    refuses(by_city.table, "`12345`", "expired", options=["--version", 12345])
    keys, sound = by_city.equality({("id", 1): [2]}, {"city": "Oslo"}), json.dumps(by_city.metadata)
    for change, words in [
        ({"file_format": "LANCE"}, "LANCE"),
        ({"key_metadata": b"k"}, "encryption"),
        ({"equality_ids": [9]}, "field 9"),
        ({"equality_ids": [2]}, "lacks the column `city`"),
        ({"file_path": "file:///nowhere/gone.parquet"}, "gone.parquet is missing"),
    ]:
        by_city.commit([keys | change])
        refuses(by_city.table, words)
        by_city.metadata = json.loads(sound)
    by_city.path.write_text(json.dumps(by_city.metadata | {"format-version": 4}))
    refuses(by_city.table, "format version 4")
    by_city.path.write_text(sound)
    manifest = local(by_city.manifests()[1][0]["manifest_path"])
    whole = manifest.read_bytes()
    manifest.write_bytes(whole[: whole.index(whole[-16:]) + 16])
    refuses(by_city.table, manifest.name, "lists 0 files")


def test_a_table_in_a_bucket_cannot_name_a_local_file(by_city, minio, refuses, tmp_path):
    by_city.metadata["location"] = "s3://elsewhere/t"
    bucket = minio.bucket({"t/metadata/v1.metadata.json": json.dumps(by_city.metadata).encode()})
    refuses(f"s3://{bucket}/t", "outside its own store", env=minio.env())


def test_rest_catalog(place, holds, diff, tmp_path):
    root, env = place
    table = new_iceberg(tmp_path, SCHEMA, root if env else None, env)
    table.append(orders(range(20)))
    metadata = json.loads(table.metadata.model_dump_json())
    # A later commit that the catalog does not have is not the table.
    table.append(orders([99]))
    with lake_catalog.run_catalog({f"shop.eu.{name}": metadata for name in [*"abcd", "orders"]}) as catalog:
        named = ["--source-format", "iceberg", "--source-option", "warehouse=main", "--source-table"]
        token = env | {"SHARDIFF_SOURCE_CATALOG_TOKEN": lake_catalog.TOKEN}
        catalog.failures = 2
        done = holds(catalog.url, orders(range(20)), *named, "shop.eu.orders", env=token)
        assert lake_catalog.TOKEN not in done.stdout + done.stderr
        credential = f"catalog_credential={lake_catalog.CLIENT}:{lake_catalog.SECRET}"
        done = holds(catalog.url, orders(range(20)), *named, "shop.eu.orders", "--source-option", credential, env=env)
        assert "s3cret" not in done.stdout + done.stderr

        def refusal(name, *options, env=token):
            done = diff(catalog.url, "rows.parquet", *named, name, *options, env=env)
            assert (done.status, done["error"]["retryable"]) == (2, False)
            assert "hush" not in done.stdout + done.stderr
            return done.stderr

        assert "did you mean shop.eu.orders?" in refusal("shop.eu.order")
        assert catalog.pages == 3
        assert "NAMESPACE.NAME" in refusal("orders")
        assert "access is denied" in refusal("shop.eu.orders", "--source-option", "catalog_token=hush")
        assert "was refused" in refusal("shop.eu.orders", "--source-option", "catalog_credential=a:hush", env=env)
        catalog.config = {"scan-planning-mode": "server"}
        assert "scan-planning-mode" in refusal("shop.eu.orders")


def row(key, ts, name="base"):
    return {"id": key, "ts": ts, "name": name}


@pytest.mark.parametrize(
    ("version", "properties", "expected"),
    [
        (8, {}, [row(1, 5), row(2, 5, "tie"), row(3, 9, "high"), row(4, 5), row(7, 1, "new")]),
        (
            9,
            {"record.merge.mode": "COMMIT_TIME_ORDERING"},
            [row(1, 4, "late"), row(2, 5, "tie"), row(3, 6, "low"), row(7, 1, "new")],
        ),
        (6, {}, [row(1, 4, "late"), row(2, 5, "tie"), row(3, 9, "high"), row(7, 1, "new")]),
        (
            6,
            {"compaction.payload.class": "org.apache.hudi.common.model.DefaultHoodieRecordPayload"},
            [row(1, 5), row(2, 5, "tie"), row(3, 9, "high"), row(7, 1, "new")],
        ),
    ],
)
def test_hudi_merge_modes(version, properties, expected, holds, tmp_path):
    table = Hudi(tmp_path / "t", version, properties)
    table.commit("10", table.base("10", [row(key, 5) for key in range(1, 7)]))
    writes = {
        "20": updates("20", [row(1, 4, "late"), row(2, 5, "tie"), row(3, 9, "high")]),
        "30": lake_hudi.block(lake_hudi.PARQUET, "30", lake_hudi.parquet([row(3, 6, "low"), row(7, 1, "new")])),
        "40": deletes("40", {4: 1, 5: None})
        + updates("40", [row(6, 8) | {"_hoodie_is_deleted": True}], _hoodie_is_deleted="boolean"),
    }
    for instant, blocks in writes.items():
        table.commit(instant, table.log("10" if version == 6 else instant, blocks))
    holds(table.root, expected, "-k", "id")
    holds(table.root, [row(key, 5) for key in range(1, 7)], "--source-version", "10")


def test_hudi_late_delete_does_not_undo_an_unconditional_one(holds, tmp_path):
    table = Hudi(tmp_path / "t", 9)
    table.commit("10", table.base("10", [row(1, 5), row(2, 5)]))
    table.commit("20", table.log("20", deletes("20", {1: None})))
    table.commit("30", table.log("30", deletes("30", {1: 3, 2: 3})))
    holds(table.root, [row(2, 5)])


def test_hudi_copy_that_lacks_hidden_files(holds, refuses, tmp_path):
    table = Hudi(tmp_path / "t", 8, {"table.create.schema": json.dumps(lake_hudi.optional(lake_hudi.COLUMNS))})
    archived = table.base("05", [row(0, 1)], "old")
    commit = table.commit("10", table.base("10", [row(1, 1)]))
    shutil.copytree(archived.parent, table.root / "_backup", ignore=shutil.ignore_patterns(".*"))
    holds(table.root, [row(0, 1), row(1, 1)])
    archived.with_name(".hoodie_partition_metadata").unlink()
    refuses(table.root, archived.name, ".hoodie_partition_metadata")
    commit.unlink()
    refuses(table.root, "no commit in its timeline")


def test_hudi_counts_only_completed_writes(holds, minio, tmp_path):
    table = Hudi(tmp_path / "t", 6)
    table.base("05", [row(0, 1, "archived")], "old")
    table.base("10", [row(8, 1, "of a failed task")], token="9-9-9")
    table.commit("10", table.base("10", [row(1, 1), row(2, 1)]), table.base("10", [row(3, 1)], "replaced"))
    table.log("10", updates("07", [row(1, 9, "rolled back")]) + rollback("08", "07"))
    table.log("10", updates("20", [row(1, 9, "torn")])[:-30])
    table.columns["note"] = "string"
    table.commit("30", table.log("10", updates("30", [row(2, 2) | {"note": "n"}], note="string")))
    table.commit("40", table.log("40", updates("40", [row(4, 1, "no base")]), "logs"), replaces=["replaced"])
    table.begin("50")
    table.base("50", [row(9, 1, "in flight")])
    table.log("10", deletes("50", {1: None}))
    rows = [row(2, 2) | {"note": "n"}, row(0, 1, "archived"), row(1, 1), row(4, 1, "no base")]
    holds(table.root, rows, "-k", "id")
    bucket = minio.bucket({str(it.relative_to(tmp_path)): it for it in table.root.rglob("*") if it.is_file()})
    holds(f"s3://{bucket}/t", rows, "-k", "id", env=minio.env())


def test_hudi_blocks_of_a_task_that_was_tried_again(holds, refuses, tmp_path):
    table = Hudi(tmp_path / "t", 6)
    table.commit("10", table.base("10", [row(1, 1), row(2, 1)]))
    failed = updates("20", [row(1, 9, "failed"), row(3, 9, "failed")]) + deletes("20", {2: None})
    # Where files can be appended to, the failed attempt is in the same one. Elsewhere it has its own.
    offset = table.log("10", failed + failed[:100]).stat().st_size
    table.log("10", failed, token="0-1-10")
    table.log("10", failed, token="0-1-3")
    table.commit("20", log := table.log("10", updates("20", [row(1, 2, "good")])), offset=offset)
    holds(table.root, [row(1, 2, "good"), row(2, 1)], "-k", "id")
    log.write_bytes(log.read_bytes()[:-1] + b"?")
    refuses(table.root, log.name, "cut short")


@pytest.mark.parametrize("version", [6, 9])
def test_hudi_names_that_are_not_ascii(version, holds, tmp_path):
    table = Hudi(tmp_path / "tábla", version, {"table.precombine.field": "größe"})
    added = {"größe": "long", "地址": lake_hudi.record("hoodie.tábla.地址", {"街": "string"})}
    rows = [row(1, 1) | {"größe": size, "地址": {"街": f"s{size}"}} for size in (1, 3, 2)]
    table.columns |= added
    table.commit("10", table.base("10", rows[:1]))
    table.commit("20", table.log("10" if version == 6 else "20", updates("20", rows[1:], **added)))
    holds(table.root, rows[1:2], "-k", "id")


def test_iceberg_partition_by_a_name_that_is_not_ascii(holds, tmp_path):
    rows = plain(range(4)).rename_columns(["id", "città"])
    table = new_iceberg(tmp_path, rows.schema)
    table.update_spec().add_identity("città").commit()
    table.append(rows)
    # pyiceberg spells such a letter in ASCII in its manifests. Java keeps it.
    manifest = IcebergDeletes(tmp_path / "shop/orders").manifests()[1][0]["manifest_path"]
    schema, entries, header = read_avro(manifest)
    (stored,) = entries[0]["data_file"]["partition"]
    for entry in entries:
        entry["data_file"]["partition"] = {"città": entry["data_file"]["partition"][stored]}
    with local(manifest).open("wb") as out:
        fastavro.writer(out, json.loads(json.dumps(schema).replace(stored, "città")), entries, metadata=header)
    holds(table.location(), rows)


@pytest.mark.parametrize("kind", ["iceberg", "hudi"])
def test_a_declared_key_is_offered(kind, diff, tmp_path):
    rows = pa.Table.from_pylist([row(1, 1), row(2, 2)])
    if kind == "iceberg":
        rows = rows.cast(pa.schema([field.with_nullable(False) for field in rows.schema]))
        table = new_iceberg(tmp_path, rows.schema)
        with table.update_schema() as schema:
            schema.set_identifier_fields("ts", "name")
        table.append(rows)
    else:
        table = Hudi(tmp_path / "shop/orders", 9, {"table.recordkey.fields": "ts,name"})
        table.commit("10", table.base("10", rows.to_pylist()))
    pq.write_table(pa.Table.from_pylist([row(1, 1), row(3, 2)]), tmp_path / "rows.parquet")
    (option,) = [hint["option"] for hint in diff("shop/orders", "rows.parquet")["hints"] if hint["option"]]
    assert sorted(option.split()[1::2]) == ["name", "ts"]


@pytest.mark.parametrize("archived", [False, True])
def test_hudi_write_that_completes_after_a_compaction_began(archived, holds, tmp_path):
    table = Hudi(tmp_path / "t", 8)
    commits = [
        table.commit("10", table.base("10", [row(1, 1), row(2, 1)])),
        table.commit("15", table.log("15", deletes("15", {2: None}))),
        table.commit("20", table.log("20", updates("20", [row(1, 2, "slow")])), completion="35"),
    ]
    table.commit("30", table.base("30", [row(1, 1), row(2, 3, "again")]))
    if archived:
        (table.timeline / "history").mkdir()
        times = {"instantTime": ["10", "15", "20"], "completionTime": ["10", "15", "35"]}
        pq.write_table(pa.table(times), table.timeline / "history/10_20_0.parquet")
        for commit in commits:
            commit.unlink()
    holds(table.root, [row(1, 2, "slow"), row(2, 3, "again")], "-k", "id")


def test_hudi_logs_with_more_keys_than_fit_in_memory(holds, tmp_path):
    table, count = Hudi(tmp_path / "t", 9), 60_000
    table.commit("10", table.base("10", [row(key, 1) for key in range(count)]))
    newer = [row(key, 2, "log") for key in range(1000, count + 1000)]
    table.commit("20", table.log("20", updates("20", newer) + deletes("20", dict.fromkeys(range(500, 1500)))))
    holds(table.root, [row(key, 1) for key in range(500)] + newer[500:], "--memory", "128MiB", "--threads", 2)


def test_hudi_integers_that_became_strings(holds, tmp_path):
    table = Hudi(tmp_path / "t", 8, {"record.merge.mode": "COMMIT_TIME_ORDERING"})
    table.commit("10", table.base("10", [row(1, -7), row(2, None)]))
    table.columns["ts"] = "string"
    table.commit("20", table.log("20", updates("20", [row(3, 10)])))
    holds(table.root, [row(1, "-7"), row(2, None), row(3, "10")])


def test_hudi_partition_columns_kept_only_in_folders(holds, tmp_path):
    table = Hudi(tmp_path / "t", 8, {"datasource.write.drop.partition.columns": "true"})
    table.commit("10", table.base("10", [row(1, 1)]))
    table.commit("20", table.log("20", updates("20", [row(2, 1)])))
    holds(table.root, [row(key, 1) | {"city": "a"} for key in (1, 2)])


@pytest.mark.parametrize(
    ("properties", "blocks", "words"),
    [
        ({"table.version": "5"}, None, "table version 5"),
        ({"table.base.file.format": "ORC"}, None, "ORC"),
        ({"bootstrap.base.path": "/old"}, None, "bootstrapped"),
        ({"record.merge.mode": "CUSTOM"}, None, "hoodie.record.merge.mode=CUSTOM"),
        ({"table.partial.update.mode": "IGNORE_DEFAULTS"}, None, "IGNORE_DEFAULTS"),
        ({}, lake_hudi.block(lake_hudi.HFILE, "20", b""), "HFile"),
        ({}, updates("20", [row(1, 2)], {7: "true"}), "IS_PARTIAL"),
        ({}, updates("20", [row(1, 2)])[:-3], "cut short"),
        ({}, updates("19", [row(1, 2)]), "lacks the block"),
        ({}, updates("20", [row(1, 2)]).replace(b"\0\0\0\3\0\0\0\1", b"\0\0\0\3\0\0\0\0"), "more than it counts"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_hudi_refusals(properties, blocks, words, refuses, tmp_path):
    table = Hudi(tmp_path / "t", 9, properties)
    table.commit("10", table.base("10", [row(1, 1)]))
    table.commit("20", table.log("20", blocks or updates("20", [row(1, 2)])))
    refuses(table.root, words)


def test_hudi_missing_files_are_not_passed_over(holds, refuses, tmp_path):
    table = Hudi(tmp_path / "t", 8)
    table.commit("10", table.base("10", [row(1, 1)]))
    table.commit("20", base := table.base("20", [row(1, 2)]))
    table.commit("30", log := table.log("30", updates("30", [row(1, 3)])))
    refuses(table.root, "`15`", options=["--version", 15])
    (table.timeline / "40.clean.requested").touch()
    refuses(table.root, "`10`", "expired", options=["--version", 10])
    holds(table.root, [row(1, 3)], "--source-version", 30)
    log.write_bytes(b"")
    refuses(table.root, log.name, "0 bytes")
    log.unlink()
    refuses(table.root, log.name, "missing")
    (table.timeline / "30_30.deltacommit").unlink()
    base.unlink()
    refuses(table.root, base.name, "missing")
