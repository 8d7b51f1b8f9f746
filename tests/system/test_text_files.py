"""Text as exports and archives hold it: the right answer, or a line to paste that gives it, within the budget."""

import bz2
import gzip
import io
import json
import lzma
import re
import shlex
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROWS = {"id": [1, 2, 3], "part": ["bolt", "hex nut", "washer"], "qty": [120, None, 7]}
CSV = b"id,part,qty\n1,bolt,120\n2,hex nut,\n3,washer,7\n"


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    write("table.parquet", ROWS)
    return write


def codes(run):
    return [note["code"] for note in run["notes"]]


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def offered(run):
    """The first option of an error's remedy, or the options of a report's hints."""
    if run.status == 2:
        found = re.search(r"(?:give|add) (--source-(?:no-header|skip-empty-rows|[a-z-]+ [^ ;]+))", run.stderr)
        assert found, run.stderr
        return shlex.split(found[1])
    return [word for hint in run["hints"] for word in shlex.split(hint["option"] or "")]


AWKWARD = {"id": [1, 2, 3, 4], "v": ['"open', "a\tb\nc\\", "", None]}


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ('1\t"open\n2\ta\\tb\\nc\\\\\n3\t\n4\t\\N\n', AWKWARD),
        ("id\tv\n2\ta\\tb\\nc\\\\\n4\t\\N\n", {"id": [2, 4], "v": ["a\tb\nc\\", None]}),
        ('1\t"open\n2\ta\\\tb\\\nc\\\\\n3\t\n4\t\\N\n', AWKWARD),
        ("1\x01a\\n\n2\x01\n3\x01\\N\n", {"id": [1, 2, 3], "v": ["a\\n", "", None]}),
        ("1,bolt,120\n2,hex nut,\n3,washer,7\n", ROWS),
        ("1|bolt|120|\n2|hex nut||\n3|washer|7|\n", ROWS),
        ("1~bolt~120\n2~hex nut~\n3~washer~7\n", ROWS),
        (CSV.replace(b",", b"||"), ROWS),
        (CSV.replace(b",", b"\x1f"), ROWS),
        (CSV.replace(b",", "¦".encode()), ROWS),
        (CSV + b"\nExported on Monday\nEnd\n", ROWS),
        (CSV + b",,\n,,\n", ROWS),
        (CSV.replace(b"qty\n", b"qty\n--,----,---\n") + b"\n(3 rows affected)\n\nCompletion time: noon\n", ROWS),
    ],
)
def test_a_bare_run_leads_to_the_right_answer(write, diff, text, table):
    command = [write("export.txt", text), write("table.parquet", table), "-k", "id"]
    run = diff(*command)
    assert run.status != 0
    for _ in range(2):
        if run.status != 0:
            run = diff(*(command := command + offered(run)))
    assert (run["verdict"], run["rows"]["match"]) == ("same", len(table["id"])), command


def test_an_export_that_was_cut_is_refused_even_against_its_own_rows(write, diff):
    assert diff(write("whole.txt", CSV + b"(3 rows)\n"), "table.parquet")["verdict"] == "same"
    for name, store in [
        ("cut.txt", bytes),
        ("cut.gz", gzip.compress),
        ("wide.txt", lambda it: it.decode().encode("utf-16")),
    ]:
        run = diff(write(name, store(CSV + b"(5 rows)\n")), "table.parquet")
        assert f"{name}: the last line counts 5 rows, and 3 were read" in run["error"]["message"]


def test_a_first_line_that_may_be_a_row_is_said_to_be(write, diff):
    files = write("a.csv", "1,bolt\n2,nut\n"), write("b.csv", "1,BOLT\n2,nut\n")
    run = diff(*files)
    assert (run.status, run["scope"]["exact"], "header_doubtful" in codes(run)) == (0, False, True)
    for option in ["--header", "--key=1"]:
        run = diff(*files, option)
        assert (run["scope"]["exact"], "header_doubtful" in codes(run)) == (True, False)
    assert diff(*files, "--no-header")["verdict"] == "different"
    run = diff(write("c.csv", "id,v\n1,2\n"), write("d.csv", "ID,V\n1,2\n"))
    assert (run["scope"]["exact"], "header_doubtful" in codes(run)) == (True, True)
    assert "--no-header" in offered(diff(files[0], write("e.csv", "1,screw\n2,nut\n")))


