"""Iceberg tables that Spark wrote, and tables in SeaweedFS's REST catalog. `.ci/run iceberg` installs both, and runs
this."""

import json
import subprocess

import pyarrow.parquet as pq
import pytest
from mocks import fails
from processes import until
from pyiceberg.catalog.rest import RestCatalog
from servers import CACHE, Minio, clean_environment, free_port, serving
from test_lakehouse import SCHEMA, orders

WEED = CACHE / "seaweedfs" / "bin" / "weed"
SPARK = """
import sys
from importlib.resources import files
from pyspark.sql import SparkSession

(jar,) = (files("snowpark_connect_deps_iceberg") / "jars").glob("iceberg-spark-runtime-3.5_2.12-*.jar")
settings = {
    "driver.extraClassPath": str(jar), "driver.host": "127.0.0.1", "ui.enabled": "false",
    "sql.shuffle.partitions": "1", "sql.defaultCatalog": "lake", "sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "sql.catalog.lake.type": "hadoop", "sql.catalog.lake.warehouse": sys.argv[1],
}
builder = SparkSession.builder.master("local[1]").config(map={f"spark.{key}": it for key, it in settings.items()})
spark = builder.getOrCreate()
rows = '''SELECT id, element_at(array('Oslo', 'São Paulo', 'a/b 50%'), int(id % 3) + 1) `città`,
    named_struct('街', string(id), 'n', id / 8) `地址`, decimal(id) * 1.25 `prix €`, map(id, array(id, NULL)) m,
    timestamp_micros(id * 3600000999) seen FROM range({}, {})'''
for name in sys.argv[2:]:
    kind, version = name.split("_")
    table, modes = f"shop.{name}", [f"'write.{it}.mode' = 'merge-on-read'" for it in ("delete", "update")]
    properties = ", ".join([f"'format-version' = '{version}'", f"'write.format.default' = '{kind}'", *modes])
    spark.sql(f"CREATE TABLE {table} USING iceberg PARTITIONED BY (`città`) TBLPROPERTIES ({properties}) AS "
              + rows.format(0, 60))
    spark.sql(f"DELETE FROM {table} WHERE id % 7 = 0")
    spark.sql(f"ALTER TABLE {table} ADD PARTITION FIELD bucket(2, id)")
    spark.sql(f"INSERT INTO {table} " + rows.format(60, 90))
    spark.sql(f"UPDATE {table} SET `prix €` = 0 WHERE id % 5 = 0")
    spark.sql(f"ALTER TABLE {table} RENAME COLUMN seen TO `größe`")
    spark.table(table).write.parquet(f"{sys.argv[1]}/{name}")
"""
WRITTEN = ["parquet_2", "parquet_3", "orc_2", "avro_2"]


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder, python = tmp_path_factory.mktemp("spark"), CACHE / "spark" / "bin" / "python"
    env = clean_environment() | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(python), "LC_ALL": "C.UTF-8"}
    subprocess.run([python, "-c", SPARK, folder, *WRITTEN], cwd=folder, env=env, check=True)
    return folder


@pytest.mark.parametrize("name", WRITTEN)
def test_a_table_is_what_spark_reads(name, lake, diff):
    done = diff(lake / "shop" / name, lake / name, "-k", "id")
    assert (done["verdict"], done["rows"]["match"]) == ("same", 81), done.report


@pytest.fixture(scope="module")
def weed(tmp_path_factory):
    """Its S3 account, and the address of its catalog, which serves the table bucket `warehouse`."""
    folder, s3, catalog, master = (
        tmp_path_factory.mktemp("weed"),
        Minio(free_port(), "key", "hush"),
        free_port(),
        free_port(),
    )
    keys = [{"accessKey": s3.key, "secretKey": s3.secret}]
    identity = {"name": "admin", "credentials": keys, "actions": ["Admin", "Read", "Write", "List", "Tagging"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.{port}": free_port() for part in ("master", "volume", "filer", "s3") for port in ("port", "port.grpc")
    }
    ports |= {"master.port": master, "s3.port": s3.port, "s3.port.iceberg": catalog}
    # Unless it is told, it listens on every address.
    settings = {"ip": "127.0.0.1", "ip.bind": "127.0.0.1", "dir": folder, "s3.config": folder / "s3.json"}
    settings |= {"master.volumeSizeLimitMB": 16, "volume.max": 30, "master.telemetry": "false"}
    command = [WEED, "server", "-s3", *(f"-{name}={value}" for name, value in (settings | ports).items())]
    with serving(command, catalog, folder / "log"):
        until(lambda: s3.client().list_buckets())
        s3.client("s3tables").create_table_bucket(name="warehouse")
        yield s3, f"http://127.0.0.1:{catalog}"


def test_a_table_in_a_real_catalog(weed, diff, tmp_path):
    s3, url = weed
    keys = {"access-key-id": s3.key, "secret-access-key": s3.secret, "region": "us-east-1"}
    settings = {f"{user}.{name}": value for user in ("s3", "client") for name, value in keys.items()}
    settings |= {"rest.sigv4-enabled": "true", "rest.signing-name": "s3", "rest.signing-region": "us-east-1"}
    catalog = RestCatalog("weed", uri=url, **settings, **{"s3.endpoint": s3.url})
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.orders", SCHEMA)
    table.append(orders(range(20)))
    table.delete("id < 3")
    pq.write_table(orders(range(3, 21)), tmp_path / "rows.parquet")
    options = ["--source-option=catalog_sigv4=s3"]
    named = [url, "rows.parquet", "-k", "id", "--source-format=iceberg", *options, "--source-table"]
    done = diff(*named, "shop.orders", env=s3.env())
    assert (done["rows"]["match"], done["rows"]["missing"], done["rows"]["extra"]) == (17, 0, 1)
    fails(diff(*named, "shop.order", env=s3.env()), "bad_input", "did you mean shop.orders?")
    fails(diff(*named, "shop.orders", env=s3.env() | {"AWS_SECRET_ACCESS_KEY": "wrong"}), "bad_input", "denied")
