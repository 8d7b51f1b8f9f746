"""The chart and the Compose file, rendered. `deploy/check/run` installs the chart on a real Kubernetes."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from servers import clean_environment, program

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "helm" / "shardiff"
LEAST = {"source": "s3://a/t", "target": "s3://b/t", "key": "id", "staging": "s3://c/s"}
MOST = LEAST | {
    "key": ["id", "day"],
    "failOnDifferent": False,
    "options": {
        "where": """note = 'it''s "$(HOME)" $$ #: {{x}}\\'\nAND id > 1""",
        "max-diffs": 10_000_000,
        "samples": 0,
        "ignore": ["a", "b"],
        "tolerance": {"price": 0.01},
        "normalize": {"name": ["trim", "lower"]},
        "unique-key": True,
        "fail-fast": False,
    },
    "credentials": {"source": "first", "target": "second"},
    "token": {"existingSecret": "mine"},
    "tls": {"existingSecret": "certificates"},
    "serviceAccount": {"annotations": {"eks.amazonaws.com/role-arn": "arn"}},
    "metrics": {"enabled": True},
    "worker": {"count": 20, "nodeSelector": {"pool": "spot"}, "tolerations": [{"key": "spot", "operator": "Exists"}]},
    "spill": {"emptyDir": {"sizeLimit": "1Gi"}},
    "ttlSecondsAfterFinished": 0,
}
SUITE_FILE = """source = "s3://a/shop"  # {{x}} <größe> $(HOME)\r\n\t[tables."a: b"]\nwhere = "note = '\\\\'"\n"""
SUITE = {"staging": "s3://c/s", "suite": {"file": SUITE_FILE}, "options": {"skip": ["tmp_*"]}}


