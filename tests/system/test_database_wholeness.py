"""A database can show less than the table. Each way ends in the right answer or in exit 2, and never in "same"."""

import json
import os
import shutil
import threading
from datetime import date

import pyarrow as pa
import pytest
from database_fixtures import IS_MYSQL, ROWS, counts, eventually, gated, ledger, on_cluster, report_of
from database_relay import Relay, mysql_packets, postgres_message
from database_servers import PASSWORD

pytest_plugins = ["database_fixtures"]
pytestmark = pytest.mark.usefixtures("own_settings")


def new_user(database, name):
    create = "create role {} login password '{}'" if database.mark == '"' else "create user {} identified by '{}'"
    database.run(create.format(name, PASSWORD))
    return database.url.replace("ann:", f"{name}:")


def codes(done):
    return [note["code"] for note in done["notes"]]


@pytest.mark.parametrize("suffix", ["", "_invoked", "_owned"])
def test_a_table_that_a_policy_filters_is_refused_and_a_query_is_not(postgres, diff, parquet, table, suffix):
    url = new_user(postgres, table)
    postgres.run(
        f"create table {table} as select generate_series(1, 2) as id",
        f"create view {table}_invoked with (security_invoker) as table {table}",
        f"create view {table}_owned as table {table}",
        f"alter view {table}_owned owner to {table}",
        f"grant select on {table}, {table}_invoked to {table}",
        f"alter table {table} enable row level security",
        f"create policy few on {table} using (id = 1)",
    )
    file = parquet(id=[1])
    refused = diff(url, file, "--source-table", table + suffix)
    assert refused.status == 2 and "row-level security" in refused.stderr and "BYPASSRLS" in refused.stderr
    assert diff(url, file, "--source-query", f"table {table}{suffix}").status == 0
    postgres.run(f"alter role {table} bypassrls")
    assert counts(diff(url, file, "--source-table", table + suffix)) == {"match": 1, "missing": 1}


def test_a_column_without_a_grant_is_refused_until_it_is_ignored(postgres, diff, parquet, table):
    url = new_user(postgres, table)
    postgres.run(
        f"create table {table} as select 1 as id, 2 as secret",
        f"create table {table}_heir () inherits ({table})",
        f"insert into {table}_heir values (2, 2)",
        f"grant select (id) on {table} to {table}",
    )
    sides = [url, parquet(id=[1, 2], secret=[2, 2]), "--source-table", table]
    assert diff(*sides).status == 2
    assert counts(diff(*sides, "--ignore", "secret")) == {"match": 2}


def test_a_setting_does_not_thin_out_an_index_scan(postgres, diff, parquet, table):
    url = new_user(postgres, table)
    postgres.run(
        f"create table {table} as select generate_series(1, 5000) as id, array[1] as tags",
        f"create index on {table} using gin (tags)",
        f"create view {table}v as select id from {table} where tags @> array[1]",
        f"grant select on {table}v to {table}",
        f"alter role {table} set gin_fuzzy_search_limit = 10",
        f"alter role {table} set enable_seqscan = off",
    )
    assert counts(diff(url, parquet(id=range(1, 5001)), "--source-table", f"{table}v")) == {"match": 5000}


@pytest.mark.parametrize(
    "change",
    [
        "truncate {0}; insert into {0} values (1)",
        "alter table {0} alter id type bigint",
        "alter table {0} rename to {0}_old; alter table {0}_new rename to {0}; insert into {0} values (1)",
        "drop table {0}; create table {0} as select 1 as id",
    ],
)
@pytest.mark.parametrize("subject", ["query", "table"])
def test_a_table_that_is_rewritten_as_the_run_starts_is_not_empty(postgres, start, parquet, table, change, subject):
    postgres.run(f"create table {table} as select 1 as id", f"create table {table}_new (id int)")
    with postgres.connect() as writer, writer.transaction():
        writer.execute(change.format(table))
        wanted = table if subject == "table" else f"table {table}"
        run = start(
            "diff", postgres.url, parquet(id=pa.array([], pa.int32())), f"--source-{subject}", wanted, "--json", "-"
        )
        eventually(lambda: postgres.run("select 1 from pg_locks where not granted"))
    report = report_of(run)
    if subject == "table":
        assert counts(report) == {"missing": 1}
    else:
        assert run.returncode == 2 and report["error"]["class"] == "input_changed"
        assert table in report["error"]["message"]


