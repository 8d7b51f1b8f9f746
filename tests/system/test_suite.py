"""Suites whose sides are real servers: where tables and keys come from, the one snapshot, the caps, and resuming."""

import contextlib
import json
import secrets
import threading
import time

import lake_catalog
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from database_fixtures import counts, report_of
from database_relay import Relay, as_it_comes
from database_servers import PASSWORD
from deltalake import write_deltalake
from lake_hudi import Hudi
from processes import Hold, Process, reserve_port, until
from proxy import Fault
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, StringType
from report_readers import VALIDATOR, repeat, write
from test_iceberg_catalog import SIGNED_IN, metadata_of
from test_lakehouse import new_iceberg

import shardiff as module

pytest_plugins = ["database_fixtures"]
pytestmark = pytest.mark.usefixtures("own_settings")

ANSWER = ["verdict", "rows", "keys", "columns", "samples", "locations", "hints"]


@pytest.fixture
def suite(shardiff):
    """suite(*args, env={...}) runs a suite to its JSON report."""

    def run(*args, env=None):
        done = shardiff("suite", *args, "--json", "-", env=env)
        done.report = json.loads(done.stdout)
        VALIDATOR.validate(done.report)
        return done

    return run


@pytest.fixture
def schema(postgres):
    """schema(*statements) makes a new one in PostgreSQL, runs them in it, and returns its name."""

    def make(*statements):
        name = f"s{secrets.token_hex(4)}"
        postgres.run(f"create schema {name}", f"set search_path = {name}", *statements)
        return name

    return make


def numbered(names, rows=3):
    """Statements for tables of (id, id)."""
    values = ", ".join(f"({n}, {n})" for n in range(1, rows + 1))
    both = "create table {0} (id integer primary key, n integer)", "insert into {0} values " + values
    return [statement.format(name) for name in names for statement in both]


def exported(folder, names, rows=3):
    for name in names:
        write(folder / f"{name}.csv", [["id", "n"], *([n, n] for n in range(1, rows + 1))])
    return folder


def each(report, field):
    return {name: table[field] for name, table in report["tables"].items()}


def keys(report):
    return {name: sorted(key["columns"]) for name, key in each(report, "keys").items()}


def notes(report):
    return {note["code"]: note["text"] for note in report["notes"]}


def test_one_command_names_the_three_faults_among_forty_tables(postgres, schema, minio, shardiff, tmp_path):
    names = [f"t{n:02}" for n in range(40)]
    rows = """select n as id, (n / 4.0)::numeric(9, 2) as amount, 'name ' || n as name, 'r' || n % 2 as region,
        timestamptz '2026-03-01 00:00Z' + n * interval '61 s' as seen from generate_series(1, {}) as n"""
    made = [f"create table {name} as {rows.format(20 + 50 * n)}" for n, name in enumerate(names)]
    shop = schema(*made, *(f"alter table {name} add primary key (id)" for name in names))
    faults = {
        "t07": "update {} set amount = amount + 0.01 where id = 300",
        "t18": "delete from {} where id = 900",
        "t39": "insert into {0} select id + 5000, amount, name, region, seen from {0} where id = 1",
    }
    bucket, env = minio.bucket(), minio.env()
    with postgres.connect() as connection, connection.transaction(force_rollback=True):
        connection.execute("set local DateStyle = ISO; set local TimeZone = UTC")
        for n, name in enumerate(names):
            connection.execute(faults.get(name, "select").format(f"{shop}.{name}"))
            found = connection.execute(f"select * from {shop}.{name} order by id desc")
            table = pa.table(list(zip(*found, strict=True)), [column.name for column in found.description])
            if n % 3 == 0:
                options = {"storage_options": env | {"AWS_ALLOW_HTTP": "true"}, "partition_by": "region"}
                write_deltalake(f"s3://{bucket}/shop/{name}", table, **options)
            else:
                pq.write_table(table, tmp_path / "part")
                key = f"shop/{name}.parquet" if n % 3 == 1 else f"shop/{name}/part-0.parquet"
                minio.client().upload_file(str(tmp_path / "part"), bucket, key)
    outputs = ["--html=r.html", "--json=r.json", "--markdown=r.md", "--junit=r.xml"]
    done = shardiff("suite", postgres.url, f"s3://{bucket}/shop", "--namespace", shop, *outputs, env=env)
    assert (done.status, done.stdout.splitlines()[0]) == (1, "DIFFERENT  of 40 tables, 3 different, 37 same")
    report = json.loads((tmp_path / "r.json").read_text())
    assert {name: counts(table) for name, table in report["tables"].items() if table["verdict"] != "same"} == {
        "t07": {"match": 369, "changed": 1},
        "t18": {"match": 919, "missing": 1},
        "t39": {"match": 1970, "extra": 1},
    }
    assert keys(report) == {name: ["id"] for name in names}
    inputs = [provenance["inputs"] for provenance in each(report, "provenance").values()]
    assert {it["source"]["snapshot"] for it in inputs} == {report["provenance"]["inputs"]["source"]["snapshot"]}
    assert {it["target"]["format"] for it in inputs} == {"delta", "parquet"}
    written = done.stdout + done.stderr + "".join(path.read_text() for path in tmp_path.glob("r.*"))
    assert "s3cret" not in written and minio.secret not in written


