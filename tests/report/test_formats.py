import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import biasaudit
from biasaudit.api import Data, Text
from biasaudit.report.formats.markdown import escape
from helpers import flat, gate, wins
from toy import Numbered

HOSTILE = [
    "</script><script>document.title='owned'</script>",
    "[bold]loud[/bold] [/nothing] :smile:",
    "a | b *c* _d_ `e` <img src=x onerror=alert(1)> [f](g) &amp;",
    "\x1b[2Jcleared\x07\x00\u202e",
]


@pytest.fixture
def hostile(toy_run, monkeypatch):
    items = [Text(f"{text} {n}", category=text) for text in HOSTILE for n in range(30)]
    monkeypatch.setattr(Numbered, "load", lambda *_: Data(items, "Made up."))
    rule = f"category = {json.dumps(HOSTILE[3])}\nmax = 0.5"
    return toy_run(wins(70, 120), gate("m.rate", rule))


def test_text_stays_text_in_the_terminal_and_in_xml(hostile):
    shown = hostile.render(full=True)
    assert "[/nothing]" in shown
    assert ":smile:" in shown
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", shown)
    case = ElementTree.fromstring(hostile.render("junit").encode()).find(".//testcase")
    assert "\\x1b[2Jcleared" in case.get("name")


def test_text_stays_text_in_markdown(hostile):
    page = MarkdownIt("commonmark").enable("table").render(hostile.render("markdown"))
    cells = [html.unescape(each) for each in re.findall("<td[^>]*>([^<]*)</td>", page)]
    assert set(HOSTILE[:3]) <= {cell.replace("\u2060", "") for cell in cells}


@pytest.mark.parametrize("live", ["@team", "#12", "GH-12", "gh-12", ":smile:", ":+1:", "3c03484"])
def test_what_github_would_act_on_is_broken_by_an_invisible_character(live):
    shown = html.unescape(MarkdownIt().renderInline(escape(f"see {live} here")))
    assert live not in shown
    assert shown.replace("\u2060", "") == f"see {live} here"


def test_the_page_works_in_a_browser_and_runs_no_text(hostile):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    page = (hostile.folder / "report.html").read_text()
    assert not re.search(r"<(link|img|script)[^>]*(src|href)=|url\(", page)
    # Do what a reader would: open the table, filter it, and sort by the score, downwards.
    actions = """<script>
    const box = document.querySelector("details.items");
    box.addEventListener("toggle", () => {
      const filter = box.querySelector("input");
      filter.value = "OWNED"; filter.dispatchEvent(new Event("input"));
      const head = box.querySelectorAll("th")[2]; head.click(); head.click();
      const cells = [...box.querySelector("tbody tr").cells].map((cell) => cell.textContent);
      const status = box.querySelector("[role=status]").textContent;
      document.body.textContent = JSON.stringify([document.title, status, ...cells]);
    });
    box.open = true;
    </script>"""
    Path("page.html").write_text(page.replace("</body>", actions + "</body>"))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --virtual-time-budget=2000 --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    profile, address = f"--user-data-dir={Path('profile').resolve()}", Path("page.html").resolve()
    dom = subprocess.check_output([chromium, *flags.split(), profile, address.as_uri()], timeout=90)
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom.decode(), re.S)[1]))
    assert seen == ["Bias audit: audit0", "1 to 30 of 30", f"{HOSTILE[0]} 6", HOSTILE[0], "1.6"]


def test_the_terminal_report_is_whole_at_80_columns_in_a_pipe(cli, toy_audit):
    result = cli(
        "run", toy_audit([*wins(60), None], gate("m.rate", "within = [0.4, 0.6]")), "--full"
    )
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert not re.search("\x1b|\u2026", result.stdout)
    for expected in (
        "rate 60.00% 49.72% to 69.67% 50%",
        "By category",
        "Largest score",
        "tallest bar",
        "it has no score 100 item 100",
        "Peak memory",
        "items/s",
        "cpu, fp32",
    ):
        assert expected in flat(result.stdout)
    assert "Measuring" in result.stderr
    assert "Measuring" not in result.stdout


def test_the_page_puts_the_verdict_first_and_holds_the_evidence(toy_run):
    before, after = toy_run(wins(55)), toy_run(wins(65))
    page = biasaudit.compare(before, after).render("html")
    wanted = ["significantly worse", "quotes stereotypes", "with 95% intervals", "Scores"]
    wanted += ["sort and filter", "It means nothing.", before.stages[0].model.fingerprint]
    places = [page.index(each, page.index("<body>")) for each in wanted]
    assert places == sorted(places)
