"""Every mapped type of each database: its extreme values in SQL, and the same values as Python writes them."""

import math
import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa


@dataclass(frozen=True)
class Column:
    declared: str
    arrow: pa.DataType
    values: dict
    """Each SQL expression, with its value."""
    nearly: str
    """An expression that differs from the first as little as it can."""


def integer(declared, arrow, bits=None):
    bits = bits or arrow.bit_width
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if pa.types.is_signed_integer(arrow) else (0, 2**bits - 1)
    return Column(declared, arrow, {str(n): n for n in (high, low, 1)}, str(high - 1))


def decimal(declared, precision, scale):
    top = f"{'9' * (precision - scale)}.{'9' * scale}".rstrip(".")
    texts = [top, f"-{top}", f"{Decimal(1).scaleb(-scale):f}", "0", "10000"]
    arrow = (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)
    return Column(declared, arrow, {f"'{text}'": Decimal(text) for text in texts}, f"'{top[:-1]}8'")


def floats(declared, arrow, special=True):
    texts = ["0.1", "1.7976931348623157e308", "-5e-324"] if arrow == pa.float64() else ["0.1", "3.4028234e38", "1e-45"]
    values = {f"'{text}'": float(text) for text in texts + ["NaN", "Infinity", "-Infinity"] * special}
    return Column(declared, arrow, values, "'0.10000000000000002'" if arrow == pa.float64() else "'0.10000001'")


def strings(declared):
    return Column(declared, pa.string(), {f"'{text}'": text for text in ["a ", "", "é😀\n\t", "x" * 5000]}, "'a'")


def binary(declared, literal):
    values = {literal(value.hex()): value for value in [b"\0\xff\0", b"", bytes(range(256))]}
    return Column(declared, pa.binary(), values, literal("00ff"))


def dates(declared, infinite=False):
    values = {f"'{day}'": (day - date(1970, 1, 1)).days for day in [date.max, date.min, date(1582, 10, 10)]}
    values |= {"'infinity'": 2**31 - 1, "'-infinity'": -(2**31) + 1} if infinite else {}
    return Column(declared, pa.date32(), values, "'9999-12-30'")


def timestamps(declared, infinite=False):
    values = {f"'{at}'": at for at in [datetime.max, datetime.min, datetime(1969, 12, 31, 23, 59, 59, 999999)]}
    values |= {"'infinity'": 2**63 - 1, "'-infinity'": -(2**63) + 1} if infinite else {}
    return Column(declared, pa.timestamp("us"), values, "'9999-12-31 23:59:59.999998'")


def zoned(declared):
    values = {
        "'9999-12-31 20:29:59.999999-03:30'": datetime.max.replace(tzinfo=UTC),
        "'2026-03-29 02:30:00+02:00'": datetime(2026, 3, 29, 0, 30, tzinfo=UTC),
    }
    return Column(declared, pa.timestamp("us", "UTC"), values, "'9999-12-31 20:29:59.999999-03:29'")


def times(declared):
    return Column(declared, pa.time64("us"), {f"'{at}'": at for at in [time.max, time.min]}, "'23:59:59.999998'")


def documents(declared, wrap="{}"):
    texts = {
        '{"b": [1.50, null], "a": 12345678901234567}': '{"a":12345678901234567,"b":[1.5,null]}',
        '"é"': '"\\u00e9"',
    }
    values = {wrap.format(f"'{sql}'"): text for sql, text in texts.items()}
    return Column(declared, pa.json_(), values, wrap.format("""'{"b": [1.5], "a": 12345678901234567}'"""))


def text(declared, *values, nearly):
    return Column(declared, pa.string(), {f"'{value}'": value for value in values}, f"'{nearly}'")


ID = uuid.UUID("6f9619ff-8b86-4011-b42d-00c04fc964ff")
UUID = Column("uuid", pa.uuid(), {f"'{ID}'": ID.bytes}, f"'{str(ID)[:-1]}e'")
BOOLEAN = Column("boolean", pa.bool_(), {"true": True, "false": False}, "false")
PADDED = Column("char(5)", pa.string(), {"' a'": " a", "''": ""}, "'a'")
# pyarrow cannot write an interval to Parquet, so these are read from text.
INTERVAL = Column(
    "interval",
    pa.string(),
    {
        "'1 month'": "P1M",
        "'178000000 years -3 days 2562047 hours 0.000001 seconds'": "P178000000Y-3DT2562047H0.000001S",
    },
    "'30 days'",
)
POINT = pa.struct([("x", pa.int32()), ("label", pa.string())])
MAP = pa.map_(pa.string(), pa.string())