@pytest.mark.parametrize(
    ("kind", "change"),
    [
        ("partition by range (id)", "alter table {0}p attach partition {0}x for values from (-9) to (0)"),
        ("", "alter table {0}x inherit {0}p"),
    ],
)
def test_a_partition_that_is_attached_during_a_run_does_not_show(
    postgres, start, ledger_file, table, tmp_path, kind, change
):
    ledger(postgres, table)
    adopt = (
        "alter table {0}p attach partition {0} for values from (0) to (maxvalue)"
        if kind
        else "alter table {0} inherit {0}p"
    )
    postgres.run(
        f"create table {table}p (like {table}) {kind}",
        adopt.format(table),
        f"create table {table}x (like {table})",
        f"insert into {table}x values (-1, 0, '')",
    )
    runs = []
    for subject in ["--source-table", f"{table}p"], ["--source-query", f"table {table}p"]:
        coordinator, worker = on_cluster(start, tmp_path, postgres.url, ledger_file, "-k", "id", *subject)
        runs.append((coordinator(), worker))
    eventually(lambda: len(postgres.run(HOLDERS)) == 2)
    postgres.run(change.format(table))
    of_table, of_query = [worker() and report_of(run) for run, worker in runs]
    assert counts(of_table) == {"match": ROWS}
    assert of_query["error"]["class"] == "input_changed"


HOLDERS = "select 1 from pg_stat_activity where state = 'idle in transaction' and query like '%pg_export_snapshot%'"


def test_a_partition_that_is_being_detached_loses_no_rows(postgres, start, ledger_file, table):
    ledger(postgres, table)
    postgres.run(
        f"create table {table}p (like {table}) partition by range (id)",
        f"alter table {table}p attach partition {table} for values from (0) to (maxvalue)",
    )
    detach = threading.Thread(target=postgres.run, args=[f"alter table {table}p detach partition {table} concurrently"])
    with gated(postgres, table) as (url, stalled):
        run = start("diff", url, ledger_file, "--source-table", f"{table}p", "--threads", "1", "--json", "-")
        stalled()
        detach.start()
        eventually(lambda: postgres.run("select 1 from pg_inherits where inhdetachpending"))
    assert report_of(run)["error"]["class"] == "input_changed"
    detach.join()


def test_a_schema_that_is_swapped_during_a_run_is_an_error(postgres, start, parquet, table, tmp_path):
    """No lock keeps a schema from being renamed."""
    for schema, value in (table, 1), (f"{table}_new", 2):
        postgres.run(f"create schema {schema}", f"create table {schema}.t as select {value} as id")
    coordinator, worker = on_cluster(start, tmp_path, postgres.url, parquet(id=[2]), "--source-table", f"{table}.t")
    run = coordinator()
    locked = f" and pid in (select pid from pg_locks where relation = '{table}.t'::regclass)"
    eventually(lambda: postgres.run(HOLDERS + locked))
    postgres.run(f"alter schema {table} rename to {table}_old", f"alter schema {table}_new rename to {table}")
    worker()
    assert report_of(run)["error"]["class"] == "input_changed"


def test_a_query_keeps_the_types_that_its_table_has(postgres, diff, table):
    postgres.run(
        f"create domain {table}d as mood",
        f"create table {table} (a mood[][], b int[][], c numeric(9, 2), d positive, e {table}d, f spot, g aclitem)",
        f"insert into {table} values ('{{{{sad}}}}', '{{{{1}}}}', 1, 1, 'sad', (1, 'a'), 'ann=r/ann')",
    )
    done = diff(
        postgres.url, postgres.url, "--source-table", table, "--target-query", f"table {table}", "--schema", "strict"
    )
    assert (done.status, counts(done), done["schema"]["retyped"]) == (0, {"match": 1}, [])


