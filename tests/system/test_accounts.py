"""Each side reads the account that it names, with the credentials that are meant for it."""

import json
from urllib.parse import parse_qs, urlsplit

import pytest
from mocks import fails, mock_account, refusal, store, web

ONE, TWO = b"id\n1\n", b"id\n2\n"
KEYS = {"AccessKeyId": "issued", "SecretAccessKey": "hush", "Token": "t", "Expiration": "2099-01-01T00:00:00Z"}


@pytest.mark.parametrize("given", ["connection string", "endpoint"])
@pytest.mark.parametrize(
    "target",
    [["abfss://c@new.dfs.core.windows.net/t.csv"], ["az://c/t.csv", "--target-option=account_name=new"]],
    ids=["url", "option"],
)
def test_an_azure_account_that_is_named_outranks_the_usual_variables(diff, given, target):
    with web(store({"old/c/t.csv": ONE, "new/c/t.csv": TWO})) as url:
        string = f"AccountName=old;BlobEndpoint={url}/old;SharedAccessSignature=sig=old"
        apart = {"AZURE_STORAGE_ACCOUNT": "old", "AZURE_STORAGE_ENDPOINT": f"{url}/old", "AZURE_STORAGE_SAS_KEY": "s=o"}
        env = apart if given == "endpoint" else {"AZURE_STORAGE_CONNECTION_STRING": string}
        assert diff("az://c/t.csv", *target, env=env | {"SHARDIFF_TARGET_SAS_TOKEN": "s=n"})["verdict"] == "different"
        if given == "connection string":
            fails(diff("az://c/t.csv", *target, env=env), "bad_input", "for the account old, and not for new")


def test_a_virtual_host_has_its_bucket(diff):
    """The mock is also the proxy, so that no name is looked up."""
    buckets = store({"old/t.csv": ONE, "new/t.csv": TWO, "t.csv": ONE})

    def answer(request):
        url = urlsplit(request.path)
        bucket = url.hostname.removesuffix(".localhost") if url.hostname.endswith(".localhost") else ""
        request.path = f"/{bucket}{url.path}".replace("//", "/").rstrip("/") + f"?{url.query}"
        return buckets(request)

    with web(answer) as url:
        options = ["--option=virtual_hosted_style_request=true", f"--option=proxy_url={url}"]
        for endpoint in url, url.replace("127.0.0.1", "localhost"):
            run = diff("s3://old/t.csv", "s3://new/t.csv", *options, env=mock_account(endpoint))
            assert run["verdict"] == "different"
        own = [f"--target-option=endpoint={url.replace('127.0.0.1', 'new.localhost')}", "--option=allow_http=true"]
        assert diff("s3://new/t.csv", "s3://new/t.csv", *options, *own, env=mock_account(url))["verdict"] == "same"


@pytest.fixture
def two_stores():
    """The variables that lead to one store, and the address of another."""
    with web(store({"b/t.csv": ONE})) as old, web(store({"b/t.csv": TWO})) as new:
        yield mock_account(old) | {"AWS_CONFIG_FILE": "config"}, new


def test_a_profile_may_keep_its_endpoint_under_services(diff, two_stores, tmp_path):
    env, new = two_stores
    (tmp_path / "config").write_text(f"[profile new]\nservices = ours\n[services ours]\ns3 =\n  endpoint_url = {new}\n")
    assert diff("s3://b/t.csv", "s3://b/t.csv", "--target-option=profile=new", env=env)["verdict"] == "different"


def test_a_side_never_falls_back_on_the_other_sides_store(diff, two_stores, tmp_path):
    (env, new), tables = two_stores, ["s3://b/t.csv", "s3://b/t.csv"]
    fails(diff(*tables, env=env | {"SHARDIFF_TARGET_ENDPONT": new}), "bad_input", "SHARDIFF_TARGET_ENDPOINT?")
    env |= {"SHARDIFF_TARGET_ACCESS_KEY_ID": "id", "SHARDIFF_TARGET_SECRET_ACCESS_KEY": "hush"}
    fails(diff(*tables, env=env | {"SHARDIFF_TARGET_PROFILE": "new"}), "bad_input", "profile new does not exist")
    (tmp_path / "config").write_text(f"[profile new\nendpoint_url = {new}\n")
    fails(diff(*tables, env=env | {"SHARDIFF_TARGET_PROFILE": "new"}), "bad_input", "config on line 1")