def test_a_writer_that_moves_rows_between_tables_is_not_seen(postgres, schema, suite, tmp_path):
    """Nothing is in the target, so the manifests hold what was read of the source."""
    names = ["a", "b", "c", "d", "e", "f"]
    shop, moves, ended = schema(*numbered(names[:1], 60), *(f"create table {it} (like a)" for it in names[1:])), [], []

    def move():
        with postgres.connect() as connection:
            while not ended:
                old, new = (f"{shop}.{names[(len(moves) + step) % len(names)]}" for step in (0, 1))
                some = f"delete from {old} where id in (select id from {old} limit 25) returning *"
                connection.execute(f"with moved as ({some}) insert into {new} select * from moved")
                moves.append(time.monotonic())
                time.sleep(0.002)

    (writer := threading.Thread(target=move)).start()
    try:
        options = ["--namespace", shop, "-kid", "--manifest=rows", "--max-connections=2"]
        before, done = len(moves), suite(postgres.url, exported(tmp_path / "new", names, 0), *options)
    finally:
        ended.append(True)
        writer.join()
    assert len(moves) - before > 2 * len(names) and "separate_snapshots" not in notes(done)
    read = [
        int(row["key"]["id"]) for name in names for row in pq.read_table(tmp_path / f"rows/{name}.parquet").to_pylist()
    ]
    assert sorted(read) == list(range(1, 61))


@contextlib.contextmanager
def held_after_snapshot(postgres, start, *args):
    """Starts a suite of the server, and yields it once it has its snapshot and has not yet looked at a table."""
    joining, released = threading.Event(), threading.Event()

    def answers(stream):
        for data in as_it_comes(stream):
            if b"SET TRANSACTION SNAPSHOT" in relay.asked:
                joining.set()
                released.wait()
            yield data

    with Relay(postgres.url, answers=answers) as relay:
        run = start("suite", relay.url, *args, "--json", "-")
        assert joining.wait(60)
        yield run
        released.set()


def test_a_table_that_is_emptied_or_swapped_after_the_snapshot_has_no_verdict(postgres, schema, start, tmp_path):
    shop = schema(*numbered(["emptied", "swapped", "written"]))
    new = exported(exported(tmp_path / "new", ["emptied", "swapped"], 0), ["written"])
    with held_after_snapshot(postgres, start, new, "--namespace", shop) as run:
        changes = ["truncate emptied", "drop table swapped", *numbered(["swapped"]), "delete from written"]
        postgres.run(f"set search_path = {shop}", *changes)
    tables = report_of(run)["tables"]
    assert (run.returncode, tables.pop("written")["verdict"]) == (2, "same")
    assert all("error" in table for table in tables.values()), tables


def test_keys_settle_in_new_snapshots(postgres, schema, start, tmp_path):
    shop = schema(*numbered(["late"], 2), *numbered(["lost"]))
    new = exported(exported(tmp_path / "new", ["late"]), ["lost"], 2)
    with held_after_snapshot(postgres, start, new, "--namespace", shop, "--settle=1s") as run:
        postgres.run(f"insert into {shop}.late values (3, 3)")
    assert each(report_of(run), "verdict") == {"late": "settled", "lost": "different"}


