"""`--repair`: each database's own client runs the script, in its most awkward settings."""

import os
import random
import subprocess
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlsplit

import pyarrow as pa
import pytest
from database_fixtures import IS_MYSQL, SERVERS, counts, ledger, on_cluster, report_of
from database_servers import PASSWORD, postgres_program
from database_types import TYPES
from servers import program

pytest_plugins = ["database_fixtures"]
pytestmark = pytest.mark.usefixtures("own_settings")

DATABASES = ["postgres", "mariadb", "sqlite", "duckdb"]
SEEDS = int(os.environ.get("SEEDS", "3"))
WORDS = ["a", "A", "a ", "", "'", "''", '"', "`", "\\", "\\'", "\\q", "\\! touch ran", "\n.shell touch ran\n", "\r\n"]
WORDS += ["; drop table t; --", "/*", "$$", ":name", "%s", "?", "é", "é", "縗\\", "😀", "\xa0", "\x1a", "NULL", "\n/\n"]
NAMES = ["a b", "it's", 'q"q', "b`b", "b\\", "\\q", "x;--", "é縗", "l\n.quit\nf", ":v", "select", "/*"]
BLIND = {
    "postgres": "citext",
    "mariadb": "varchar(99) collate utf8mb4_general_ci",
    "sqlite": "text collate nocase",
    "duckdb": "varchar collate nocase",
}


@pytest.fixture(params=DATABASES)
def name(request):
    return request.param


@pytest.fixture
def database(request, name):
    return request.getfixturevalue(name)


def run_script(database, script, awkward=True):
    """Returns the client's status."""
    scheme, _, path = database.url.partition("://")
    env = dict(os.environ)
    if scheme == "postgresql":
        command = [postgres_program("psql"), "-Xq", "-v", "ON_ERROR_STOP=1", "-v", "name=oops", database.url]
        settings = (
            "-cstandard_conforming_strings=off -cbackslash_quote=off -cIntervalStyle=sql_standard -carray_nulls=off"
        )
        env |= {"PGOPTIONS": settings, "PGCLIENTENCODING": "SJIS"} if awkward else {}
    elif scheme == "mysql":
        command = ["mariadb", "--no-defaults", "-h127.0.0.1", f"-P{urlsplit(database.url).port}", "-uann"]
        modes = "--init-command=set sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES,PAD_CHAR_TO_FULL_LENGTH'"
        command += [f"-p{PASSWORD}", "--ssl", *[modes, "--default-character-set=latin1"] * awkward]
    else:
        command = [program("sqlite3" if scheme == "sqlite" else "duckdb"), "-bail", path]
    with script.open("rb") as text:
        done = subprocess.run(command, stdin=text, cwd=script.parent, env=env, capture_output=True, check=False)
    print(done.stderr.decode(errors="replace"))
    assert not (script.parent / "ran").exists()
    return done.returncode


def literal(name, text):
    digits = text.encode().hex()
    return {
        "postgres": f"convert_from('\\x{digits}', 'UTF8')",
        "mariadb": f"_utf8mb4 x'{digits}'",
        "sqlite": f"cast(x'{digits}' as text)",
        "duckdb": f"decode(unhex('{digits}'))",
    }[name]


