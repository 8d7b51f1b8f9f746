"""Tables, staging and outputs in MinIO and Azurite, and tables on web servers."""

import datetime
import io
import json
import random
import re
import time
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import trustme
from azure.storage.blob import generate_container_sas
from mocks import DATED, fails, mock_account, page, ranged, refusal, store, web
from proxy import Fault, Refusal

ROWS = 20_000
COUNTS = {"source": ROWS, "target": ROWS, "match": ROWS - 2, "changed": 1, "missing": 1, "extra": 1, "tolerated": 0}


def parquet(ids):
    file = io.BytesIO()
    pq.write_table(pa.table({"id": ids, "name": [f"n{n}" for n in ids]}), file, row_group_size=3_000)
    return file.getvalue()


SOURCE = parquet(range(ROWS))
TARGET = ("id,name\n" + "".join(f"{n},{'other' if n == 7 else f'n{n}'}\n" for n in range(ROWS, 0, -1))).encode()
FILES = {"source.parquet": SOURCE, "target.csv": TARGET}


@pytest.fixture(scope="module")
def bucket(minio):
    return minio.bucket(FILES)


@pytest.fixture
def pair(bucket):
    return [f"s3://{bucket}/source.parquet", f"s3://{bucket}/target.csv", "--key", "id"]


@pytest.fixture
def target(tmp_path):
    (tmp_path / "target.csv").write_bytes(TARGET)
    return ["target.csv", "--key", "id"]


