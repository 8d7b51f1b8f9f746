"""A second implementation of docs/fingerprint-format.md. It shares no code with shardiff, and follows only that page."""

import datetime as dt
import hashlib
import json
import math
import re
import struct
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import xxhash
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

P = 2**61 - 1
NUMBER = r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf|infinity)"
Type = tuple[str, Any]
"""A word, and its parts."""


@dataclass
class Sums:
    rows: int
    null_keys: int
    keys: int
    cells: list[int]
    lattice: list[int]
    sketch: list[int]


def width_of(header: Mapping[str, Any]) -> int:
    return 1 << (7 * header["capacity"] // 10 + 96 - 1).bit_length()


def read(file: bytes) -> tuple[dict[str, Any], Sums]:
    assert hashlib.sha256(file[:-32]).digest() == file[-32:]
    magic, version, length = struct.unpack_from("<16sII", file)
    assert (magic, version) == (b"\x89shardiff fp\x0d\x0a\x1a\x0a", 1)
    header = json.loads(file[24 : 24 + length])
    rows, null_keys, keys, *words = (word for (word,) in struct.iter_unpack("<Q", file[24 + length : -32]))
    end = 3 * len(header["columns"])
    assert len(words) == end + 1024 + 16 * width_of(header)
    return header, Sums(rows, null_keys, keys, words[:end:3], words[end : end + 1024], words[end + 1024 :])


def parse_type(words: Iterator[str]) -> Type:
    word = next(words)
    if word.startswith("struct("):
        return "struct", {next(words): parse_type(words) for _ in range(int(word[7:-1]))}
    return word, [parse_type(words) for _ in range({"list": 1, "map": 2}.get(word, 0))]


def name_order(name: str) -> tuple[str, str]:
    return re.sub(r"[-_\s]", "", name.lower()), name


def signed(number: int, size: int) -> bytes:
    return number.to_bytes(size, "little", signed=True)


def counted(tag: int, parts: bytes | list[bytes]) -> bytes:
    head, count = [tag], len(parts)
    while count >= 128:
        head.append(count % 128 + 128)
        count //= 128
    return bytes([*head, count]) + (parts if isinstance(parts, bytes) else b"".join(parts))


def number(value: float | Decimal) -> bytes:
    if not math.isfinite(value):
        return bytes([7 if math.isnan(value) else 8 if value > 0 else 9])
    if value == int(value) and -(2**63) <= value < 2**63:
        return b"\x04" + signed(int(value), 8)
    sign, figures, power = Decimal(int(value) if value == int(value) else str(value)).as_tuple()
    written = "".join(map(str, figures))
    digits, exponent = int("-" * sign + written.rstrip("0")), int(power) + len(written) - len(written.rstrip("0"))
    head = b"\x05" + signed(digits, 8) if -(2**63) <= digits < 2**63 else counted(6, str(digits).encode())
    return head + signed(exponent, 4)


def timed(value: dt.date | dt.time | dt.timedelta) -> bytes:
    if isinstance(value, dt.timedelta):
        tag, span = 17, value
    elif isinstance(value, dt.time):
        tag, span = 16, dt.datetime.combine(dt.date.min, value) - dt.datetime.min
    else:
        moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        tag, span = 15, moment.replace(tzinfo=moment.tzinfo or dt.UTC) - dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
    return bytes([tag]) + signed(span // dt.timedelta(microseconds=1) * 1000, 16)


def string(text: str, in_json: bool = False) -> bytes:
    if re.fullmatch(r"0|-?[1-9]\d{0,37}", text) and not in_json:
        return number(int(text))
    if text in ("false", "true") and not in_json:
        return bytes([2 + (text == "true")])
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        return timed(dt.date.fromisoformat(text))
    if re.fullmatch(r"\d\d:\d\d:\d\d(\.(\d{3})?(?!000)\d{3})?", text):
        return timed(dt.time.fromisoformat(text))
    if re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text):
        return b"\x0d" + uuid.UUID(text).bytes
    return counted(10, text.encode(errors="surrogateescape"))


def spelled(text: str, in_json: bool = False) -> bytes:
    if re.fullmatch(NUMBER, text, re.IGNORECASE):
        return b"\x0c" * in_json + number(Decimal(text))
    if text.lower() in ("false", "true"):
        return b"\x0c" * in_json + bytes([2 + (text.lower() == "true")])
    if re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d", text):
        return timed(dt.datetime.fromisoformat(text))
    return string(text, in_json)


def document(value: Any) -> bytes:
    if isinstance(value, dict):
        return counted(20, [document(name) + document(value[name]) for name in sorted(value, key=str.encode)])
    if isinstance(value, list):
        return counted(19, [document(item) for item in value])
    if value is None or isinstance(value, bool):
        return bytes([1 if value is None else 2 + value])
    return counted(10, value.encode()) if isinstance(value, str) else number(value)


def written(value: Any, ty: Type, is_key: bool) -> bytes:
    """A value as PyArrow gives it, or as Python's `csv` and `json` do."""
    word, parts = ty
    if value is None:
        return b"\x00"
    if word == "list":
        return counted(19, [written(item, parts[0], is_key) for item in value])
    if word == "map":
        return counted(21, sorted(written(k, parts[0], is_key) + written(v, parts[1], is_key) for k, v in value))
    if word == "struct":
        return counted(22, [written(value[name], parts[name], is_key) for name in sorted(parts, key=name_order)])
    if word == "json":
        return document(json.loads(value, parse_float=Decimal))
    if word.startswith("text") and isinstance(value, str):
        return (string if is_key else spelled)(value, "json" in word)
    if isinstance(value, str | bytes):
        return string(value if isinstance(value, str) else value.decode(errors="surrogateescape"))
    if isinstance(value, uuid.UUID):
        return b"\x0d" + value.bytes
    return timed(value) if isinstance(value, dt.date | dt.time | dt.timedelta) else document(value)


def keyed_hash(purpose: str, secret: str | None, data: bytes = b"") -> bytes:
    key = hashlib.sha256(secret.encode()).digest() if secret else bytes(32)
    return hashlib.sha256(f"shardiff fingerprint 1 {purpose}".ljust(32).encode() + key + data).digest()


def compute(header: Mapping[str, Any], rows: Iterable[Mapping[str, Any]], secret: str | None = None) -> Sums:
    columns, key, width = header["columns"], header["key"], width_of(header)
    assert header["secret"] == (keyed_hash("secret", secret)[:16].hex() if secret else None)
    order = sorted(header["hashed"], key=lambda at: (at not in key, name_order(columns[at]["name"])))
    sums = Sums(0, 0, 0, [0] * len(columns), [0] * 1024, [0] * 16 * width)
    for row in rows:
        cells = [
            written(row.get(columns[at]["name"]), parse_type(iter(columns[at]["type"])), at in key) for at in order
        ]
        cells = [cell if len(cell) <= 64 else b"\xff" + hashlib.sha256(cell).digest() for cell in cells]
        r = keyed_hash("row", secret, b"".join(cells))
        k = struct.unpack("<4Q", keyed_hash("key", secret, b"".join(cells[: len(key)])) if key else r)
        sums.rows += 1
        sums.null_keys += b"\x00" in cells[: len(key)]
        sums.keys = (sums.keys + k[3]) % 2**64
        for at, cell in zip(order, cells):
            if key and at not in key:
                sums.cells[at] = (sums.cells[at] + xxhash.xxh3_64_intdigest(cell, k[2])) % 2**64
        stream = Cipher(algorithms.AES(r), modes.CTR(bytes(16))).encryptor().update(bytes(2048))
        sums.lattice = [a + b for a, b in zip(sums.lattice, struct.unpack("<1024H", stream))]
        tags = [k[0] // 8 % P, struct.unpack("<4Q", r)[1] // 8 % P]
        t = struct.pack("<2Q", *tags)
        for part in range(4):
            place = part * width + (xxhash.xxh3_128_intdigest(t) >> 32 * part) % width
            for at, word in enumerate([1, *tags, xxhash.xxh3_64_intdigest(t) // 8 % P], 4 * place):
                sums.sketch[at] = (sums.sketch[at] + word) % P
    return sums
