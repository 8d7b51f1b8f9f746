"""What users read reports with: a JSON Schema validator, GitHub's Markdown renderer, a JUnit parser, a shell, a page."""

import csv
import html
import json
import os
import re
import subprocess
from pathlib import Path

import cmarkgfm
from cmarkgfm.cmark import Options
from jsonschema import Draft202012Validator
from junitparser import JUnitXml

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = json.loads((ROOT / "report/report.schema.json").read_text())
OURS = {"h2", "h3", "p", "ul", "li", "strong", "em", "code", "pre", "table", "thead", "tbody", "tr", "th", "td"}


def write(path, rows):
    path.parent.mkdir(exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(rows)


def rendered(markdown):
    """The text that a reader sees, once it is certain that the only markup is the report's own."""
    assert len(markdown) <= 65_536
    page = cmarkgfm.github_flavored_markdown_to_html(markdown, Options.CMARK_OPT_UNSAFE)
    assert set(re.findall(r"</?([^\s>]+)", page)) <= OURS
    # GitHub looks for these in what the renderer gives it, outside code.
    assert not re.search(r"[@#$]|:\w+:", re.sub(r"<code.*?</code>", "", page, flags=re.DOTALL))
    return html.unescape(re.sub(r"<[^>]*>", "", page))


def cases(path):
    (suite,) = JUnitXml.fromfile(str(path))
    stated = (suite.tests, suite.failures, suite.errors, suite.skipped)
    suite.update_statistics()
    assert stated == (suite.tests, suite.failures, suite.errors, suite.skipped)
    return suite.name, {case.name: case for case in suite}


def repeat(command, binary, folder):
    path = f"{Path(binary).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(["sh", "-c", command], cwd=folder, env={"PATH": path}, capture_output=True, text=True)
    return done.returncode, done.stdout


def printed(page):
    return html.unescape(re.search(r"<pre>(shardiff .*?)</pre>", page, re.DOTALL)[1])


def closed(schema):
    """The published schema lets later releases add fields. This one must describe every field that it writes."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    shut = {"additionalProperties": False} if "properties" in schema else {}
    return {name: closed(value) for name, value in schema.items()} | shut


VALIDATOR = Draft202012Validator(closed(SCHEMA))


def visit(browser, path):
    """The page, offline, and what it goes on to ask for and to complain of."""
    page = browser.new_context(offline=True).new_page()
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error.message))
    page.goto(path.as_uri())
    return page, requests, complaints
