"""Writes small Hudi tables by the format's description. Hudi's own writers need Spark or Flink."""

import io
import json
import struct
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq

Row = dict[str, Any]
COLUMNS = {"id": "long", "ts": "long", "name": "string"}
COMMAND, DELETES, AVRO, HFILE, PARQUET = 0, 1, 3, 4, 5


def record(name: str, fields: Mapping[str, Any]) -> Any:
    return {"type": "record", "name": name, "fields": [{"name": key, "type": ty} for key, ty in fields.items()]}


def optional(columns: Mapping[str, Any]) -> Any:
    return record("row", {name: ["null", ty] for name, ty in columns.items()})


def datum(schema: Any, value: Any) -> bytes:
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def sized(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def parquet(rows: Sequence[Row]) -> bytes:
    out = io.BytesIO()
    pq.write_table(pa.Table.from_pylist([{"_hoodie_record_key": str(row["id"])} | row for row in rows]), out)
    return out.getvalue()


def block(kind: int, instant: str, content: bytes, header: Mapping[int, str] = {}) -> bytes:
    entries = [struct.pack(">I", key) + sized(text.encode()) for key, text in {0: instant, **header}.items()]
    body = struct.pack(">III", 1, kind, len(entries)) + b"".join(entries)
    body += struct.pack(">Q", len(content)) + content + bytes(4)
    return b"#HUDI#" + struct.pack(">Q", len(body) + 8) + body + struct.pack(">Q", len(body) + 14)


def updates(instant: str, rows: Sequence[Row], header: Mapping[int, str] = {}, **columns: Any) -> bytes:
    schema = optional({"_hoodie_record_key": "string"} | COLUMNS | columns)
    parsed = fastavro.parse_schema(schema)
    records = b"".join(sized(datum(parsed, {"_hoodie_record_key": str(row["id"])} | row)) for row in rows)
    return block(AVRO, instant, struct.pack(">II", 3, len(rows)) + records, {2: json.dumps(schema), **header})


def deletes(instant: str, keys: Mapping[int, int | None]) -> bytes:
    """`keys` have their ordering values. Without one, Hudi writes the int 0."""
    order = ["null", *(record(f"{ty}_", {"value": ty}) for ty in ("boolean", "int", "long"))]
    delete = record("delete", {"key": ["null", "string"], "partition": ["null", "string"], "order": order})
    listed = [
        {"key": str(key), "order": ("int_" if ts is None else "long_", {"value": ts or 0})} for key, ts in keys.items()
    ]
    return block(DELETES, instant, struct.pack(">I", 3) + sized(datum({"type": "array", "items": delete}, listed)))


def rollback(instant: str, target: str) -> bytes:
    return block(COMMAND, instant, b"", {1: target, 3: "0"})


def mapping(values: Any) -> Any:
    return {"type": "map", "values": values}


WRITTEN = record("written", {"path": ["null", "string"], "fileSizeInBytes": ["null", "long"]})
COMMIT = record(
    "commit",
    {
        "partitionToWriteStats": mapping({"type": "array", "items": WRITTEN}),
        "partitionToReplaceFileIds": mapping({"type": "array", "items": "string"}),
        "extraMetadata": mapping("string"),
    },
)


class Hudi:
    """A table with one partition, `city=a`."""

    def __init__(self, root: Path, version: int, properties: Mapping[str, str] = {}) -> None:
        self.root, self.version, self.columns = root, version, dict[str, Any](COLUMNS)
        self.timeline = root / (".hoodie" if version == 6 else ".hoodie/timeline")
        self.timeline.mkdir(parents=True)
        (root / "city=a").mkdir()
        (root / "city=a/.hoodie_partition_metadata").touch()
        settings = {"table.version": str(version), "table.precombine.field": "ts", "table.partition.fields": "city"}
        settings |= {"record.merge.mode": "EVENT_TIME_ORDERING"} if version > 6 else {}
        lines = (f"hoodie.{key}={value}\n" for key, value in {**settings, **properties}.items())
        escaped = (letter if letter.isascii() else f"\\u{ord(letter):04X}" for letter in "".join(lines))
        (root / ".hoodie/hoodie.properties").write_text("".join(escaped))

    def base(self, instant: str, rows: Sequence[Row], group: str = "g", token: str = "0-1-2") -> Path:
        path = self.root / f"city=a/{group}_{token}_{instant}.parquet"
        path.write_bytes(parquet(rows))
        return path

    def log(self, instant: str, blocks: bytes, group: str = "g", token: str = "0-1-2") -> Path:
        """Appends. Table version 6 names a log for its base file's instant, and later ones for the write's."""
        path = self.root / f"city=a/.{group}_{instant}.log.1_{token}"
        with path.open("ab") as out:
            out.write(blocks)
        return path

    def begin(self, instant: str) -> None:
        (self.timeline / f"{instant}.deltacommit.inflight").touch()

    def commit(
        self, instant: str, *files: Path, completion: str = "", replaces: Sequence[str] = (), offset: int = 0
    ) -> Path:
        written = [{"path": str(file.relative_to(self.root)), "fileSizeInBytes": file.stat().st_size} for file in files]
        commit = {
            "partitionToWriteStats": {"city=a": [file | {"logOffset": offset} for file in written]},
            "partitionToReplaceFileIds": {"city=a": list(replaces)},
            "extraMetadata": {"schema": json.dumps(optional(self.columns))},
        }
        action = "replacecommit" if replaces else "deltacommit"
        if self.version == 6:
            path = self.timeline / f"{instant}.{action}"
            path.write_text(json.dumps(commit))
        else:
            path = self.timeline / f"{instant}_{completion or instant}.{action}"
            with path.open("wb") as out:
                fastavro.writer(out, COMMIT, [commit])
        return path