def some_columns(name, seed):
    """Each declared type with its values in SQL. Three seeds in a row cover every type."""
    unwritable = ["variant", *["uuid", "inet6"] * IS_MYSQL]
    columns = [column for column in TYPES[name][seed % 3 :: 3] if column.declared not in unwritable]
    words = [literal(name, word) for word in WORDS + ["\0"] * (name != "postgres")]
    own = [(BLIND[name], words), ("text", words)]
    own += [("numeric[]", ["'{1.50,1e-90}'", "'{2}'"]), ("char(3)[]", ["'{a}'", "'{b}'"])] * (name == "postgres")
    own += [("real", [repr(random.Random(n).random() * 10.0 ** (n * 30)) for n in range(-10, 10)])] * (name == "sqlite")
    return own + [(column.declared, [*column.values, column.nearly]) for column in columns]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_repaired_table_is_the_same_and_a_second_or_late_run_harms_nothing(
    name, database, seed, diff, table, tmp_path
):
    rng, columns, script = random.Random(seed), some_columns(name, seed), tmp_path / "repair.sql"
    odd = NAMES + ["c\r\nr"] * (name in SERVERS)
    names = [database.quoted(f"{rng.choice(odd)}{n}") for n in range(len(columns))]
    declared = ", ".join(f"{name} {declared}" for name, (declared, _) in zip(names, columns))
    paths = {side: database.quoted(f"{table}{rng.choice(odd)}{side}") for side in ("source", "target", "seen")}
    keys = {(rng.choice(["1", "2", "null"]), rng.choice([*columns[0][1], "null"])) for _ in range(60)}
    rows = {side: [] for side in paths}
    for key in sorted(keys):
        cells = [rng.choice([*values, "null"]) for _, values in columns]
        other = [
            rng.choice([*values, "null"]) if rng.random() < 0.2 else cell for cell, (_, values) in zip(cells, columns)
        ]
        fate = rng.random()
        rows["source"] += [(*key, *cells, "0")] * (fate > 0.2)
        rows["target"] += [(*key, *other, "0")] * (fate < 0.8)
    rows["seen"] = rows["target"]
    for side, path in paths.items():
        inserts = [f"insert into {path} values ({', '.join(row)})" for row in rows[side]]
        database.run(f"create table {path} (id int, k {BLIND[name]}, {declared}, late int)", *inserts)

    def compare(side, *options):
        tables = ["--source-table", paths[side], "--target-table", paths["target"]]
        return diff(database.url, database.url, *tables, "-k", "id,k", *options)

    found = compare("source", "--repair", script)
    planned = {
        status: found["rows"][row]
        for status, row in [("delete", "extra"), ("update", "changed"), ("insert", "missing")]
    }
    assert found.status == 1 and found["repair"] == {"path": str(script), **planned} and all(planned.values())
    assert (
        "deletes {delete}, updates {update} and inserts {insert}".format(**planned) in script.read_text().split("\n")[0]
    )

    # Every row has changed since it was seen, so only the inserts may take effect.
    database.run(*(f"update {paths[side]} set late = 1" for side in ("target", "seen")))
    assert run_script(database, script) == 0
    assert counts(compare("seen")) == {"match": len(rows["seen"]), "extra": planned["insert"]}
    database.run(f"delete from {paths['target']} where late = 0", f"update {paths['target']} set late = 0")
    for awkward in True, False:
        assert run_script(database, script, awkward) == 0
        after = compare("source", "--in-database", "never")
        assert counts(after) == {"match": len(rows["source"])}, after["samples"]


def test_a_change_that_the_collation_cannot_see_still_guards_a_row(name, database, diff, parquet, table, tmp_path):
    database.run(
        f"create table {table} (k {BLIND[name]} primary key, v {BLIND[name]})",
        f"insert into {table} values ('gone', 'x'), ('changed', 'x'), ('case', 'x')",
    )
    source, script = parquet(k=["changed", "CASE"], v=["y", "x"]), tmp_path / "repair.sql"
    assert diff(source, database.url, "--target-table", table, "-kk", "--repair", script).status == 1
    database.run(f"update {table} set v = 'X' where k <> 'case'")
    assert run_script(database, script) == 0
    assert sorted(database.run(f"select * from {table}")) == [("CASE", "x"), ("changed", "X"), ("gone", "X")]


def test_text_is_written_as_the_options_read_it(name, database, diff, table, tmp_path):
    stamp = "datetime" if name in ("mariadb", "sqlite") else "timestamp"
    database.run(
        f"create table {table} (code varchar(9), cents bigint, seen {stamp}, ok boolean, note text, x double precision)",
        f"insert into {table} values (' AB', 1, '2026-01-01 00:00:00', false, 'old', 1), ('z', 1, null, true, '', 1)",
    )
    (tmp_path / "source.csv").write_text(
        "code,cents,seen,ok,note,x\nab,12.50,2026-07-01T10:00:00Z,Y, Kept ,1.001\nNew,0.07,2026-01-01 10:00:00,N,,0.1\n"
    )
    options = ["source.csv", database.url, "--target-table", table, "-k", "code", "--normalize", "trim,lower"]
    options += ["--expect", "cents=times:100", "--expect", 'ok=recode:{"y":"true","n":"false"}']
    options += ["--target-timezone", "Europe/Berlin", "--tolerance", "x=0.01"]
    assert diff(*options, "--repair", "repair.sql").status == 1
    assert run_script(database, tmp_path / "repair.sql") == 0
    assert counts(diff(*options)) == {"match": 2, "tolerated": 1}
    assert sorted(database.run(f"select code, cents, note, x from {table}")) == [
        (" AB", 1250, " Kept ", 1),
        ("New", 7, None, 0.1),
    ]


def test_an_empty_table_is_filled(database, diff, parquet, table, tmp_path):
    database.run(f"create table {table} (id int primary key, price decimal(9, 2), name varchar(9), ok boolean)")
    source = parquet(id=[0, 1], price=[Decimal("19.99"), None], name=["007", None], ok=[True, False])
    options = [source, database.url, "--target-table", table, "-kid"]
    assert diff(*options, "--repair", "repair.sql")["repair"]["insert"] == 2
    assert run_script(database, tmp_path / "repair.sql") == 0
    assert diff(*options, "--repair", "repair.sql")["verdict"] == "same"
    assert "INSERT" not in (tmp_path / "repair.sql").read_text()


