"""What a run asks of a server: tables that are compared inside it, and the caps on connections and rows."""

import os
import random
import time

import pytest
from database_fixtures import ROWS, counts, ledger, on_cluster, report_of
from database_relay import Relay, as_it_comes
from database_types import TYPES

pytest_plugins = ["database_fixtures"]
pytestmark = pytest.mark.usefixtures("own_settings")

BLIND = {"postgres": "citext", "duckdb": "varchar collate nocase"}
# With whether identical rows stay in the database.
OPTIONS = [
    (["-kid"], True),
    (["-k", "name,id"], True),
    (["-k", "amount,name", "--samples", "100"], True),
    ([], True),
    (["-kid", "--normalize", "trim,lower", "--tolerance", "amount=0.5", "--timezone", "Asia/Tokyo"], True),
    (["-kid", "--columns", "name", "--samples", "0"], True),
    (["-kid", "--where", "id between 100 and 1500"], True),
    (
        ["-kid", "--where", "region in ('r3', 'R4') or not (seen > '2026-02-01' and id <> 2000 and name is not null)"],
        True,
    ),
    (["-kid", "--where", "seen >= '2026-01-20' and seen < '2026-04-01 12:00:00.0000005'"], False),
    (["-kid", "--where", "seen between '2026-01-20' and '2026-04-01'", "--source-where", "seen > '2026-01-21'"], True),
    (["-kid", "--where", f"id in ({', '.join(map(str, range(0, 3000, 5)))})"], True),
    (["-kid", "--target-where", "id > 9"], True),
    (["-kid", "--where", "name < 'n5'"], False),
    (["-kname", "--normalize", "lower"], False),
    (["-kid", "--expect", "amount=times:100"], False),
    (["-kid", "--source-timezone", "Europe/Berlin"], False),
    (["--by-position"], False),
]


def is_inside(report):
    return any(note["code"] == "in_database" for note in report["notes"])


def findings(report):
    notes = [note for note in report["notes"] if note["code"] != "in_database"]
    return {field: value for field, value in report.items() if field not in ("provenance", "metrics")} | {
        "notes": notes
    }


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "1"))))
@pytest.mark.parametrize("name", BLIND)
def test_the_report_inside_the_database_is_the_streamed_one(request, name, seed, diff, table):
    database, rng = request.getfixturevalue(name), random.Random(seed)
    amount = "numeric" if name == "postgres" else "double"
    database.run(
        f"create table {table}a (id int, name {BLIND[name]}, amount {amount}, seen timestamp, region text, wait interval)",
        f"insert into {table}a select n, 'n' || n, n || '.0', timestamp '2026-01-01' + n * interval '1 hour',"
        " 'r' || n % 7, interval '1 month' from generate_series(1, 3000) as s (n)".replace(
            "n || '.0'", f"(n || '.0')::{amount}"
        ),
        f"create table {table}b (id bigint, name {BLIND[name]}, amount {amount}, seen timestamp, region varchar(9), wait interval)",
        f"insert into {table}b select * from {table}a order by id {rng.choice(['asc', 'desc'])}",
    )
    changes = [
        "update {t} set amount = amount * 1.0 where {some}",
        "update {t} set amount = amount + 0.25 where region = 'r3' and id % 5 = 0",
        "update {t} set name = upper(name) where {some}",
        "update {t} set name = name || ' ' where {some}",
        "update {t} set wait = interval '30 days' where {some}",
        "update {t} set seen = seen + interval '1 hour' where {some}",
        "update {t} set id = null where {some}",
        "delete from {t} where {some}",
        "insert into {t} select * from {t} where {some}",
        "insert into {t} select id, upper(name), amount * 1.0, seen, region, wait from {t} where {some}",
    ]
    for change in changes:
        some = f"id % 301 = {rng.randrange(301)}"
        is_alike = "null" in change or "insert" in change
        database.run(*(change.format(t=table + side, some=some) for side in "ab"[not is_alike :]))
        database.run(change.format(t=table + rng.choice("ab"), some=f"id = {rng.randrange(3000)}"))
    for options, stays in OPTIONS:
        options = [database.url, database.url, "--source-table", f"{table}a", "--target-table", f"{table}b", *options]
        inside, streamed = diff(*options), diff(*options, "--in-database", "never")
        assert (inside.status, is_inside(inside), is_inside(streamed)) == (1, stays, False), options
        assert findings(inside.report) == findings(streamed.report), options


@pytest.mark.parametrize("name", BLIND)
def test_the_least_change_of_each_type_is_not_identical(request, name, diff, table):
    database = request.getfixturevalue(name)
    columns = [(c.declared, next(iter(c.values)), c.nearly) for c in TYPES[name] if c.declared != "variant"]
    columns += [("text[]", "['a, b']", "['a', 'b']"), ("text[]", "['NULL']", "[null]")] * (name == "duckdb")
    declared = ", ".join(f"c{n} {column[0]}" for n, column in enumerate(columns))
    for side in "ab":
        rows = [
            [str(row), *(column[1 + (side == "b" and n == row)] for n, column in enumerate(columns))]
            for row in range(len(columns) + 1)
        ]
        inserts = (f"insert into {table}{side} values ({', '.join(row)})" for row in rows)
        database.run(f"create table {table}{side} (id int, {declared})", *inserts)
    # Without samples no identical row is drawn, and so streamed.
    done = diff(
        database.url, database.url, f"--source-table={table}a", f"--target-table={table}b", "-kid", "--samples=0"
    )
    assert is_inside(done) and counts(done) == {"match": 1, "changed": len(columns)}


