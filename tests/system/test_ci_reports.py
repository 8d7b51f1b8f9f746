"""Markdown and JUnit as GitHub's renderer and a JUnit parser read them, and the repeat command as a shell does."""

import json
import re
from pathlib import Path

import pyarrow as pa
import pytest
from junitparser import Error, Failure
from report_readers import cases, printed, rendered, repeat, write

import shardiff as module

MARKUP = [
    "<b>bold</b>",
    "this|that",
    "back\\|slash\\",
    "`tick` and ``two",
    "*star* _under_ ~~gone~~",
    "[link](page) ![image](x.png)",
    "https://example.org www.example.org ada@example.org",
    "end]]>here &amp; &#60;",
    "<!-- $x$ #1 @ada :tada:",
]
OUTPUTS = ["--markdown", "r.md", "--junit", "r.xml"]


@pytest.mark.parametrize("text", MARKUP)
def test_names_and_values_stay_text(shardiff, tmp_path, text):
    write(tmp_path / "a.csv", [["id", text], [1, text], [2, "\x01\uffff"]])
    write(tmp_path / "b.csv", [["id", text], [1, "plain"], [2, "x"]])
    done = shardiff("diff", "a.csv", "b.csv", "-k", "id", "--title", text, *OUTPUTS)
    assert (done.status, done.stdout.splitlines()[0]) == (1, text)

    seen = rendered((tmp_path / "r.md").read_text())
    assert seen.splitlines()[0] == text
    assert f"changed\nid=1\n{text}\n{text}\nplain\n" in seen
    name, found = cases(tmp_path / "r.xml")
    (failure,) = found["a.csv"].result
    assert (name, type(failure)) == (text, Failure)
    assert failure.message.startswith("different: 2 rows changed") and text in failure.text


def test_a_pass_states_its_scope_and_an_error_takes_its_place(shardiff, tmp_path):
    write(tmp_path / "a.csv", [["id", "at", "n"], [1, 5, 1], [2, 6, 1]])
    write(tmp_path / "b.csv", [["id", "at", "n"], [1, 7, 1]])
    options = ["-k", "id", "--ignore", "at", "--where", "id < 2", "--title", "Week 12", *OUTPUTS]
    assert shardiff("diff", "a.csv", "b.csv", *options).status == 0
    markdown = (tmp_path / "r.md").read_text()
    assert "Left out: at\nFilters: --where 'id < 2'" in rendered(markdown)
    assert rendered(f"| a |\n|---|\n| b |\n{markdown}{markdown}").count("Week 12\n✅ Same: the one row matches") == 2
    case = cases(tmp_path / "r.xml")[1]["a.csv"]
    assert case.is_passed and "--where 'id < 2'" in case.system_out

    for words, cause in [(["gone.csv"], "gone.csv"), (["b.csv", "--threads", "many"], "many")]:
        assert shardiff("diff", "a.csv", *words, *options).status == 2
        assert re.fullmatch(f"Week 12\n🛑 Error: .*{cause}.*\n", rendered((tmp_path / "r.md").read_text()))
        (error,) = cases(tmp_path / "r.xml")[1]["shardiff"].result
        assert type(error) is Error and cause in error.message


def test_many_samples_are_cut_to_fit_a_comment(shardiff, tmp_path):
    for name, sign in [("a.csv", "é"), ("b.csv", "😀")]:
        write(
            tmp_path / name, [["id", *(f"c{n}" for n in range(150))], *([row, *[sign * 70] * 150] for row in range(20))]
        )
    assert shardiff("diff", "a.csv", "b.csv", "-k", "id", "--samples", "20", *OUTPUTS).status == 1
    seen = rendered((tmp_path / "r.md").read_text())
    assert "of “Samples” did not fit" in seen and "shardiff diff a.csv b.csv" in seen


def test_the_command_runs_as_each_report_prints_it(shardiff, binary, tmp_path):
    write(tmp_path / "it's.csv", [["id", "name"], [1, "a\u00a0b"], [2, "c"], [3, "d"]])
    write(tmp_path / "b.csv", [["id", "name"], [2, "c"], [3, "e"]])
    condition = "name <> 'a\u00a0b'\r\n\tand id > 0 -- ```\n"
    first = shardiff("diff", "it's.csv", "b.csv", "--where", condition, "--json=r.json", "--html=r.html", *OUTPUTS)
    assert "1 missing" in first.stdout, first.stderr
    commands = [
        json.loads((tmp_path / "r.json").read_text())["provenance"]["command"],
        printed((tmp_path / "r.html").read_text()),
        rendered((tmp_path / "r.md").read_text()).partition("To repeat the run\n")[2].partition("r.xml")[0] + "r.xml",
    ]
    for command in commands:
        assert repeat(command, binary, tmp_path) == (1, first.stdout)


def test_the_command_runs_after_a_call_from_python(binary, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a.csv", [["id", "n"], [1, 1]])
    write(tmp_path / "b.csv", [["id", "n"], [1, 2]])
    report = module.diff("a.csv", "b.csv", "id", title="Week 12", markdown=tmp_path / "r.md", junit="r.xml")
    assert report["title"] == cases("r.xml")[0] == rendered(Path("r.md").read_text()).splitlines()[0] == "Week 12"
    assert repeat(printed(report.html), binary, tmp_path) == (1, report.text)
    command = module.diff("a.csv", pa.table({"id": [1], "n": [1]}), "id")["provenance"]["command"]
    assert command.startswith("shardiff diff --key=id -- a.csv target.parquet  # once the data from Python is saved")
