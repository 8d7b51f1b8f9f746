"""What the tests of databases share. They import it before pytest loads it, hence PYTEST_DONT_REWRITE."""

import contextlib
import json
import os
import secrets
import signal
import subprocess
import sys
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from database_relay import Relay
from database_servers import PASSWORD, duckdb_file, run_mariadb, run_postgres, run_snowflake, sqlite_file
from database_types import POSTGRES_SETUP, TYPES
from servers import clean_environment, free_port

ROWS = 200_000
IS_MYSQL = "TEST_MYSQL" in os.environ
SENDING = "('Writing to net', 'Sending to client')"
SERVERS = ["postgres", "mariadb"]


@pytest.fixture
def own_settings(monkeypatch, tmp_path):
    """Drivers come from this Python's wheels, and nothing comes from the user's client settings."""
    for name in os.environ:
        if name.startswith(("PG", "MYSQL_", "SNOWSQL_", "ADBC_", "XDG_CONFIG", "CONDA_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def postgres():
    with run_postgres() as database:
        database.run(*POSTGRES_SETUP)
        yield database


@pytest.fixture(scope="module")
def mariadb():
    """MySQL stands in for it under `.ci/run mysql`."""
    with run_mariadb(mysql=IS_MYSQL) as database:
        yield database


@pytest.fixture(scope="module")
def snowflake(tmp_path_factory):
    with run_snowflake(tmp_path_factory.mktemp("snowflake")) as database:
        yield database


@pytest.fixture
def sqlite(tmp_path):
    return sqlite_file(tmp_path / "a b?#%.sqlite")


@pytest.fixture
def duckdb(tmp_path):
    return duckdb_file(tmp_path / "shop.duckdb")


@pytest.fixture(params=TYPES)
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def table():
    return f"t{secrets.token_hex(4)}"


@pytest.fixture
def parquet(tmp_path):
    def write(**columns):
        path = tmp_path / f"{secrets.token_hex(4)}.parquet"
        pq.write_table(pa.table(columns), path)
        return path

    return write


@pytest.fixture
def start(binary, tmp_path):
    """start(*args) runs the binary in the background, until the test ends."""
    children = []

    def run(*args, env=None):
        env = clean_environment() | (env or {})
        with (tmp_path / f"log{len(children)}").open("w") as log:
            command = [binary, *map(str, args)]
            children.append(subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=log))
        return children[-1]

    yield run
    for child in children:
        child.kill()
        child.communicate()


def report_of(child):
    return json.loads(child.communicate(timeout=120)[0])


def counts(report):
    return {status: count for status, count in report["rows"].items() if count and status not in ("source", "target")}


def eventually(probe):
    deadline = time.monotonic() + 60
    while not (found := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def ledger(database, table):
    """Rows of (id, id, padding): enough pages for several ranges, and more bytes than a socket holds."""
    numbers = f"generate_series(1, {ROWS}) as s (seq)"
    if database.mark == "`":
        up_to = "(with recursive n (i) as (select 0 union all select i + 1 from n where i < {}) select i from n)".format
        numbers = f"(select a.i * 1000 + b.i + 1 as seq from {up_to(ROWS // 1000 - 1)} a, {up_to(999)} b) s"
    database.run(
        f"create table {table} (id int primary key, n bigint, pad text)",
        f"insert into {table} select seq, seq, repeat('x', 100) from {numbers}",
    )


@pytest.fixture
def ledger_file(parquet):
    return parquet(id=range(1, ROWS + 1), n=range(1, ROWS + 1), pad=["x" * 100] * ROWS)


def readers(database, table):
    """The ids of the server's connections that are sending this table's rows."""
    if database.mark == '"':
        sql = f"select pid from pg_stat_activity where state = 'active' and query like 'SELECT \"%{table}%'"
    else:
        sql = f"select id from information_schema.processlist where command = 'Execute' and info like '%{table}%'"
    return [row[0] for row in database.run(sql)]


@contextlib.contextmanager
def gated(postgres, table):
    """Yields a URL whose reads of a ledger stall after the first range until the block ends, and what waits for a
    stalled connection."""
    reading = f"select pid from pg_stat_activity where query like 'SELECT \"id\"%{table}%'"
    with Relay(postgres.url, allowance=7_000_000) as relay:

        def stalled():
            assert relay.stalled.wait(60)
            return [row[0] for row in postgres.run(reading)]

        yield relay.url, stalled


@contextlib.contextmanager
def held_in_mid_stream(start, database, table, file):
    """Starts a diff, and yields it with the server's connections that have sent only some of their rows."""
    options = [file, "--source-table", table, "-k", "id", "--threads", "1", "--json", "-"]
    if database.mark == '"':
        with gated(database, table) as (url, stalled):
            yield start("diff", url, *options), stalled()
        return
    run = start("diff", database.url, *options)
    sending = f"select id from information_schema.processlist where state in {SENDING} and info like '%`{table}`'"
    while True:
        assert run.poll() is None, "the run ended before it was seen reading"
        run.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        if found := database.run(sending):
            break
        run.send_signal(signal.SIGCONT)
        time.sleep(0.01)
    yield run, [row[0] for row in found]
    run.send_signal(signal.SIGCONT)


def on_cluster(start, tmp_path, *options):
    """Returns what starts a coordinator, and what starts a worker for it."""
    address = f"127.0.0.1:{free_port()}"
    passwords = {"SHARDIFF_SOURCE_PASSWORD": PASSWORD, "SHARDIFF_TARGET_PASSWORD": PASSWORD}
    return (
        lambda: start("coordinator", *options, "--json", "-", "--listen", address, "--staging", tmp_path / "staging"),
        lambda env=passwords: start("worker", "--coordinator", f"http://{address}", "--threads", "1", env=env),
    )
