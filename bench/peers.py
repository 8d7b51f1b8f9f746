"""The same job done with the tools that a user would pick instead: `peers.py NAME JOB`, with the job as JSON.

Each prints the changed, missing and extra rows and the differing cells. The hand-written queries give counts only
(no samples, no causes, no check for duplicated keys), which favours them. Each peer imports only its own library,
so that it is not charged for the others.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from job import Counts, Job

if TYPE_CHECKING:
    import polars as pl


def answer(*counts: int | None) -> Counts:
    """Changed, missing and extra rows, and cells if the peer counts them."""
    return {name: int(n or 0) for name, n in zip(("changed", "missing", "extra", "cells"), counts, strict=False)}


def scan(path: str) -> "pl.LazyFrame":
    import polars as pl

    if path.endswith(".csv"):
        return pl.scan_csv(path, schema_overrides={"ordered_on": pl.Date, "quantity": pl.Int32})
    return pl.scan_parquet(path)


def join_query(job: Job, source: str, target: str, columns: list[str]) -> str:
    differs = [
        f"abs(s.{c} - t.{c}) > {job.tolerances[c]}" if c in job.tolerances else f"s.{c} is distinct from t.{c}"
        for c in columns
        if c not in job.key
    ]
    first = job.key[0]
    both = f"s.{first} is not null and t.{first} is not null"
    return f"""
        select count_if({both} and ({" or ".join(differs)})), count_if(t.{first} is null), count_if(s.{first} is null),
               {" + ".join(f"count_if({both} and {d})" for d in differs)}
        from {source} s full join {target} t on {" and ".join(f"s.{c} = t.{c}" for c in job.key)}"""


def multiset_query(source: str, target: str) -> str:
    return f"""
        select 0, sum(greatest(surplus, 0)), sum(greatest(-surplus, 0)), 0
        from (select * exclude (side), sum(side) as surplus
              from (select *, 1 as side from {source} union all select *, -1 from {target}) group by all)"""


def duckdb_query(job: Job) -> Counts:
    import duckdb

    source, target = (
        f"'{path}/*.parquet'" if Path(path).is_dir() else f"'{path}'" for path in (job.source, job.target)
    )
    with tempfile.TemporaryDirectory() as spill, duckdb.connect(config={"temp_directory": spill}) as db:
        db.sql("set enable_progress_bar = false")
        if not job.unique:
            return answer(*db.sql(multiset_query(source, target)).fetchall()[0])
        return answer(*db.sql(join_query(job, source, target, db.sql(f"from {source}").columns)).fetchall()[0])


def polars_join(job: Job) -> Counts:
    import polars as pl

    s, t = scan(job.source), scan(job.target)
    names = [c for c in s.collect_schema() if c != "id"]
    both = pl.col("id").is_not_null() & pl.col("id_right").is_not_null()
    differs = [(both & pl.col(c).ne_missing(pl.col(f"{c}_right"))).alias(c) for c in names]
    counts = s.join(t, on="id", how="full").select(
        pl.any_horizontal(differs).sum().alias("changed"),
        pl.col("id_right").null_count().alias("missing"),
        pl.col("id").null_count().alias("extra"),
        *(d.sum() for d in differs),
    )
    changed, missing, extra, *cells = counts.collect(engine="streaming").row(0)
    return answer(changed, missing, extra, sum(cells))


def pointblank(job: Job) -> Counts:
    import pointblank as pb

    result = pb.compare(job.source, job.target, keys="id", schema="common")
    return answer(result.n_changed, result.n_missing, result.n_extra)


def diffly(job: Job) -> Counts:
    from diffly import compare_frames

    result = compare_frames(scan(job.source), scan(job.target), primary_key="id")
    return answer(result.num_rows_joined_unequal(), result.num_rows_left_only(), result.num_rows_right_only())


def datacompy(job: Job) -> Counts:
    from datacompy import PolarsCompare

    result = PolarsCompare(scan(job.source).collect(), scan(job.target).collect(), join_columns="id")
    changed = len(result.intersect_rows) - result.count_matching_rows()
    return answer(changed, len(result.df1_unq_rows), len(result.df2_unq_rows))


def compara(job: Job) -> Counts:
    command = [str(Path(sys.executable).with_name("compara")), "compare", job.source, job.target]
    command += ["-k", ",".join(job.key), *(f"--tolerance={amount}" for amount in job.tolerances.values())]
    found = json.loads(subprocess.run([*command, "--json", "-"], capture_output=True, check=False).stdout)
    rows = found["counts"]
    return answer(rows["changed"], rows["removed"], rows["added"], sum(c["changed"] for c in found["columns"]))


def read_only(job: Job) -> Counts:
    """The floor: decode every value of both tables once and compare nothing."""
    import polars as pl

    for path in (job.source, job.target):
        scan(path).select(pl.all().last()).collect(
            engine="streaming", optimizations=pl.QueryOptFlags(slice_pushdown=False)
        )
    return {}


PEERS: dict[str, Callable[[Job], Counts]] = {
    "duckdb": duckdb_query,
    "polars": polars_join,
    "pointblank": pointblank,
    "diffly": diffly,
    "datacompy": datacompy,
    "compara": compara,
    "read-only": read_only,
}

if __name__ == "__main__":
    print(json.dumps(PEERS[sys.argv[1]](Job(**json.loads(sys.argv[2])))))