def test_few_bytes_cross_the_network_embedded_or_on_a_cluster(postgres, diff, start, table, tmp_path):
    ledger(postgres, table)
    postgres.run(
        f"create table {table}p (like {table}) partition by hash (id)",
        *(f"create table {table}p{n} partition of {table}p for values with (modulus 2, remainder {n})" for n in (0, 1)),
        f"insert into {table}p select * from {table}",
        f"update {table}p set n = 0 where id % 1000 < 2",
        f"delete from {table}p where id % 1000 = 2",
    )
    sent = []

    def counted(stream):
        for data in as_it_comes(stream):
            sent.append(len(data))
            yield data

    with Relay(postgres.url, answers=counted) as relay:
        options = [relay.url, relay.url, "--source-table", f"{table}p", "--target-table", table, "-kid"]
        inside, few = diff(*options), sum(sent)
        streamed, all_of_them = diff(*options, "--in-database", "never"), sum(sent) - few
    print(f"{few} of {all_of_them} bytes; {inside['metrics']['seconds']} s against {streamed['metrics']['seconds']} s")
    assert is_inside(inside) and few < all_of_them / 20
    assert counts(inside) == {"match": ROWS - 600, "changed": 400, "extra": 200}
    assert findings(inside.report) == findings(streamed.report)
    coordinator, worker = on_cluster(start, tmp_path, postgres.url, postgres.url, *options[2:])
    run, _, _ = coordinator(), worker(), worker()
    report = report_of(run)
    assert is_inside(report) and findings(report) == findings(streamed.report)


def test_duckdb_hands_over_few_bytes(duckdb, diff, table):
    ledger(duckdb, table)
    duckdb.run(f"create table {table}b as select id, n + (id % 1000 < 3)::int as n, pad from {table}")
    options = [duckdb.url, duckdb.url, "--source-table", table, "--target-table", f"{table}b", "-kid"]
    inside, streamed = diff(*options), diff(*options, "--in-database", "never")
    few, all_of_them = (done["metrics"]["bytes_read"] for done in (inside, streamed))
    print(f"{few} of {all_of_them} bytes")
    assert is_inside(inside) and few < all_of_them / 20 and counts(inside) == {"match": ROWS - 600, "changed": 600}
    assert findings(inside.report) == findings(streamed.report)


def test_the_server_sorts_only_a_range_of_dates(postgres, diff, table):
    postgres.run(
        f"create table {table} as select n as id, date '2000-01-01' + n / 100 as day, n as v"
        f" from generate_series(1, {ROWS}) n",
        f"create table {table}b as select id, day, v + (id % 7 = 0)::int as v from {table}",
    )
    options = [postgres.url, postgres.url, "--source-table", table, "--target-table", f"{table}b", "-kid"]
    options += ["--where", "day between '2003-01-01' and '2003-01-14'"]
    inside = diff(*options, env={"PGOPTIONS": "-ctemp_file_limit=0"})
    assert is_inside(inside) and counts(inside) == {"match": 1200, "changed": 200}
    assert findings(inside.report) == findings(diff(*options, "--in-database", "never").report)


def test_a_server_that_cannot_sort_streams_and_an_empty_table_is_compared(postgres, diff, table):
    ledger(postgres, table)
    postgres.run(f"create table {table}e (like {table})")
    options = [postgres.url, postgres.url, "--source-table", table, "--target-table", f"{table}e", "-kid"]
    for settings, stays in [("", True), ("-ctemp_file_limit=0", False)]:
        done = diff(*options, env={"PGOPTIONS": settings})
        assert (is_inside(done), counts(done)) == (stays, {"missing": ROWS})


@pytest.mark.parametrize("most", [1, 2, 3])
def test_connections_stay_within_their_cap_over_workers(postgres, most, start, ledger_file, table, tmp_path):
    ledger(postgres, table)
    open_now, seen = set(), []

    def watched(stream):
        # A connection that was just closed is given a moment to be seen so.
        time.sleep(0.1)
        open_now.add(stream)
        seen.append(len(open_now))
        try:
            yield from as_it_comes(stream)
        finally:
            open_now.remove(stream)

    with Relay(postgres.url, answers=watched) as relay:
        options = [relay.url, ledger_file, "--source-table", table, "-kid", "--source-max-connections", most]
        coordinator, worker = on_cluster(start, tmp_path, *options)
        run, *_ = coordinator(), worker(), worker(), worker()
        assert counts(report_of(run)) == {"match": ROWS}
    assert max(seen) == most


def test_rows_are_read_no_faster_than_their_cap_over_workers(postgres, start, ledger_file, table, tmp_path):
    ledger(postgres, table)
    options = [postgres.url, ledger_file, "--source-table", table, "--columns=id", "--max-rows-per-second", ROWS // 4]
    coordinator, worker = on_cluster(start, tmp_path, *options)
    run, _, _ = coordinator(), worker(), worker()
    report = report_of(run)
    assert counts(report) == {"match": ROWS} and report["metrics"]["seconds"] >= 4
