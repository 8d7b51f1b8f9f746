"""The ways to log in that each database's manual describes."""

import base64
import json
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from database_fixtures import eventually
from database_servers import PASSWORD, run_postgres

pytest_plugins = ["database_fixtures"]
pytestmark = pytest.mark.usefixtures("own_settings")


def test_mariadb_takes_an_ed25519_password(mariadb, diff):
    mariadb.run(
        "install soname 'auth_ed25519'",
        f"create user ed identified via ed25519 using password('{PASSWORD}')",
        "grant select on shop.* to ed",
    )
    url = mariadb.url.replace("ann:", "ed:")
    assert diff(url, url, "--query", "select 1").status == 0
    assert "Access denied" in diff(url, url, "--query", "select 1", "--option", "password=wrong")["error"]["message"]


def as_version_1(certificate):
    """Drops the version and the extensions, which spoils the issuer's signature but leaves the key.

    OpenSSL makes no such certificate from release 3.2 on."""

    def parts(der):
        while der:
            size = der[1] - 128 if der[1] > 127 else 0
            end = 2 + size + (int.from_bytes(der[2 : 2 + size]) if size else der[1])
            yield der[:end], der[2 + size : end]
            der = der[end:]

    def sequence(items):
        return b"\x30\x82" + len(body := b"".join(items)).to_bytes(2) + body

    der = subprocess.run(["openssl", "x509", "-in", certificate, "-outform", "der"], check=True, capture_output=True)
    (_, signed), *signature = parts(next(parts(der.stdout))[1])
    fields = [whole for whole, _ in parts(signed) if whole[0] not in (0xA0, 0xA3)]
    body = base64.encodebytes(sequence([sequence(fields), *(whole for whole, _ in signature)])).decode()
    return f"-----BEGIN CERTIFICATE-----\n{body}-----END CERTIFICATE-----\n"


@pytest.mark.parametrize("protocol", ["TLSv1.2", "TLSv1.3"])
def test_a_certificate_of_version_1_encrypts_and_says_how_to_verify(diff, parquet, protocol):
    with run_postgres(f"ssl_max_protocol_version={protocol}") as postgres:
        own = postgres.folder / "cert.pem"
        own.write_text(as_version_1(own))
        postgres.run("select pg_reload_conf()")

        def run(parameters):
            query = "select version from pg_stat_ssl where pid = pg_backend_pid()"
            return diff(f"{postgres.url}?{parameters}", parquet(version=[protocol]), "--source-query", query)

        refused = eventually(lambda: run(f"sslmode=verify-ca&sslrootcert={postgres.folder}/ca.pem").stderr)
        assert "version 1" in refused and "subjectAltName" in refused
        client = f"sslcert={own}&sslkey={postgres.folder}/key.pem"
        assert [run(way).status for way in ["", f"sslmode=verify-ca&sslrootcert={own}", client]] == [0, 0, 0]


def last_login(snowflake):
    return json.loads((snowflake.folder / "login.json").read_text())


def test_snowflake_takes_a_key_pair(snowflake, diff, parquet, tmp_path):
    key = rsa.generate_private_key(65537, 2048)

    def written(encoding, encryption):
        return key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, encryption)

    pem, der = (
        written(way, serialization.NoEncryption()) for way in (serialization.Encoding.PEM, serialization.Encoding.DER)
    )
    (tmp_path / "key.p8").write_bytes(
        written(serialization.Encoding.PEM, serialization.BestAvailableEncryption(b"open up"))
    )
    for env, *options in [
        ({"SHARDIFF_SOURCE_PRIVATE_KEY": pem.decode()},),
        ({"SHARDIFF_SOURCE_PRIVATE_KEY": base64.b64encode(der).decode()},),
        ({"SHARDIFF_SOURCE_PRIVATE_KEY_PASSPHRASE": "open up"}, "--source-option", "private_key_file=key.p8"),
    ]:
        done = diff(snowflake.bare_url, parquet(id=[1]), "--source-query", "select 1 as id", *options, env=env)
        assert done.status == 0, done.stderr
        assert last_login(snowflake)["AUTHENTICATOR"] == "SNOWFLAKE_JWT" and last_login(snowflake)["TOKEN"]


def test_a_snowflake_parameter_may_hold_a_slash(snowflake, diff, parquet):
    assert diff(f"{snowflake.url}&role=a/b", parquet(id=[1]), "--source-query", "select 1 as id").status == 0
    assert (last_login(snowflake)["roleName"], last_login(snowflake)["schemaName"]) == ("a/b", "public")