def test_columns_that_the_database_fills(name, database, diff, parquet, table, tmp_path):
    key = {"postgres": "generated always as identity", "mariadb": "auto_increment"}.get(name, "")
    twice = "generated always as (n * 2)" + " stored" * (name == "postgres")
    touched = "datetime on update current_timestamp" if name == "mariadb" else "timestamp"
    database.run(
        f"create table {table} (id int {key} primary key, n int, twice int {twice}, touched {touched})",
        f"insert into {table} (id, n, touched) {'overriding system value' * (name == 'postgres')} values (1, 1, '2020-01-01')",
    )

    def source(twice):
        return parquet(id=[0, 1], n=[5, 6], twice=[10, twice], touched=[datetime(2020, 1, 1, tzinfo=UTC)] * 2)

    options = [database.url, "--target-table", table, "-kid", "--repair", "repair.sql"]
    assert diff(source(12), *options).status == 1
    assert run_script(database, tmp_path / "repair.sql") == 0
    assert diff(source(12), *options).status == 0
    assert "generates" in diff(source(13), *options)["error"]["message"]


def test_a_failed_statement_undoes_the_others(database, diff, parquet, table, tmp_path):
    database.run(f"create table {table} (id int, n int not null)", f"insert into {table} values (1, 1)")
    diff(parquet(id=[2, 3], n=[2, None]), database.url, "--target-table", table, "-kid", "--repair", "repair.sql")
    assert run_script(database, tmp_path / "repair.sql") != 0
    assert database.run(f"select * from {table}") == [(1, 1)]


@pytest.mark.parametrize(
    ("name", "declared", "value", "reason"),
    [
        ("postgres", "numeric(9, 2)", 1.005, "does not fit"),
        ("postgres", "numeric(5, -2)", 150, "more decimals"),
        ("postgres", "timestamp(0)", datetime(2026, 1, 1, 0, 0, 0, 5000, UTC), "more decimals"),
        ("postgres", "varchar(2)", "ab ", "longer"),
        ("postgres", "char(5)", "a ", "space"),
        ("postgres", "name", "é" * 32, "longer"),
        ("postgres", '"char"', "ab", "longer"),
        ("postgres", "interval day", "P1DT3H", "finer"),
        ("postgres", "interval year", "P13M", "finer"),
        ("postgres", "text", "a\0", "NUL"),
        ("postgres", "text", b"\xff", "UTF-8"),
        ("postgres", "jsonb", "{", "JSON"),
        ("postgres", "real", 0.1 + 0.2, "does not fit"),
        ("mariadb", "datetime", datetime(2026, 1, 1, 0, 0, 0, 5000, UTC), "more decimals"),
        ("mariadb", "double", float("nan"), "does not fit"),
        ("mariadb", "enum('a')", "A", "ENUM"),
        ("mariadb", "binary(2)", b"a", "length"),
        ("sqlite", "real", float("nan"), "NaN"),
        ("sqlite", "numeric", "007", "affinity"),
        ("sqlite", "numeric", Decimal("0.12345678901234567891"), "does not fit"),
        ("duckdb", "tinyint", 300, "does not fit"),
        ("duckdb", "struct(a int, b int)", {"a": 1}, "does not fit"),
        ("duckdb", "union(a int)", "1", "cannot write"),
    ],
)
def test_a_value_that_the_target_would_change_is_refused(
    database, declared, value, reason, diff, parquet, table, tmp_path
):
    database.run(f"create table {table} (id int, v {declared})")
    (tmp_path / "repair.sql").write_text("an earlier script")
    done = diff(parquet(id=[7], v=[value]), database.url, "--target-table", table, "-kid", "--repair", "repair.sql")
    assert done.status == 2 and "`v`" in done.stderr and reason in done.stderr and not done["error"]["retryable"]
    assert not (tmp_path / "repair.sql").exists()


def test_a_composites_field_is_not_rounded(postgres, diff, parquet, table):
    postgres.run(f"create type {table}t as (a text, b numeric(5, 2))", f"create table {table} (id int, v {table}t[])")
    options = [postgres.url, "--target-table", table, "-kid", "--repair", "repair.sql"]
    assert diff(parquet(id=[7], v=[[{"a": "long", "b": 1.01}]]), *options).status == 1
    assert "more decimals" in diff(parquet(id=[7], v=[[{"a": "", "b": 1.005}]]), *options)["error"]["message"]


@pytest.mark.parametrize(("name", "declared"), [("sqlite", "integer"), ("mariadb", "int auto_increment")])
def test_a_null_does_not_become_the_next_number(database, declared, diff, parquet, table):
    database.run(f"create table {table} (id {declared} primary key, v int)")
    done = diff(parquet(id=[1, None], v=[1, 2]), database.url, "--target-table", table, "-kid", "--repair", "r.sql")
    assert "makes a number" in done["error"]["message"]


