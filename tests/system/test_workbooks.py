"""Workbooks as people save them."""

import datetime as dt
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

HEADER = ["id", "name", "price", "day"]
ROWS = [[1, "bolt", 0.1, dt.date(2026, 4, 3)], [2, "nut", 12.5, dt.date(1999, 12, 31)], [3, None, 7, None]]


@pytest.fixture
def save(tmp_path):
    """save(rows, edit) writes a workbook."""

    def write(rows, edit=lambda book: None, name="a.xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        edit(book)
        (tmp_path / name).parent.mkdir(exist_ok=True)
        book.save(tmp_path / name)
        return name

    return write


@pytest.fixture
def against(tmp_path, diff):
    """against(workbook, *options) compares it with the clean rows."""
    pq.write_table(pa.Table.from_pylist([dict(zip(HEADER, row, strict=True)) for row in ROWS]), tmp_path / "b.parquet")
    return lambda source, *options: diff(source, "b.parquet", "-k", "id", *options)


def codes(run):
    return {note["code"] for note in run["notes"]}


def as_text(row):
    return [None if cell is None else str(cell) for cell in row]


@pytest.mark.parametrize(
    "rows",
    [
        [["Prices, April"], [], HEADER, *ROWS],
        [["Prices"], HEADER, *ROWS],
        [[], [], *([None, None, *row] for row in [HEADER, *ROWS])],
        [["Prices"], [], *([None, *row] for row in [HEADER, *ROWS])],
        [HEADER, *map(as_text, ROWS)],
        [HEADER, ROWS[0], as_text(ROWS[1]), ROWS[2]],
    ],
)
def test_titles_margins_and_numbers_as_text_change_nothing(save, against, rows):
    assert against(save(rows))["verdict"] == "same"


def test_the_1904_date_system(save, against):
    assert against(save([HEADER, *ROWS], lambda book: setattr(book, "epoch", CALENDAR_MAC_1904))).status == 0


def test_an_empty_row_is_nulls_until_it_is_skipped(save, against):
    run = against(save([HEADER, ROWS[0], [], *ROWS[1:]]))
    assert (run["rows"]["missing"], run["rows"]["match"]) == (1, 3)
    assert "empty_rows" in codes(run)
    assert against("a.xlsx", "--skip-empty-rows").status == 0


def test_options_for_headers_footers_and_nulls(save, against):
    assert against(save([["a", "b", "c", "d"], HEADER, *ROWS]), "--skip-rows", 1).status == 0
    assert against(save([HEADER, *ROWS, [], ["Total", None, 19.6]]), "--skip-footer", 1).status == 0
    assert against(save([HEADER, *ROWS[:2], [3, "-", 7, "-"]]), "--null", "-").status == 0
    assert against(save(ROWS), "--no-header").status == 0


def test_merged_cells_are_warned_of(save, against):
    run = against(save([HEADER, *ROWS], lambda book: book.active.merge_cells("C2:C3")))
    assert run["columns"]["price"]["causes"] == {"was_null": 1}
    assert "merged_cells" in codes(run)


def test_a_formula_with_no_stored_value_is_not_null(save, against):
    save([HEADER, *ROWS[:2], [3, '="washer"', 7, None]])
    assert "row 4 has no stored value" in against("a.xlsx")["error"]["message"]
    assert against("a.xlsx", "--ignore", "name").status == 0


def test_times_durations_and_the_days_before_march_1900(save, diff, tmp_path):
    row = {
        "at": dt.time(9, 30, 1),
        "took": dt.timedelta(hours=30),
        "old": dt.datetime.fromisoformat("1900-02-28 06:00"),
    }
    pq.write_table(pa.Table.from_pylist([row]), tmp_path / "b.parquet")
    assert diff(save([list(row), list(row.values())]), "b.parquet").status == 0


def test_a_folder_of_workbooks_agrees_on_types(save, against):
    save([HEADER, *ROWS[:2]], name="t/a.xlsx")
    save([HEADER, as_text(ROWS[2])], name="t/b.xlsx")
    assert against("t").status == 0


def rewritten(path, change, compression):
    with zipfile.ZipFile(path) as book:
        members = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile(path, "w", compression) as book:
        for name, content in members.items():
            book.writestr(name, change(content) if name.endswith("sheet1.xml") else content)


def test_a_changed_byte_fails_its_checksum(save, against, tmp_path):
    path = tmp_path / save([HEADER, *ROWS])
    rewritten(path, bytes, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"<v>12.5<", b"<v>12.6<"))
    assert "a.xlsx: it is damaged" in against("a.xlsx")["error"]["message"]


def test_a_workbook_that_unpacks_too_far_is_refused(save, against, tmp_path):
    rewritten(tmp_path / save([HEADER, *ROWS]), lambda sheet: sheet + b" " * (40 << 20), zipfile.ZIP_DEFLATED)
    assert "limit" in against("a.xlsx")["error"]["message"]
