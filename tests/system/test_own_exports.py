"""A table of awkward values equals each text form that its database's own tools export."""

import shlex
import subprocess
from decimal import Decimal
from urllib.parse import urlsplit

import pytest
from database_servers import PASSWORD, postgres_program, run_mariadb, run_postgres
from servers import clean_environment

# From this row on, a string holds what psql's unaligned output cannot tell from a line end or from NULL.
UNQUOTABLE = 100
WORD_NULL = 200
STRINGS = dict(enumerate(["plain", "", None, " both ", 'say "hi"', '"', "a,b;c", "a\tb", "\\", "\\n", "é😀", "N"], 1))
STRINGS |= dict(enumerate(["a\nb", "a\r\nb", "a\r", "\\N", "\\.", "a|b", "\x01\x1a\b\f\v", "\n(2 rows)\n"], UNQUOTABLE))
STRINGS |= {WORD_NULL: "NULL"}

# Each column's type and its values, which repeat down the table, with a NULL after each round.
POSTGRES = {
    "live": ("boolean", ["t", "f"]),
    "big": ("bigint", ["-9223372036854775808", "9007199254740993"]),
    "amount": ("numeric(18,4)", ["-99999999999999.9999", "0.5"]),
    "exact": ("numeric", ["NaN", "1e-30", "123456789012345678901234567890123456789012345.6"]),
    "single": ("real", ["0.1", "3.4028235e38", "-Infinity"]),
    "double": ("float8", ["0.30000000000000004", "5e-324", "NaN", "-0"]),
    "code": ("char(6)", ["ab", " a", "", "abcdef"]),
    "blob": ("bytea", ["\\x00ff5c0a", "\\x", "text"]),
    "ref": ("uuid", ["6b86b273-ff34-4ce1-9d6b-804eff5a3f57"]),
    "day": ("date", ["0044-03-15 BC", "0001-02-29 BC", "infinity", "-infinity", "10000-01-01", "2026-12-25"]),
    "local": ("timestamp", ["4713-01-01 00:00:00.000001 BC", "infinity", "2026-03-29 02:30"]),
    "seen": ("timestamptz", ["0044-03-15 12:00+00 BC", "1900-01-01 00:00+00", "2026-03-29 02:15:00.123456+05:30"]),
    "clock": ("time", ["24:00", "00:00:00.000001"]),
    "span": ("interval", ["1 year 2 mons -3 days 04:05:06.7", "-00:00:00.5", "0", "-1 mon +100 hours"]),
    "doc": ("jsonb", ['{"a": [1, "x\\ny"], "b": null}', "null", '""']),
    "tags": ("text[]", ['{a,"b c",NULL,"NULL","","q\\"\\\\","{x}"}', "{}"]),
    "grid": ("int[][]", ["{{1,2},{NULL,4}}", "{}"]),
    "flags": ("boolean[]", ["{t,f,NULL}"]),
    "blobs": ("bytea[]", ['{"\\\\x00ff","\\\\x"}']),
}
# No `--type` reads these, so they are compared only under the dialect.
POSTGRES_ONLY_IN_COPY = {
    "price": ("money", ["-1234.5", "0.07"]),
    "item": ("item", ['(1,"a ""b"", \\\\c","{x,""y z""}")', '(,"",)']),
    "pairs": ("hstore", ['a=>1, "b \\"c"=>NULL', ""]),
}
POSTGRES_TYPES = ["live=boolean:t/f", "blob=hex", "code=char", "tags=list", "grid=list", "flags=list", "blobs=list"]
MYSQL = {
    "live": ("boolean", [1, 0]),
    "flag": ("bit(1)", [1, 0]),
    "big": ("bigint unsigned", [2**64 - 1, 0]),
    "amount": ("decimal(30,4)", [Decimal("-99999999999999999999999999.9999"), Decimal("0.5")]),
    "ratio": ("double", [0.30000000000000004, 1e300, -5e-324]),
    "code": ("char(6)", ["ab", " a", "", "abcdef"]),
    "raw": ("varbinary(9)", [b"\x00\xff\\\n\t", b"", b"\xc3", b'",\r']),
    "ref": ("uuid", ["6b86b273-ff34-4ce1-9d6b-804eff5a3f57"]),
    "day": ("date", ["0000-00-00", "2026-00-00", "9999-12-31"]),
    "local": ("datetime(6)", ["0000-00-00 00:00:00", "1000-01-01 00:00:00.000001"]),
    "seen": ("timestamp(3) null", ["2026-03-29 02:15:00.123"]),
    "clock": ("time(6)", ["-838:59:59", "100:00:00.5", "-00:00:00.000001", "09:30:00"]),
    "size": ("enum('a b','c')", ["a b", "c"]),
    "doc": ("json", ['{"a": [1, "x\\ny"], "b": null}']),
}


def fill(database, columns):
    definitions = ", ".join(f"{database.quoted(name)} {kind}" for name, (kind, _) in columns.items())
    database.run(f"create table awkward (id int primary key, body text, {definitions})")
    with database.connect() as connection, connection.cursor() as cursor:
        for at, row in enumerate(STRINGS.items()):
            cells = [*row, *([*values, None][at % (len(values) + 1)] for _, values in columns.values())]
            cursor.execute(f"insert into awkward values ({', '.join(['%s'] * len(cells))})", cells)


