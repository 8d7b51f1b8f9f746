"""How a REST catalog is reached, and the credentials that it gives for a table's files."""

import io
import json
import time
from urllib.parse import quote

import fastavro
import lake_catalog
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from lake_deletes import IcebergDeletes, local
from lake_hudi import Hudi, updates
from mocks import fails, refusal, store, web
from processes import Process, reserve_port
from test_lakehouse import new_iceberg, plain, row

NAMED = ["rows.parquet", "-k", "id", "--source-format=iceberg", "--source-option=warehouse=main", "--source-table"]
SIGNED_IN = {"SHARDIFF_SOURCE_CATALOG_CREDENTIAL": f"{lake_catalog.CLIENT}:{lake_catalog.SECRET}"}


def metadata_of(table):
    return json.loads(table.metadata.model_dump_json())


@pytest.fixture
def local_table(tmp_path):
    pq.write_table(plain(range(5)), tmp_path / "rows.parquet")
    table = new_iceberg(tmp_path, plain([0]).schema)
    table.append(plain(range(5)))
    return metadata_of(table)


def test_a_catalog_may_name_another_address(local_table, diff):
    with lake_catalog.run_catalog({}) as front, lake_catalog.run_catalog({"shop.orders": local_table}) as real:
        front.overrides["uri"] = real.url + "/"
        assert diff(front.url, *NAMED, "shop.orders", env=SIGNED_IN)["verdict"] == "same"
        front.overrides["uri"] = real.url.replace("//", "//me:hush@")
        done = diff(front.url, *NAMED, "shop.orders", env=SIGNED_IN)
        fails(done, "bad_input", "it has moved to", "cannot hold a credential")
        assert "hush" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("service", "prefix"),
    [("glue", "catalogs/123456789012"), ("s3tables", quote("arn:aws:s3tables:eu-west-1:1:bucket/b", safe=""))],
)
def test_requests_are_signed_as_botocore_signs_them(service, prefix, local_table, diff):
    def admits(request):
        names = request.headers.get("Authorization", "").partition("SignedHeaders=")[2].split(",")[0].split(";")
        if "x-amz-security-token" not in names:
            return False
        again = AWSRequest(
            "GET", f"http://{request.headers['Host']}{request.path}", {it: request.headers[it] for it in names}
        )
        again.context["timestamp"] = request.headers["X-Amz-Date"]
        signer = SigV4Auth(Credentials("id", "hush", "session"), service, "eu-west-1")
        signature = signer.signature(signer.string_to_sign(again, signer.canonical_request(again)), again)
        return request.headers["Authorization"].endswith(f"Signature={signature}")

    name, option = "lädt.a+b.größe 50%", f"--source-option=catalog_sigv4={service}"
    keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "hush", "AWS_SESSION_TOKEN": "session"}
    with lake_catalog.run_catalog({name: local_table}) as catalog:
        catalog.admits, catalog.overrides = admits, {"prefix": prefix}
        fails(diff(catalog.url, *NAMED, name, option, env=keys), "bad_input", "region=REGION")
        keys["AWS_REGION"] = "eu-west-1"
        assert diff(catalog.url, *NAMED, name, option, env=keys)["verdict"] == "same"
        fails(diff(catalog.url, *NAMED, name[:-1], option, env=keys), "bad_input", f"did you mean {name}?")
        wrong = keys | {"AWS_SECRET_ACCESS_KEY": "other"}
        fails(diff(catalog.url, *NAMED, name, option, env=wrong), "bad_input", "denied", "AWS credentials")
        fails(diff(catalog.url, *NAMED, name, option, env=keys | SIGNED_IN), "bad_input", "cannot go with")


