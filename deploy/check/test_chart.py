"""The chart on a real Kubernetes, with tables in MinIO. `run` starts both and calls this."""

import contextlib
import json
import os
import secrets
import subprocess
import threading
import time
from pathlib import Path

import pytest
import trustme
from proxy import FaultProxy
from servers import clean_environment, run_minio

from job import prepared

HERE = Path(__file__).resolve().parent
# The node's address on the pods' network.
NODE = "10.88.0.1"
BINARY = os.environ["SHARDIFF_BIN"]
# Of the `parquet` workload. A debug binary wants less.
SCALE = float(os.environ.get("CHECK_SCALE", "0.3"))


def output(*command, stdin=None):
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def get(*what):
    return json.loads(output("kubectl", "get", *what, "-o", "json"))


def until(test, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := test()):
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.3)
    return found


def ended(pod):
    return pod["status"]["containerStatuses"][0]["state"]["terminated"]


def answer(report):
    """What a diff's or a suite's report has in common with every other run's."""
    tables = {name: answer(table) for name, table in report.get("tables", {}).items()}
    return report["verdict"], report.get("rows"), report.get("samples"), report.get("skipped"), tables


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    subprocess.run([HERE / "image", BINARY], check=True)
    output("kubectl", "label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted")
    with run_minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


class Tables:
    """A workload in a bucket, and the embedded run's report on it."""

    def __init__(self, minio, workload, scale, *options):
        job = prepared(workload, scale)
        bucket = minio.bucket({"source.parquet": Path(job.source), "target.parquet": Path(job.target)})
        self.values = {side: f"s3://{bucket}/{side}.parquet" for side in ("source", "target")} | {"key": job.key}
        command = [BINARY, "diff", job.source, job.target, *job.options(), *options]
        self.embedded = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)


@pytest.fixture(scope="session")
def orders(minio):
    return Tables(minio, "parquet", SCALE)


class Shop:
    """A suite file, its tables in a bucket, and the embedded run's report on them."""

    def __init__(self, minio, folder):
        job = prepared("parquet", SCALE)
        files = {"old/orders.parquet": Path(job.source), "new/orders_v2.parquet": Path(job.target)}
        files |= {"old/tmp_1.csv": b"a\n1\n", "old/prices.csv": b"sku,n\na,1\n", "new/prices.csv": b"sku,n\na,100\n"}
        bucket = minio.bucket(files)
        text = f"""source = "s3://{bucket}/old"\ntarget = "s3://{bucket}/new"\nskip = ["tmp_*"]
            [tables.orders]\ntarget = "orders_v2"\nkey = {json.dumps(job.key)}
            [tables.prices]\nkey = ["sku"]\nexpect = ["n=times:100"]"""
        (folder / "shop.toml").write_text(text)
        self.values = {"suite": {"file": text}}
        command = [BINARY, "suite", "--config", folder / "shop.toml", "--json", "-"]
        done = subprocess.run(command, stdout=subprocess.PIPE, env=clean_environment() | minio.env())
        self.embedded = json.loads(done.stdout)


