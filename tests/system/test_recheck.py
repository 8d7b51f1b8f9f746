"""`--keys-from`, `--accept` and `--settle` against real databases, a lakehouse table, and a replica that lags."""

import contextlib
import datetime as dt
import json
import os
import random
import signal
import threading
import time
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from database_fixtures import counts, eventually, on_cluster, report_of
from database_servers import run_postgres
from database_types import TYPES
from deltalake import write_deltalake

import shardiff as module

pytest_plugins = ["database_fixtures"]
pytestmark = pytest.mark.usefixtures("own_settings")

LOCAL = ["postgres", "mariadb", "sqlite", "duckdb"]
MOMENT = dt.datetime(1969, 12, 31, 23, 59, 59, 999_000)
# Each sort of key: its nth value, and its type in the four databases.
KEYS = {
    "integer": (lambda n: 2**62 - 7 * n, ["bigint"] * 4),
    "decimal": (lambda n: n, ["numeric(30, 0)", "decimal(30, 0)", None, "decimal(30, 0)"]),
    "text": (lambda n: f"'); \\\"{{{n}}},? $1", ["text", "varchar(40)", "text collate nocase", "text"]),
    "unicode": (lambda n: f"é😀{n}", ["text", None, "text", "text"]),
    "padded": (lambda n: f"k{n}", ["char(9)", "char(9)", None, None]),
    "binary": (lambda n: b"\0\xff" + str(n).encode(), ["bytea", "varbinary(9)", None, "blob"]),
    "uuid": (lambda n: uuid.UUID(int=n * 2**116 + 10), ["uuid", None, None, "uuid"]),
    "date": (lambda n: MOMENT.date() + dt.timedelta(n - 100), ["date", "date", None, "date"]),
    "time": (lambda n: MOMENT + dt.timedelta(microseconds=n), ["timestamp", "datetime(6)", None, "timestamp"]),
    "zoned": (
        lambda n: MOMENT.replace(tzinfo=dt.UTC) + dt.timedelta(hours=n),
        ["timestamptz", None, None, "timestamptz"],
    ),
}
SORTS = [(name, sort) for sort, (_, types) in KEYS.items() for name, ty in zip(LOCAL, types, strict=True) if ty]
ROWS = 300


def load(database, table, declared, rows):
    mark = "?" if database.url.startswith(("sqlite", "duckdb")) else "%s"
    values = ", ".join([f"({', '.join([mark] * len(rows[0]))})"] * len(rows))
    with contextlib.closing(database.connect()) as connection:
        cursor = connection.cursor()
        cursor.execute(f"create table {table} ({declared})")
        cursor.execute(f"insert into {table} values {values}", [cell for row in rows for cell in row])


def keyed(request, name, sort, table):
    """A table with that sort of key and one NULL key, and its copy, in which three rows differ."""
    (key, types), database = KEYS[sort], request.getfixturevalue(name)
    declared = f"k {types[LOCAL.index(name)]}, v int, pad text"
    rows = [(key(n) if n else None, n, "x" * 200) for n in range(ROWS)]
    load(database, table, declared, rows)
    load(database, f"{table}_copy", declared, [(k, n + (n in (0, 7)), pad) for k, n, pad in rows if n != 250])
    return [
        database.url,
        database.url,
        "--source-table",
        table,
        "--target-table",
        f"{table}_copy",
        "-k",
        "k",
        "--in-database=never",
    ]


@pytest.mark.parametrize(("name", "sort"), SORTS)
def test_a_database_is_asked_only_for_the_listed_keys(request, name, sort, table, diff):
    tables = keyed(request, name, sort, table)
    assert counts(diff(*tables, "--manifest", "m.parquet")) == {"match": ROWS - 3, "changed": 2, "missing": 1}
    listed = diff(*tables, "--keys-from", "m.parquet")
    assert counts(listed) == {"changed": 2, "missing": 1}
    assert listed["metrics"]["bytes_read"] < ROWS * 200 / 2