class Vending:
    """A table in MinIO, and a catalog that gives out new keys to it, from MinIO's STS."""

    def __init__(self, minio, front, catalog, folder):
        self.minio, self.front, self.catalog, self.bucket = minio, front, catalog, minio.bucket()
        self.table = new_iceberg(folder, plain([0]).schema, f"s3://{self.bucket}", minio.env())
        for start in range(0, 30, 10):
            self.table.append(plain(range(start, start + 10)))
        pq.write_table(plain(range(1, 31)), folder / "rows.parquet")
        catalog.tables, catalog.vend = {"shop.orders": metadata_of(self.table)}, self.vend
        self.tables = [catalog.url, folder / "rows.parquet", *NAMED[1:], "shop.orders"]
        self.given, self.seconds = [], 900

    def vend(self):
        files = f"arn:aws:s3:::{self.bucket}/shop/orders/*"
        policy = {
            "Version": "2012-10-17",
            "Statement": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": files}],
        }
        role = {"RoleArn": "arn:aws:iam::123456789012:role/reader", "RoleSessionName": "reader"}
        keys = self.minio.client("sts").assume_role(**role, Policy=json.dumps(policy))["Credentials"]
        self.given.append([keys["AccessKeyId"], keys["SecretAccessKey"], keys["SessionToken"]])
        config = dict(
            zip(["s3.access-key-id", "s3.secret-access-key", "s3.session-token"], self.given[-1], strict=True)
        )
        config["s3.session-token-expires-at-ms"] = str(int((time.time() + self.seconds) * 1000))
        return {
            "config": {"s3.endpoint": self.front.url, "client.region": "us-east-1"},
            "storage-credentials": [
                {"prefix": "s3", "config": {"s3.access-key-id": "wrong", "s3.secret-access-key": "wrong"}},
                {"prefix": self.table.location(), "config": config},
            ],
        }

    def used(self):
        """The keys that the files were read with."""
        return {it.headers["authorization"].split("Credential=")[1].split("/")[0] for it in self.front.requests}

    def check(self, report, *texts):
        assert [report["rows"][status] for status in ("match", "missing", "extra")] == [29, 1, 1]
        assert not any(
            secret in text for keys in self.given for secret in keys for text in (json.dumps(report), *texts)
        )


@pytest.fixture
def vending(minio, proxy, tmp_path):
    with lake_catalog.run_catalog({}) as catalog:
        yield Vending(minio, proxy(minio.port), catalog, tmp_path)


def test_vended_credentials_come_before_our_own(vending, diff, other_minio):
    done = diff(*vending.tables, env=SIGNED_IN | other_minio.env())
    vending.check(done.report, done.stderr)
    assert done["metrics"]["bytes_read"] > 0 and vending.used() <= {keys[0] for keys in vending.given}


def test_a_sides_own_endpoint_comes_before_the_catalogs(vending, diff, minio):
    vending.check(diff(*vending.tables, f"--source-option=endpoint={minio.url}", env=SIGNED_IN).report)
    assert vending.front.requests == []


def test_our_own_credentials_serve_if_none_are_wanted_or_given(vending, diff, minio):
    env = SIGNED_IN | minio.env()
    vending.check(diff(*vending.tables, "--source-option=catalog_vending=false", env=env).report)
    assert vending.given == []
    fails(diff(*vending.tables, "--source-option=catalog_vending=never", env=env), "bad_input", "true or false")
    vending.catalog.vend = lambda: None
    vending.check(diff(*vending.tables, env=env).report)


def test_vended_credentials_are_renewed(vending, diff):
    def wait_at_first(request):
        if request.number == vending.front.requests[0].number:
            vending.seconds = 900
            time.sleep(1.2)

    vending.seconds, vending.front.rule = 1, wait_at_first
    vending.check(diff(*vending.tables, env=SIGNED_IN).report)
    assert vending.given[0][0] in vending.front.requests[0].headers["authorization"]
    assert not any(vending.given[0][0] in later.headers["authorization"] for later in vending.front.requests[1:])


def test_a_suite_reads_every_page_of_a_namespace(vending, shardiff, tmp_path):
    names = [*"abcd", "größe"]
    vending.catalog.tables = dict.fromkeys([f"shop.eu.{name}" for name in names], metadata_of(vending.table))
    (tmp_path / "new").mkdir()
    for name in names:
        pq.write_table(plain(range(30 + (name == "größe"))), tmp_path / f"new/{name}.parquet")
    options = [*NAMED[1:-1], "--source-namespace=shop.eu", "--json=-"]
    done = shardiff("suite", vending.catalog.url, "new", *options, env=SIGNED_IN)
    assert (done.status, vending.catalog.pages) == (1, 3), done.stderr
    verdicts = {name: table["verdict"] for name, table in json.loads(done.stdout)["tables"].items()}
    assert verdicts == dict.fromkeys("abcd", "same") | {"größe": "different"}


