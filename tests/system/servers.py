"""Real servers on loopback, for tests and benchmarks. `.ci/install` installs them."""

import base64
import contextlib
import os
import secrets
import shutil
import socket
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

CACHE = Path(os.environ.get("SHARDIFF_CACHE") or Path.home() / ".cache" / "shardiff")
# Settings of the machine that must not reach a test: they could send it to a real account.
FOREIGN = ("AWS_", "AZURE_", "GOOGLE_", "SHARDIFF_", "IDENTITY_")


def program(name: str) -> str:
    """The path of a program, on PATH or where `.ci/install` puts it."""
    folders = [os.environ["PATH"], str(CACHE / "conda" / "bin"), str(CACHE / "npm" / "node_modules" / ".bin")]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        raise FileNotFoundError(f"{name} is not installed: run .ci/install")
    return found


def clean_environment() -> dict[str, str]:
    """This process's variables, without any cloud's settings and with no way to a metadata address."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
    return kept | {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
    }


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def serving(command: Sequence[str | Path], port: int, log: Path, env: Mapping[str, str] = {}) -> Iterator[None]:
    """Runs a server from when it accepts connections on `port` to the end of the block."""
    with log.open("wb") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output, env=clean_environment() | dict(env))
    try:
        deadline = time.monotonic() + 120
        while True:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            if server.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield
    finally:
        server.kill()
        server.wait()


@dataclass(frozen=True)
class Minio:
    port: int
    key: str
    secret: str

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def env(self, role: str = "", url: str = "") -> dict[str, str]:
        """The usual variables, or those of one role (`source`, `target`, `staging`). `url` may be a proxy's."""
        prefix = f"SHARDIFF_{role.upper()}_" if role else "AWS_"
        values = {"ACCESS_KEY_ID": self.key, "SECRET_ACCESS_KEY": self.secret, "ENDPOINT_URL": url or self.url}
        return {prefix + name: value for name, value in (values | {"REGION": "us-east-1"}).items()}

    def client(self, service: str = "s3") -> Any:
        import boto3
        from botocore.config import Config

        return boto3.Session(self.key, self.secret, region_name="us-east-1").client(
            service, endpoint_url=self.url, config=Config(signature_version="s3v4" if service == "s3" else "v4")
        )

    def bucket(self, files: Mapping[str, bytes | Path] = {}) -> str:
        """Makes a new bucket that holds `files`, and returns its name."""
        name, client = f"b{secrets.token_hex(6)}", self.client()
        client.create_bucket(Bucket=name)
        for key, body in files.items():
            if isinstance(body, Path):
                client.upload_file(str(body), name, key)
            else:
                client.put_object(Bucket=name, Key=key, Body=body)
        return name

    def keys(self, bucket: str, prefix: str = "") -> list[str]:
        pages = self.client().get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return [found["Key"] for page in pages for found in page.get("Contents", [])]

    def read(self, bucket: str, key: str) -> bytes:
        return bytes(self.client().get_object(Bucket=bucket, Key=key)["Body"].read())


@contextlib.contextmanager
def run_minio(folder: Path) -> Iterator[Minio]:
    """An S3 account of its own, with new credentials."""
    minio = Minio(free_port(), f"key{secrets.token_hex(8)}", secrets.token_hex(16))
    env = {"MINIO_ROOT_USER": minio.key, "MINIO_ROOT_PASSWORD": minio.secret}
    env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
    command = [program("minio"), "server", "--quiet", "--address", f"127.0.0.1:{minio.port}"]
    with serving([*command, "--certs-dir", folder / "certs", folder / "data"], minio.port, folder / "log", env):
        # It listens before it can serve.
        for _ in range(600):
            with contextlib.suppress(OSError), urllib.request.urlopen(f"{minio.url}/minio/health/cluster"):
                break
            time.sleep(0.1)
        yield minio


@dataclass(frozen=True)
class Azurite:
    port: int
    account: str
    key: str

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/{self.account}"

    @property
    def connection_string(self) -> str:
        return f"DefaultEndpointsProtocol=http;AccountName={self.account};AccountKey={self.key};BlobEndpoint={self.url}"

    def env(self, role: str = "") -> dict[str, str]:
        prefix = f"SHARDIFF_{role.upper()}_" if role else "AZURE_STORAGE_"
        return {f"{prefix}ACCOUNT_NAME": self.account, f"{prefix}ACCOUNT_KEY": self.key, f"{prefix}ENDPOINT": self.url}

    def container(self, files: Mapping[str, bytes] = {}) -> Any:
        """Makes a new container that holds `files`, and returns its client."""
        from azure.storage.blob import ContainerClient

        client = ContainerClient.from_connection_string(self.connection_string, f"c{secrets.token_hex(6)}")
        client.create_container()
        for name, body in files.items():
            client.upload_blob(name, body)
        return client


@contextlib.contextmanager
def run_azurite(folder: Path) -> Iterator[Azurite]:
    azurite = Azurite(free_port(), "account1", base64.b64encode(secrets.token_bytes(32)).decode())
    command = [program("azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", str(azurite.port)]
    command += ["--location", str(folder), "--silent", "--disableTelemetry", "--skipApiVersionCheck"]
    with serving(command, azurite.port, folder / "log", {"AZURITE_ACCOUNTS": f"{azurite.account}:{azurite.key}"}):
        yield azurite