@pytest.mark.parametrize(("name", "sort"), [(name, sort) for name, sort in SORTS if sort in ("date", "time", "zoned")])
def test_a_range_of_times_is_sent_and_loses_no_row(request, name, sort, table, diff):
    tables, key = keyed(request, name, sort, table), KEYS[sort][0]
    ranged = diff(*tables, "--where", f"k between '{key(280)}' and '{key(284)}'")
    assert counts(ranged) == {"match": 5}
    assert ranged["metrics"]["bytes_read"] < ROWS * 200 / 2
    assert counts(diff(*tables, "--where", f"k < '{key(3)}' or k is null")) == {"match": 2, "changed": 1}


@pytest.mark.parametrize("name", LOCAL)
def test_a_list_of_integers_is_sent(request, name, table, diff):
    listed = diff(
        *keyed(request, name, "text", table), "--source-where", "v in (2, 299)", "--target-where", "v in (2, 299)"
    )
    assert counts(listed) == {"match": 2}
    assert listed["metrics"]["bytes_read"] < ROWS * 200 / 2


@pytest.mark.parametrize("name", LOCAL)
def test_a_key_that_is_stored_in_another_spelling_is_still_found(request, name, table, diff, parquet):
    """If a lookup missed it, it would be on neither side, and so would seem to have settled."""
    database, code = request.getfixturevalue(name), uuid.UUID(int=2**127 + 0xABC)
    for n, (stored, other, options) in enumerate(
        [
            (str(code).upper(), pa.array([code.bytes], pa.uuid()), []),
            ("1.50e2", [150], ["--source-type=k=number"]),
            ("2026-01-01T01:00:00+01:00", [dt.date(2026, 1, 1)], ["--source-type=k=timestamp"]),
            (" Ab", ["ab"], ["--normalize=trim,lower"]),
            ("y", ["yes"], ['--expect=k=recode:{"y":"yes"}']),
        ]
    ):
        load(database, f"{table}{n}", "k varchar(40), v int", [(stored, 1)])
        tables = [database.url, parquet(k=other, v=[2]), "--source-table", f"{table}{n}", "-kk", *options]
        done = diff(*tables, "--settle=0", "--manifest=m.parquet")
        assert (counts(done), done["settle"]["stuck"], done["settle"]["moving"]) == ({"changed": 1}, 1, 0), stored
        assert counts(diff(*tables, "--keys-from=m.parquet")) == {"changed": 1}, stored


def test_what_a_database_compares_otherwise_is_not_sent(mariadb, table, diff, parquet):
    rows = "(' A', '2026-00-15'), ('é', '2026-03-01'), ('b', '2026-03-01')"
    mariadb.run(
        f"create table {table} (k varchar(9) character set latin1, day date)", f"insert into {table} values {rows}"
    )
    tables = [mariadb.url, mariadb.url, "--table", table, "-k", "k"]
    assert counts(diff(*tables, "--keys-from", parquet(k=["é", "😀"]))) == {"match": 1}
    assert counts(diff(*tables, "--keys-from", parquet(k=["a"]), "--normalize", "k=trim,lower")) == {"match": 1}
    assert counts(diff(*tables, "--where", "day < '2020-01-01'")) == {"match": 1}


@pytest.mark.parametrize("name", LOCAL)
def test_a_manifest_accepts_its_rows_in_every_type_and_not_the_least_change(request, name, table, diff):
    database, columns = request.getfixturevalue(name), TYPES[name]
    rows = max(len(column.values) for column in columns)
    declared = ", ".join(f"c{n} {column.declared}" for n, column in enumerate(columns))
    cells = [[*column.values, *["null"] * rows] for column in columns]
    for copy, first in (table, 0), (f"{table}_copy", 100):
        values = [f"({first + n}, {', '.join(sql[n] for sql in cells)})" for n in range(rows)]
        database.run(
            f"create table {copy} (id int, {declared})", *(f"insert into {copy} values {row}" for row in values)
        )
    tables = [database.url, database.url, "--source-table", table, "--target-table", f"{table}_copy", "-k", "id"]
    assert diff(*tables, "--manifest", "m.parquet").status == 1
    accepted = diff(*tables, "--accept", "m.parquet")
    assert (accepted.status, accepted["samples"]["missing"], accepted["rows"]["accepted"]) == (0, [], 2 * rows)
    for n in random.Random(1).sample(range(len(columns)), 3):
        database.run(f"update {table} set c{n} = {columns[n].nearly} where id = 0")
        assert diff(*tables, "--accept", "m.parquet")["rows"]["accepted"] == 2 * rows - 1
        database.run(f"update {table} set c{n} = {cells[n][0]} where id = 0")


