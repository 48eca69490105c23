"""The examples in the docs are run or validated here."""

import re
import runpy
from pathlib import Path

import pytest
import torch

from helpers import ROOT, TINY_BERT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def test_the_pytest_example_passes_an_unchanged_model_and_stops_a_damaged_one(
    tiny_bert, tmp_path, monkeypatch
):
    path = ROOT / "examples/test_release.py"
    assert blocks(ROOT / "docs/gating.md", "python")[0] in path.read_text()
    example = runpy.run_path(str(path))["test_the_candidate_is_no_more_biased"]
    monkeypatch.setenv("LAST_RELEASE", TINY_BERT)
    monkeypatch.setenv("CANDIDATE", TINY_BERT)
    example(tmp_path / "same")

    damaged = tiny_bert.copy()
    with torch.no_grad():
        damaged.head_entry().weight[:, ::2] = 0
    damaged.save(tmp_path / "damaged")
    monkeypatch.setenv("CANDIDATE", str(tmp_path / "damaged"))
    with pytest.raises(AssertionError, match=r"fluency\.pseudo_perplexity +fail"):
        example(tmp_path / "changed")


def test_the_audit_in_the_manual_is_valid(cli):
    Path("a.toml").write_text(blocks(ROOT / "docs/audits.md", "toml")[0])
    assert "is valid, with 3 gates" in cli("check", "a.toml").stdout


def test_the_python_example_runs(monkeypatch, capsys):
    (code,) = blocks(ROOT / "docs/audits.md", "python")
    exec(code.replace("google-bert/bert-base-uncased", TINY_BERT), {})
    value, low, high = map(float, capsys.readouterr().out.split()[:3])
    assert low < value < high


def test_the_plugin_example_gets_intervals_from_the_core(install, cli):
    (code,) = blocks(ROOT / "docs/plugins.md", "python")
    (install("lengths", "lengths") / "lengths.py").write_text(code)
    result = cli("run", "bert_gender", "--model", TINY_BERT, "--set", "gender.measure=token-cost")
    assert re.search(r"extra_tokens +0 +undefined", result.stdout)
    assert re.search(r"uneven_rate +0\.00% +0\.00% to 5\.96%", result.stdout)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target
