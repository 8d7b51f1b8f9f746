"""--memory is a promise, however much differs and however many rows are shown."""

import pyarrow as pa
import pyarrow.parquet as pq


def write_changed(folder, rows, columns, width):
    """Two tables in which every cell but the key differs."""
    for name, letter in (("a", "a"), ("b", "b")):
        cells = [f"{letter}{row}".ljust(width, "x") for row in range(rows)]
        table = pa.table({"id": range(rows)} | {f"c{column}": cells for column in range(columns)})
        pq.write_table(table, folder / f"{name}.parquet")
    return "a.parquet", "b.parquet", "-k", "id"


def test_wide_rows_of_long_changed_cells(within, tmp_path):
    done = within(256, *write_changed(tmp_path, 10, 300, 20_000))
    assert done.status == 1 and "10 rows changed" in done.stdout, done.stderr


def test_more_samples_than_fit_are_refused_by_name(within, tmp_path):
    done = within(256, *write_changed(tmp_path, 10_000, 50, 100), "--samples", "10000")
    assert done.status == 2 and "sample rows" in done.stderr and "--samples" in done.stderr


def test_a_million_rows_that_all_differ(within, tmp_path):
    done = within(64, *write_changed(tmp_path, 1_000_000, 1, 12))
    assert done.status == 1 and "1,000,000 rows changed" in done.stdout, done.stderr


def test_a_budget_that_may_not_be_kept_is_warned_of(shardiff, tmp_path):
    done = shardiff("diff", *write_changed(tmp_path, 1, 1, 1), "--memory", "32MiB")
    assert done.status == 1 and "under 64 MiB" in done.stderr