class Release:
    """One installation of the chart, with buckets of its own, which its pods reach through a proxy."""

    def __init__(self, minio, proxy):
        self.name, self.minio, self.proxy = f"r{secrets.token_hex(3)}", minio, proxy
        self.staging, self.reports = minio.bucket(), minio.bucket()

    def secret(self, suffix, entries):
        name = f"{self.name}-{suffix}"
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": entries}
        output("kubectl", "create", "-f", "-", stdin=json.dumps(secret))
        return name

    def install(self, tables, options=None, worker=None, **values):
        keys = {"ACCESS_KEY_ID": self.minio.key, "SECRET_ACCESS_KEY": self.minio.secret}
        secret = self.secret("s3", keys | {"ENDPOINT": self.proxy.url, "ALLOW_HTTP": "true"})
        small = {"resources": {"requests": {"cpu": "100m"}, "limits": {"memory": "512Mi"}}}
        values = tables.values | {
            "staging": f"s3://{self.staging}/runs",
            "options": {"json": f"s3://{self.reports}/report.json"} | (options or {}),
            "credentials": dict.fromkeys(["source", "target", "staging"], secret),
            "image": {"repository": "localhost/shardiff", "tag": "check", "pullPolicy": "Never"},
            "env": [{"name": "AWS_EC2_METADATA_DISABLED", "value": "true"}],
            "coordinator": small,
            "worker": small | (worker or {}),
            **values,
        }
        self.start = time.monotonic()
        output("helm", "install", self.name, HERE.parent / "helm" / "shardiff", "-f", "-", stdin=json.dumps(values))

    def pods(self, role):
        return get("pods", "-l", f"job-name={self.name}-{role}")["items"]

    def outcome(self, role):
        conditions = get("job", f"{self.name}-{role}")["status"].get("conditions", [])
        return next((found["type"] for found in conditions if found["type"] in ("Complete", "Failed")), None)

    def finish(self):
        """The coordinator Job's outcome and its last container's end, once nothing runs and nothing is staged."""
        outcome = until(lambda: self.outcome("coordinator"), "the coordinator's Job")
        until(lambda: self.outcome("worker"), "the workers' Job", 120)
        phases = {pod["status"]["phase"] for role in ("coordinator", "worker") for pod in self.pods(role)}
        assert phases <= {"Succeeded", "Failed"}
        assert self.minio.keys(self.staging) == []
        last = ended(max(self.pods("coordinator"), key=lambda pod: pod["metadata"]["creationTimestamp"]))
        print(f"\n{outcome} after {time.monotonic() - self.start:.0f} s: {last['message'].strip()}")
        return outcome, last

    def check_report(self, tables):
        report = json.loads(self.minio.read(self.reports, "report.json"))
        assert answer(report) == answer(tables.embedded)
        assert self.outcome("worker") == "Complete"
        print(report.get("metrics"))
        return report

    @contextlib.contextmanager
    def in_mid_run(self):
        """Holds up the workers when they begin to read staged records, and gives the pods that are waiting."""
        waiting, released = [], threading.Event()

        def hold(request):
            if request.target.startswith(f"/{self.staging}/") and "range" in request.headers:
                waiting.append(request.client)
                released.wait()

        def held():
            return [pod for pod in self.pods("worker") if pod["status"].get("podIP") in waiting]

        self.proxy.rule = hold
        try:
            yield until(held, "a worker to read staged records")
        finally:
            released.set()

    def delete_in_mid_run(self, role):
        with self.in_mid_run() as workers:
            victim = (workers if role == "worker" else self.pods(role))[0]["metadata"]["name"]
            start = time.monotonic()
            output("kubectl", "delete", "pod", victim)
            # Ignored, SIGTERM would have cost the whole grace period of 30 s.
            assert time.monotonic() - start < 20
            assert self.outcome("coordinator") is None
            count = 3 if role == "worker" else 1
            until(lambda: len(self.pods(role)) == count, f"a new {role} pod", 60)

    def suspend_coordinator(self, suspend):
        output("kubectl", "patch", "job", f"{self.name}-coordinator", "-p", json.dumps({"spec": {"suspend": suspend}}))

    def check_resumes(self, tables):
        """From here on, the run ends with the right report, and from what had been staged."""
        scanned = {request.target for request in self.proxy.requests if request.method == "PUT"}
        seen = len(self.proxy.requests)
        assert self.finish()[0] == "Complete"
        self.check_report(tables)
        workers = {pod["status"].get("podIP") for pod in self.pods("worker")}
        later = self.proxy.requests[seen:]
        assert any(request.target in scanned and request.client in workers for request in later), "it began again"


@pytest.fixture
def release(minio, request):
    failed = request.session.testsfailed
    with FaultProxy(minio.port, host=NODE) as proxy:
        release = Release(minio, proxy)
        yield release
        if request.session.testsfailed > failed:
            selector = f"app.kubernetes.io/instance={release.name}"
            subprocess.run(["kubectl", "get", "jobs,pods", "-l", selector])
            subprocess.run(["kubectl", "logs", "--prefix", "--tail=30", "-l", selector])
        subprocess.run(["helm", "uninstall", release.name], stdout=subprocess.DEVNULL)