def test_sqlite_replaces_no_row_on_a_conflict_and_no_output_lands_on_it(sqlite, diff, parquet, table, tmp_path):
    sqlite.run(
        f"create table {table} (id integer primary key, v text unique on conflict replace)",
        f"insert into {table} values (1, 'a'), (2, 'b')",
    )
    source, options = parquet(id=[1, 2], v=["b", "a"]), ["--target-table", table, "-kid", "--repair"]
    diff(source, sqlite.url, *options, "repair.sql")
    assert run_script(sqlite, tmp_path / "repair.sql") != 0
    file = sqlite.url.removeprefix("sqlite://")
    for url, output in [(f"SQLITE://{file}", file), (f"sqlite:{file}", file), (sqlite.url, f"{file}-wal")]:
        assert "is a database" in diff(source, url, *options, output)["error"]["message"]
    assert sqlite.run(f"select * from {table} order by id") == [(1, "a"), (2, "b")]


def test_what_could_not_be_right_is_refused_or_warned_of(database, diff, shardiff, parquet, table):
    database.run(
        f"create table {table} (id int, a int, b int)",
        f"insert into {table} values (1, 1, 1), (2, 2, 2)",
        f"create view {table}v as select * from {table}",
    )
    source, own = parquet(id=[1, 3], a=[1, 3], b=[1, 3]), ["--target-table", table]

    def run(*options, source=source):
        return diff(source, database.url, "-kid", "--repair", "repair.sql", *options)

    for reason, done in [
        ("duplicated keys", run(*own, source=parquet(id=[1, 1], a=[1, 2], b=[1, 2]))),
        ("masked", run(*own, "--mask", "a")),
        ("view or a query", run("--target-table", f"{table}v")),
        ("view or a query", run("--target-query", f"select * from {table}")),
        ("not compared", run(*own, "--ignore", "a", "--where", "a > 0")),
        ("--key", shardiff("diff", source, database.url, *own, "--repair", "repair.sql")),
        ("PostgreSQL", diff(source, source, "-kid", "--repair", "repair.sql")),
    ]:
        assert done.status == 2 and reason in done.stderr
    for options, codes in [
        (["--where", "id > 1"], []),
        (["--where", "a > 1"], ["repair_filtered"]),
        (["--ignore", "b"], ["repair_partial"]),
        (["--source-exclude", "x"], ["repair_filtered"]),
    ]:
        assert [note["code"] for note in run(*own, *options)["notes"] if note["code"].startswith("repair_")] == codes


def test_sqlite_gets_each_class_back_and_no_name_that_its_shell_would_change(sqlite, diff, tmp_path):
    sqlite.run(
        "create table a (id, v)",
        "insert into a values (1, 1), (2, '1'), (3, 0.5), (4, x'00'), (5, 'a\"')",
        "create table b (id, v)",
        'create table "c\r\n" (id, v)',
    )
    options = [sqlite.url, sqlite.url, "-kid", "--repair", "repair.sql", "--source-table", "a", "--target-table"]
    assert diff(*options, "b").status == 1 and run_script(sqlite, tmp_path / "repair.sql") == 0
    assert sqlite.run("select * from b order by id") == sqlite.run("select * from a order by id")
    assert "carriage return" in diff(*options, "c\r\n")["error"]["message"]


def test_a_row_of_more_columns_than_an_expression_may_be_deep(sqlite, diff, parquet, tmp_path):
    names = [f"c{n}" for n in range(1500)]
    sqlite.run(f"create table t (id, {', '.join(names)})", "insert into t (id) values (1)")
    columns = {name: pa.array([None], pa.string()) for name in names} | {"c0": ["\n" * 3000]}
    options = [parquet(id=[1], **columns), sqlite.url, "--target-table", "t", "-kid"]
    assert diff(*options, "--repair", "repair.sql").status == 1
    assert run_script(sqlite, tmp_path / "repair.sql") == 0 and diff(*options).status == 0


def test_a_long_script_stays_within_memory_and_a_cluster_writes_the_same(
    postgres, within, start, ledger_file, table, tmp_path
):
    ledger(postgres, table)
    postgres.run(f"update {table} set n = 0 where id % 4 = 0", f"update {table} set id = -id where id % 8 = 1")
    options = [ledger_file, postgres.url, "--target-table", table, "-kid", "--repair"]
    assert within(96, *options, "one.sql").status == 1
    coordinator, worker = on_cluster(start, tmp_path, *options, "many.sql")
    run, _, _ = coordinator(), worker(), worker()
    assert report_of(run)["repair"] == {"path": "many.sql", "delete": 25_000, "update": 50_000, "insert": 25_000}
    one, many = (sorted((tmp_path / name).read_text().split("\n")) for name in ("one.sql", "many.sql"))
    assert one == many
