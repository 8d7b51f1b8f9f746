"""A suite's outputs, each read as its users read it."""

import json
import re
import tomllib

import pytest
from junitparser import Error, Failure, Skipped
from playwright.sync_api import expect
from report_readers import VALIDATOR, cases, printed, rendered, repeat, visit, write

ODD = "r&d|<b>`"
OUTPUTS = ["--html=r.html", "--markdown=r.md", "--junit=r.xml", "--json=r.json", "--summary=r.txt"]
OPTIONS = ["-k", "id", "--ignore", "batch", "--skip", "tmp_*", "--title", "Shop <i>move</i>", *OUTPUTS]


def table(path, rows=8, hour=9, note="plain"):
    cells = [[n, f"2026-03-14 {hour:02}:{n:02}:00", note if n == 3 else "plain"] for n in range(rows)]
    write(path.with_name(f"{path.name}.csv"), [["id", "at", "note"], *cells])


@pytest.fixture
def shop(tmp_path):
    """Two tables are an hour late, one has a changed cell, one is the same, one is lost, and one is skipped."""
    old, new = tmp_path / "old", tmp_path / "new"
    for name in ("events", "orders", ODD, "returns", "tmp_load"):
        table(old / name)
    table(new / "events", hour=10)
    table(new / "orders", rows=7, hour=10)
    table(new / ODD, note="<script>a|b</script>")
    for side, batch in [(old, 1), (new, 2)]:
        write(side / "stock.csv", [["id", "batch", "count"], [1, batch, 5]])
    return tmp_path


def test_the_terminal_has_the_worst_first_and_a_shared_pattern_once(shardiff, shop):
    done = shardiff("suite", "old", "new", *OPTIONS)
    title, verdict, *lines = done.stdout.splitlines()
    assert (done.status, title) == (1, "Shop <i>move</i>")
    assert verdict == "DIFFERENT  of 5 tables, 3 different, 1 only in the source, 1 same"
    assert {"  skipped   tmp_load", "  left out  batch (in stock)"} <= set(lines)
    tables = done.stdout.partition("the worst first\n")[2].partition("\n\n")[0]
    assert [re.split(r"  +", line.strip())[:2] for line in tables.splitlines()] == [
        ["different", "events"],
        ["different", "orders"],
        ["different", ODD],
        ["only in source", "returns"],
        ["same", "stock"],
    ]
    assert done.stdout.partition("Hints")[0].count("1h late") == 1 and "2 tables: 15 values are 1h late" in done.stdout
    assert (shop / "r.txt").read_text().startswith("different: of 5 tables")

    hints = done.stdout.partition("in the suite file\n")[2].partition("Each table's samples")[0]
    assert set(tomllib.loads(hints)["tables"]) == {"events", "orders"}
    (shop / "hints.toml").write_text(hints)
    shardiff("suite", "old", "new", "--config", "hints.toml", *OPTIONS)
    report = json.loads((shop / "r.json").read_text())
    assert [report["tables"][name]["rows"]["changed"] for name in ("events", "orders", ODD)] == [0, 0, 1]
    VALIDATOR.validate(report)


def test_a_table_that_cannot_be_compared_leaves_every_output(shardiff, shop):
    (shop / "new/events.csv").write_text("id,at,note\n1,2,3\n4\n")
    done = shardiff("suite", "old", "new", *OPTIONS)
    assert done.status == 2 and done.stdout.splitlines()[1].startswith("ERROR  of 5 tables, 1 could not be compared")
    VALIDATOR.validate(json.loads((shop / "r.json").read_text()))
    assert "<h1>Not every table could be compared</h1>" in (shop / "r.html").read_text()

    name, found = cases(shop / "r.xml")
    assert name == "Shop <i>move</i>"
    assert {name: [type(result) for result in case.result] for name, case in found.items()} == {
        "events": [Error],
        "orders": [Failure],
        ODD: [Failure],
        "returns": [Failure],
        "stock": [],
        "tmp_load": [Skipped],
    }
    seen = rendered((shop / "r.md").read_text())
    assert seen.startswith("Shop <i>move</i>\n🛑 Error: ") and "Skipped: tmp_load\nLeft out: batch (in stock)" in seen
    assert f"\n{ODD}\nchanged\nid=3\nnote\nplain\n<script>a|b</script>\n" in seen


def test_the_page_leads_to_each_tables_samples(shardiff, binary, browser, shop):
    done = shardiff("suite", "old", "new", *OPTIONS)
    page, requests, complaints = visit(browser, shop / "r.html")
    for text in ("Shop <i>move</i>", "The tables are different", "tmp_load", "batch (in stock)"):
        expect(page.locator("header")).to_contain_text(text)
    tables, sample = page.locator(".table:visible"), page.locator(".samples").get_by_text("<script>a|b</script>")
    expect(tables).to_have_count(5)
    expect(sample).to_be_hidden()
    page.get_by_label("Verdict").select_option("different")
    page.get_by_label("Find").fill("ORD")
    expect(tables.locator("> summary")).to_have_text([re.compile(r"different\s*orders\s*87710")])
    page.get_by_role("link", name=f"{ODD}.note").click()
    expect(sample).to_be_visible()

    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator(".table[open]")).to_have_count(3)
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    expect(page.locator(".table[open]")).to_have_count(1)
    assert (requests, complaints, page.locator("script").count()) == ([(shop / "r.html").as_uri()], [], 1)

    text = (shop / "r.html").read_text()
    assert repeat(printed(text[text.index("How this was checked") :]), binary, shop) == (1, done.stdout)
    assert repeat(printed(text), binary, shop)[1].startswith("DIFFERENT  8 rows changed")


def test_a_thousand_tables_fit_a_comment_and_a_page(shardiff, browser, tmp_path):
    for n in range(1000):
        table(tmp_path / f"old/table_{n:04}", rows=4)
        table(tmp_path / f"new/table_{n:04}", rows=4, note="edited" if n % 250 == 249 else "plain")
    done = shardiff("suite", "old", "new", "-k", "id", *OUTPUTS)
    assert done.stdout.endswith("  look at   table_0249, table_0499, table_0749, table_0999\n")
    seen = rendered((tmp_path / "r.md").read_text())
    assert "different\ntable_0999" in seen and "of “Tables” did not fit" in seen
    assert len(cases(tmp_path / "r.xml")[1]) == 1000

    page, _, complaints = visit(browser, tmp_path / "r.html")
    page.get_by_label("Find").fill("table_099")
    expect(page.locator("#shown")).to_have_text("10 of 1,000 tables")
    assert (tmp_path / "r.html").stat().st_size < 5_000_000 and not complaints
