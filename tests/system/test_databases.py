"""Databases as a side: types, names, secrets, snapshots and faults, against real servers and drivers."""

import contextlib
import hashlib
import itertools
import json
import signal
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pytest
from database_fixtures import (
    IS_MYSQL,
    ROWS,
    SERVERS,
    counts,
    eventually,
    gated,
    held_in_mid_stream,
    ledger,
    on_cluster,
    readers,
    report_of,
)
from database_servers import PASSWORD
from database_types import INTERVAL, TYPES

pytest_plugins = ["database_fixtures"]
pytestmark = pytest.mark.usefixtures("own_settings")


@pytest.mark.parametrize("name", TYPES)
def test_every_type_equals_parquet_and_one_change_in_each_is_found(request, name, diff, parquet):
    database, columns = request.getfixturevalue(name), {f"C{n}": column for n, column in enumerate(TYPES[name])}
    rows = max(len(column.values) for column in columns.values()) + 1
    declared = ", ".join(f"{database.quoted(name)} {column.declared}" for name, column in columns.items())
    for table in "exact", "nearly":
        cells = [[*column.values, *["null"] * rows] for column in columns.values()]
        if table == "nearly":
            cells = [[column.nearly, *rest[1:]] for column, rest in zip(columns.values(), cells)]
        insert = "insert into {} select {}" if name == "snowflake" else "insert into {} values ({})"
        inserts = [insert.format(table, ", ".join([str(n), *(sql[n] for sql in cells)])) for n in range(rows)]
        database.run(f"create table {table} ({database.quoted('ID')} int, {declared})", *inserts)

    def array(column):
        values = [*column.values.values(), *[None] * rows][:rows]
        return pa.concat_arrays([pa.array([value], column.arrow) for value in values])

    file = parquet(ID=range(rows), **{name: array(column) for name, column in columns.items()})
    same = diff(database.url, file, "--source-table", "exact", "-k", "ID", "--schema", "common")
    assert (same.status, counts(same), same["samples"]["changed"]) == (0, {"match": rows}, [])
    other_kinds = [found["column"] for found in same["schema"]["retyped"] if not found["compatible"]]
    assert other_kinds == [name for name, column in columns.items() if column is INTERVAL]

    changed = diff(file, database.url, "--target-table", "nearly", "-k", "ID", "--schema", "common")
    assert (changed.status, counts(changed)) == (1, {"match": rows - 1, "changed": 1})
    assert {name: found["changed"] for name, found in changed["columns"].items()} == dict.fromkeys(columns, 1)


@pytest.mark.parametrize(
    ("name", "declared", "value", "nearly"),
    [
        ("postgres", "numeric(9, 2)", "'NaN'", "0"),
        ("postgres", "timestamp", "'294276-12-31 23:59:59.999999'", "'infinity'"),
        ("postgres", "interval", "'3000000 hours'", "'3000001 hours'"),
        ("postgres", "int[]", "'{{1},{2}}'", "'{1,2}'"),
        ("postgres", "int[]", "'[0:1]={1,2}'", "'{1,2}'"),
        ("mariadb", "boolean", "2", "1"),
        ("duckdb", "interval", "'3000000 hours'", "'3000001 hours'"),
    ],
)
def test_a_value_beyond_its_usual_type_is_refused_until_the_column_is_wide(
    request, name, declared, value, nearly, diff, table
):
    database = request.getfixturevalue(name)
    for suffix, cell in [("a", value), ("b", nearly)]:
        database.run(f"create table {table}{suffix} (v {declared})", f"insert into {table}{suffix} values ({cell})")
    sides = [database.url, database.url, "--source-table", f"{table}a", "--target-table"]
    refused = diff(*sides, f"{table}a")
    assert refused.status == 2 and "wide=v" in refused.stderr and not refused["error"]["retryable"]
    assert [diff(*sides, f"{table}{suffix}", "--option", "wide=v").status for suffix in "ab"] == [0, 1]