@pytest.fixture(scope="module")
def postgres():
    with run_postgres() as database:
        database.run("create extension hstore", "create type item as (n int, label text, tags text[])")
        fill(database, POSTGRES | POSTGRES_ONLY_IN_COPY)
        yield database


@pytest.fixture(scope="module")
def mariadb():
    with run_mariadb() as database:
        fill(database, MYSQL)
        yield database


def psql(database, *args):
    """With the styles that a server has by default, and that pg_dump asks for."""
    env = clean_environment() | {"PGOPTIONS": "-cDateStyle=ISO -cextra_float_digits=1", "PGCLIENTENCODING": "UTF8"}
    command = [postgres_program("psql"), "--no-psqlrc", database.url, *args]
    return subprocess.run(command, env=env, check=True, capture_output=True).stdout


def mariadb_client(database, statement):
    login = ["--host=127.0.0.1", f"--port={urlsplit(database.url).port}", "--user=ann", f"--password={PASSWORD}"]
    settings = "set time_zone = '+00:00', sql_select_limit = 1000, sql_mode = ''"
    command = ["mariadb", "--no-defaults", *login, "--default-character-set=utf8mb4", "--batch", "shop"]
    return subprocess.run([*command, "-e", f"{settings}; {statement}"], check=True, capture_output=True).stdout


@pytest.fixture
def equals_its_table(diff, tmp_path):
    """Holds an export to be the same as its query, and to differ by one cell once the table has changed."""

    def check(database, export, query, options):
        (tmp_path / "export.txt").write_bytes(export)
        args = ["export.txt", database.url, "--target-query", query, "-k", "id", *options]
        done = diff(*args)
        assert done["verdict"] == "same", done["samples"]
        assert [(done["rows"]["match"],)] == database.run(f"select count(*) from ({query}) exported")
        for column, row, changed, was in [("body", 2, "null", "''"), ("live", 1, "false", "true")]:
            database.run(f"update awkward set {column} = {changed} where id = {row}")
            try:
                done = diff(*args)
            finally:
                database.run(f"update awkward set {column} = {was} where id = {row}")
            assert (done.status, done["rows"]["changed"], done["columns"][column]["changed"]) == (1, 1, 1)

    return check


def test_copy_text(postgres, equals_its_table):
    export = psql(postgres, "-c", "copy awkward to stdout")
    options = ["--source-dialect", "postgres", "--source-type", "code=char"]
    equals_its_table(postgres, export, "select * from awkward", options)


TYPED = f"select id, body, {', '.join(POSTGRES)} from awkward"
MARKED_NULL = ["--source-null", "\\N", "--source-empty", "string"]


@pytest.mark.parametrize(
    ("query", "arguments", "options"),
    [
        (TYPED, lambda query: ["-c", f"copy ({query}) to stdout (format csv, header)"], []),
        (f"{TYPED} where body is distinct from '\\N'", lambda query: ["--csv", "-Pnull=\\N", "-c", query], MARKED_NULL),
        (
            f"{TYPED} where id < {UNQUOTABLE}",
            lambda query: ["--no-align", "-Pnull=\\N", "-c", query],
            [*MARKED_NULL, "--source-quote", "none"],
        ),
    ],
    ids=["copy_csv", "psql_csv", "psql_unaligned"],
)
def test_postgres_without_a_dialect(postgres, equals_its_table, query, arguments, options):
    types = [f"--source-type={text}" for text in POSTGRES_TYPES]
    equals_its_table(postgres, psql(postgres, *arguments(query)), query, [*options, *types])


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ("", []),
        ("fields terminated by ',' enclosed by '\"'", ["--source-delimiter", ",", "--source-quote", '"']),
        ("fields terminated by ',' optionally enclosed by '\"'", ["--source-delimiter", ",", "--source-quote", '"']),
    ],
    ids=["plain", "enclosed", "optionally_enclosed"],
)
def test_into_outfile(mariadb, equals_its_table, fields, options):
    path = mariadb.folder / f"export{len(fields)}.txt"
    mariadb_client(mariadb, f"select * from awkward into outfile '{path}' {fields}")
    equals_its_table(mariadb, path.read_bytes(), "select * from awkward", ["--source-dialect", "mysql", *options])


def test_batch_mode(mariadb, equals_its_table):
    query = f"select * from awkward where id <> {WORD_NULL}"
    options = ["--source-dialect", "mysql", "--source-header", "--source-null", "NULL"]
    equals_its_table(mariadb, mariadb_client(mariadb, query), query, options)


def test_the_hints_lead_from_a_bare_command_to_the_answer(postgres, diff, tmp_path):
    (tmp_path / "export.csv").write_bytes(psql(postgres, "-c", f"copy ({TYPED}) to stdout (format csv, header)"))
    args = ["export.csv", postgres.url, "--target-query", TYPED, "-k", "id"]
    options = [word for hint in diff(*args)["hints"] for word in shlex.split(hint["option"] or "")]
    assert sorted(options[1::2]) == sorted(POSTGRES_TYPES)
    assert diff(*args, *options)["verdict"] == "same"
