"""Commits that delete rows without rewriting files, which deltalake and pyiceberg read but do not write."""

import json
import struct
import uuid
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.parquet as pq
from pyroaring import BitMap64

Json = dict[str, Any]
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
VECTOR_FIELDS = {"referenced_data_file": "string", "content_offset": "long", "content_size_in_bytes": "long"}


def z85(data: bytes) -> str:
    words = struct.iter_unpack(">I", data + bytes(-len(data) % 4))
    return "".join(Z85[word // 85**power % 85] for (word,) in words for power in range(4, -1, -1))


def vector(rows: Iterable[int]) -> bytes:
    return struct.pack("<I", 1681511377) + BitMap64(rows).serialize()


def framed(body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + body + struct.pack(">I", zlib.crc32(body))


def delta_commit(table: Path, actions: Iterable[Json]) -> None:
    version = max(int(path.stem) for path in table.glob("_delta_log/*.json")) + 1
    (table / f"_delta_log/{version:020}.json").write_text("".join(json.dumps(action) + "\n" for action in actions))


def delta_adds(table: Path) -> list[Json]:
    """The add actions of the first commit."""
    actions = map(json.loads, (table / f"_delta_log/{0:020}.json").read_text().splitlines())
    return [action["add"] for action in actions if "add" in action]


def delta_delete(table: Path, add: Json, rows: Sequence[int], *, inline: bool = False) -> None:
    """Gives a file a deletion vector."""
    body, name = vector(rows), uuid.uuid4()
    described: Json = {"sizeInBytes": len(body), "cardinality": len(rows)}
    if inline:
        described |= {"storageType": "i", "pathOrInlineDv": z85(body)}
    else:
        (table / "ab").mkdir(exist_ok=True)
        (table / f"ab/deletion_vector_{name}.bin").write_bytes(b"\1" + framed(body))
        described |= {"storageType": "u", "pathOrInlineDv": "ab" + z85(name.bytes), "offset": 1}
    features = {"readerFeatures": ["deletionVectors"], "writerFeatures": ["deletionVectors"]}
    protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7} | features}
    remove = {"remove": {"path": add["path"], "dataChange": True}}
    delta_commit(table, [protocol, remove, {"add": add | {"deletionVector": described}}])


def local(location: str) -> Path:
    return Path(location.removeprefix("file://"))


def read_avro(location: str) -> tuple[Any, list[Any], dict[str, str]]:
    with local(location).open("rb") as file:
        reader = fastavro.reader(file)
        own = {key: value for key, value in reader.metadata.items() if not key.startswith("avro.")}
        return json.loads(reader.metadata["avro.schema"]), list(reader), own


def with_ids(columns: Mapping[tuple[str, int], Any]) -> pa.Table:
    arrays = [pa.array(values) for values in columns.values()]
    ids = [(name, {"PARQUET:field_id": str(number)}) for name, number in columns]
    fields = [pa.field(name, array.type, metadata=tag) for (name, tag), array in zip(ids, arrays, strict=True)]
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


class IcebergDeletes:
    """Adds snapshots to a local table of format version 2, past its catalog."""

    def __init__(self, table: Path) -> None:
        self.table = table
        self.path = max(table.glob("metadata/*.metadata.json"))
        self.metadata = json.loads(self.path.read_text())

    def manifests(self) -> tuple[Any, list[Any], dict[str, str]]:
        return read_avro(self.metadata["snapshots"][-1]["manifest-list"])

    def data_files(self) -> list[Json]:
        manifests = (manifest for manifest in self.manifests()[1] if manifest["content"] == 0)
        entries = (entry for manifest in manifests for entry in read_avro(manifest["manifest_path"])[1])
        return sorted((it["data_file"] for it in entries if it["status"] != 2), key=lambda file: file["file_path"])

    def file(self, rows: pa.Table, partition: Json, **described: Any) -> Json:
        path = self.table / f"deletes-{uuid.uuid4()}.parquet"
        pq.write_table(rows, path)
        sizes = {"record_count": len(rows), "file_size_in_bytes": path.stat().st_size}
        return {"file_path": f"file://{path}", "file_format": "PARQUET", "partition": partition} | sizes | described

    def positions(self, rows: Sequence[tuple[Json, Sequence[int]]]) -> Json:
        """One file of position deletes, for data files of one partition."""
        paths = [file["file_path"] for file, numbers in rows for _ in numbers]
        numbers = [number for _, numbers in rows for number in numbers]
        deletes = with_ids({("file_path", 2147483546): paths, ("pos", 2147483545): numbers})
        return self.file(deletes, rows[0][0]["partition"], content=1)

    def equality(self, keys: Mapping[tuple[str, int], Any], partition: Json) -> Json:
        return self.file(with_ids(keys), partition, content=2, equality_ids=[number for _, number in keys])

    def vector(self, file: Json, rows: Sequence[int]) -> Json:
        path, blob = self.table / f"{uuid.uuid4()}.puffin", framed(vector(rows))
        path.write_bytes(b"PFA1" + blob + b"PFA1")
        self.metadata["format-version"] = 3
        place = dict(zip(VECTOR_FIELDS, [file["file_path"], 4, len(blob)], strict=True))
        own = {"file_path": f"file://{path}", "file_format": "PUFFIN", "content": 1, "partition": file["partition"]}
        return own | place | {"record_count": len(rows), "file_size_in_bytes": path.stat().st_size}

    def commit(self, files: Sequence[Json], sequence: int | None = None) -> Path:
        """Returns the new metadata file. `sequence` is the files' own, if they are not to inherit the snapshot's."""
        list_schema, manifests, list_header = self.manifests()
        like = next(manifest for manifest in manifests if manifest["content"] == 0)
        schema, _, header = read_avro(like["manifest_path"])
        if self.metadata["format-version"] == 3:
            fields = next(field for field in schema["fields"] if field["name"] == "data_file")["type"]["fields"]
            fields += [{"name": name, "type": ["null", kind]} for name, kind in VECTOR_FIELDS.items()]
        number = self.metadata["last-sequence-number"] + 1
        manifest, listing = (self.table / f"metadata/{kind}-{number}.avro" for kind in ("deletes", "list"))
        with manifest.open("wb") as out:
            entries = [{"status": 1, "sequence_number": sequence, "data_file": file} for file in files]
            fastavro.writer(out, schema, entries, metadata=header | {"content": "deletes"})
        added = {"manifest_path": f"file://{manifest}", "manifest_length": manifest.stat().st_size, "content": 1}
        added |= {"sequence_number": number, "min_sequence_number": number, "added_snapshot_id": number}
        added |= {"added_files_count": len(files), "existing_files_count": 0, "partitions": None}
        with listing.open("wb") as out:
            fastavro.writer(out, list_schema, [like | added, *manifests], metadata=list_header)
        snapshot = {"snapshot-id": number, "sequence-number": number, "manifest-list": f"file://{listing}"}
        parent = self.metadata["snapshots"][-1]
        total = {"total-delete-files": str(int(parent["summary"]["total-delete-files"]) + len(files))}
        self.metadata["snapshots"].append(parent | snapshot | {"summary": parent["summary"] | total})
        self.metadata |= {"current-snapshot-id": number, "last-sequence-number": number, "refs": {}}
        self.path = self.path.with_name(f"{int(self.path.name[:5]) + 1:05}-{uuid.uuid4()}.metadata.json")
        self.path.write_text(json.dumps(self.metadata))
        return self.path