def without_postgres_row(stream):
    while message := postgres_message(stream):
        if b"unlucky" not in message:
            yield message


def without_mysql_row(stream):
    """The packets that follow in the same answer are numbered anew."""
    lost = 0
    for packet in mysql_packets(stream):
        lost = (packet[3] > 1) * (lost + (b"unlucky" in packet))
        if b"unlucky" not in packet:
            yield packet[:3] + bytes([packet[3] - lost]) + packet[4:]


@pytest.mark.parametrize(("name", "answers"), [("postgres", without_postgres_row), ("mariadb", without_mysql_row)])
def test_a_stream_that_lacks_a_row_is_not_whole(request, name, answers, diff, parquet, table):
    database = request.getfixturevalue(name)
    database.run(f"create table {table} (s text)", f"insert into {table} values ('a'), ('unlucky')")
    with Relay(database.url, answers=answers) as relay:
        done = diff(relay.url, parquet(s=["a"]), "--source-table", table)
    assert done.status == 2 and "not as many as the server sent" in done.stderr


def test_invisible_columns_are_compared(mariadb, diff, table):
    for suffix, value in ("a", 1), ("b", 2):
        mariadb.run(
            f"create table {table}{suffix} (id int, b int, c int, d int, h int invisible)",
            f"insert into {table}{suffix} (id, h) values (1, {value})",
        )
    sides = ["--source-table", f"{table}a", "--target-table", f"{table}b", "-k", "id"]
    done = diff(mariadb.url, mariadb.url, *sides)
    assert (counts(done), done["columns"]["h"]["changed"]) == ({"changed": 1}, 1)
    url = new_user(mariadb, table)
    mariadb.run(*(f"grant select (id, b, c, d) on {table}{suffix} to {table}" for suffix in "ab"))
    assert diff(url, url, *sides).status == 2


def test_what_the_server_adds_to_a_table(mariadb, diff, parquet, table):
    """MySQL's generated key is a column, even if a setting hides it. MariaDB's history is not the table's rows."""
    if IS_MYSQL:
        setting, value = "show_gipk_in_create_table_and_information_schema", "off"
        mariadb.run("set sql_generate_invisible_primary_key = on", f"create table {table} (id int)")
    else:
        setting, value = "system_versioning_asof", "'2001-01-01'"
        mariadb.run(f"create table {table} (id int) with system versioning")
    mariadb.run(f"insert into {table} values (1)", f"update {table} set id = 2", f"set global {setting} = {value}")
    done = diff(mariadb.url, parquet(id=[2]), "--source-table", table)
    mariadb.run(f"set global {setting} = default")
    assert counts(done) == {"match": 1}
    assert done["schema"]["only_in_source"] == ["my_row_id"] if IS_MYSQL else "history_left_out" in codes(done)


def test_a_result_that_the_server_cuts_with_a_warning_is_refused(mariadb, diff, table):
    mariadb.run(f"create table {table} as select repeat('x', 600000) as s union all select repeat('y', 600000)")
    for limit, query in [
        ("group_concat_max_len", f"select group_concat(s) as s from {table}"),
        ("max_allowed_packet", f"select repeat(s, 200) as s from {table}"),
        ("recursi", "with recursive n (i) as (select 1 union all select i + 1 from n where i < 5000) select i from n"),
    ]:
        done = diff(mariadb.url, mariadb.url, "--query", query)
        assert done.status == 2 and limit in done.stderr.lower(), done.stderr


