"""A real cluster on MinIO, under faults. Each test proves that its fault fired, and expects the embedded run's answer."""

import contextlib
import io
import itertools
import queue
import re
import signal
import socket
import urllib.request
from pathlib import Path

import grpc
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import trustme
from processes import PATIENCE, Hold, Process, reserve_port, until
from proxy import Fault

# A scan task takes about 16 small files, so each side has three.
FILES, ROWS = 36, 7200
TOKEN = "the-token-of-this-run"
STAGES = ["Scan", "Match", "Sample", "Fetch(0)", "Compare(0)", "Fetch(1)", "Compare(1)", "Context"]
ANSWER = ["verdict", "complete", "rows", "keys", "columns", "samples", "locations", "hints", "notes"]


def table(side):
    """Many rows differ in `amount`. The last differs in `name`, which no early pair shows, so there is a second round."""
    changed = side == "target"
    ids = [n for n in range(ROWS) if n % 500 != (7 if changed else 9)]
    rows = pa.table(
        {
            "id": ids,
            "amount": [n + (changed and n % 20 == 0) for n in ids],
            "name": ["other" if changed and n == ROWS - 1 else f"n{n}" for n in ids],
            "region": [f"r{n % 4}" for n in ids],
        }
    )
    files = {}
    for number in range(FILES):
        pq.write_table(rows.slice(number * ROWS // FILES, ROWS // FILES), file := io.BytesIO())
        files[f"{side}/part-{number:02}.parquet"] = file.getvalue()
    return files


TABLES = table("source") | table("target")


def tables_in(bucket):
    return [f"s3://{bucket}/source", f"s3://{bucket}/target", "--key", "id"]


@pytest.fixture(scope="module")
def bucket(minio):
    return minio.bucket(TABLES)


@pytest.fixture(scope="module")
def embedded(binary, minio, bucket, tmp_path_factory):
    command = [binary, "diff", *tables_in(bucket), "--json", "-"]
    report = Process(command, minio.env(), tmp_path_factory.mktemp("embedded") / "diff").report
    assert [report["rows"][status] for status in ("changed", "missing", "extra")] == [361, 15, 15]
    return report


@pytest.fixture(scope="module")
def build(binary):
    """The stamp that the handshake compares."""
    return re.search(rb"\d\.\d+\.\d+\+[0-9a-f]{16}", Path(binary).read_bytes())[0]


class Cluster:
    def __init__(self, binary, minio, bucket, embedded, proxy, folder):
        self.binary, self.minio, self.embedded, self.new_proxy, self.folder = binary, minio, embedded, proxy, folder
        self.tables, self.staging = tables_in(bucket), minio.bucket()
        self.processes, self.holds, self.ports = [], [], []
        self.address = self.new_address()

    def new_address(self):
        self.ports.append(reserve_port())
        return f"127.0.0.1:{self.ports[-1].getsockname()[1]}"

    def start(self, command, rule, env):
        """Each process reaches MinIO through a proxy of its own."""
        proxy = self.new_proxy(self.minio.port)
        proxy.rule = rule or proxy.rule
        env = self.minio.env(url=proxy.url) | {"SHARDIFF_TOKEN": TOKEN} | (env or {})
        process = Process(command, env, self.folder / f"{len(self.processes)}-{command[1]}")
        process.proxy = proxy
        self.processes.append(process)
        return process

    def coordinator(self, *options, rule=None, env=None, lease="1h", binary=None):
        """Under the long lease, a slow machine loses no worker and races no task."""
        command = [binary or self.binary, "coordinator", *self.tables, "--listen", self.address, "--lease", lease]
        command += ["--buckets", 4, "--json", "-", "--staging", f"s3://{self.staging}"]
        return self.start([*command, *options], rule, env)

    def gated(self, *options):
        """A coordinator, and a function that lets it plan once these workers have joined."""
        self.holds.append(gate := Hold(lambda _: True))

        def begin(*workers):
            for worker in workers:
                worker.await_event("joined the run")
            gate.release()

        return self.coordinator(*options, rule=gate), begin

    def worker(self, *options, rule=None, env=None, binary=None, scheme="http"):
        command = [binary or self.binary, "worker", "--coordinator", f"{scheme}://{self.address}", "--threads", 1]
        return self.start([*command, *options], rule, env)

    def hold(self, coordinator, stage, only_first=False):
        self.holds.append(Hold(lambda _: coordinator.stage == stage, only_first))
        return self.holds[-1]

    def stopped_in(self, stage, *options, **settings):
        """A coordinator, its one worker, and the hold that keeps them in this stage."""
        coordinator = self.coordinator(*options, **settings)
        worker = self.worker(rule=(hold := self.hold(coordinator, stage)))
        hold.await_request()
        return coordinator, worker, hold

    def staged(self, kind=""):
        return [key for key in self.minio.keys(self.staging) if key.split("/", 1)[1].startswith(kind)]

    def ends(self, status, coordinator, workers):
        assert coordinator.status == status, coordinator.log.read_text()
        assert [worker.status for worker in workers] == [0] * len(workers)
        # Only a write that the store left unanswered for seconds may come after the cleaning.
        late = [event["location"] for process in self.processes for event in process.events("a cancelled write")]
        assert [key for key in self.staged() if f"s3://{self.staging}/{key}" not in late] == []
        return coordinator.report

    def answers(self, coordinator, *workers):
        """The run ends as the embedded one did, and leaves nothing. Returns its metrics."""
        report = self.ends(1, coordinator, workers)
        assert {field: report[field] for field in ANSWER} == {field: self.embedded[field] for field in ANSWER}
        return report["metrics"]

    def fails(self, kind, coordinator, *workers):
        """Returns the error's message."""
        report = self.ends(2, coordinator, workers)
        assert "verdict" not in report and report["error"]["class"] == kind
        return report["error"]["message"]

    def channel(self):
        return grpc.insecure_channel(self.address, options=[("grpc.enable_http_proxy", 0)])


@pytest.fixture
def cluster(binary, minio, bucket, embedded, proxy, tmp_path):
    cluster = Cluster(binary, minio, bucket, embedded, proxy, tmp_path)
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()
        print(process.log, process.log.read_text(), sep="\n")
    for hold in cluster.holds:
        hold.release(Fault.CUT)
    for port in cluster.ports:
        port.close()


def requests(process, method, name):
    return [request for request in process.proxy.requests if request.method == method and name in request.target]


def await_journal(coordinator):
    """Until all that it has accepted is written."""
    written = lambda: sum(event["outcomes"] for event in coordinator.events("wrote the journal"))
    until(lambda: written() == len(coordinator.events("accepted")))


def test_workers_that_start_first_share_the_run(cluster):
    workers = [cluster.worker(), cluster.worker()]
    for worker in workers:
        worker.await_event("starting")
    coordinator, begin = cluster.gated()
    begin(*workers)
    assert cluster.answers(coordinator, *workers)["attempts_dropped"] == 0
    assert list(dict.fromkeys(event["stage"] for event in coordinator.events("accepted"))) == STAGES
    assert all(requests(worker, "PUT", "/records-") for worker in workers)
    assert not requests(coordinator, "GET", "/records-")


@pytest.mark.parametrize("stage", STAGES)
def test_a_worker_is_killed(cluster, stage):
    coordinator, victim, hold = cluster.stopped_in(stage)
    victim.kill()
    coordinator.await_event("lost an attempt")
    hold.release()
    assert cluster.answers(coordinator, cluster.worker())["attempts_dropped"] > 0
    assert coordinator.events("lost an attempt", stage=stage)


def test_a_worker_freezes_and_comes_back(cluster):
    coordinator, sleeper, hold = cluster.stopped_in("Match", lease="10s")
    sleeper.freeze()
    hold.release()
    coordinator.await_event("lost an attempt")
    other = cluster.worker(rule=(hold := cluster.hold(coordinator, "Compare(0)")))
    hold.await_request()
    sleeper.send_signal(signal.SIGCONT)
    sleeper.await_event("joined the run", 2)
    hold.release()
    assert cluster.answers(coordinator, sleeper, other)["attempts_dropped"] > 0
    assert len(coordinator.events("accepted", stage="Match")) == 4


def test_all_workers_are_replaced(cluster):
    coordinator, begin = cluster.gated()
    hold = cluster.hold(coordinator, "Compare(0)")
    killed, evicted = cluster.worker(rule=hold), cluster.worker(rule=hold)
    begin(killed, evicted)
    hold.await_request()
    killed.kill()
    evicted.terminate()
    coordinator.await_event("lost a worker", 2)
    assert (evicted.status, len(coordinator.events("lost a worker", died=False))) == (143, 1)
    heir = cluster.worker()
    assert cluster.answers(coordinator, heir)["attempts_dropped"] > 0
    assert requests(heir, "GET", "/cells-") and not requests(heir, "PUT", "/records-")


def test_a_worker_is_cut_off_from_storage(cluster):
    coordinator, begin = cluster.gated("--option", "retry_timeout=100ms", "--staging-option", "retry_timeout=100ms")
    cut_off, other = cluster.worker(rule=lambda _: Fault.CUT), cluster.worker()
    begin(cut_off, other)
    assert cluster.answers(coordinator, cut_off, other)["attempts_dropped"] > 0
    failed = cut_off.events("joined the run")[0]["worker"]
    assert coordinator.events("a task failed", worker=failed) and not coordinator.events("accepted", worker=failed)


def test_a_straggler_is_raced(cluster):
    coordinator = cluster.coordinator(lease="10s")
    slow = cluster.worker(rule=(hold := cluster.hold(coordinator, "Match", only_first=True)))
    hold.await_request()
    assert cluster.answers(coordinator, slow, cluster.worker())["attempts_dropped"] > 0
    assert coordinator.events("racing a straggler") and not coordinator.events("lost an attempt")


def test_a_task_that_keeps_killing_its_worker_is_named(cluster):
    coordinator, poison = cluster.coordinator(), "target/part-20.parquet"

    for deaths in range(1, 5):
        cluster.holds.append(hold := Hold(lambda request: request.target.endswith(poison)))
        victim = cluster.worker(rule=hold)
        hold.await_request()
        victim.kill()
        coordinator.await_event("lost a worker", deaths)
    first, last = re.findall(r"target/part-\d+\.parquet", cluster.fails("resources", coordinator))
    assert first <= poison <= last


def test_the_store_answers_503_and_cuts_connections(cluster):
    faults = itertools.cycle(Fault)
    rule = lambda request: next(faults) if request.number % 7 == 3 else None
    coordinator = cluster.coordinator("--run-id", "nightly", rule=rule)
    worker = cluster.worker(rule=rule)
    cluster.answers(coordinator, worker)
    assert set(coordinator.proxy.fired) == set(worker.proxy.fired) == set(Fault)


def test_a_manifest_has_each_row_once_although_a_task_ran_twice(cluster, diff, minio, tmp_path):
    coordinator = cluster.coordinator("--manifest", tmp_path / "cluster.parquet")

    def freeze(request):
        if request.method == "PUT" and "/manifest-" in request.target:
            victim.freeze()

    victim = cluster.worker(rule=freeze)
    until(lambda: cluster.staged("manifest-"))
    victim.kill()
    coordinator.await_event("lost an attempt")
    cluster.answers(coordinator, cluster.worker())
    diff(*cluster.tables, "--manifest", "embedded.parquet", env=minio.env())
    ours, theirs = (pq.read_table(tmp_path / f"{name}.parquet").to_pylist() for name in ("cluster", "embedded"))
    assert len(ours) == 391 and sorted(ours, key=str) == sorted(theirs, key=str)


def test_fail_fast_stops_the_workers(cluster):
    coordinator = cluster.coordinator("--fail-fast")
    hold = cluster.hold(coordinator, "Match", only_first=True)
    report = cluster.ends(1, coordinator, [cluster.worker(rule=hold)])
    assert (report["verdict"], report["complete"]) == ("different", False)
    assert report["metrics"]["attempts_dropped"] > 0 and len(coordinator.events("accepted", stage="Match")) == 1
    assert 0 < report["rows"]["changed"] < cluster.embedded["rows"]["changed"]


@pytest.mark.parametrize(
    ("ending", "status", "stage"), [(signal.SIGKILL, -9, "Match"), (signal.SIGTERM, 143, "Compare(1)")]
)
def test_a_restarted_coordinator_does_no_work_again(cluster, ending, status, stage):
    first, worker, hold = cluster.stopped_in(stage, "--run-id", "nightly")
    await_journal(first)
    first.send_signal(ending)
    assert (first.status, first.output.read_text()) == (status, "")
    worker.await_event("lost the coordinator")
    hold.release(Fault.CUT)
    scanned = requests(worker, "PUT", "/records-")
    assert len(cluster.staged("records-")) == len(scanned) > 0
    second = cluster.coordinator("--run-id", "nightly")
    cluster.answers(second, worker)
    assert second.events("resuming", outcomes=len(first.events("accepted")))
    assert second.events("leased")[0]["stage"] == stage
    assert requests(worker, "PUT", "/records-") == scanned


@pytest.mark.parametrize("change", ["input", "option"])
def test_a_run_whose_inputs_or_options_have_changed_starts_again(cluster, minio, change):
    old = "target/part-00.parquet"
    bucket = minio.bucket(TABLES | ({old: TABLES["source/part-00.parquet"]} if change == "input" else {}))
    cluster.tables = tables_in(bucket)
    options = ["--normalize", "amount=round:0"] if change == "option" else []
    first, worker, hold = cluster.stopped_in("Sample", "--run-id", "nightly", *options)
    first.terminate()
    assert first.status == 143
    hold.release(Fault.CUT)
    minio.client().put_object(Bucket=bucket, Key=old, Body=TABLES[old])
    second = cluster.coordinator("--run-id", "nightly")
    cluster.answers(second, worker)
    assert second.events("the inputs or the options have changed") and second.events("leased", stage="Scan")


def test_a_second_coordinator_takes_the_run_over(cluster):
    first, stranded, hold = cluster.stopped_in("Match", "--run-id", "nightly")
    await_journal(first)
    cluster.address = cluster.new_address()
    staged = cluster.staged()
    assert cluster.coordinator("--run-id", "nightly", "--ignore", "mistyped").status == 2
    assert cluster.staged() == staged

    second = cluster.coordinator("--run-id", "nightly")
    second.await_event("wrote the journal")
    hold.release()
    assert (first.status, first.output.read_text()) == (2, "")
    assert first.events("another coordinator has this --run-id")
    stranded.await_event("lost the coordinator")
    cluster.answers(second, cluster.worker())
    assert not second.events("leased", stage="Scan")


@pytest.mark.parametrize(("ending", "options"), [(signal.SIGTERM, []), (signal.SIGINT, ["--run-id", "nightly"])])
def test_cancelling_stops_the_workers_and_removes_the_staging(cluster, ending, options):
    coordinator, worker, _ = cluster.stopped_in("Match", *options)
    assert cluster.staged("records-")
    coordinator.send_signal(ending)
    cluster.fails("cancelled", coordinator, worker)


@pytest.mark.parametrize("stage", ["Scan", "Fetch(0)"])
def test_an_overwritten_input_gives_no_verdict(cluster, minio, stage):
    bucket, key = minio.bucket(TABLES), "target/part-03.parquet"
    cluster.tables = tables_in(bucket)
    coordinator, worker, hold = cluster.stopped_in(stage)
    minio.client().put_object(Bucket=bucket, Key=key, Body=TABLES["source/part-03.parquet"])
    hold.release()
    assert key in cluster.fails("input_changed", coordinator, worker)


@pytest.mark.parametrize(("kind", "stage"), [("records-", "Match"), ("cells-", "Compare(0)")])
def test_a_corrupted_staged_object_gives_no_verdict(cluster, minio, kind, stage):
    coordinator, worker, hold = cluster.stopped_in(stage)
    key = cluster.staged(kind)[0]
    body = bytearray(minio.read(cluster.staging, key))
    body[len(body) // 2] ^= 1
    minio.client().put_object(Bucket=cluster.staging, Key=key, Body=bytes(body))
    hold.release()
    assert f"{key.split('/')[1]} is corrupt" in cluster.fails("internal", coordinator, worker)


def test_no_workers_by_the_deadline(cluster):
    coordinator, begin = cluster.gated("--worker-timeout", "3s")
    begin(victim := cluster.worker(rule=(hold := cluster.hold(coordinator, "Match"))))
    hold.await_request()
    assert cluster.staged("records-")
    victim.kill()
    assert "no worker" in cluster.fails("transient", coordinator)


def test_no_worker_ever_comes(cluster):
    assert "no worker" in cluster.fails("transient", cluster.coordinator("--worker-timeout", "300ms"))


def test_no_coordinator_by_the_deadline(cluster):
    worker = cluster.worker("--connect-timeout", "300ms")
    assert worker.status == 2 and worker.events(f"no coordinator at http://{cluster.address}")


def test_a_wrong_token_or_version_is_refused(cluster, binary, build, tmp_path):
    other = tmp_path / "other-build"
    other.write_bytes(Path(binary).read_bytes().replace(build, build[:-16] + b"0" * 16))
    other.chmod(0o700)
    coordinator = cluster.coordinator()
    for token in TOKEN + "x", "":
        worker = cluster.worker(env={"SHARDIFF_TOKEN": token})
        assert worker.status == 2 and "the token is wrong" in worker.log.read_text()
    worker = cluster.worker(binary=other)
    assert worker.status == 2 and f"the coordinator is version {build.decode()}" in worker.log.read_text()
    other.unlink()

    def put(token):
        call = channel.stream_stream("/arrow.flight.protocol.FlightService/DoPut")
        return call(iter([b""]), metadata=[("authorization", f"Bearer {token}")], timeout=PATIENCE).code()

    with cluster.channel() as channel:
        assert (put("wrong"), put(TOKEN)) == (grpc.StatusCode.UNAUTHENTICATED, grpc.StatusCode.INVALID_ARGUMENT)
    assert not coordinator.events("a worker joined")
    cluster.answers(coordinator, cluster.worker())


def test_more_connections_than_the_soft_limit_on_open_files(cluster, binary, tmp_path):
    limited = tmp_path / "limited"
    limited.write_text(f'#!/bin/sh\nulimit -Sn 200 && exec "{binary}" "$@"\n')
    limited.chmod(0o700)
    coordinator = cluster.coordinator(binary=limited)
    coordinator.await_event("listening")
    host, port = cluster.address.split(":")
    with contextlib.ExitStack() as idle:
        for _ in range(250):
            # The server speaks first, once it has accepted.
            assert idle.enter_context(socket.create_connection((host, port), PATIENCE)).recv(1)
        cluster.answers(coordinator, cluster.worker())


def test_workers_need_a_web_urls_query_in_their_own_variable(cluster, minio, bucket):
    where = {"Bucket": bucket, "Key": "source/part-00.parquet"}
    url = minio.client().generate_presigned_url("get_object", where)
    cluster.tables = [url, f"s3://{bucket}/{where['Key']}", "--key", "id"]
    error = cluster.ends(2, cluster.coordinator(), [cluster.worker()])["error"]
    assert error["class"] == "bad_input" and "not sent to workers" in error["message"]
    assert "SHARDIFF_SOURCE_URL_QUERY" in cluster.processes[0].log.read_text()
    env = {"SHARDIFF_SOURCE_URL_QUERY": url.split("?")[1]}
    assert cluster.ends(0, cluster.coordinator(), [cluster.worker(env=env)])["rows"]["match"] == ROWS // FILES
    assert not any(url.rpartition("=")[2] in process.log.read_text() for process in cluster.processes)


def test_tls(cluster, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "stranger.pem")
    issued = authority.issue_cert("127.0.0.1")
    issued.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
    issued.private_key_pem.write_to_path(tmp_path / "key.pem")
    coordinator = cluster.coordinator("--tls-cert", tmp_path / "cert.pem", "--tls-key", tmp_path / "key.pem")
    coordinator.await_event("listening")
    doubter = cluster.worker("--tls-ca", tmp_path / "stranger.pem", scheme="https")
    assert doubter.status == 2 and "certificate" in doubter.log.read_text()
    assert cluster.worker("--connect-timeout", "300ms").status == 2
    assert not coordinator.events("a worker joined")
    cluster.answers(coordinator, cluster.worker("--tls-ca", tmp_path / "ca.pem", scheme="https"))


def test_health_and_metrics(cluster):
    addresses = [cluster.new_address(), cluster.new_address()]
    coordinator = cluster.coordinator("--metrics-listen", addresses[0])
    worker = cluster.worker("--metrics-listen", addresses[1], rule=(hold := cluster.hold(coordinator, "Context")))
    hold.await_request()
    with cluster.channel() as channel:
        # It needs no token. Field 1 is the status, and 1 is SERVING.
        assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=PATIENCE) == b"\x08\x01"
    for address in addresses:
        with urllib.request.urlopen(f"http://{address}/metrics") as page:
            metrics = dict(line.split() for line in page.read().decode().splitlines() if not line.startswith("#"))
        for name in "rows_compared_total", "value_diverged_total":
            assert int(metrics[name]) == cluster.embedded["metrics"][name] > 0
        assert int(metrics["peak_index_bytes"]) > 0
    hold.release()
    cluster.answers(coordinator, worker)


def test_three_accounts_and_no_secret_in_a_task_journal_log_or_report(cluster, build, minio, other_minio, azurite):
    source = other_minio.bucket({name: body for name, body in TABLES.items() if name.startswith("source")})
    target = azurite.container({name: body for name, body in TABLES.items() if name.startswith("target")})
    cluster.tables = [f"s3://{source}/source", f"az://{target.container_name}/target", "--key", "id"]
    # The coordinator has its secrets as options, and the worker has only its secrets.
    options = ["--source-option", f"endpoint={other_minio.url}", "--target-option", f"endpoint={azurite.url}"]
    options += ["--source-option", f"access_key_id={other_minio.key}"]
    options += ["--source-option", f"secret_access_key={other_minio.secret}"]
    options += ["--target-option", f"account_name={azurite.account}", "--target-option", f"account_key={azurite.key}"]
    options += ["--staging-option", f"access_key_id={minio.key}"]
    options += ["--staging-option", f"secret_access_key={minio.secret}"]
    env = {"SHARDIFF_SOURCE_ACCESS_KEY_ID": other_minio.key, "SHARDIFF_SOURCE_SECRET_ACCESS_KEY": other_minio.secret}
    env |= {"SHARDIFF_TARGET_ACCOUNT_KEY": azurite.key}
    coordinator = cluster.coordinator(*options, "--run-id", "nightly", "--log-level", "trace")
    coordinator.await_event("listening")

    # A hello and a pull bring the welcome, the job and a task.
    said = queue.Queue()
    for message in b"\x0a" + bytes([len(build)]) + build, b"\x12\x00":
        said.put(message)
    with cluster.channel() as channel:
        work = channel.stream_stream("/shardiff.Coordinator/Work")
        orders = work(iter(said.get, None), metadata=[("authorization", f"Bearer {TOKEN}")], timeout=PATIENCE)
        seen = list(itertools.islice(orders, 3))
        said.put(None)
    assert other_minio.url.encode() in seen[1] and b".parquet" in seen[2]

    worker = cluster.worker("--log-level", "trace", env=env, rule=(hold := cluster.hold(coordinator, "Compare(1)")))
    hold.await_request()
    await_journal(coordinator)
    seen += [minio.read(cluster.staging, key) for key in cluster.staged("journal/")]
    assert len(seen) > 4
    hold.release()
    cluster.answers(coordinator, worker)
    seen += [file.read_bytes() for file in (coordinator.log, coordinator.output, worker.log)]
    for secret in TOKEN, minio.key, minio.secret, other_minio.key, other_minio.secret, azurite.key:
        assert not any(secret.encode() in text for text in seen)
