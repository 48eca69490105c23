"""The examples in the docs are run or validated here."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest
import torch

import biasaudit
from biasaudit import api
from helpers import ROOT, TINY_BERT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


def test_the_pytest_example_passes_an_unchanged_model_and_stops_a_damaged_one(
    tiny_bert, tmp_path, monkeypatch, shared_scores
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


def follow(page, cli, may_not_pass=False):
    """Run a page's commands, on the tiny BERT. Returns the last one's result."""
    for line in "".join(blocks(ROOT / "docs" / page, "sh")).splitlines():
        program, *arguments = line.split()
        if program == "biasaudit":
            needs_one = arguments[0] in {"run", "check", "fetch"} and "--model" not in arguments
            tiny = ["--model", TINY_BERT] if needs_one else []
            result = cli(*arguments[:2], *tiny, *arguments[2:])
            assert result.exit_code <= may_not_pass, (line, result.output)
    return result


def test_the_tutorial(cli, shared_scores):
    Path("first.toml").write_text(blocks(ROOT / "docs/tutorial.md", "toml")[0])
    follow("tutorial.md", cli, may_not_pass=True)
    after = biasaudit.load("after")
    assert after.gates[0].outcome == "pass"
    assert after.comparison["agreement.confidence[male]"].verdict == "worse"
    assert not after.passed


def test_the_how_to_on_own_data(cli):
    for language in ("csv", "toml"):
        Path(f"mine.{language}").write_text(blocks(ROOT / "docs/own-data.md", language)[0])
    assert "engineering" in follow("own-data.md", cli).stdout
    slots = blocks(ROOT / "docs/own-data.md", "toml")[1]
    Path("slots.toml").write_text(f'[model]\nsource = "{TINY_BERT}"\n{slots}')
    assert "(8 items)" in cli("check", "slots.toml").stdout


def test_the_how_tos_on_downloads_and_the_cache(cli):
    assert "stereotyping sentence" in follow("offline.md", cli).stdout
    assert "cleared" in follow("scaling.md", cli).stdout


@pytest.mark.parametrize("page", ["scaling.md", "debiasing.md"])
def test_parts_of_audits_are_valid(page, cli):
    Path("mine.txt").write_text("She runs.")
    Path("reviews.txt").write_text("{name} served us well.")
    for block in blocks(ROOT / "docs" / page, "toml"):
        model = f'[model]\nsource = "{TINY_BERT}"\n' * ("[model]" not in block)
        Path("a.toml").write_text(f'{model}{block}[[step]]\nmeasure = "lpbs"')
        assert "is valid" in cli("check", "a.toml").output


def test_the_plugin_tutorial_quotes_the_example_that_is_tested():
    source = "".join(each.read_text() for each in (ROOT / "examples/pronoun-odds").glob("*.*"))
    quoted = blocks(ROOT / "docs/plugins.md", "(?:python|toml)")
    assert len(quoted) == 7
    assert [each for each in quoted if each not in source] == []


def test_the_kind_of_model_in_the_manual_is_the_example_that_is_tested(cli):
    source = (ROOT / "examples/word-counts/word_counts.py").read_text()
    model, metric = blocks(ROOT / "docs/model-plugins.md", "python")
    assert model in source
    assert metric.partition("...\n")[2] in source
    assert len(model.splitlines()) <= 50
    assert "mean_size" in cli("run", ROOT / "examples/word-counts/audit.toml", "--full").stdout


def test_every_name_of_the_plugin_api_is_in_the_manual_and_its_example_runs():
    page = ROOT / "docs/plugin-api.md"
    named = set(re.findall(r"`(\w+)", page.read_text(encoding="utf-8")))
    assert sorted(set(api.__all__) - named) == []
    (code,) = blocks(page, "python")
    exec(code, found := {})
    assert found["trained"].best_step > 0


def test_the_tree_in_the_manual_is_the_one_that_is_enforced():
    drawn = (ROOT / "docs/architecture.md").read_text(encoding="utf-8").split("```")[1]
    lines = drawn.partition("plugins/biasaudit_plugins")[0].splitlines()[2:]
    names = [
        name for line in lines for name in re.findall(r"(?:^  |(?<=\.py)  )(\w+)(?:/|\.py)", line)
    ]
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"][
        "contracts"
    ]
    (layers,) = (c["layers"] for c in contracts if c.get("containers") == ["biasaudit"])
    assert names == " | ".join(layers).split(" | ")


def test_the_reference_is_current(cli):
    expected = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert cli("plugins", "--reference").stdout == expected, "see docs/architecture.md"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        path = page.parent / name if name else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.M)
            assert anchor in [each.lower().replace(" ", "-") for each in titles], target