@pytest.mark.parametrize(
    "query",
    [
        "select b, o from {}",
        "select max(b) as b, max(o) as o from {}",
        "select max(b) as b, max(o) as o from {} group by id",
        "select coalesce(b, b) as b, if(id, o, o) as o from {}",
        "select distinct coalesce(b, b) as b, o from {}",
        "select * from (select (select b from {0}) as b, o from {0}) q",
        "select b, o from {0} union select b, o from {0}",
    ],
)
def test_bits_in_an_expression_keep_their_value(mariadb, diff, parquet, table, query):
    """The two bytes of 12594 spell 12."""
    mariadb.run(f"create table {table} (id int, b bit(16), o bit(1))", f"insert into {table} values (1, 12594, 1)")
    done = diff(
        mariadb.url, parquet(b=[12594], o=[1]), "--source-query", query.format(table), "--source-option", "wide=o"
    )
    assert counts(done) == {"match": 1}, done["samples"]


def test_a_query_of_bits_keeps_its_order(mariadb, diff, parquet, table):
    mariadb.run(f"create table {table} (b bit(8))", f"insert into {table} values (1), (3), (2)")
    for rows in f"select b from {table}", f"select b from {table} union select b from {table}":
        done = diff(mariadb.url, parquet(b=[3, 2, 1]), "--source-query", f"{rows} order by b desc", "--by-position")
        assert counts(done) == {"match": 3}


@pytest.mark.parametrize(
    "shape", ["{}", "[{}]", "{{'h': 1::hugeint, 'u': {}}}", "map {{1: [{}]}}", "union_value(outer_one := {})"]
)
def test_a_union_keeps_its_tag(duckdb, diff, shape):
    values = [
        "null",
        "union_value(a := 1)",
        "union_value(b := '1')",
        "union_value(a := null::int)",
        "union_value(b := 'NULL')",
    ]
    rows = [shape.format(f"{value}::union(a int, b text)") for value in values]
    duckdb.run(
        "create table a as " + " union all ".join(f"select {n} as id, {row} as u" for n, row in enumerate(rows)),
        "create table pairs as select a.id as x, b.id as y, a.u as first, b.u as second from a, a as b",
    )
    sides = [
        f"--{side}-query=select x, y, {column} as u from pairs"
        for side, column in [("source", "first"), ("target", "second")]
    ]
    assert counts(diff(duckdb.url, duckdb.url, *sides, "-k", "x,y")) == {"match": 5, "changed": 20}


def test_sqlite_compares_generated_columns_and_notes_a_virtual_tables_arguments(sqlite, diff, parquet):
    sqlite.run(
        "create table t (id int, a as (id + 1), b as (id + 2) stored)",
        "insert into t values (1)",
        "create virtual table words using fts5 (s)",
        "insert into words values ('a')",
    )
    assert diff(sqlite.url, parquet(id=[1], a=[2], b=[3]), "--source-table", "t").status == 0
    done = diff(sqlite.url, parquet(s=["a"]), "--source-table", "words")
    assert done.status == 0 and "hidden_column" in codes(done)


@pytest.mark.parametrize("name", ["sqlite", "duckdb"])
@pytest.mark.parametrize("how", ["replaced", "given a column"])
def test_a_file_that_is_not_the_one_described_is_an_error(request, name, how, start, parquet, tmp_path):
    database = request.getfixturevalue(name)
    database.run("create table t as select 1 as id")
    coordinator, worker = on_cluster(
        start, tmp_path, database.url, parquet(id=[1]), "--source-table", "t", "--run-id", "a"
    )
    run = coordinator()
    eventually(lambda: "wrote the journal" in (tmp_path / "log0").read_text())
    if how == "replaced":
        path = database.url.partition("://")[2]
        shutil.move(shutil.copy2(path, tmp_path / "copy"), path)
    else:
        database.run("alter table t add column more int default 5")
    worker()
    assert report_of(run)["error"]["class"] == "input_changed"


