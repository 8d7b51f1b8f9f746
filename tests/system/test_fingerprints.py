"""Fingerprints among real parts: a second implementation, databases, a bucket, a cluster, a budget, and the manual."""

import csv
import hashlib
import json
import re
import subprocess
from decimal import Decimal

import fingerprint_reader
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from database_fixtures import counts, report_of
from report_readers import ROOT, VALIDATOR
from servers import clean_environment, free_port
from test_suite import exported, held_after_snapshot, numbered

import shardiff as module

pytest_plugins = ["database_fixtures"]
pytestmark = pytest.mark.usefixtures("own_settings")

KEPT = ROOT / "tests/format-1"
SECRET = "SHARDIFF_FINGERPRINT_SECRET"
ONE_OF_EACH = {"changed": 1, "missing": 1, "extra": 1}


@pytest.fixture
def fingerprint(shardiff):
    """fingerprint(*args, env={...}) makes one, and returns the command's report."""

    def run(*args, env=None):
        done = shardiff("fingerprint", *args, "--json", "-", env=env)
        assert done.status == 0, done.stderr
        VALIDATOR.validate(made := json.loads(done.stdout))
        return made

    return run


def rows_of(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    lines = path.read_text().splitlines()
    if path.suffix == ".csv":
        return [{name: cell or None for name, cell in row.items()} for row in csv.DictReader(lines)]
    return [json.loads(line, parse_float=Decimal) for line in lines]


def orders(parquet, rows):
    """Two tables with one changed row, one missing and one extra."""
    before, after = range(rows), range(1, rows + 1)
    cards = lambda ids: [f"card-{n}" for n in ids]
    totals = [n + (n == 2) for n in after]
    return parquet(id=before, card=cards(before), total=before), parquet(id=after, card=cards(after), total=totals)


@pytest.mark.parametrize("name", ["typed.parquet", "text.csv", "text.jsonl"])
def test_the_written_format_gives_the_kept_sums_and_those_made_today(name, fingerprint, tmp_path):
    header, sums = fingerprint_reader.read((KEPT / f"{name}.fp").read_bytes())
    assert sums == fingerprint_reader.compute(header, rows_of(KEPT / name))
    for options, secret in [(["--capacity", 300], None), (["-k", "id", "--capacity", 48], "hush")]:
        made = fingerprint(KEPT / name, "-o", "new.fp", *options, env={SECRET: secret} if secret else {})
        file = (tmp_path / "new.fp").read_bytes()
        assert (made["rows"], made["sha256"]) == (3, hashlib.sha256(file).hexdigest())
        header, sums = fingerprint_reader.read(file)
        assert sums == fingerprint_reader.compute(header, rows_of(KEPT / name), secret)


@pytest.mark.parametrize("name", ["postgres", "mariadb", "sqlite", "duckdb"])
def test_a_table_that_is_gone_is_compared_with_its_copy(request, name, fingerprint, diff, parquet, table, tmp_path):
    database = request.getfixturevalue(name)
    database.run(
        f"create table {table} (id integer primary key, item varchar(20), price decimal(9,2))",
        f"insert into {table} values (1, 'hinge', 0.10), (2, null, 2.50), (3, 'rivet', 3)",
    )
    fingerprint(database.url, "--table", table, "-k", "id", "-o", "old.fp", "--capacity", 10)
    copy = parquet(id=[4, 2, 1], item=["nut", "", "hinge"], price=[4.0, 2.5, 0.1])
    fingerprint(copy, "-k", "id", "-o", "new.fp", "--capacity", 10)
    back = diff(database.url, "new.fp", "--table", table, "--manifest", "lost.parquet")
    lost = {row["key"]["id"]: row["status"] for row in pq.read_table(tmp_path / "lost.parquet").to_pylist()}
    assert (counts(back), lost) == ({"match": 1} | ONE_OF_EACH, {2: "changed", 3: "missing"})
    assert back["samples"]["missing"][0]["cells"]["item"] == {"source": "rivet"}
    database.run(f"drop table {table}")
    there = diff("old.fp", copy)
    assert (counts(there), there["scope"]["tables"]["source"]) == (counts(back), table)
    assert diff("old.fp", parquet(id=[3, 2, 1], item=["rivet", None, "hinge"], price=[3.0, 2.5, 0.1])).status == 0
    assert not re.search(rb"hinge|rivet|s3cret", (tmp_path / "old.fp").read_bytes())


def test_a_suites_side_is_read_from_one_snapshot(postgres, start, shardiff, tmp_path):
    names = ["_first", "second", "third"]
    postgres.run("create schema shop", "set search_path = shop", *numbered(names), "create view seen as select 1")
    making = lambda _, *args: start("fingerprint", *args)
    with held_after_snapshot(postgres, making, "--suite", "--namespace", "shop", "-o", "prints") as run:
        postgres.run(*(f"delete from shop.{name} where id = 2" for name in names))
    VALIDATOR.validate(made := report_of(run))
    assert {name: table["rows"] for name, table in made["tables"].items()} == dict.fromkeys(names, 3)
    assert [note["code"] for note in made["notes"]] == ["views_passed_over"]
    now = json.loads(shardiff("suite", "prints", postgres.url, "--namespace", "shop", "--json", "-").stdout)
    assert {name: counts(table) for name, table in now["tables"].items()} == {
        key: {"match": 2, "missing": 1} for key in names
    }
    assert [table["keys"]["columns"] for table in now["tables"].values()] == [["id"]] * 3
    assert shardiff("suite", "prints", exported(tmp_path / "lake", names[1:]), "--skip", "_first").status == 0


def test_a_cluster_makes_the_same_file_and_gets_the_same_answer(minio, start, fingerprint, diff, parquet):
    # A task takes about 16 small files.
    parts = {f"t/{n}.csv": f"id,card,total\n{n},card-{n},{n}\n".encode() for n in range(40)}
    bucket, env = f"s3://{minio.bucket(parts)}", minio.env() | {SECRET: "hush"}

    def on_cluster(*args, workers=(env, env)):
        address = f"127.0.0.1:{free_port()}"
        run = start(*args, "--json", "-", "--listen", address, "--staging", f"{bucket}/staging", env=env)
        for own in workers:
            start("worker", "--coordinator", f"http://{address}", "--threads", 1, env=own)
        return report_of(run)

    making = [f"{bucket}/t", "-k", "id", "--capacity", 100]
    made = on_cluster("fingerprint", *making, "-o", f"{bucket}/t.fp")
    assert (made["rows"], made["sha256"]) == (40, fingerprint(*making, "-o", "t.fp", "--threads", 1, env=env)["sha256"])
    sides = [f"{bucket}/t.fp", orders(parquet, 40)[1]]
    found, embedded = on_cluster("coordinator", *sides, "--buckets", 3), diff(*sides, env=env)
    assert counts(found) == {"match": 38} | ONE_OF_EACH
    assert all(found[field] == embedded[field] for field in ("samples", "keys", "columns", "hints", "notes"))
    assert SECRET in on_cluster("coordinator", *sides, workers=[minio.env()])["error"]["message"]


def test_a_budget_is_kept_or_the_capacity_is_refused_by_name(within, tmp_path):
    # Each part is a task, whose sums take megabytes.
    for side in "ab":
        (tmp_path / side).mkdir()
        for part in range(12):
            notes = [f"{side if (part, n) == (5, 5) else ''}{part}-{n}".ljust(2_000, "x") for n in range(500)]
            rows = pa.table({"id": range(part * 500, part * 500 + 500), "note": notes})
            pq.write_table(rows, tmp_path / side / f"{part}.parquet", compression="none")
    making = ["a", "-k", "id", "-o", "a.fp", "--capacity"]
    refused = within(64, *making, "1000000", command="fingerprint")
    assert refused.status == 2 and "--capacity" in refused.stderr and "--memory" in refused.stderr
    assert within(64, *making, "20000", command="fingerprint").status == 0
    done = within(64, "a.fp", "b")
    assert done.status == 1 and "1 row changed" in done.stdout, done.stderr


def test_a_masked_column_shows_in_no_output_though_the_fingerprint_has_it_in_a_condition(
    fingerprint, shardiff, parquet, tmp_path
):
    before, after = orders(parquet, 5)
    fingerprint(before, "-k", "id", "--where", "card <> 'card-4'", "-o", "a.fp", "--capacity", 10)
    (out := tmp_path / "out").mkdir()
    outputs = [f"--{name}={out / name}" for name in ("json", "html", "markdown", "junit")]
    for hiding in ["--mask=card", "--samples=0"]:
        done = shardiff("diff", "a.fp", after, hiding, *outputs)
        shown = done.stdout + done.stderr + "".join(file.read_text() for file in out.iterdir())
        assert done.status == 1 and not re.search(r"card-\d", shown), shown
    assert re.search(r"card-4.*card-5", shardiff("diff", "a.fp", after).stdout, re.DOTALL)
    shardiff("diff", "a.fp", after, "--mask=card", "--manifest=m.parquet")
    assert [list(row["target"]) for row in pq.read_table(tmp_path / "m.parquet").to_pylist()] == [["total"]] * 2


def test_from_python(binary, monkeypatch, tmp_path):
    monkeypatch.setenv("SHARDIFF_BIN", binary)
    monkeypatch.chdir(tmp_path)
    frame, env = pl.DataFrame({"id": [1, 2], "item": ["a", "b"], "price": [1.0, 2.0]}), {SECRET: "hush"}
    made = module.fingerprint(frame, "-a.fp", "id", capacity=10, normalize={"item": "lower"}, env=env)
    assert (made.rows, made.sha256) == (2, hashlib.sha256((tmp_path / "-a.fp").read_bytes()).hexdigest())
    report = module.diff(made, frame.with_columns(item=pl.Series(["A", "B"]), price=1.0), env=env)
    VALIDATOR.validate(report.data)
    assert (report.rows.changed, report.changed_columns) == (1, {"price": 0})
    with pytest.raises(module.Error, match="`absent`"):
        module.fingerprint(frame, made, "absent")
    with pytest.warns(UserWarning, match="no rows"):
        module.fingerprint(frame, "none.fp", where="id > 2", capacity=1)
    exported(tmp_path / "old", ["one", "two"])
    (tmp_path / "suite.toml").write_text("source = 'old'\nonly = ['two']")
    folder = module.fingerprint("old", "prints", "id", suite=True, capacity=1)
    assert (folder.rows, folder.sha256, module.suite(folder, "old").verdict) == (6, None, "same")
    assert list(module.fingerprint(None, "prints", config="suite.toml", capacity=1).tables) == ["two"]


def test_the_manuals_lines_sign_one_and_find_another_in_its_place(fingerprint, parquet, tmp_path):
    sign, verify = re.findall(r"^ssh-keygen .*", (ROOT / "docs/fingerprints.md").read_text(), re.MULTILINE)
    env = {"PATH": clean_environment()["PATH"], "HOME": str(tmp_path)}
    succeeds = lambda line: subprocess.run(["sh", "-c", line], cwd=tmp_path, env=env).returncode == 0
    assert succeeds("mkdir .ssh && ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519")
    (tmp_path / "allowed_signers").write_text("dba@example.com " + (tmp_path / ".ssh/id_ed25519.pub").read_text())
    before, after = orders(parquet, 3)
    fingerprint(before, "-o", "orders.fp", "--capacity", 1)
    assert succeeds(sign) and succeeds(verify)
    fingerprint(after, "-o", "orders.fp", "--capacity", 1)
    assert not succeeds(verify)