@pytest.fixture
def cluster(binary, minio, proxy, tmp_path):
    """cluster(arguments, coordinator's variables, worker's) runs the two. It returns the report, and all that they
    logged or staged."""

    def run(arguments, env, worker_env):
        folder, staged = tmp_path / f"cluster{len(list(tmp_path.glob('cluster*')))}", {}
        folder.mkdir()
        bucket, front = minio.bucket(), proxy(minio.port)

        def look(request):
            if not staged and (request.method == "DELETE" or "delete" in request.target):
                staged.update({key: minio.read(bucket, key).decode("latin-1") for key in minio.keys(bucket)})

        front.rule, staging = look, minio.env("staging", front.url)
        with reserve_port() as port:
            address = f"127.0.0.1:{port.getsockname()[1]}"
            command = [binary, "coordinator", *arguments, "--listen", address, "--staging", f"s3://{bucket}"]
            coordinator = Process(
                [*command, "--run-id=r", "--json=-", "--log-level=debug"], env | staging, folder / "c"
            )
            command = [binary, "worker", "--coordinator", f"http://{address}", "--log-level=debug"]
            worker = Process(command, worker_env | staging, folder / "w")
            try:
                assert worker.status == 0
                return coordinator.report, [coordinator.log.read_text(), worker.log.read_text(), *staged.values()]
            finally:
                coordinator.kill()
                worker.kill()

    return run


def test_a_worker_asks_the_catalog_itself(vending, cluster):
    report, texts = cluster(vending.tables, SIGNED_IN, SIGNED_IN)
    vending.check(report, *texts)
    assert len(texts) > 2 and len(vending.used()) > 1
    report, _ = cluster(vending.tables, SIGNED_IN, {})
    assert (report["error"]["class"], report["error"]["retryable"]) == ("bad_input", False)
    assert "every worker asks the catalog" in report["error"]["hint"]


@pytest.mark.parametrize("changed", ["data", "deletes", "hudi"])
def test_a_worker_in_another_account_is_caught(changed, cluster, minio, other_minio, tmp_path):
    """The other account has a copy of the table in which one file differs. Only the metadata names Iceberg's files."""
    if changed == "hudi":
        table, name = Hudi(tmp_path / "shop", 6), "shop"
        table.commit("10", victim := table.log("10", updates("10", [row(1, 1, "cpp-arrow")])))
    else:
        new_iceberg(tmp_path, plain([0]).schema).append(plain([1, 2]))
        table = IcebergDeletes(tmp_path / "shop/orders")
        file = {"data": table.data_files()[0], "deletes": table.equality({("id", 1): [2]}, {})}
        name, victim = table.commit([file["deletes"]]).relative_to(tmp_path), local(file[changed]["file_path"])
    files = {str(it.relative_to(tmp_path)): it.read_bytes() for it in (tmp_path / "shop").rglob("*") if it.is_file()}
    bucket, victim = minio.bucket(files), str(victim.relative_to(tmp_path))
    other_minio.client().create_bucket(Bucket=bucket)
    for key, body in (files | {victim: files[victim].replace(b"cpp-arrow", b"cpp-other")}).items():
        other_minio.client().put_object(Bucket=bucket, Key=key, Body=body)
    pq.write_table(pa.Table.from_pylist([row(1, 1) | {"city": "Oslo"}]), tmp_path / "rows.parquet")
    report, _ = cluster([f"s3://{bucket}/{name}", tmp_path / "rows.parquet"], minio.env(), other_minio.env())
    assert report["error"]["class"] == "input_changed" and victim in report["error"]["message"]


@pytest.mark.parametrize(
    ("root", "config", "option", "proof"),
    [
        ("gs://b", {"gcs.oauth2.token": "lent"}, "endpoint={url}", "Bearer lent"),
        (
            "abfss://b@a.dfs.core.windows.net",
            {"adls.sas-token.a.dfs.core.windows.net": "sig=lent"},
            "endpoint={url}/a",
            "sig=lent",
        ),
    ],
    ids=["google", "azure"],
)
def test_the_other_clouds_tokens(root, config, option, proof, local_table, diff, tmp_path):
    """The table has one empty manifest list, since the files of a real one would name their local folder."""
    table = IcebergDeletes(tmp_path / "shop/orders")
    schema, _, header = table.manifests()
    fastavro.writer(empty := io.BytesIO(), schema, [], metadata=header)
    local_table["snapshots"][0] |= {"manifest-list": f"{root}/t/list.avro", "summary": {}}
    files = store(dict.fromkeys(["b/t/list.avro", "a/b/t/list.avro"], empty.getvalue()))

    def answer(request):
        return files(request) if proof in f"{request.path} {request.headers['Authorization']}" else refusal(403, "No")

    with (
        lake_catalog.run_catalog({"shop.orders": local_table | {"location": f"{root}/t"}}) as catalog,
        web(answer) as url,
    ):
        catalog.vend = lambda: {"config": config}
        own = {"GOOGLE_BEARER_TOKEN": "own", "AZURE_STORAGE_SAS_KEY": "sig=own"}
        done = diff(
            catalog.url, *NAMED, "shop.orders", f"--source-option={option.format(url=url)}", env=SIGNED_IN | own
        )
        assert done["rows"]["extra"] == 5