def test_titles_that_differ_are_outside_the_verdict(write, diff):
    run = diff(write("a.csv", "1,,\nx,y,z\n2,3,4\n"), write("b.csv", "9,,\nx,y,z\n2,3,4\n"))
    assert (run.status, run["scope"]["exact"]) == (0, False)


def test_a_later_part_without_the_header_is_warned_of(write, diff):
    for side, value in [("a", 5), ("b", 6)]:
        write(f"{side}/1.csv", "id,v\n1,2\n")
        write(f"{side}/2.csv", f"3,4\n4,{value}\n")
    assert "part_header_doubtful" in codes(diff("a", "b", "--columns", "id,v"))


def test_two_nulls_are_found_wherever_they_are(write, diff):
    rows = "".join(f"{id},{'x' * 1000}\n" for id in range(2, 1500))
    for last, options, warned in [("", [], True), ("y", [], False), ("", ["--empty", "string"], False)]:
        name = write("a.csv", f"id,v\n1,\\N\n{rows}0,{last}\n")
        assert ("two_nulls" in codes(diff(name, name, "--null", "\\N", *options))) == warned


def test_a_side_without_names_takes_the_others(write, diff):
    bare, empty = write("bare.csv", CSV.split(b"\n", 1)[1]), write("empty.json", "[]")
    for sides in [("table.parquet", bare), (bare, "table.parquet")]:
        assert diff(*sides, "--no-header", "-k", "id")["rows"]["match"] == 3
    run = diff("table.parquet", empty, "-k", "id")
    assert (run["rows"]["missing"], run["schema"]["only_in_source"]) == (3, [])
    assert diff(empty, empty)["verdict"] == diff(empty, empty, "-k", "id")["verdict"] == "same"


def test_an_exports_own_files_are_skipped_and_its_parts_counted(write, diff):
    write("unload/0000_part_00", CSV)
    write("unload/q.csv.metadata", b'\n\x02id"\x06\n\x04hive')
    listed = ["s3://bucket/old/0000_part_00"]
    write("unload/manifest", json.dumps({"entries": [{"url": url} for url in listed]}))
    run = diff("unload", "table.parquet")
    assert (run["verdict"], "side_files" in codes(run)) == ("same", True)
    write(
        "unload/manifest", json.dumps({"entries": [{"url": url} for url in [*listed, "s3://bucket/old/0001_part_00"]]})
    )
    assert "0001_part_00, which the folder lacks" in diff("unload", "table.parquet")["error"]["message"]
    write("unload/manifest", json.dumps({"entries": [{"url": "s3://bucket/old/who=Ann/0001_part_00"}]}))
    assert "who=***/0001_part_00, which" in diff("unload", "table.parquet", "--samples", "0")["error"]["message"]
    write("unload/manifest", "id,part,qty\n4,rivet,1\n")
    assert diff("unload", "table.parquet")["rows"]["missing"] == 1


def test_a_star_in_exclude_stays_within_a_name(write, diff):
    for name in ["t/keep.txt", "t/a.csv", "t/deep/b.csv"]:
        write(name, CSV)
    runs = [diff("t", "table.parquet", "--source-exclude", glob) for glob in ["*.csv", "**/*.csv"]]
    assert [run["rows"]["source"] for run in runs] == [6, 3]
    assert runs[1]["scope"]["filters"] == ["--source-exclude '**/*.csv'"]


ARCHIVES = {
    "bz2": lambda text: bz2.compress(text[:20]) + bz2.compress(text[20:]),
    "xz": lambda text: lzma.compress(text[:20]) + lzma.compress(text[20:], preset=9),
    "zip": lambda text: zipped({"folder/": b"", "folder/t.csv": text, "__MACOSX/folder/._t.csv": b"\0"}),
    "stored.zip": lambda text: zipped({"t.csv": text}, zipfile.ZIP_STORED),
}