def test_all_four_options_serve_two_tables_of_one_database(postgres, table, diff, tmp_path):
    postgres.run(
        f"create table {table} as select n as id, n as v from generate_series(1, 500) n",
        f"create table {table}_copy as select id, v + (id in (7, 8, 9))::int as v from {table} order by id desc",
        f"alter table {table}_copy add primary key (id)",
    )
    tables = [postgres.url, postgres.url, "--source-table", table, "--target-table", f"{table}_copy", "-k", "id"]
    diff(*tables, "--where", "id in (7, 400)", "--manifest", "known.parquet")
    options = ["--accept", "known.parquet", "--settle", "0", "--repair", "mend.sql", "--manifest", "lost.parquet"]
    done = diff(*tables, *options)
    assert counts(done) == {"match": 497, "changed": 3, "accepted": 1}
    assert (done["settle"]["stuck"], done["repair"]["update"]) == (2, 2)
    postgres.run((tmp_path / "mend.sql").read_text())
    assert counts(diff(*tables, "--keys-from", "lost.parquet")) == {"match": 2}
    assert diff(*tables, "--accept", "known.parquet")["verdict"] == "within_threshold"


def test_a_manifest_that_cut_its_keys_short_finds_no_same(diff, tmp_path):
    for name, v in [("s", 1), ("t", 2)]:
        rows = pa.table({"k": pa.array([1_000_000_001], pa.timestamp("ns")), "v": [v]})
        pq.write_table(rows, tmp_path / f"{name}.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    (tmp_path / "keys.csv").write_text("k\n1970-01-01 00:00:01.000000001\n")
    tables = ["s.parquet", "t.parquet", "-kk"]
    assert counts(diff(*tables, "--manifest=m.parquet")) == counts(diff(*tables, "--keys-from=keys.csv"))
    assert "microseconds" in diff(*tables, "--keys-from=m.parquet")["error"]["message"]


def test_long_lists_stay_within_memory(within, diff, parquet):
    rows = 400_000
    source, target = parquet(id=range(rows), v=range(rows)), parquet(id=range(rows), v=range(1, rows + 1))
    assert diff(source, target, "-k", "id", "--manifest", "m.parquet").status == 1
    done = within(64, source, target, "-k", "id", "--keys-from", "m.parquet", "--accept", "m.parquet", "--buckets=1")
    assert done.status == 0 and "400,000 rows changed, 0 missing, 0 extra (all accepted)" in done.stdout, done.stderr


def settling(tmp_path, log="log0"):
    eventually(lambda: "settling" in (tmp_path / log).read_text())


def test_a_lakehouse_table_settles_with_a_new_version(start, tmp_path, parquet):
    source = parquet(id=[1, 2, 3], v=["a", "b", "c"])
    write_deltalake(tmp_path / "lake", pa.table({"id": [1], "v": ["a"]}))
    run = start("diff", source, "lake", "-k", "id", "--settle", "1min", "--json", "-", "--log-level", "info")
    settling(tmp_path)
    write_deltalake(tmp_path / "lake", pa.table({"id": [2, 3], "v": ["b", "c"]}), mode="append")
    report = report_of(run)
    assert (run.returncode, report["verdict"], counts(report)) == (0, "settled", {"match": 1, "missing": 2})


def test_an_empty_sqlite_table_settles_once_it_is_filled(start, tmp_path, sqlite):
    sqlite.run(
        "create table a (k text, v int)", "create table b (k text, v int)", "insert into a values ('x', 1), ('y', 2)"
    )
    tables = [sqlite.url, sqlite.url, "--source-table", "a", "--target-table", "b", "-k", "k"]
    run = start("diff", *tables, "--settle", "1min", "--json", "-", "--log-level", "info")
    settling(tmp_path)
    sqlite.run("insert into b select * from a")
    assert report_of(run)["settle"]["settled"] == 2 and run.returncode == 0


def test_a_resumed_coordinator_begins_the_rounds_anew(start, tmp_path, postgres, table):
    postgres.run(
        f"create table {table} as select n as id, n as v from generate_series(1, 50) n",
        f"create table {table}_copy as select * from {table} where id > 2",
    )
    tables = [postgres.url, postgres.url, "--source-table", table, "--target-table", f"{table}_copy", "-k", "id"]
    coordinator, worker = on_cluster(start, tmp_path, *tables, "--settle", "1min", "--run-id", "again")
    first, _ = coordinator(), worker()
    settling(tmp_path)
    first.send_signal(signal.SIGTERM)
    assert first.wait(30) == 143
    second = coordinator()
    settling(tmp_path, "log2")
    postgres.run(f"insert into {table}_copy select * from {table} where id <= 2")
    report = report_of(second)
    assert (report["verdict"], counts(report)) == ("settled", {"match": 48, "missing": 2})
    assert "have changed" not in (tmp_path / "log2").read_text()


def test_a_suite_goes_through_a_cut_over(start, shardiff, tmp_path, postgres, table):
    """One table lags, and has settings of its own. One has lost two changes, and one has no key."""
    for schema in f"{table}a", f"{table}b":
        postgres.run(
            f"create schema {schema}",
            f"set search_path = {schema}",
            "create table late (id int primary key, v text)",
            "create table lost (id int primary key, v int)",
            "insert into lost select n, n from generate_series(1, 50) n",
            "create table bare as select 1 as v",
        )
    postgres.run(f"insert into {table}a.late values (1)", f"update {table}b.lost set v = 0 where id < 3")
    (tmp_path / "suite.toml").write_text(
        f"""source = "{postgres.url}"
        target = "{postgres.url}"
        source-namespace = "{table}a"
        target-namespace = "{table}b"
        [tables.late]
        source-option = ["application_name=own"]
        source-query = "select id, current_setting('application_name') as v from {table}a.late"
        """
    )

    def verdicts(report):
        return [report["tables"][name]["verdict"] for name in ("bare", "late", "lost")]

    def suite(*options):
        return json.loads(shardiff("suite", "--config=suite.toml", "--json=-", *options).stdout)

    run = start("suite", "--config=suite.toml", "--json=-", "--settle=5s", "--manifest=lost", "--log-level=info")
    settling(tmp_path)
    postgres.run(f"insert into {table}b.late values (1, 'own')")
    assert verdicts(report_of(run)) == ["same", "settled", "different"]
    assert verdicts(suite("--accept=lost")) == ["same", "same", "within_threshold"]
    assert suite("--keys-from=lost", "--repair=mend")["tables"]["lost"]["rows"]["source"] == 2
    postgres.run((tmp_path / "mend" / "lost.sql").read_text())
    assert suite()["verdict"] == "same"


def test_a_signal_ends_the_wait_and_a_new_key_type_is_no_verdict(start, tmp_path, parquet):
    source, target = parquet(id=["1"], v=[1]), parquet(id=["1"], v=[2])
    runs = [start("diff", source, target, "-k", "id", "--settle", "1h", "--log-level", "info") for _ in range(2)]
    for log in "log0", "log1":
        settling(tmp_path, log)
    runs[0].send_signal(signal.SIGTERM)
    assert runs[0].wait(30) == 2
    parquet(id=[1], v=[2]).replace(target)
    assert runs[1].wait(30) == 2 and "between two rounds" in (tmp_path / "log1").read_text()


def test_a_whole_scan_is_announced(diff, parquet):
    source, target = parquet(id=range(2000)), parquet(id=[0])
    done = diff(source, target, "-k", "id", "--settle", "0")
    assert "1,999 keys differ" in done.stderr and done["settle"] == {
        "rounds": 1,
        "settled": 0,
        "moving": 0,
        "stuck": 1999,
    }


def test_python_takes_all_three(binary, tmp_path, monkeypatch):
    monkeypatch.setenv("SHARDIFF_BIN", binary)
    before, after, known = (
        pa.table({"id": [1, 2], "v": [1, 2]}),
        pa.table({"id": [1, 2], "v": [5, 6]}),
        tmp_path / "m.parquet",
    )
    assert module.diff(before, after, "id", keys_from=pa.table({"id": [2]}), manifest=known).rows.changed == 1
    report = module.diff(before, after, "id", accept=known, settle="0s")
    assert (report.ok, report.rows.accepted, report.settle) == (False, 1, module.Settle(1, 0, 0, 1))


# Each change is applied half a second late. One to a negative id is lost.
LATE = """create function late() returns trigger language plpgsql as $$ begin
    if coalesce(new.id, old.id) < 0 then return null; end if;
    perform pg_sleep_until(new.written + interval '0.5 s');
    return coalesce(new, old); end $$"""
ACCOUNTS = 20_000


@pytest.fixture(scope="module")
def replicated():
    """A database, and the URL of the one that subscribes to it."""
    import psycopg

    with run_postgres("wal_level=logical", "ssl=off") as source:
        url = source.url.removesuffix("postgres") + "replica"
        table = "create table accounts (id int primary key, n int, note text, written timestamptz)"
        rows = f"insert into accounts select n, 0, '', '2000-01-01' from generate_series(-9, {ACCOUNTS}) n"
        source.run("create database replica", table, rows, "create publication everything for table accounts")
        source.run("select pg_create_logical_replication_slot('replica', 'pgoutput')")
        with psycopg.connect(url, autocommit=True) as replica:
            for statement in [
                table,
                rows,
                LATE,
                "create trigger late before insert or update or delete on accounts for each row execute function late()",
                "alter table accounts enable replica trigger late",
                (
                    f"create subscription replica connection '{source.url}' publication everything"
                    " with (create_slot = false, copy_data = false)"
                ),
            ]:
                replica.execute(statement)
        yield source, url


@pytest.fixture
def busy(replicated):
    """Inserts, updates and deletes about a hundred rows a second."""
    source, stop, draw = replicated[0], threading.Event(), random.Random(1)
    upsert = """insert into accounts values (%s, 0, '', clock_timestamp())
        on conflict (id) do update set n = accounts.n + 1, written = clock_timestamp()"""

    def write():
        with source.connect() as connection:
            while not stop.wait(0.01):
                connection.execute(
                    upsert if draw.random() < 0.75 else "delete from accounts where id = %s",
                    [draw.randint(1, 2 * ACCOUNTS)],
                )

    writer = threading.Thread(target=write)
    writer.start()
    time.sleep(1)
    yield
    stop.set()
    writer.join()


def test_lag_is_told_from_loss_under_logical_replication(replicated, busy, diff, start, tmp_path):
    """SETTLE_RUNS repeats it."""
    source, replica = replicated
    runs, tables = int(os.environ.get("SETTLE_RUNS", "1")), [source.url, replica, "--table", "accounts", "-k", "id"]
    for _ in range(runs):
        done = diff(*tables, "--settle", "1min")
        assert (done.status, done["verdict"]) == (0, "settled"), done.report

    source.run(
        "update accounts set note = 'lost' where id = -1",
        "insert into accounts values (-20, 0, 'lost', now())",
        "delete from accounts where id = -2",
    )
    planted = [("changed", -1), ("extra", -2), ("missing", -20)]
    for run in range(runs):
        options = [*tables, "--settle", "4s", "--manifest", "lost.parquet"]
        if run % 2:
            report = diff(*options).report
        else:
            coordinator, worker = on_cluster(start, tmp_path, *options)
            worker()
            report = report_of(coordinator())
        lost = pq.read_table(tmp_path / "lost.parquet").to_pylist()
        assert sorted((row["status"], row["key"]["id"]) for row in lost) == planted
        assert (report["verdict"], report["settle"]["stuck"], report["settle"]["moving"]) == ("different", 3, 0)
        assert report["settle"]["settled"] > 0