def test_partitions_and_heirs_are_read_with_their_table_and_views_if_named(postgres, schema, suite):
    statements = [
        "create table events (id int primary key, n int) partition by range (id)",
        "create table events_low partition of events for values from (0) to (9)",
        "insert into events values (1, {0})",
        "create table parent (id int, n int)",
        "create table heir () inherits (parent)",
        "insert into heir values (1, {0})",
        "create view seen as select {0} as n",
        "create materialized view totals as select {0} as n",
    ]
    old, new = (schema(*(statement.format(n) for statement in statements)) for n in (1, 2))
    sides = [postgres.url, postgres.url, "--source-namespace", old, "--target-namespace", new]
    done = suite(*sides)
    assert each(done, "verdict") == dict.fromkeys(["events", "heir", "parent"], "different")
    assert notes(done)["views_passed_over"].endswith(": `seen`, `totals`")
    (snapshot,) = {side["snapshot"] for side in done["provenance"]["inputs"].values()}
    assert {it["inputs"]["target"]["snapshot"] for it in each(done, "provenance").values()} == {snapshot}
    named = suite(*sides, "--only", "totals,events_low")
    assert each(named, "verdict") == dict.fromkeys(["events_low", "totals"], "different") and not notes(named)
    assert "only views: `seen`" in suite(*sides, "--only", "see*")["error"]["message"]


def test_a_table_that_may_not_be_read_is_an_error_and_not_passed_over(postgres, schema, suite):
    shop = schema(*numbered(["open", "closed"]))
    grants = [f"grant usage on schema {shop} to {shop}", f"grant select on {shop}.open to {shop}"]
    postgres.run(f"create role {shop} login password '{PASSWORD}'", *grants)
    url = postgres.url.replace("//ann:", f"//{shop}:")
    done = suite(url, url, "--namespace", shop)
    assert done["error"]["message"].endswith(": closed") and done["tables"]["open"]["verdict"] == "same"


@pytest.mark.parametrize("name", ["mariadb", "sqlite", "duckdb"])
def test_other_databases_give_their_tables_and_keys(request, name, suite, tmp_path):
    database, names = request.getfixturevalue(name), ["a", "b", "c", "Odd.name"]
    database.run(
        *numbered(map(database.quoted, [*names, "lost"])),
        "create table pairs (id integer, n integer, primary key (n, id))",
        "create table bare (id integer, n integer)",
        "insert into pairs select * from a",
        "insert into bare select * from a",
        "create view seen as select * from a",
        "update c set n = 9 where id = 2",
    )
    files = exported(tmp_path / "files", [*names, "pairs", "bare"])
    for sides, lone in [((database.url, files), "only_in_source"), ((files, database.url), "only_in_target")]:
        done = suite(*sides, "--max-connections=1")
        assert keys(done) == {name: ["id"] for name in names} | {"pairs": ["id", "n"], "bare": []}
        assert [name for name, verdict in each(done, "verdict").items() if verdict != "same"] == ["c"]
        assert (done[lone], set(notes(done))) == (["lost"], {"separate_snapshots", "views_passed_over"})


def test_a_catalogs_namespace_is_a_side_and_identifier_fields_are_the_key(suite, tmp_path):
    fields = [NestedField(1, "id", LongType(), required=True), NestedField(2, "n", StringType())]
    table = new_iceberg(tmp_path, Schema(*fields, identifier_field_ids=[1]))
    table.append(pa.table({"id": [1, 2, 3], "n": ["1", "two", "3"]}, table.schema().as_arrow()))
    names = ["a", "b", "c"]
    tables = {name: metadata_of(table) for name in [*(f"shop.{name}" for name in names), "shop.old.a", "other.d"]}
    with lake_catalog.run_catalog(tables) as catalog:
        sides = [catalog.url, exported(tmp_path / "files", names), "--source-format=iceberg"]
        sides += ["--source-option=warehouse=main"]
        done = suite(*sides, "--namespace=shop", env=SIGNED_IN)
        assert "--source-namespace" in suite(*sides, env=SIGNED_IN).stderr
    assert keys(done) == {name: ["id"] for name in names} and done["only_in_source"] == []
    assert [counts(table) for table in done["tables"].values()] == [{"match": 2, "changed": 1}] * 3