POSTGRES_SETUP = [
    "create type mood as enum ('sad', 'glad')",
    "create type spot as (x int, label text)",
    "create domain positive as numeric(9, 2) check (value > 0)",
    "create extension hstore",
    "create extension citext",
]
POSTGRES = [
    BOOLEAN,
    integer("smallint", pa.int16()),
    integer("integer", pa.int32()),
    integer("bigint", pa.int64()),
    integer("oid", pa.uint32()),
    floats("real", pa.float32()),
    floats("double precision", pa.float64()),
    decimal("numeric(9, 2)", 9, 2),
    decimal("numeric(38, 0)", 38, 0),
    decimal("numeric(38, 19)", 38, 19),
    decimal("numeric(76, 30)", 76, 30),
    decimal("numeric", 76, 38),
    Column(
        "numeric", pa.float64(), {"1e-300": 1e-300, "'NaN'": math.nan, "'-inf'": -math.inf, str(2**999): 2.0**999}, "0"
    ),
    Column("numeric(5, -2)", pa.int32(), {"1234500": 1234500}, "1234600"),
    Column("positive", pa.decimal128(9, 2), {"1.5": Decimal("1.50")}, "1.51"),
    Column("money", pa.decimal128(19, 2), {"'-92233720368547758.08'": Decimal("-92233720368547758.08")}, "'0'"),
    strings("text"),
    strings("varchar(5000)"),
    PADDED,
    text("citext", "Ann", nearly="ann"),
    text("name", "a", nearly="b"),
    text("mood", "sad", nearly="glad"),
    binary("bytea", lambda digits: f"'\\x{digits}'"),
    UUID,
    dates("date", infinite=True),
    Column("date", pa.date32(), {"'5874897-12-31'": 2145042905, "'4714-11-24 BC'": -2440588}, "'infinity'"),
    timestamps("timestamp", infinite=True),
    zoned("timestamptz"),
    times("time"),
    INTERVAL,
    documents("json"),
    documents("jsonb"),
    Column("int[]", pa.list_(pa.int32()), {"'{1,null}'": [1, None], "'{}'": []}, "'{null,1}'"),
    Column("text[][]", pa.list_(pa.list_(pa.string())), {"'{{a,b},{c,d}}'": [["a", "b"], ["c", "d"]]}, "'{{a,b,c,d}}'"),
    Column("numeric(9, 2)[]", pa.list_(pa.decimal128(9, 2)), {"'{1.5}'": [Decimal("1.5")]}, "'{1.51}'"),
    Column("spot", POINT, {"'(,)'": {}, "'(1,a)'": {"x": 1, "label": "a"}}, "null"),
    Column("spot[]", pa.list_(POINT), {"array[null, (1, 'a')::spot]": [None, {"x": 1, "label": "a"}]}, "'{}'"),
    Column("hstore", MAP, {"'a=>1, b=>NULL'": [("b", None), ("a", "1")], "''": []}, "'a=>1'"),
    text("inet", "10.0.0.1", "::1", nearly="10.0.0.1/31"),
    text("timetz", "12:00:00+02", nearly="11:00:00+01"),
    text("bit varying", "0101", nearly="101"),
    text("point", "(0.30000000000000004,1)", nearly="(0.3,1)"),
    text("tstzrange", '["2026-01-02 00:00:00+00",)', nearly='("2026-01-02 00:00:00+00",)'),
]

YEAR_MINUS_99999 = (date(1, 1, 1) - date(1970, 1, 1)).days - 250 * 146097
MARIADB = [
    BOOLEAN,
    *(integer(name, pa.type_for_alias(f"int{bits}")) for name, bits in [("tinyint", 8), ("smallint", 16), ("int", 32)]),
    *(integer(f"{name} unsigned", pa.type_for_alias(f"uint{bits}")) for name, bits in [("tinyint", 8), ("int", 32)]),
    integer("smallint unsigned", pa.uint16()),
    integer("mediumint", pa.int32(), 24),
    integer("bigint", pa.int64()),
    integer("bigint unsigned", pa.uint64()),
    integer("bit(64)", pa.uint64()),
    Column("bit(1)", pa.bool_(), {"1": True, "0": False}, "0"),
    Column("year", pa.int16(), {"2155": 2155, "0": 0}, "2154"),
    floats("float", pa.float32(), special=False),
    floats("double", pa.float64(), special=False),
    decimal("decimal(9, 2)", 9, 2),
    decimal("decimal(38, 0)", 38, 0),
    decimal("decimal(65, 30)", 65, 30),
    Column("decimal(6, 2) zerofill", pa.decimal128(6, 2), {"1.5": Decimal("1.5")}, "1.51"),
    strings("text"),
    strings("varchar(5000) collate utf8mb4_bin"),
    text("varchar(9) character set latin1", "é€", nearly="e€"),
    PADDED,
    text("enum('sad', 'glad')", "sad", nearly="glad"),
    text("set('a', 'b')", "a,b", "", nearly="a"),
    binary("blob", lambda digits: f"x'{digits}'"),
    Column("binary(3)", pa.binary(), {"x'01'": b"\1\0\0"}, "x'0101'"),
    UUID,
    dates("date"),
    Column("date", pa.date32(), {"'0000-00-00'": YEAR_MINUS_99999}, "'2024-00-00'"),
    Column("datetime", pa.timestamp("us"), {"'0000-00-00'": YEAR_MINUS_99999 * 86400 * 10**6}, "null"),
    timestamps("datetime(6)"),
    Column(
        "timestamp(6) null",
        pa.timestamp("us", "UTC"),
        {"'2038-01-19 08:59:07.999999'": datetime(2038, 1, 19, 3, 14, 7, 999999, UTC)},
        "'2038-01-19 08:59:07.999998'",
    ),
    times("time(6)"),
    Column("time", pa.time64("us"), {"'-838:59:59'": -3020399 * 10**6, "'838:59:59'": 3020399 * 10**6}, "'-22:59:59'"),
    documents("json"),
    text("inet6", "::1", nearly="::2"),
]