def signed_with_issued_keys(request):
    signed = "Credential=issued/" in request.headers.get("Authorization", "")
    return store({"b/t.csv": ONE})(request) if signed else refusal(403, "AccessDenied")


@pytest.fixture
def issued(diff):
    """issued(answer, variables) reads a bucket that takes only the keys of a credential service, at `{url}`."""

    def run(answer, variables, patience="1s"):
        with web(signed_with_issued_keys) as bucket, web(answer) as url:
            env = {"AWS_ENDPOINT_URL_S3": bucket} | {name: value.format(url=url) for name, value in variables.items()}
            return diff("s3://b/t.csv", "s3://b/t.csv", f"--option=retry_timeout={patience}", env=env)

    return run


CONTAINER = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": "{url}/keys"}
MACHINE = {"AWS_METADATA_ENDPOINT": "{url}", "AWS_EC2_METADATA_DISABLED": "false"}


@pytest.mark.parametrize(
    ("variables", "token"),
    [
        ({}, None),
        ({"AWS_CONTAINER_AUTHORIZATION_TOKEN": "given"}, "given"),
        ({"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": "token"}, "filed"),
    ],
)
def test_a_containers_credentials(issued, tmp_path, variables, token):
    asked = []

    def answer(request):
        asked.append((request.path, request.headers["Authorization"]))
        return 200, {}, json.dumps(KEYS).encode()

    (tmp_path / "token").write_text("filed")
    # Whatever would ask the machine instead finds the mock.
    run = issued(answer, CONTAINER | {"AWS_METADATA_ENDPOINT": "{url}"} | variables)
    assert (run["verdict"], asked) == ("same", [("/keys", token)] * 2)


def test_static_keys_ask_no_credential_service(issued):
    asked, keys = [], {"AWS_ACCESS_KEY_ID": "issued", "AWS_SECRET_ACCESS_KEY": "hush"}
    run = issued(lambda request: asked.append(request.path) or (500, {}, b""), CONTAINER | MACHINE | keys)
    assert (run["verdict"], asked) == ("same", [])


@pytest.mark.parametrize("variables", [CONTAINER | MACHINE, MACHINE], ids=["container", "machine"])
def test_a_credential_services_fault_may_pass(issued, variables):
    faults = iter([(503, {}, b"")] * 8)

    def answer(request):
        # The machine's service is first asked for a token, and for its role's name.
        body = json.dumps(KEYS) if request.path.endswith("/keys") else "keys"
        return next(faults, (200, {}, body.encode()))

    assert issued(answer, variables, patience="30s")["verdict"] == "same"
    fails(issued(lambda _: (503, {}, b""), variables), "transient", "credential service", "503")
    fails(issued(lambda _: (403, {}, b""), variables), "bad_input", "no credentials")


def test_a_profile_assumes_a_role_without_the_aws_command(issued, tmp_path):
    (tmp_path / "config").write_text(
        "[profile base]\naws_access_key_id = base\naws_secret_access_key = hush\n"
        "[profile auditor]\nrole_arn = arn:aws:iam::1:role/auditor\nsource_profile = base\n"
    )
    fields = "".join(f"<{name}>{value}</{name}>" for name, value in (KEYS | {"SessionToken": "t"}).items())
    result = f"<AssumeRoleResult><Credentials>{fields}</Credentials></AssumeRoleResult>"
    answers = iter([refusal(400, "Throttling")])

    def answer(request):
        form = parse_qs(request.rfile.read(int(request.headers["Content-Length"])).decode())
        if "Credential=base/" not in request.headers["Authorization"] or "auditor" not in form["RoleArn"][0]:
            return refusal(403, "AccessDenied")
        return next(answers, (200, {}, f"<AssumeRoleResponse>{result}</AssumeRoleResponse>".encode()))

    env = {"AWS_CONFIG_FILE": "config", "AWS_PROFILE": "auditor", "AWS_ENDPOINT_URL_STS": "{url}", "PATH": ""}
    assert issued(answer, env)["verdict"] == "same"