def test_a_type_without_a_mapping_is_noted(postgres, diff):
    done = diff(postgres.url, postgres.url, "--query", "select '10.0.0.1'::inet as address")
    assert done.status == 0 and any("`address` is of type inet" in note["text"] for note in done["notes"])


def test_a_late_class_in_a_sqlite_column_loses_nothing(sqlite, diff, parquet):
    numbers = "with recursive n (id) as (select 1 union all select id + 1 from n where id < 5000) select id from n"
    late = "iif(id = 5000, 'a', null) as late, iif(id = 5000, 0.1 + 0.2, id) as mixed, null as empty"
    sqlite.run(f"create table t as select id, {late} from ({numbers})")
    file = parquet(
        id=range(1, 5001), late=[None] * 4999 + ["a"], mixed=[*range(1, 5000), 0.1 + 0.2], empty=[None] * 5000
    )
    assert counts(diff(sqlite.url, file, "--source-table", "t", "-k", "id")) == {"match": 5000}


def test_a_name_is_never_sql(database, diff, parquet):
    name, column = f"a{database.mark}; drop table b; --", f"x{database.mark}, (select 1) --"
    database.run(
        "create table b (id int)",
        f"create table {database.quoted(name)} ({database.quoted(column)} int)",
        f"insert into {database.quoted(name)} values (7)",
    )
    assert counts(diff(database.url, parquet(**{column: [7]}), "--source-table", name)) == {"match": 1}
    absent = diff(database.url, parquet(id=[1]), "--source-table", "b where 1 = 0")
    assert absent.status == 2 and "b where 1 = 0" in absent["error"]["message"]
    assert database.run("select count(*) from b") == [(0,)]


def test_queries_keep_their_order_and_cannot_write(database, diff, parquet, table):
    database.run(f"create table {table} (id int, other int)", f"insert into {table} values (1, 0), (3, 0), (2, 0)")
    query = f"select other, id from {table} order by id desc -- last first\n;"
    done = diff(database.url, parquet(id=[3, 2, 1]), "--source-query", query, "--by-position", "--columns", "id")
    assert (done.status, counts(done)) == (0, {"match": 3})
    for query in f"delete from {table} returning id", f"drop table {table}", "select 1 as id, 2 as id":
        refused = diff(database.url, parquet(id=[1]), "--source-query", query)
        assert refused.status != 0 and (refused.status == 2 or "as id" in query), query
    assert database.run(f"select count(*) from {table}") == [(3,)]


def test_the_primary_key_is_suggested_and_an_empty_table_has_its_columns(database, diff, parquet, table):
    database.run(f"create table {table} (a int, b int, c int, primary key (a, b))")
    done = diff(
        database.url,
        parquet(a=[1], b=[2], c=[3]),
        "--source-table",
        table.upper() if "snowflake" in database.url else table,
    )
    assert (done.status, counts(done), done["schema"]["only_in_target"]) == (1, {"extra": 1}, [])
    assert "--key a --key b" in [(hint["option"] or "").lower() for hint in done["hints"]]


def test_where_gives_our_answer_whatever_the_collation(database, diff, parquet, table):
    database.run(
        f"create table {table} (id int, s varchar(9))",
        f"insert into {table} values (1, 'a'), (2, 'A'), (3, 'a '), (4, 'a'), (null, 'a')",
    )
    where = ["--where", "id between -1 and 3 and s <> 'a'"]
    done = diff(database.url, parquet(id=[2, 3], s=["A", "a "]), "--source-table", table, *where)
    assert (done.status, counts(done)) == (0, {"match": 2})


def test_only_the_needed_columns_and_rows_are_sent(postgres, diff, ledger_file, table):
    ledger(postgres, table)
    postgres.run(f"create view {table}v as select *, 1 / (id - id) as fails from {table}")
    done = diff(postgres.url, postgres.url, "--table", f"public.{table}v", "--ignore", "fails", "--where", "id <= 10")
    assert counts(done) == {"match": 10} and done["metrics"]["bytes_read"] < 10_000


