"""Iceberg tables whose data and delete files are ORC or Avro. pyiceberg writes only Parquet, so its files are replaced."""

import datetime as dt
import random
from decimal import Decimal

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from lake_deletes import IcebergDeletes, local, read_avro
from pyarrow import orc
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.types import LongType

ROWS = 30_000
SCHEMA = pa.schema(
    {
        "id": pa.int32(),
        "note": pa.string(),
        "amount": pa.decimal128(9, 2),
        "seen": pa.timestamp("us", "UTC"),
        "address": pa.struct({"zip": pa.int32(), "street": pa.string()}),
        "sizes": pa.map_(pa.int32(), pa.string()),
    }
)
AVRO_TYPES = {
    pa.int32(): "int",
    pa.int64(): "long",
    pa.string(): "string",
    pa.decimal128(9, 2): {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    pa.timestamp("us", "UTC"): {"type": "long", "logicalType": "timestamp-micros"},
}


def number(field):
    return int(field.metadata[b"PARQUET:field_id"])


def avro_record(name, fields):
    described = [{"name": it.name, "field-id": number(it), "type": ["null", avro_type(it)]} for it in fields]
    return {"type": "record", "name": name, "fields": described}


def avro_type(field):
    if pa.types.is_map(field.type):
        entry = avro_record("entry", [field.type.key_field, field.type.item_field])
        return {"type": "array", "logicalType": "map", "items": entry}
    if pa.types.is_struct(field.type):
        return avro_record(f"r{number(field)}", field.type)
    return AVRO_TYPES[pa.string() if pa.types.is_large_string(field.type) else field.type]


def orc_field(field):
    kind = field.type
    if pa.types.is_struct(kind):
        kind = pa.struct(map(orc_field, kind))
    return pa.field(field.name, kind, metadata={"iceberg.id": str(number(field))})


def converted(file, kind):
    """The description of a file of the same rows in another format."""
    rows = pq.ParquetFile(local(file["file_path"])).read()
    path = local(file["file_path"]).with_suffix(f".{kind}")
    if kind == "orc":
        orc.write_table(rows.cast(pa.schema(map(orc_field, rows.schema))), path, stripe_size=64 << 10)
    else:
        records = rows.to_pylist()
        for record in records if "sizes" in rows.column_names else []:
            record["sizes"] = [{"key": key, "value": value} for key, value in record["sizes"]]
        with path.open("wb") as out:
            fastavro.writer(out, avro_record("row", rows.schema), records)
    return file | {
        "file_path": f"file://{path}",
        "file_format": kind.upper(),
        "file_size_in_bytes": path.stat().st_size,
    }


@pytest.mark.parametrize("kind", ["orc", "avro"])
def test_columns_are_found_by_id_and_deletes_apply(diff, tmp_path, kind):
    rng, start = random.Random(1), dt.datetime(1969, 12, 31, 23, tzinfo=dt.UTC)
    rows = [
        {
            "id": n,
            "note": rng.randbytes(40).hex(),
            "amount": Decimal(n) / 4,
            "seen": start + dt.timedelta(seconds=n / 4),
        }
        | {"address": {"zip": n, "street": "s"} if n % 5 else None, "sizes": [(n, "x")] * (n % 2)}
        for n in range(ROWS)
    ]
    catalog = SqlCatalog("local", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}")
    catalog.create_namespace("shop")
    written = catalog.create_table("shop.orders", SCHEMA)
    written.append(pa.Table.from_pylist(rows, SCHEMA))
    with written.update_schema() as update:
        update.rename_column("note", "text").rename_column("address.zip", "code").update_column("id", LongType())
    written.update_schema().add_column("note", LongType()).commit()
    expected = written.scan().to_arrow()

    table = IcebergDeletes(tmp_path / "shop/orders")
    list_schema, [manifest], list_header = table.manifests()
    schema, [entry], header = read_avro(manifest["manifest_path"])
    data = converted(entry["data_file"], kind)
    with local(manifest["manifest_path"]).open("wb") as out:
        fastavro.writer(out, schema, [entry | {"data_file": data}], metadata=header)
    manifest["manifest_length"] = local(manifest["manifest_path"]).stat().st_size
    with local(table.metadata["snapshots"][-1]["manifest-list"]).open("wb") as out:
        fastavro.writer(out, list_schema, [manifest], metadata=list_header)
    deletes = [table.positions([(data, [0, 20_000])]), table.equality({("id", 1): [7, ROWS - 1]}, {})]
    table.commit([converted(file, kind) for file in deletes])

    gone, lacking = {0, 20_000, 7, ROWS - 1}, 25_000
    pq.write_table(expected.take([n for n in range(ROWS) if n not in gone | {lacking}]), tmp_path / "rows.parquet")
    run = diff(table.table, "rows.parquet", "-k", "id", "--threads", 2)
    assert [run["rows"][status] for status in ("match", "changed", "missing", "extra")] == [ROWS - 5, 0, 1, 0]
    assert run["samples"]["missing"][0]["cells"]["text"]["source"] == rows[lacking]["note"]