def test_different_fails_the_job_once(release, orders):
    release.install(orders)
    outcome, last = release.finish()
    assert (outcome, last["exitCode"], len(release.pods("coordinator"))) == ("Failed", 1, 1)
    changed = release.check_report(orders)["rows"]["changed"]
    assert "different" in last["message"].lower() and str(changed) in last["message"].replace(",", "")


def test_a_deleted_worker_changes_nothing(release, orders):
    release.install(orders, failOnDifferent=False)
    release.delete_in_mid_run("worker")
    assert release.finish()[0] == "Complete"
    assert release.check_report(orders)["metrics"]["attempts_dropped"] > 0


def test_a_deleted_coordinator_resumes(release, orders):
    release.install(orders, failOnDifferent=False)
    release.delete_in_mid_run("coordinator")
    release.check_resumes(orders)


def test_a_coordinator_that_is_away_for_longer_than_a_worker_waits(release, orders):
    def all_gave_up():
        failed = [pod for pod in release.pods("worker") if pod["status"]["phase"] == "Failed"]
        labels = [pod["metadata"]["labels"] for pod in failed if ended(pod)["exitCode"] == 2]
        return len({label["batch.kubernetes.io/job-completion-index"] for label in labels}) == 3

    release.install(orders, worker={"connectTimeout": "15s"}, failOnDifferent=False)
    with release.in_mid_run():
        release.suspend_coordinator(True)
        until(all_gave_up, "every worker to give up")
    release.suspend_coordinator(False)
    release.check_resumes(orders)


def test_a_suite_whose_coordinator_is_deleted(release, minio, tmp_path):
    shop = Shop(minio, tmp_path)
    verdicts = {name: table["verdict"] for name, table in shop.embedded["tables"].items()}
    assert verdicts == {"orders": "different", "prices": "same"}
    release.install(shop, failOnDifferent=False)
    release.delete_in_mid_run("coordinator")
    release.check_resumes(shop)
    assert "different" in release.finish()[1]["message"].lower()


def test_bad_input_is_not_tried_again(release, orders):
    release.install(orders, key="no_such_column", worker={"connectTimeout": "10s", "backoffLimit": 1})
    outcome, last = release.finish()
    assert (outcome, last["exitCode"], len(release.pods("coordinator"))) == ("Failed", 2, 1)
    assert "no_such_column" in last["message"]


def test_a_filter_with_quotes_over_tls(release, minio):
    where = """"region" NOT IN ('west', 'it''s $(HOME) $$')"""
    tables = Tables(minio, "parquet", SCALE, "--where", where)
    authority = trustme.CA()
    leaf = authority.issue_cert(f"{release.name}-coordinator")
    pems = {"ca.crt": authority.cert_pem, "tls.crt": leaf.cert_chain_pems[0], "tls.key": leaf.private_key_pem}
    tls = {"existingSecret": release.secret("tls", {name: pem.bytes().decode() for name, pem in pems.items()})}
    options = {"where": where, "timezone": "Europe/Berlin"}
    release.install(tables, options, tls=tls, metrics={"enabled": True}, failOnDifferent=False)
    assert release.finish()[0] == "Complete"
    report = json.loads(minio.read(release.reports, "report.json"))
    assert report["rows"] == tables.embedded["rows"]
    assert any(where in option for option in report["provenance"]["options"])


def test_the_wide_workload_in_one_pod_of_512_mib(release, minio):
    tables = Tables(minio, "wide", 1)
    two_threads = {"requests": {"cpu": "1100m"}, "limits": {"memory": "512Mi"}}
    release.install(tables, worker={"count": 1, "resources": two_threads}, failOnDifferent=False)
    assert release.finish()[0] == "Complete"
    release.check_report(tables)
    assert [ended(pod)["exitCode"] for pod in release.pods("worker")] == [0]