@pytest.mark.parametrize(
    ("name", "query"),
    [
        (
            "postgres",
            "select (case when n < 50000 then '1' else 'pri' || 'vate' end)::int from generate_series(1, 50000) n",
        ),
        ("mariadb", "select (select 1 union all select 1 where seq = 50000) as n from seq_1_to_50000"),
        ("duckdb", "select (case when range < 999999 then '1' else 'pri' || 'vate' end)::int from range(1000000)"),
        ("sqlite", "select json('pri' || 'vate') as n"),
    ],
)
def test_a_query_that_fails_late_is_not_a_short_table(request, name, query, diff):
    database = request.getfixturevalue(name)
    database.run("select 1")
    done = diff(database.url, database.url, "--query", query)
    assert done.status == 2 and "private" not in done.stdout + done.stderr


def test_a_row_or_query_that_cannot_fit_names_the_remedy(postgres, duckdb, diff):
    row = diff(postgres.url, postgres.url, "--query", "select repeat('x', 60000000) as s", "--memory", "256MiB")
    assert row["error"]["class"] == "resources" and "--memory" in row.stderr
    duckdb.run("select 1")
    query = ["--query", "select len(list(range)) as n from range(30000000)", "--memory", "256MiB"]
    assert "memory_limit" in diff(duckdb.url, duckdb.url, *query).stderr
    assert diff(duckdb.url, duckdb.url, *query, "--option", "memory_limit=4GiB").status == 0


def test_files_are_neither_written_nor_created(sqlite, duckdb, diff, tmp_path):
    for database in sqlite, duckdb:
        absent = diff(database.url, database.url, "--table", "t")
        assert absent.status == 2 and "cannot be opened" in absent["error"]["message"]
        database.run("create table t as select 1 as id")

    def contents():
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in tmp_path.iterdir()}

    before = contents()
    assert counts(diff(sqlite.url, "duckdb://shop.duckdb", "--table", "t")) == {"match": 1}
    assert contents() == before and len(before) == 2


def test_any_driver_loads_from_a_manifest_and_a_missing_one_says_how_to_install_it(snowflake, diff, parquet, tmp_path):
    import adbc_driver_snowflake

    library = Path(adbc_driver_snowflake.__file__).with_name("libadbc_driver_snowflake.so")
    (tmp_path / "other.toml").write_text(f"[Driver]\nshared = '{library}'\n")
    options = [parquet(id=[1], name=["a"]), "--source-query", "select 1 as id, 'a' as name"]
    env = {"ADBC_DRIVER_PATH": tmp_path, "SHARDIFF_SOURCE_URI": snowflake.url.removeprefix("snowflake://")}
    assert counts(diff("adbc+other://", *options, env=env)) == {"match": 1}
    missing = diff("adbc+absent://", *options)
    assert missing.status == 2 and "dbc install absent" in missing.stderr


@pytest.mark.parametrize("name", SERVERS)
def test_passwords_come_from_the_usual_places_and_show_nowhere(request, name, shardiff, tmp_path):
    database = request.getfixturevalue(name)
    variable, file, line = {
        "postgres": ("PGPASSWORD", ".pgpass", "127.0.0.1:*:postgres:ann:" + PASSWORD.replace(":", "\\:")),
        "mariadb": ("MYSQL_PWD", ".my.cnf", f"[client]\npassword = '{PASSWORD}'"),
    }[name]

    def status(url, *options, env=None):
        outputs = ["--json", "out.json", "--html", "out.html", "--log-level", "debug"]
        done = shardiff("diff", url, url, "--query", "select 1 as id", *options, *outputs, env=env)
        assert "s3cret" not in done.stdout + done.stderr + "".join(path.read_text() for path in tmp_path.glob("out.*"))
        return done.status

    assert status(database.url) == 0
    assert status(database.bare_url.replace("@", f":{PASSWORD}@")) == 0
    assert status(database.bare_url.replace("@", ":s3cret-wrong@")) == 2
    assert status(database.bare_url, "--option", f"password={PASSWORD}") == 0
    assert status(database.bare_url, env={variable: PASSWORD}) == 0
    assert (
        status(database.bare_url, env={"SHARDIFF_SOURCE_PASSWORD": PASSWORD, "SHARDIFF_TARGET_PASSWORD": PASSWORD}) == 0
    )
    assert status(database.bare_url) == 2
    (tmp_path / file).touch(0o600)
    (tmp_path / file).write_text(line)
    assert status(database.bare_url) == 0


