"""Databases on loopback or in a file, for tests and benchmarks. `.ci/install` installs them."""

import contextlib
import getpass
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from servers import CACHE, clean_environment, free_port, serving

# It needs escaping in a URL, in SQL and in a password file.
PASSWORD = "s3cret/p@ss:w0rd"


@dataclass(frozen=True)
class Database:
    url: str
    """With the password, if it has one."""
    connect: Callable[[], Any]
    """Opens a connection of Python's database API that commits each statement."""
    mark: str = '"'
    folder: Path | None = None

    @property
    def bare_url(self) -> str:
        return self.url.replace(f":{quote(PASSWORD, safe='')}@", "@")

    def quoted(self, name: str) -> str:
        return self.mark + name.replace(self.mark, 2 * self.mark) + self.mark

    def run(self, *statements: str) -> list[tuple[Any, ...]]:
        """Returns the rows of the last statement."""
        with contextlib.closing(self.connect()) as connection, contextlib.closing(connection.cursor()) as cursor:
            for statement in statements:
                cursor.execute(statement)
            return [tuple(row) for row in cursor.fetchall()] if cursor.description else []


@contextlib.contextmanager
def server_folder(owner: str) -> Iterator[tuple[Path, list[str]]]:
    """A folder with a certificate for `localhost`, and the words that run a program as a user other than root."""
    import trustme

    with tempfile.TemporaryDirectory(prefix=f"shardiff-{owner}-") as name:
        folder, authority = Path(name), trustme.CA()
        certificate = authority.issue_cert("localhost")
        authority.cert_pem.write_to_path(folder / "ca.pem")
        certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
        certificate.private_key_pem.write_to_path(folder / "key.pem")
        (folder / "key.pem").chmod(0o600)
        (folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            for path in [folder, *folder.iterdir()]:
                shutil.chown(path, owner)
        yield folder, ["setpriv", "--reuid", owner, "--regid", owner, "--init-groups"] * (os.geteuid() == 0)


def until_ready(database: Database) -> Database:
    """A server listens before it can serve."""
    for _ in range(600):
        with contextlib.suppress(Exception):
            database.run("select 1")
            break
        time.sleep(0.1)
    return database


def postgres_program(name: str) -> str:
    """`.ci/run postgres` names another version's folder."""
    return shutil.which(name, path=os.environ.get("TEST_POSTGRES")) or str(
        max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    )


@contextlib.contextmanager
def run_postgres(*settings: str) -> Iterator[Database]:
    """Its time zone and styles are unusual, because they must not show in an answer."""
    import psycopg

    port = free_port()
    with server_folder("postgres") as (folder, user):
        data = ["-D", str(folder / "data")]
        create = ["-U", "ann", "-A", "scram-sha-256", "--pwfile", str(folder / "password"), "-E", "UTF8", "--no-locale"]
        subprocess.run([*user, postgres_program("initdb"), *data, *create, "-N"], check=True, capture_output=True)
        usual = [f"port={port}", "listen_addresses=127.0.0.1", f"unix_socket_directories={folder}", "fsync=off"]
        usual += ["ssl=on", f"ssl_cert_file={folder}/cert.pem", f"ssl_key_file={folder}/key.pem"]
        usual += ["TimeZone=Asia/Kathmandu", "DateStyle=German", "extra_float_digits=-5"]
        command = [*user, postgres_program("postgres"), *data, *(f"-c{setting}" for setting in [*usual, *settings])]
        url = f"postgresql://ann:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/postgres"
        with serving(command, port, folder / "log"):
            try:
                yield until_ready(Database(url, lambda: psycopg.connect(url, autocommit=True), folder=folder))
            finally:
                subprocess.run(
                    [*user, postgres_program("pg_ctl"), *data, "stop", "-m", "immediate"], capture_output=True
                )


@contextlib.contextmanager
def run_pgbouncer(postgres: Database, connections: int) -> Iterator[Database]:
    """A pool of so many connections to the server, which it hands from client to client between transactions."""
    import psycopg

    port, behind = free_port(), urlsplit(postgres.url).port
    with server_folder("postgres") as (folder, user):
        (folder / "users").write_text(f'"ann" "{PASSWORD}"\n')
        settings = [f"listen_port={port}", "listen_addr=127.0.0.1", "unix_socket_dir=", f"auth_file={folder}/users"]
        settings += ["auth_type=scram-sha-256", "pool_mode=transaction", f"default_pool_size={connections}"]
        lines = ["[databases]", f"postgres=host=127.0.0.1 port={behind}", "[pgbouncer]", "server_round_robin=1"]
        (folder / "pool.ini").write_text("\n".join([*lines, *settings, ""]))
        url = postgres.url.replace(f":{behind}/", f":{port}/")
        with serving(
            [*user, shutil.which("pgbouncer") or "/usr/sbin/pgbouncer", folder / "pool.ini"], port, folder / "log"
        ):
            yield until_ready(Database(url, lambda: psycopg.connect(url, autocommit=True, prepare_threshold=None)))


@contextlib.contextmanager
def run_mariadb(*settings: str, mysql: bool = False) -> Iterator[Database]:
    """Its time zone, row limit and padding are unusual, because they must not show in an answer. With `mysql`, it is
    MySQL itself, which `.ci/run mysql` installs."""
    import pymysql

    port = free_port()
    with server_folder("mysql") as (folder, user):
        data = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=16M"]
        install = ["mariadb-install-db", *data, "--skip-test-db", f"--auth-root-socket-user={getpass.getuser()}"]
        server = shutil.which("mariadbd") or "/usr/sbin/mariadbd"
        if mysql:
            # The cache may be closed to other users.
            server, user = str(CACHE / "mysql" / "bin" / "mysqld"), []
            data += [f"--user={getpass.getuser()}", "--mysqlx=OFF", "--skip-log-bin"]
            install = [server, *data, "--initialize-insecure"]
        subprocess.run([*user, *install], check=True, capture_output=True)
        account = f"create user ann@'%' identified by '{PASSWORD}';\ngrant all on *.* to ann@'%' with grant option;\n"
        (folder / "init.sql").write_text(f"create database shop;\n{account}set global sql_select_limit = 3;\n")
        usual = [f"port={port}", "bind-address=127.0.0.1", f"socket={folder}/socket", f"init-file={folder}/init.sql"]
        usual += [f"ssl-cert={folder}/cert.pem", f"ssl-key={folder}/key.pem", "innodb-flush-log-at-trx-commit=0"]
        usual += ["default-time-zone=+05:45", "sql-mode=PAD_CHAR_TO_FULL_LENGTH", "character-set-server=utf8mb4"]
        command = [*user, server, *data, "--skip-name-resolve", *(f"--{setting}" for setting in [*usual, *settings])]

        def connect() -> Any:
            login = {"host": "127.0.0.1", "port": port, "user": "ann", "password": PASSWORD, "database": "shop"}
            return pymysql.connect(**login, autocommit=True, init_command="set sql_select_limit = 1000000")

        with serving(command, port, folder / "log"):
            url = f"mysql://ann:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/shop"
            yield until_ready(Database(url, connect, "`", folder))


@contextlib.contextmanager
def run_snowflake(folder: Path) -> Iterator[Database]:
    """The emulator, fakesnow, behind `snowflake_front`, reached through Snowflake's own driver."""
    # The driver calls cloud metadata addresses when it is loaded, unless these are set.
    quiet = ("SNOWFLAKE_DISABLE_PLATFORM_DETECTION", "AWS_EC2_METADATA_DISABLED")
    os.environ.update({name: clean_environment()[name] for name in quiet})
    from adbc_driver_snowflake import dbapi

    port = free_port()
    address = f"ann:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/shop/public?account=fake&protocol=http"
    command = [sys.executable, "-m", "uvicorn", "snowflake_front:app", "--host", "127.0.0.1", "--port", str(port)]
    with serving([*command, "--app-dir", Path(__file__).parent], port, folder / "log", {"FRONT_FOLDER": str(folder)}):
        yield Database(f"snowflake://{address}", lambda: dbapi.connect(address, autocommit=True), folder=folder)


def sqlite_file(path: Path) -> Database:
    return Database(f"sqlite://{path}", lambda: sqlite3.connect(path, isolation_level=None))


def duckdb_file(path: Path) -> Database:
    import duckdb

    return Database(f"duckdb://{path}", lambda: duckdb.connect(path, config={"autoinstall_known_extensions": False}))