@pytest.fixture
def authority(tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return authority


@pytest.mark.parametrize("table", ["t", "t/", "t/part=*/*.parquet", "t/**/*.parquet", "t/part=[ab]*"])
def test_s3_folders_and_globs(minio, diff, target, table):
    parts = {"t/part=a/[1] ü+%20.parquet": parquet(range(5)), "t/part=b%2Fc/2.parquet": parquet(range(5, ROWS))}
    markers = dict.fromkeys(["t/_SUCCESS", "t/part=empty/", "t/part=a_$folder$"], b"")
    bucket = minio.bucket(parts | markers | {"t2/other.parquet": SOURCE})
    assert diff(f"s3a://{bucket}/{table}", *target, "--ignore", "part", env=minio.env())["rows"] == COUNTS


def test_three_accounts_and_no_secret_in_any_output(minio, other_minio, azurite, bucket, shardiff):
    other, container = other_minio.bucket(FILES), azurite.container()
    env = minio.env() | {"AWS_SESSION_TOKEN": "not-for-the-others"} | minio.env("source") | azurite.env("staging")
    settings = {"access_key_id": other_minio.key, "secret_access_key": other_minio.secret, "endpoint": other_minio.url}
    options = [f"--target-option={key}={value}" for key, value in settings.items()]
    outputs = {"json": "r.json", "html": "r.html", "manifest": "r.parquet"}
    options += [f"--{kind}=az://{container.container_name}/{name}" for kind, name in outputs.items()]
    options += [f"--staging=az://{container.container_name}/staging", "--log-level=trace", "--key=id"]
    run = shardiff("diff", f"s3://{bucket}/source.parquet", f"s3://{other}/target.csv", *options, env=env)
    assert run.status == 1, run.stderr
    written = {name: container.download_blob(name).readall() for name in container.list_blob_names()}
    assert sorted(written) == sorted(outputs.values())
    assert json.loads(written["r.json"])["rows"] == COUNTS
    assert pq.read_table(io.BytesIO(written["r.parquet"])).num_rows == 3
    shown = b"".join(written.values()) + (run.stdout + run.stderr).encode()
    for secret in minio.key, minio.secret, other_minio.key, other_minio.secret, azurite.key:
        assert secret.encode() not in shown


def test_azure_by_key_connection_string_and_sas(azurite, diff, target):
    name = azurite.container({"t/a b.parquet": SOURCE}).container_name
    expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(hours=1)
    sas = generate_container_sas(azurite.account, name, azurite.key, permission="rl", expiry=expiry)
    for url, env in [
        (f"az://{name}/t", azurite.env()),
        (f"az://{name}/t/*.parquet", {"AZURE_STORAGE_CONNECTION_STRING": azurite.connection_string}),
        (
            f"abfss://{name}@{azurite.account}.dfs.core.windows.net/t/a b.parquet",
            {"SHARDIFF_SOURCE_SAS_TOKEN": sas, "SHARDIFF_SOURCE_ENDPOINT": azurite.url},
        ),
    ]:
        assert diff(url, *target, env=env)["rows"] == COUNTS


def test_gcs_requests_carry_the_token_and_the_etag(diff, target):
    def answer(request):
        if request.headers["Authorization"] != "Bearer hush" or request.headers.get("If-Match", '"1"') != '"1"':
            return 403, {}, b""
        if "list-type" in request.path:
            return 200, {}, b"<ListBucketResult></ListBucketResult>"
        if request.command == "HEAD":
            return 200, DATED | {"ETag": '"1"', "Content-Length": len(SOURCE)}, b""
        status, headers, body = ranged(request, SOURCE, request.headers["If-Match"])
        return status, headers | DATED, body

    with web(answer) as url:
        env = {"SHARDIFF_SOURCE_BEARER_TOKEN": "hush", "SHARDIFF_SOURCE_ENDPOINT": url}
        assert diff("gs://bucket/t.parquet", *target, env=env)["rows"] == COUNTS


@pytest.mark.parametrize("fault", [None, Fault.LOSE_ANSWER])
def test_the_gcs_client_lists_stages_and_uploads(minio, large, diff, proxy, fault, tmp_path):
    """MinIO speaks the same XML, but takes no bearer token: so the bucket is open to all."""
    bucket, front = minio.bucket({"t/large.parquet": tmp_path / "large.parquet"}), proxy(minio.port)
    resources = [f"arn:aws:s3:::{bucket}", f"arn:aws:s3:::{bucket}/*"]
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": resources}
    minio.client().put_bucket_policy(
        Bucket=bucket, Policy=json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    )
    front.rule = once_each(fault)
    env = {"GOOGLE_BEARER_TOKEN": "unused", "GOOGLE_SKIP_SIGNATURE": "true", "GOOGLE_BASE_URL": front.url}
    options = ["--key=id", f"--staging=gs://{bucket}/staging", f"--manifest=gs://{bucket}/m.parquet"]
    assert diff(f"gs://{bucket}/t", "empty.parquet", *options, env=env)["rows"]["missing"] == 2_000
    assert any(request.method == "POST" and "uploadId" in request.target for request in front.requests)
    assert minio.keys(bucket) == ["m.parquet", "t/large.parquet"]
    assert noise_in(minio.read(bucket, "m.parquet")) == large


def test_gcs_serves_no_ranges_of_an_object_that_it_decompresses(diff, target):
    def answer(request):
        if "list-type" in request.path:
            return 200, {}, page([])
        return 200, {"Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT", "ETag": '"1"'}, TARGET

    with web(answer) as url:
        env = {"SHARDIFF_SOURCE_BEARER_TOKEN": "hush", "SHARDIFF_SOURCE_ENDPOINT": url}
        fails(diff("gs://bucket/t.csv", *target, env=env), "bad_input", "gs://bucket/t.csv", "Content-Encoding")


@pytest.mark.parametrize("scheme", ["s3", "gs"])
@pytest.mark.parametrize(
    ("second", "kind", "text"),
    [
        (page(["t/b.csv"]), None, None),
        (page(["t/b.csv"], "<NextMarker>t/b.csv</NextMarker>"), "bad_input", "ListObjectsV2"),
        (b"<Error><Code>InternalError</Code></Error>", "transient", "InternalError"),
        (b"<html><body>Sign in</body></html>", "bad_input", "endpoint"),
        (b"", "transient", "empty"),
    ],
    ids=["whole", "no token", "error", "html", "empty"],
)
def test_a_listing_that_breaks_off_gives_no_verdict(diff, tmp_path, scheme, second, kind, text):
    """The first page alone would make the tables the same."""

    def answer(request):
        if "list-type" in request.path:
            first = page(["t/a.csv"], "<NextContinuationToken>on</NextContinuationToken>")
            return 200, {}, second if "continuation-token=on" in request.path else first
        status, headers, body = ranged(request, b"id\n1\n")
        return status, headers | DATED, body

    (tmp_path / "a.csv").write_text("id\n1\n")
    with web(answer) as url:
        run = diff(f"{scheme}://bucket/t/", "a.csv", "--option=retry_timeout=100ms", env=mock_account(url))
    if kind:
        fails(run, kind, f"{scheme}://bucket/t", text)
    else:
        assert (run.status, run["rows"]["missing"]) == (1, 1)


def test_removing_goes_by_the_thousand_and_tries_a_throttled_key_again(diff, target):
    left, batches = {f"s/left-{number}" for number in range(2_500)}, []
    throttled = {"s/left-7"}

    def answer(request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        if "list-type" in request.path:
            return 200, {}, page(sorted(left))
        if request.command != "POST":
            return 403, {}, b""
        keys = set(re.findall("<Key>(.*?)</Key>", body.decode()))
        batches.append(len(keys))
        failed = keys & throttled
        throttled.difference_update(failed)
        left.difference_update(keys - failed)
        results = [f"<Deleted><Key>{key}</Key></Deleted>" for key in keys - failed]
        results += [f"<Error><Key>{key}</Key><Code>SlowDown</Code><Message>m</Message></Error>" for key in failed]
        return 200, {}, f"<DeleteResult>{''.join(results)}</DeleteResult>".encode()

    with web(answer) as url:
        fails(diff("target.csv", *target, "--staging=s3://bucket/s", env=mock_account(url)), "bad_input", "denied")
    assert (left, throttled, max(batches)) == (set(), set(), 1_000)


def test_profiles_with_keys_and_with_a_process(minio, other_minio, bucket, diff, tmp_path):
    printed = {"Version": 1, "AccessKeyId": other_minio.key, "SecretAccessKey": other_minio.secret}
    (tmp_path / "printed").write_text(json.dumps(printed | {"Expiration": "2999-01-01T00:00:00+00:00"}))
    (tmp_path / "keys").write_text(f"[one]\naws_access_key_id={minio.key}\naws_secret_access_key={minio.secret}\n")
    (tmp_path / "config").write_text(
        f"[profile one]\nendpoint_url = {minio.url}\n"
        f"[profile two]\nendpoint_url = {other_minio.url}\ncredential_process = cat printed\n"
    )
    env = {"AWS_CONFIG_FILE": "config", "AWS_SHARED_CREDENTIALS_FILE": "keys", "AWS_PROFILE": "one"}
    tables = [f"s3://{bucket}/source.parquet", f"s3://{other_minio.bucket(FILES)}/target.csv", "--key=id"]
    assert diff(*tables, "--target-option=profile=two", env=env)["rows"] == COUNTS
    fails(diff(*tables, "--target-option=profile=three", env=env), "bad_input", "profile three")
    (tmp_path / "printed").unlink()
    fails(diff(*tables, "--target-option=profile=two", env=env), "bad_input", "gave no credentials")


def test_a_web_identity_is_exchanged_for_keys(minio, pair, diff, authority, tmp_path):
    temporary = minio.client("sts").assume_role(RoleArn="arn:minio:iam:::role/any", RoleSessionName="test")
    fields = {name: temporary["Credentials"][name] for name in ("AccessKeyId", "SecretAccessKey", "SessionToken")}
    inner = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
    inner = f"<Credentials>{inner}<Expiration>2099-01-01T00:00:00Z</Expiration></Credentials>"
    roles = set()

    def answer(request):
        query = parse_qs(urlsplit(request.path).query)
        roles.add(query["RoleArn"][0])
        body = f"<R><AssumeRoleWithWebIdentityResult>{inner}</AssumeRoleWithWebIdentityResult></R>".encode()
        return (200, {}, body) if query["WebIdentityToken"] == ["pod-token"] else (403, {}, request.path.encode())

    with web(answer, authority) as sts:
        env = {"AWS_WEB_IDENTITY_TOKEN_FILE": "token", "AWS_ROLE_ARN": "pods", "SHARDIFF_TARGET_ROLE_ARN": "targets"}
        env |= {"AWS_ENDPOINT_URL_STS": sts, "AWS_ENDPOINT_URL": minio.url, "AWS_CA_BUNDLE": "ca.pem"}
        (tmp_path / "token").write_text("pod-token")
        assert diff(*pair, env=env)["rows"] == COUNTS
        assert roles == {"pods", "targets"}
        (tmp_path / "token").write_text("stale-token")
        refused = diff(*pair, "--log-level=trace", env=env)
        fails(refused, "bad_input", "denied")
        assert "stale-token" not in refused.stdout + refused.stderr


def test_403_and_404_are_not_tried_again(minio, bucket, diff, proxy, target):
    front = proxy(minio.port)
    env = minio.env(url=front.url)
    denied = diff(f"s3://{bucket}/source.parquet", *target, env=env | {"AWS_SECRET_ACCESS_KEY": "wrong"})
    fails(denied, "bad_input", f"s3://{bucket}/source.parquet", "403")
    assert minio.key not in denied.stdout + denied.stderr
    fails(diff(f"s3://{bucket}/absent", *target, env=env), "bad_input", f"s3://{bucket}/absent")
    fails(diff("s3://absent/t", *target, env=env), "bad_input", "bucket does not exist")
    asked = [(request.method, request.target) for request in front.requests]
    assert len(asked) == len(set(asked))


def test_bad_settings_are_refused_before_any_request(minio, pair, diff, proxy, target):
    front = proxy(minio.port)
    env = minio.env(url=front.url)
    fails(diff(*pair, "--option=regoin=x", env=env), "bad_input", "regoin", "region")
    fails(diff("target.csv", *target, "--option=regoin=x"), "bad_input", "regoin")
    fails(diff(*pair, "--option=access_key_id=alone", env=env), "bad_input", "together")
    fails(diff(*pair, "--option=endpoint=no address", env=env), "bad_input", "not a valid address")
    fails(diff(*pair, env=env | {"AWS_SESSION_TOKEN": "two\nlines"}), "bad_input", "line break")
    assert front.requests == []


def test_no_credentials_are_named_as_such(minio, pair, diff):
    with web(lambda _: (404, {}, b"")) as metadata:
        env = {"AWS_ENDPOINT_URL": minio.url, "AWS_METADATA_ENDPOINT": metadata, "AWS_EC2_METADATA_DISABLED": "false"}
        fails(diff(*pair, env=env), "bad_input", "no credentials", "skip_signature")


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("change", ["overwritten", "deleted"])
def test_an_input_that_changes_gives_no_verdict(minio, diff, proxy, name, change):
    bucket, front, client = minio.bucket(FILES), proxy(minio.port), minio.client()

    def rule(request):
        if request.target.endswith(name) and "range" in request.headers:
            if change == "deleted":
                client.delete_object(Bucket=bucket, Key=name)
            else:
                client.put_object(Bucket=bucket, Key=name, Body=FILES[name].replace(b"n1", b"m1"))

    front.rule = rule
    run = diff(*(f"s3://{bucket}/{file}" for file in FILES), "--key=id", env=minio.env(url=front.url))
    fails(run, "input_changed", name)


def once_each(fault):
    seen = set()

    def rule(request):
        # The rest of a body that was cut is a new range, but ends where the first did.
        what = (request.method, request.target, request.headers.get("range", "").split("-")[-1])
        return None if what in seen else seen.add(what) or fault

    return rule


@pytest.mark.parametrize("fault", Fault)
def test_every_request_may_fail_once(minio, pair, shardiff, proxy, fault):
    front, out = proxy(minio.port), minio.bucket()
    front.rule = once_each(fault)
    options = [f"--staging=s3://{out}/staging", f"--json=s3://{out}/r.json"]
    run = shardiff("diff", *pair, *options, env=minio.env(url=front.url))
    assert run.status == 1, run.stderr
    assert front.fired[fault] > 5
    assert minio.keys(out) == ["r.json"]
    assert json.loads(minio.read(out, "r.json"))["rows"] == COUNTS


@pytest.fixture
def large(tmp_path):
    """20 MB that do not compress, against a table with no rows. Gives a hash of the cells."""
    noise = random.Random(1)
    table = pa.table({"id": range(2_000), "noise": [noise.randbytes(10_000) for _ in range(2_000)]})
    pq.write_table(table, tmp_path / "large.parquet", row_group_size=500)
    pq.write_table(table[:0], tmp_path / "empty.parquet")
    return hash(tuple(sorted(table["noise"].to_pylist())))


def noise_in(manifest):
    rows = pa.Table.from_struct_array(pq.read_table(io.BytesIO(manifest))["source"])
    return hash(tuple(sorted(rows["noise"].to_pylist())))


@pytest.mark.parametrize("fault", [Fault.CUT_BODY, Fault.LOSE_ANSWER])
def test_a_large_output_goes_to_s3_in_parts(minio, large, diff, proxy, fault, tmp_path):
    front, out = proxy(minio.port), minio.bucket({"large.parquet": tmp_path / "large.parquet"})
    front.rule = once_each(fault)
    tables = [f"s3://{out}/large.parquet", "empty.parquet", "--key=id"]
    assert diff(*tables, f"--manifest=s3://{out}/m.parquet", env=minio.env(url=front.url))["rows"]["missing"] == 2_000
    assert any("partNumber=3" in request.target for request in front.requests)
    assert noise_in(minio.read(out, "m.parquet")) == large


def test_a_large_output_goes_to_azure_in_parts(azurite, large, diff):
    container = azurite.container()
    manifest = f"--manifest=az://{container.container_name}/m.parquet"
    assert diff("large.parquet", "empty.parquet", "--key=id", manifest, env=azurite.env()).status == 1
    assert len(container.get_blob_client("m.parquet").get_block_list()[0]) == 3
    assert noise_in(container.download_blob("m.parquet").readall()) == large


def test_only_the_needed_columns_are_fetched(minio, large, diff, tmp_path):
    table = f"s3://{minio.bucket({'t.parquet': tmp_path / 'large.parquet'})}/t.parquet"
    size = 2 * (tmp_path / "large.parquet").stat().st_size
    assert 0.99 * size < diff(table, table, "--key=id", env=minio.env())["metrics"]["bytes_read"] < 1.1 * size
    assert diff(table, table, "--columns=id", env=minio.env())["metrics"]["bytes_read"] < size / 50


@pytest.mark.parametrize("fault", [Fault.UNAVAILABLE, Fault.CUT])
def test_a_server_that_keeps_failing_is_a_transient_error(minio, pair, diff, proxy, fault):
    front = proxy(minio.port)
    front.rule = lambda _: fault
    run = diff(*pair, "--option=retry_timeout=300ms", env=minio.env(url=front.url))
    fails(run, "transient", "s3://")
    assert run["error"]["retryable"]


def test_an_output_that_cannot_be_written_is_refused_before_the_work(minio, pair, shardiff, proxy):
    front = proxy(minio.port)
    run = shardiff("diff", *pair, "--html=s3://absent/r.html", env=minio.env(url=front.url))
    assert run.status == 2 and "s3://absent/r.html" in run.stderr
    assert not any("range" in request.headers for request in front.requests)


def test_a_presigned_url_is_read_and_never_shown(minio, bucket, diff, target, tmp_path):
    url = minio.client().generate_presigned_url("get_object", {"Bucket": bucket, "Key": "source.parquet"})
    run = diff(url, *target, "--html=r.html", "--log-level=trace")
    assert run["rows"] == COUNTS
    refused = diff(url.replace("source.parquet", "other.parquet"), *target)
    fails(refused, "bad_input", "other.parquet", "403")
    shown = run.stdout + run.stderr + refused.stdout + refused.stderr + (tmp_path / "r.html").read_text()
    assert url.rpartition("=")[2] not in shown and minio.key not in shown
    plain, query = url.split("?")
    assert diff(plain, *target, env={"SHARDIFF_SOURCE_URL_QUERY": query})["rows"] == COUNTS


@pytest.mark.parametrize("ranges", [True, False])
def test_https_with_and_without_ranges(diff, target, authority, ranges):
    def answer(request):
        if request.path == "/moved":
            return 302, {"Location": "/t.parquet"}, b""
        return ranged(request, SOURCE) if ranges else (200, {}, SOURCE)

    with web(answer, authority) as url:
        assert diff(f"{url}/moved", *target, "--option=ca_bundle=ca.pem")["rows"] == COUNTS
        fails(diff(f"{url}/moved", *target), "bad_input", "certificate")


def test_two_urls_that_differ_only_in_their_query_do_not_share_a_footer(diff):
    """The files have one size and one ETag, and only their footers tell which column is which."""

    def answer(request):
        out = io.BytesIO()
        pq.write_table(pa.table([[1], [2]], names=list(request.path.partition("?names=")[2])), out)
        return ranged(request, out.getvalue())

    with web(answer) as url:
        for _ in range(10):
            assert diff(f"{url}/t.parquet?names=ab", f"{url}/t.parquet?names=ba").status == 1


def test_a_web_file_that_changes_gives_no_verdict(diff, target):
    versions = iter(range(1_000))
    with web(lambda request: ranged(request, SOURCE, f'"{next(versions)}"')) as url:
        fails(diff(f"{url}/t.parquet", *target), "input_changed", "t.parquet")


def test_an_output_may_be_stdout(shardiff, target):
    run = shardiff("diff", "target.csv", *target, "--html=/dev/stdout")
    assert run.status == 0 and "</html>" in run.stdout


ONE, TWO = b"id\n1\n", b"id\n2\n"


@pytest.fixture
def one(tmp_path):
    (tmp_path / "one.csv").write_bytes(ONE)
    return "one.csv"


@pytest.mark.parametrize("code", ["RequestTimeout", "SlowDown", "ThrottlingException", "KMS.ThrottlingException"])
def test_throttling_with_status_400_is_tried_again(diff, one, code):
    refusals, bucket = iter(range(8)), store({"b/t/a.csv": ONE})
    with web(lambda request: bucket(request) if next(refusals, None) is None else refusal(400, code)) as url:
        assert diff("s3://b/t/", one, env=mock_account(url))["verdict"] == "same"
    with web(lambda _: refusal(400, code)) as url:
        fails(diff("s3://b/t/", one, "--option=retry_timeout=100ms", env=mock_account(url)), "transient", code)


def test_a_folder_marker_with_a_body_is_no_part(diff, one):
    markers = dict.fromkeys(["b/t/", "b/t/full/", "b/t/empty/"], b"placeholder")
    with web(store(markers | {"b/t/full/a.csv": ONE})) as url:
        for table in "t", "t/*":
            assert diff(f"s3://b/{table}", one, env=mock_account(url))["verdict"] == "same"


def test_azure_has_markers_and_double_slashes_too(azurite, diff, one):
    name = azurite.container({"t/full/": b"placeholder", "t/full/a.csv": ONE, "t//b.csv": TWO}).container_name
    assert diff(f"az://{name}/t", one, env=azurite.env())["rows"]["source"] == 2


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_key_with_two_slashes_is_its_own(diff, one, scheme):
    with web(store({"b/t/a.csv": ONE, "b/t//a.csv": TWO, "b/u//v/a.csv": TWO, "b//t/a.csv": TWO})) as url:
        for table, rows in [("t//a.csv", 1), ("t", 2), ("t/*.csv", 2), ("u//v", 1), ("u//v/*", 1), ("u/*/a.csv", 1)]:
            run = diff(f"{scheme}://b/{table}", one, env=mock_account(url))
            assert (run["rows"]["source"], run["rows"]["missing"]) == (rows, 1), table
        fails(diff(f"{scheme}://b//t/a.csv", one, env=mock_account(url)), "bad_input", "second /")


def test_a_folder_in_a_bucket_is_a_name_before_it_is_a_pattern(minio, diff, one):
    bucket = minio.bucket({"[x]/a.csv": TWO, "x/a.csv": ONE})
    assert diff(f"s3://{bucket}/[x]/*.csv", one, env=minio.env())["verdict"] == "different"
    assert diff(f"s3://{bucket}/[xy]/*.csv", one, env=minio.env())["verdict"] == "same"


@pytest.mark.parametrize(
    ("listed_etag", "headers"),
    [(True, {"ETag": '"2"'}), (False, {"Last-Modified": "Fri, 02 Jan 2026 00:00:00 GMT"})],
    ids=["ignores If-Match", "gives no ETag"],
)
def test_a_change_is_seen_on_a_store_that_checks_nothing(diff, one, listed_etag, headers):
    bucket, later = store({"b/t/a.csv": ONE}), {}

    def answer(request):
        status, sent, body = bucket(request)
        return status, sent | later, body if listed_etag else body.replace(b"<ETag>1</ETag>", b"")

    with web(answer) as url:
        assert diff("s3://b/t/", one, env=mock_account(url))["verdict"] == "same"
        later |= headers
        fails(diff("s3://b/t/", one, env=mock_account(url)), "input_changed", "a.csv")


def test_a_weak_etag_pins_nothing_so_the_file_is_downloaded_once(diff, target):
    ranges = []

    def answer(request):
        ranges.append(request.headers["Range"])
        return ranged(request, SOURCE, 'W/"1"') if ranges[-1] else (200, {}, SOURCE)

    with web(answer) as url:
        assert diff(f"{url}/t.parquet", *target)["rows"] == COUNTS
    assert ranges == ["bytes=0-0", None]


def test_a_wrong_region_and_a_wrong_scheme_are_named(diff, one):
    with web(lambda _: refusal(301, "PermanentRedirect")) as url:
        fails(diff("s3://b/t", one, env=mock_account(url)), "bad_input", "another region")
        fails(diff("s3://b/t", one, env=mock_account(url.replace("http", "https"))), "bad_input", "http://")


def test_a_kms_key_alone_encrypts(minio, shardiff, proxy, one):
    front = proxy(minio.port)
    options = [f"--json=s3://{minio.bucket()}/r.json", "--staging-option=sse_kms_key_id=ours"]
    shardiff("diff", one, one, *options, env=minio.env(url=front.url))
    sent = front.requests[0].headers
    assert sent.get("x-amz-server-side-encryption") == "aws:kms"
    assert sent["x-amz-server-side-encryption-aws-kms-key-id"] == "ours"


def test_a_slow_upload_outlasts_the_read_timeout(minio, large, diff, proxy):
    front, out = proxy(minio.port), minio.bucket()
    front.rule = lambda request: time.sleep(3) if int(request.headers.get("content-length", 0)) >= 8 << 20 else None
    options = [
        f"--manifest=s3://{out}/m.parquet",
        "--staging-option=read_timeout=2s",
        "--staging-option=retry_timeout=1s",
    ]
    assert diff("large.parquet", "empty.parquet", "--key=id", *options, env=minio.env(url=front.url)).status == 1
    assert noise_in(minio.read(out, "m.parquet")) == large


@pytest.mark.parametrize("checked", ["every body", "whole objects"])
def test_a_bucket_with_object_lock_gets_checksums(minio, large, shardiff, proxy, checked):
    """The proxy refuses as S3 is documented to. MinIO checks the sums that are sent."""
    front, out = proxy(minio.port), minio.bucket()

    def rule(request):
        summed = "content-md5" in request.headers or "x-amz-checksum-sha256" in request.headers
        if request.method == "PUT" and not summed and (checked == "every body" or "uploadId" not in request.target):
            return Refusal.NO_CHECKSUM

    front.rule = rule
    outputs = [f"--manifest=s3://{out}/m.parquet", f"--json=s3://{out}/r.json"]
    run = shardiff("diff", "large.parquet", "empty.parquet", "--key=id", *outputs, env=minio.env(url=front.url))
    assert (run.status, front.fired[Refusal.NO_CHECKSUM]) == (1, 1), run.stderr
    assert minio.keys(out) == ["m.parquet", "r.json"]
    assert noise_in(minio.read(out, "m.parquet")) == large