def helm(*args, values):
    command = [program("helm"), *args, CHART, "--kube-version", "1.34.0", "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(values, release="audit"):
    done = helm("template", release, values=values)
    assert done.returncode == 0, done.stderr
    return {f"{item['kind']}/{item['metadata']['name']}": item for item in yaml.safe_load_all(done.stdout)}


def pod(objects, role):
    return objects[f"Job/audit-{role}"]["spec"]["template"]["spec"]


def arguments(objects, role):
    """As the process gets them, after the kubelet's expansion."""
    args = pod(objects, role)["containers"][0]["args"]
    return [re.sub(r"\$\$|\$\(\w+\)", lambda found: "$" if found[0] == "$$" else "1", arg) for arg in args]


@pytest.mark.parametrize("values", [LEAST, MOST, SUITE])
def test_the_chart_lints(values):
    done = helm("lint", "--strict", values=values)
    assert done.returncode == 0, done.stdout + done.stderr


def test_four_values_make_a_whole_run():
    objects = render(LEAST)
    assert sorted(objects) == [
        "Job/audit-coordinator",
        "Job/audit-worker",
        "NetworkPolicy/audit",
        "Secret/audit-token",
        "Service/audit-coordinator",
        "ServiceAccount/audit",
    ]
    assert arguments(objects, "coordinator")[-5:] == ["--key=id", "--staging=s3://c/s", "--", "s3://a/t", "s3://b/t"]
    assert objects["Secret/audit-token"]["data"] != render(LEAST)["Secret/audit-token"]["data"]


def test_options_arrive_intact():
    args = arguments(render(MOST), "coordinator")
    assert args[args.index("--exit-zero") : args.index("--")] == [
        "--exit-zero",
        "--key=id",
        "--key=day",
        "--staging=s3://c/s",
        "--ignore=a",
        "--ignore=b",
        "--max-diffs=10000000",
        "--normalize=name=trim,lower",
        "--samples=0",
        "--tolerance=price=0.01",
        "--unique-key",
        f"--where={MOST['options']['where']}",
    ]


def test_secrets_and_placement_reach_the_right_pods():
    objects = render(MOST)
    coordinator, worker = pod(objects, "coordinator"), pod(objects, "worker")
    assert "Secret/audit-token" not in objects
    for container in coordinator["containers"] + worker["containers"]:
        assert container["env"][0]["valueFrom"]["secretKeyRef"]["name"] == "mine"
        sources = {source["prefix"]: source["secretRef"]["name"] for source in container["envFrom"]}
        assert sources == {"SHARDIFF_SOURCE_": "first", "SHARDIFF_TARGET_": "second"}
    assert (worker["nodeSelector"], coordinator.get("nodeSelector")) == ({"pool": "spot"}, None)
    assert [item["key"] for item in worker["volumes"][1]["secret"]["items"]] == ["ca.crt"]
    assert objects["Job/audit-worker"]["spec"]["ttlSecondsAfterFinished"] == 0


def test_a_suite_takes_its_sides_from_the_values_or_from_its_file():
    args = arguments(render(LEAST | {"suite": {"enabled": True}}), "coordinator")
    assert (args[0], args[-3:]) == ("suite", ["--", "s3://a/t", "s3://b/t"])
    objects = render(SUITE)
    assert objects["ConfigMap/audit-suite"]["data"] == {"suite.toml": SUITE_FILE}
    args, mount = arguments(objects, "coordinator"), pod(objects, "coordinator")["containers"][0]["volumeMounts"][-1]
    assert (args[0], args[-1]) == ("suite", f"--config={mount['mountPath']}/suite.toml")
    assert arguments(objects, "worker")[0] == "worker" and len(pod(objects, "worker")["volumes"]) == 1


@pytest.mark.parametrize(("role", "more"), [("coordinator", {}), ("coordinator", SUITE), ("worker", {})])
def test_the_binary_takes_the_charts_arguments(role, more, shardiff):
    # The parser has accepted all that stands before --help by the time that it shows the help.
    args = arguments(render(MOST | more), role)
    done = shardiff(*(args[: args.index("--")] if "--" in args else args), "--help")
    assert done.status == 0, done.stderr


@pytest.mark.parametrize(
    "change",
    [
        {"staging": ""},
        {"source": "", "target": ""},
        SUITE | {"target": ""},
        {"workers": 3},
        {"worker": {"count": 0}},
        {"options": {"run-id": "mine"}},
    ],
)
def test_the_schema_refuses_bad_values(change):
    assert "schema" in helm("template", "audit", values=LEAST | change).stderr


@pytest.mark.parametrize("release", ["x" * 53, "2026.12"])
def test_any_release_gives_valid_names(release):
    for name in render(LEAST, release):
        assert re.fullmatch("[a-z][a-z0-9-]{,62}", name.split("/")[1])


def test_the_chart_has_the_binarys_version():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["workspace"]["package"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == version


def test_the_compose_file_is_valid_and_the_binary_takes_its_arguments(shardiff):
    command = [program("docker-compose"), "--file", ROOT / "deploy" / "compose.yaml", "config", "--format", "json"]
    services = json.loads(subprocess.check_output(command))["services"]
    assert not any("ports" in service for service in services.values())
    for role in "coordinator", "worker":
        assert shardiff(*services[role]["command"], "--help").status == 0


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]"])
def test_a_bare_port_is_every_address(host, binary, tmp_path):
    """As the chart listens. It runs in a network of its own, which has only loopback."""
    (table := tmp_path / "t.csv").write_text("id\n1\n")
    script = f"""ip link set lo up
        "$0" worker --coordinator 'http://{host}:7311' --connect-timeout 20s --metrics-listen :9090 &
        "$0" coordinator "$1" "$1" --listen :7311 --staging "$2" --worker-timeout 20s && wait $!"""
    command = ["unshare", "--map-root-user", "--net", "sh", "-ec", script, binary, table, tmp_path]
    done = subprocess.run(command, env=clean_environment() | {"SHARDIFF_TOKEN": "t"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
