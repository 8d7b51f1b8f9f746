"""A run does no harm to a database's other clients, however it ends."""

import contextlib
import re
import signal

import pytest
from database_fixtures import IS_MYSQL, ROWS, counts, eventually, ledger, readers
from database_relay import Relay
from database_servers import run_pgbouncer

pytest_plugins = ["database_fixtures"]
pytestmark = pytest.mark.usefixtures("own_settings")

STATE = "select name, setting from pg_settings union all select name, statement from pg_prepared_statements order by 1"


@pytest.fixture(params=[1, 2, 5])
def pool(request, postgres, table):
    """After the test, each of the pool's connections must be as it was before, and able to write."""

    def states():
        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(pool.connect()) for _ in range(request.param)]
            for client in clients:
                stack.enter_context(client.transaction())
                client.execute(f"insert into {table}_log values (1)")
            return [client.execute(STATE).fetchall() for client in clients]

    postgres.run(f"create table {table}_log (n int)")
    with run_pgbouncer(postgres, request.param) as pool:
        before = states()
        yield pool
        assert states() == before


def test_runs_behind_a_pool_leave_nothing(postgres, pool, diff, ledger_file, table):
    ledger(postgres, table)
    postgres.run(f"create table {table}m as select 'sad'::mood as m, (1, 'a')::spot as s")
    assert counts(diff(pool.url, ledger_file, "--source-table", table, "-k", "id")) == {"match": ROWS}
    assert counts(diff(pool.url, pool.url, "--source-table", f"{table}m", "--target-query", f"table {table}m")) == {
        "match": 1
    }
    for status, *options in [
        (0, "--table", f"{table}m"),
        (2, "--table", "no.such.table"),
        (2, "--query", "select nothing"),
        (2, "--query", "select 1 / (5 - n) from generate_series(1, 9) n"),
        (2, "--query", "select 'NaN'::numeric(9, 2) from generate_series(1, 1000000)"),
    ]:
        assert diff(pool.url, pool.url, *options, "--option", "parallel=false").status == status


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_stopped_behind_a_pool_leaves_nothing(postgres, pool, start, parquet, table, how):
    run = start("diff", pool.url, parquet(id=[1]), "--source-query", f"select 1 as {table}, 1 as id from pg_sleep(600)")
    eventually(lambda: readers(postgres, table))
    run.send_signal(how)
    run.wait(10)
    eventually(lambda: not readers(postgres, table))


def test_no_statement_has_a_name(postgres, diff, table):
    postgres.run(f"create table {table} as select array['sad'::mood] as m, (1, 'a')::spot as s, 'a=>1'::hstore as h")
    with Relay(postgres.url) as relay:
        assert diff(relay.url, relay.url, "--source-table", table, "--target-query", f"table {table}").status == 0
    names = re.findall(rb"P\0\0..(\w*)\0(?:SELECT|WITH|COPY)", relay.asked, re.DOTALL)
    assert set(names) == {b""}


def test_mysql_sessions_are_left_as_they_were(mariadb, diff, parquet, table):
    """MariaDB gets no setting for the session. MySQL gets them only in a transaction that a reset ends."""
    mariadb.run(f"create table {table} as select 1 as id")
    for status, *options in [
        (0, "--source-table", table),
        (2, "--source-table", "absent"),
        (2, "--source-query", f"select (select 1 union all select id) as id from {table}"),
    ]:
        with Relay(mariadb.url) as relay:
            assert diff(relay.url, parquet(id=[1]), *options).status == status
        reset = re.escape(b"\1\0\0\0\x1f")
        outside, transactions = re.subn(rb"START TRANSACTION READ ONLY.*?" + reset, b"", relay.asked, flags=re.DOTALL)
        assert transactions > 0 and b"START" not in outside
        assert not re.search(rb"\x03SET (?!TRANSACTION ISOLATION)", outside if IS_MYSQL else relay.asked)


def test_a_query_cannot_end_the_transaction_to_write(mariadb, diff, table):
    mariadb.run(f"create table {table} as select 1 as id")
    assert diff(mariadb.url, mariadb.url, "--query", f"optimize table {table}").status == 2