@pytest.mark.parametrize("name", ["sqlite", "duckdb"])
def test_a_file_that_is_overwritten_while_it_is_read_is_an_error(request, name, start, parquet):
    database = request.getfixturevalue(name)
    numbers = "with recursive n (id) as (select 1 union all select id + 1 from n where id < 300) select id from n"
    database.run(f"create table t as {numbers}")
    run = start("diff", database.url, parquet(id=[1]), "--source-query", "select a.id from t a, t b", "--json", "-")
    with open(database.url.partition("://")[2], "r+b", buffering=0) as file:
        first = file.read(1)
        while run.poll() is None:
            file.seek(0)
            file.write(first)
            threading.Event().wait(0.001)
    assert report_of(run)["error"]["class"] == "input_changed"


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_sqlite_file_with_a_writer_is_still_read(sqlite, start, parquet, journal):
    sqlite.run(f"pragma journal_mode = {journal}", "create table t as select 1 as id", "create table busy (n)")
    run = start("diff", sqlite.url, parquet(id=[1]), "--source-table", "t", "--json", "-")
    while run.poll() is None:
        sqlite.run("insert into busy values (1)", "pragma wal_checkpoint")
        threading.Event().wait(0.01)
    assert counts(report_of(run)) == {"match": 1}


def test_snowflake_policies_are_refused(snowflake, diff, parquet, table):
    """The emulator has no policies, so the answers are those that Snowflake's manual shows."""
    name = f'"{table.upper()}"'
    snowflake.run(f"create table {table} as select 1 as id, to_date('2026-01-02') as born")

    def run(plan, policy, *options):
        described = (
            f"select 'BORN' as c0, {', '.join(f'{n} as c{n}' for n in range(1, 10))}, {policy}::varchar as policy"
        )
        answers = {f"EXPLAIN SELECT * FROM {name}": f"select {plan} as objects", f"DESCRIBE TABLE {name}": described}
        (snowflake.folder / "answers.json").write_text(json.dumps(answers))
        return diff(snowflake.url, parquet(ID=[1], BORN=[date(2026, 1, 2)]), "--source-table", name, *options)

    plain, unchecked = run("'T'", "null"), run("fails", "null")
    assert (plain.status, unchecked.status) == (0, 0)
    assert "policies_unchecked" in set(codes(unchecked)) - set(codes(plain))
    assert "row policy" in run("'T (+ RowAccessPolicy)'", "null")["error"]["message"]
    assert "masks column `BORN`" in run("'T'", "'HIDE'")["error"]["message"]
    assert run("'T'", "'HIDE'", "--ignore", "BORN").status == 0


@pytest.mark.parametrize(
    ("charset", "stray", "other", "valid"),
    [("ascii", "e9", "e8", "a?"), ("cp1250", "81", "83", "ż?"), ("sjis", "8540", "8541", "あ?")],
)
def test_mysql_text_with_bytes_of_no_character_equals_only_itself(
    mariadb, charset, stray, other, valid, diff, parquet, table
):
    for side, digits in ("a", stray), ("b", other):
        mariadb.run(
            f"create table {table}{side} (id int, v varchar(9) character set {charset})",
            f"insert into {table}{side} values (1, x'{digits}'), (3, null), (2, '{valid}')",
        )
    tables = [mariadb.url, mariadb.url, "-kid", "--source-table", f"{table}a", "--target-table"]
    # MySQL drops what is not ASCII as it stores it, and MariaDB keeps it.
    is_kept = mariadb.run(f"select hex(v) from {table}a where id = 1") == [(stray.upper(),)]
    assert is_kept or (charset == "ascii" and os.environ.get("TEST_MYSQL"))
    differing = {"match": 2, "changed": 1} if is_kept else {"match": 3}
    assert [counts(diff(*tables, table + side)) for side in "ab"] == [{"match": 3}, differing]
    query = ["--source-query", f"select v from {table}a order by id desc", "--by-position"]
    for sent in ["?", ""] if is_kept else ["?"]:
        assert counts(diff(mariadb.url, parquet(v=[None, valid, sent]), *query)) == {"match": 2, "changed": 1}