def test_hudis_record_key_is_the_key(suite, tmp_path):
    table = Hudi(tmp_path / "lake/trips", 8, {"table.recordkey.fields": "id"})
    table.commit("001", table.base("001", [{"id": n, "ts": 1, "name": "old"} for n in (1, 2)]))
    write(tmp_path / "files/trips.csv", [["id", "ts", "name"], [1, 1, "old"], [2, 1, "new"]])
    done = suite("files", "lake")
    assert (keys(done), counts(done["tables"]["trips"])) == ({"trips": ["id"]}, {"match": 1, "changed": 1})


def test_a_childs_name_is_no_pattern(minio, suite):
    names = ["t1", "t[1]", "t*", "t?", "50% #1"]
    files = {f"old/{name}.csv": b"id\n1\n" for name in names} | {"old/u[1]/a.csv": b"id\n1\n"}
    files |= {key.replace("old", "new"): b"id\n2\n" for key in files}
    same = {f"{side}/{name}": b"id\n1\n" for side in ("old", "new") for name in ("t1.csv", "u1/a.csv")}
    bucket = minio.bucket(files | same)
    done = suite(f"s3://{bucket}/old", f"s3://{bucket}/new", env=minio.env())
    expected = {name: {"missing": 1, "extra": 1} for name in [*names, "u[1]"]} | {
        "t1": {"match": 1},
        "u1": {"match": 1},
    }
    assert {name: counts(table) for name, table in done["tables"].items()} == expected


@pytest.mark.parametrize(("options", "most"), [(["--max-connections=1"], 1), (["--max-connections=3"], 3), ([], 17)])
def test_connections_stay_within_the_cap_over_all_tables(postgres, schema, suite, options, most, tmp_path):
    names = [f"t{n}" for n in range(most + 3)]
    shop, open_now, seen = schema(*numbered(names)), set(), []

    def watched(stream):
        # A connection that was just closed is given a moment to be seen so, and others the time to be opened.
        time.sleep(0.1)
        open_now.add(stream)
        seen.append(len(open_now))
        time.sleep(0.02 * most)
        try:
            yield from as_it_comes(stream)
        finally:
            open_now.remove(stream)

    with Relay(postgres.url, answers=watched) as relay:
        options = ["--namespace", shop, "--threads=8", "--memory=2GiB", *options]
        done = suite(relay.url, exported(tmp_path / "new", names), *options)
    assert (done["verdict"], max(seen), "separate_snapshots" in notes(done)) == ("same", most, most == 1)


@pytest.mark.parametrize("source", ["files", "postgres"])
def test_a_killed_coordinator_compares_no_finished_table_again(request, source, binary, minio, proxy, suite, tmp_path):
    names = ["a", "b", "held"]
    bucket = minio.bucket({f"new/{name}.csv": f"id,n\n1,1\n2,{2 if name == 'b' else 9}\n3,3\n" for name in names})
    if source == "files":
        sides = [exported(tmp_path / "old", names), f"s3://{bucket}/new", "-kid"]
    else:
        shop = request.getfixturevalue("schema")(*numbered(names))
        sides = [request.getfixturevalue("postgres").bare_url, f"s3://{bucket}/new", "--namespace", shop]
    env, store = minio.env() | {"SHARDIFF_SOURCE_PASSWORD": PASSWORD}, proxy(minio.port)
    with reserve_port() as port, contextlib.ExitStack() as stack:
        address = f"127.0.0.1:{port.getsockname()[1]}"

        def start(name, env, *args):
            process = stack.enter_context(Process([binary, *args], env, tmp_path / name))
            stack.callback(process.kill)
            return process

        command = ["suite", *sides, "--listen", address, "--staging", tmp_path / "staging", "--run-id=nightly"]
        command += ["--lease=1h", "--json=-", "--manifest", tmp_path / "rows"]
        store.rule = hold = Hold(lambda request: "held" in request.target)
        first = start("first", env, *command)
        worker = start("worker", env | minio.env(url=store.url), "worker", "--coordinator", f"http://{address}")
        hold.await_request()
        until(lambda: len(list(tmp_path.glob("rows/[ab].parquet"))) == 2)
        written = lambda: sum(event["outcomes"] for event in first.events("wrote the journal"))
        until(lambda: written() == len(first.events("accepted")))
        first.kill()
        worker.await_event("lost the coordinator")
        hold.release(Fault.CUT)
        minio.client().put_object(Bucket=bucket, Key="new/held.csv", Body=b"id,n\n1,1\n")
        second = start("second", env, *command)
        assert (second.status, worker.status) == (1, 0)
    whole = suite(*sides, "--manifest=whole", env=env)
    assert {event["job"] for event in second.events("leased")} == {names.index("held")}
    assert [each(second.report, field) for field in ANSWER] == [each(whole, field) for field in ANSWER]
    for file in (f"{name}.parquet" for name in names):
        assert pq.read_table(tmp_path / "rows" / file) == pq.read_table(tmp_path / "whole" / file)
    # Its rows are of two moments, and the report must not claim one snapshot.
    assert ("separate_snapshots" in notes(second.report)) == (source == "postgres")
    assert second.report["provenance"]["inputs"]["source"]["snapshot"] is None