@pytest.mark.parametrize("name", SERVERS)
def test_tls_is_used_and_verified_as_asked(request, name, diff, parquet, tmp_path):
    import trustme

    database = request.getfixturevalue(name)
    mode, root, chain, whole, off = {
        "postgres": ("sslmode", "sslrootcert", "verify-ca", "verify-full", "disable"),
        "mariadb": ("ssl-mode", "ssl-ca", "verify_ca", "verify_identity", "disabled"),
    }[name]
    query = {
        "postgres": "select ssl::int as secure from pg_stat_ssl where pid = pg_backend_pid()",
        "mariadb": f"select count(*) as secure from {'performance' if IS_MYSQL else 'information'}_schema.session_status"
        " where variable_name = 'ssl_cipher' and variable_value <> ''",
    }[name]
    trustme.CA().cert_pem.write_to_path(tmp_path / "stranger.pem")

    def status(parameters, host="127.0.0.1"):
        url = f"{database.url.replace('127.0.0.1', host)}?{parameters}"
        return diff(url, parquet(secure=[1]), "--source-query", query).status

    ours = f"{root}={database.folder}/ca.pem"
    assert [status(""), status(f"{mode}={off}"), status(f"{mode}s={whole}")] == [0, 1, 2]
    assert [status(f"{mode}={chain}&{ours}"), status(f"{mode}={chain}&{root}=stranger.pem")] == [0, 2]
    assert [status(f"{mode}={whole}&{ours}", "localhost"), status(f"{mode}={whole}&{ours}")] == [0, 2]


def test_partitions_are_read_in_ranges_once_each(postgres, diff, ledger_file, table):
    ledger(postgres, table)
    postgres.run(
        f"create table {table}p (like {table}) partition by range (id)",
        f"create table {table}p1 partition of {table}p for values from (0) to (60000)",
        f"create table {table}p2 partition of {table}p default",
        f"insert into {table}p select * from {table} order by id",
    )
    for name, option in [
        (f"{table}p", "-kid"),
        (f"{table}p", "--source-option=parallel=false"),
        (table, "--by-position"),
    ]:
        assert counts(diff(postgres.url, ledger_file, "--source-table", name, option)) == {"match": ROWS}, option


def test_postgres_against_mariadb_embedded_and_on_a_cluster(postgres, mariadb, diff, start, table, tmp_path):
    ledger(postgres, table)
    ledger(mariadb, table)
    mariadb.run(f"update {table} set n = 0 where id % 1000 = 0", f"delete from {table} where id = 1")
    options = [postgres.url, mariadb.url, "--table", table, "-k", "id"]
    embedded = diff(*options)
    assert counts(embedded) == {"match": ROWS - 201, "changed": 200, "missing": 1}
    coordinator, worker = on_cluster(start, tmp_path, *options)
    run, _, _ = coordinator(), worker(), worker()
    report = report_of(run)
    assert (report["rows"], report["samples"]) == (embedded["rows"], embedded["samples"])

    coordinator, worker = on_cluster(start, tmp_path, *options)
    run, _ = coordinator(), worker({})
    assert "password" in report_of(run)["error"]["message"], "a worker must bring its own"


@pytest.mark.parametrize("name", SERVERS)
def test_rows_written_during_a_run_do_not_show(request, name, start, ledger_file, table):
    database = request.getfixturevalue(name)
    ledger(database, table)
    with held_in_mid_stream(start, database, table, ledger_file) as (run, _):
        database.run(
            f"update {table} set n = 0 where id % 100 = 0",
            f"delete from {table} where id % 100 = 1",
            f"insert into {table} values (0, 0, ''), ({ROWS + 1}, 0, '')",
        )
    assert counts(report_of(run)) == {"match": ROWS}