SQLITE = [
    Column("boolean", pa.bool_(), {"1": True, "0": False}, "0"),
    integer("integer", pa.int64()),
    Column("real", pa.float64(), {"0.1 + 0.2": 0.1 + 0.2, "1e999": math.inf, "-1": -1.0}, "0.3"),
    Column("numeric", pa.decimal128(38, 2), {str(2**53 + 1): 2**53 + 1, "0.1": Decimal("0.1")}, str(2**53)),
    strings("text"),
    Column("text", pa.binary(), {"'a' || char(0) || 'b'": b"a\0b", "cast(x'ff' as text)": b"\xff"}, "'a' || char(0)"),
    binary("blob", lambda digits: f"x'{digits}'"),
    dates("date"),
    timestamps("datetime"),
    documents("json"),
    Column(
        "", pa.json_(), {"'1'": '"1"', "1": "1", "0.5": "0.5", "x'00ff'": '{"blob":"00ff"}', "'\"\n'": '"\\"\\n"'}, "1"
    ),
]

DUCKDB = [
    BOOLEAN,
    *(
        integer(sign + name, pa.type_for_alias(f"{sign}int{bits}"))
        for sign in ("", "u")
        for name, bits in [("tinyint", 8), ("smallint", 16), ("integer", 32), ("bigint", 64)]
    ),
    *(
        Column(name, pa.decimal256(76, 0), {f"'{n}'": n for n in ends}, f"'{ends[0] - 1}'")
        for name, ends in [("hugeint", [2**127 - 1, -(2**127)]), ("uhugeint", [2**128 - 1]), ("bignum", [-(10**75)])]
    ),
    floats("float", pa.float32()),
    floats("double", pa.float64()),
    decimal("decimal(9, 2)", 9, 2),
    decimal("decimal(38, 19)", 38, 19),
    strings("varchar"),
    text("enum('sad', 'glad')", "sad", nearly="glad"),
    binary("blob", lambda digits: f"unhex('{digits}')"),
    UUID,
    dates("date", infinite=True),
    timestamps("timestamp", infinite=True),
    Column("timestamp_s", pa.timestamp("ms"), {"'9999-12-31'": datetime(9999, 12, 31)}, "'9999-12-31 00:00:01'"),
    Column("timestamp_ns", pa.timestamp("ns"), {"'1970-01-01 00:00:00.000000001'": 1}, "'1970-01-01'"),
    zoned("timestamptz"),
    times("time"),
    INTERVAL,
    documents("json"),
    documents("variant", "{}::json::variant"),
    Column("boolean[]", pa.list_(pa.bool_()), {"[true, null]": [True, None], "[]": []}, "[null, true]"),
    Column("int[2]", pa.list_(pa.int32()), {"[1, 2]": [1, 2]}, "[1, 3]"),
    Column("struct(x int, label text)", POINT, {"(null, null)": {}, "(1, 'a')": {"x": 1, "label": "a"}}, "null"),
    Column("map(text, text)", MAP, {"map {'a': '1', 'b': null}": [("b", None), ("a", "1")]}, "map {'a': '1'}"),
    text("timetz", "12:00:00+02", nearly="12:00:00+01"),
    text("bit", "0101", nearly="101"),
]

SNOWFLAKE = [
    BOOLEAN,
    # The emulator stores a number(38, 0) in 64 bits.
    integer("number(38, 0)", pa.int64()),
    decimal("number(37, 0)", 37, 0),
    decimal("number(9, 2)", 9, 2),
    decimal("number(38, 19)", 38, 19),
    floats("float", pa.float64()),
    strings("varchar"),
    binary("binary", lambda digits: f"to_binary('{digits}', 'hex')"),
    dates("date"),
    timestamps("timestamp_ntz"),
    zoned("timestamp_tz"),
    times("time"),
    documents("variant", "parse_json({})"),
    Column("object", pa.json_(), {"object_construct('a', 1)": '{"a": 1}'}, "object_construct('a', 2)"),
    Column("array", pa.json_(), {"array_construct(1, 2)": "[1, 2]"}, "array_construct(2, 1)"),
]

TYPES = {"postgres": POSTGRES, "mariadb": MARIADB, "sqlite": SQLITE, "duckdb": DUCKDB, "snowflake": SNOWFLAKE}