def test_init_holds_the_keys_and_no_password(postgres, schema, shardiff, suite, tmp_path):
    shop, new = schema(*numbered(["a"])), exported(tmp_path / "new", ["a"])
    for n, url in enumerate([postgres.url, f"{postgres.bare_url}?password={postgres.url.split(':')[2].split('@')[0]}"]):
        assert shardiff("suite", url, new, "--namespace", shop, "--init", f"{n}.toml").status == 0
        text = (tmp_path / f"{n}.toml").read_text()
        assert f'source = "{postgres.bare_url}"' in text and '\nkey = ["id"]' in text and "s3cret" not in text
    assert suite("--config=0.toml", env={"SHARDIFF_SOURCE_PASSWORD": PASSWORD})["verdict"] == "same"


def test_a_migration_is_repaired_rechecked_and_accepted(postgres, schema, suite, tmp_path):
    old, new = (schema(*numbered(["broken", "known", "whole"])) for _ in range(2))
    postgres.run(f"update {new}.broken set n = 0", f"delete from {new}.known where id = 1")
    sides = [postgres.url, postgres.url, "--source-namespace", old, "--target-namespace", new]
    assert suite(*sides, "--manifest=lost").status == 1
    suite(*sides, "--keys-from=lost", "--repair=mend")
    postgres.run((tmp_path / "mend/broken.sql").read_text())
    again = suite(*sides, "--keys-from=lost", "--manifest=known")
    assert [counts(table) for table in again["tables"].values()] == [{"match": 3}, {"missing": 1}, {}]
    done = suite(*sides, "--accept=known")
    assert each(done, "verdict") == {"broken": "same", "known": "within_threshold", "whole": "same"}
    assert (done.status, done.stderr) == (0, "")


def test_python_runs_a_suite_whose_command_repeats_it(binary, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    exported(exported(tmp_path / "old", ["a", "b", "tmp_c"]), ["lost"])
    exported(exported(tmp_path / "new", ["a"]), ["b"], 2)
    report = module.suite("old", "new", key="id", skip=["tmp_*"], where="id > 1\nAND n <> 0", title="It's $HOME")
    assert (report.verdict, report.ok, report.only_in_source, report.skipped) == (
        "different",
        False,
        ["lost"],
        ["tmp_c"],
    )
    assert {name: table.rows.missing for name, table in report.tables.items()} == {"a": 0, "b": 1}
    assert repeat(report["provenance"]["command"], binary, tmp_path) == (1, report.text)

    (tmp_path / "suite.toml").write_text("source = 'old'\ntarget = 'new'\nonly = ['a', 'b']")
    (tmp_path / "new/b.csv").write_text("id,n\n1,1\n2\n")
    with pytest.raises(module.SuiteError, match="could not be compared: b") as raised:
        module.suite(config="suite.toml")
    assert raised.value.report.tables["a"].ok and "line 3" in str(raised.value.report.errors["b"])
    with pytest.raises(module.Error, match="absent"):
        module.suite("old", "absent")