@pytest.mark.parametrize("name", SERVERS)
def test_a_killed_connection_is_read_again(request, name, start, ledger_file, table):
    database = request.getfixturevalue(name)
    ledger(database, table)
    with held_in_mid_stream(start, database, table, ledger_file) as (run, connections):
        kill = "select pg_terminate_backend({})" if name == "postgres" else "kill {}"
        database.run(*map(kill.format, connections))
    report = report_of(run)
    assert counts(report) == {"match": ROWS} and report["metrics"]["attempts_dropped"] > 0


def test_a_lost_snapshot_is_an_error(postgres, start, ledger_file, table, tmp_path):
    ledger(postgres, table)
    coordinator, worker = on_cluster(start, tmp_path, postgres.url, ledger_file, "--source-table", table)
    run = coordinator()
    holder = "from pg_stat_activity where state = 'idle in transaction' and query like '%pg_export_snapshot%'"
    eventually(lambda: postgres.run(f"select pg_terminate_backend(pid, 5000) {holder}"))
    worker()
    error = report_of(run)["error"]
    assert (run.returncode, error["class"], error["retryable"]) == (2, "input_changed", True)


def test_a_coordinator_that_resumes_during_writes_sees_one_snapshot(postgres, start, ledger_file, table, tmp_path):
    """Each write moves a row to other pages and changes nothing, so two snapshots would lose it or give it twice."""
    ledger(postgres, table)
    with gated(postgres, table) as (url, stalled):
        options = [url, ledger_file, "--source-table", table, "-k", "id", "--run-id", "again"]
        coordinator, worker = on_cluster(start, tmp_path, *options)
        first, _ = coordinator(), worker()
        stalled()
        postgres.run(f"update {table} set n = n where id % 100 = 1")
        # The first range does not stall.
        eventually(lambda: "wrote the journal" in (tmp_path / "log0").read_text().partition("accepted")[2])
        first.kill()
        assert first.wait() == -signal.SIGKILL
    staged = [path.read_bytes() for path in (tmp_path / "staging").rglob("*") if path.is_file()]
    assert any(b"x" * 100 in content for content in staged) and not any(b"s3cret" in content for content in staged)
    second, _ = coordinator(), worker()
    for round_number in itertools.count():
        postgres.run(f"update {table} set n = n where id % 1000 = {round_number % 1000}")
        with contextlib.suppress(subprocess.TimeoutExpired):
            assert counts(json.loads(second.communicate(timeout=0.2)[0])) == {"match": ROWS}
            break
        assert round_number < 600


@pytest.mark.parametrize("name", SERVERS)
def test_cancelling_cancels_the_query(request, name, start, parquet, table):
    database = request.getfixturevalue(name)
    # MariaDB's SLEEP looks for a lost client by itself, which a busy query does not.
    slow = "1 from pg_sleep(600)" if name == "postgres" else "benchmark(1e11, md5('a')) as slow"
    run = start("diff", database.url, parquet(id=[1]), "--source-query", f"select 1 as {table}, 1 as id, {slow}")
    eventually(lambda: readers(database, table))
    run.send_signal(signal.SIGINT)
    assert run.wait(10) not in (0, 1)
    eventually(lambda: not readers(database, table))


@pytest.mark.parametrize("name", ["sqlite", "duckdb"])
def test_a_busy_driver_does_not_outlive_a_signal(request, name, start, parquet):
    database = request.getfixturevalue(name)
    database.run("select 1")
    endless = "with recursive n (id) as (select 1 union all select id from n) select max(id) as id from n"
    run = start("diff", database.url, parquet(id=[1]), "--source-query", endless)
    eventually(lambda: name in Path(f"/proc/{run.pid}/maps").read_text())
    time.sleep(1)
    run.send_signal(signal.SIGTERM)
    assert run.wait(10) == 2