@pytest.mark.parametrize("kind", ARCHIVES)
def test_an_archive_is_read_whole_or_refused(write, diff, kind):
    packed = ARCHIVES[kind](CSV.replace(b"7", b"8"))
    run = diff(write(f"t.{kind}", packed), "table.parquet", "-k", "id", "--memory", "64MiB")
    assert (run["rows"]["match"], run["samples"]["changed"][0]["cells"]["qty"]["source"]) == (2, "8")
    more = packed + (packed if "zip" in kind else b"4,rivet,1\n")
    for damaged in [packed[:-5], more, packed.replace(b"washer,8", b"washer,7") if "stored" in kind else packed[:30]]:
        assert f"t.{kind}" in diff(write(f"t.{kind}", damaged), "table.parquet")["error"]["message"]


def test_a_zip_holds_one_file(write, diff):
    run = diff(write("t.zip", zipped({"a.csv": CSV, "b.csv": CSV})), "table.parquet")
    assert "t.zip holds more than one file" in run["error"]["message"]


@pytest.mark.parametrize("kind", ["bz2", "xz", "zip"])
def test_an_archive_that_unpacks_past_the_limit_is_refused_before_its_rows_are_read(write, shardiff, kind):
    rows = b"1,a\n" * (2 << 20)
    packed = zipped({"t.csv": rows * 40}) if kind == "zip" else {"bz2": bz2, "xz": lzma}[kind].compress(rows) * 40
    run = shardiff("schema", write("t", packed), "t")
    assert run.status == 2 and "unpacks to more than 256 MiB" in run.stderr


def test_thousands_of_parts_may_each_have_a_column_of_their_own(write, diff):
    for part in range(1000):
        write(f"t/{part}.csv", f"id,v{part}\n{part},x\n")
    assert diff("t", "t", "-k", "id")["rows"]["match"] == 1000


def test_too_many_json_fields_are_refused_before_any_is_compared(write, diff):
    name = write("t.jsonl", "".join(f'{{"id":{row},"f{row}":1}}\n' for row in range(150_000)))
    assert "more than 100000 columns" in diff(name, name, "-k", "id")["error"]["message"]


def long_list(write):
    return [write(f"{last}.jsonl", f'{{"id":1,"v":[{"1," * 3_000_000}{last}]}}\n') for last in (1, 2)]


def long_list_in_a_cell(write):
    return [write("t.csv", f'id,v\n1,"[{"1," * 3_000_000}2]"\n'), write("t.jsonl", '{"id":1,"v":[1]}\n')]


def long_cell(write):
    return [write(f"{last}.csv", f"id,v\n1,{'x' * 30_000_000}{last}\n") for last in (1, 2)]


def long_rows():
    return b"id,v\n" + b"".join(b"%d,%0400d%s\n" % (row, row**80, b"x" * 9600) for row in range(15_000))


def wide_zstd_window(write):
    # A frame that asks for a window of 128 MiB, with its bytes stored as they are.
    text, step = long_rows(), 128 << 10
    blocks = [text[at : at + step] for at in range(0, len(text), step)]
    frame = b"".join((len(block) << 3).to_bytes(3, "little") + block for block in blocks)
    return [write("t.zst", b"\x28\xb5\x2f\xfd\x00\x88" + frame + b"\x01\0\0")] * 2


def wide_xz_dictionary(write):
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": 128 << 20}]
    return [write("t.xz", lzma.compress(long_rows(), filters=filters))] * 2


def many_files(write):
    for part in range(30_000):
        write(f"t/{part}.csv", f"id,v\n{part},x\n")
    return ["t", "t"]


@pytest.mark.parametrize(
    ("make", "budget", "verdict"),
    [
        (long_list, 128, 1),
        (long_list_in_a_cell, 128, 1),
        (long_cell, 256, 1),
        (wide_zstd_window, 128, 0),
        (wide_xz_dictionary, 128, 0),
        (many_files, 64, 0),
    ],
)
def test_the_budget_is_kept_or_what_cannot_fit_is_named(within, write, make, budget, verdict):
    files = make(write)
    done = within(budget, *files, "-k", "id")
    status = done.status
    assert status == verdict or (status == 2 and "--memory" in done.stderr and any(it in done.stderr for it in files))
