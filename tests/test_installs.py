"""Packages are built and installed with pip, as their users would."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import biasaudit
from biasaudit_plugins.huggingface.engines.base import Engine
from helpers import ROOT, TINY_BERT

EXAMPLE = ROOT / "examples/pronoun-odds"


def pip_install(what, target):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index", "--target", target]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, what], check=True)


def test_the_wheel_runs_a_bundled_audit_from_anywhere(tmp_path):
    pip_install(ROOT, site := tmp_path / "site")
    code = (
        "import biasaudit.cli as c, biasaudit_plugins as p; print(c.__file__, p.__file__); c.main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, "run", "bert_gender", "--model", TINY_BERT, "--out", "out"],
        env=os.environ | {"PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.count(str(site)) == 2
    assert biasaudit.load("out").stages[0].measurements["gender"].items == 240
    for source, package in [("biasaudit", ""), ("plugins/biasaudit_plugins", "plugins")]:
        files = (p for p in (ROOT / source).rglob("*") if p.is_file() and p.suffix != ".pyc")
        assert not [p for p in files if not (site / p.relative_to(ROOT / package)).exists()]


@pytest.fixture(scope="module")
def example_site(tmp_path_factory):
    pip_install(EXAMPLE, site := tmp_path_factory.mktemp("site"))
    return site


def test_the_example_plugin_gets_everything_from_the_core(example_site, cli, monkeypatch):
    monkeypatch.syspath_prepend(example_site)
    audit = [EXAMPLE / "audit.toml", "--model", TINY_BERT]
    assert "biasaudit-pronoun-odds 0.1.0" in cli("plugins", "pronoun-offset").stdout
    assert "less than or equal to 1" in cli("check", *audit, "--set=step.2.strength=2").stderr
    assert "Did you mean 'strength'?" in cli("check", *audit, "--set=step.2.strenth=1").stderr

    assert cli("run", *audit, "--out", "run").exit_code == 0
    run = biasaudit.load("run")
    before, after = (run.statistics(stage)["odds.lean"] for stage in (0, 1))
    assert after.low < after.value < before.value < before.high
    assert [gate.outcome for gate in run.gates] == ["pass", "pass"]
    assert "Log odds" in Path("run/report.html").read_text(encoding="utf-8")
    compared = json.loads(cli("compare", "run/0-baseline", "run", "--json").stdout)["changes"][0]
    assert (compared["on"], compared["held_out"]) == ("odds.lean", True)
    assert compared["high"] == pytest.approx(after.value - before.value, abs=1e-4)

    monkeypatch.setattr(Engine, "run", None)  # Computing anything now would fail.
    assert biasaudit.run(audit[0], model=TINY_BERT).rows("odds") == run.rows("odds")
    export = biasaudit.run(
        audit[0],
        model="run/1-pronoun-offset/model",
        settings={"step": [{"measure": "pronoun-odds", "id": "odds"}], "gate": []},
    )
    assert export.rows("odds") == run.rows("odds")


def test_the_example_plugins_own_tests_pass(example_site, monkeypatch):
    monkeypatch.syspath_prepend(example_site)
    found = runpy.run_path(str(EXAMPLE / "test_pronoun_odds.py"))
    assert len([test() for name, test in found.items() if name.startswith("test_")]) == 2


def test_the_same_plugin_serves_as_a_local_file(cli):
    shutil.copytree(EXAMPLE, "team")
    text = Path("team/audit.toml").read_text()
    Path("team/audit.toml").write_text('plugins = ["pronoun_odds.py"]\n' + text)
    assert cli("run", "team/audit.toml", "--model", TINY_BERT, "--out", "run").exit_code == 0
    # A run folder alone must not make a file run.
    Path("team/pronoun_odds.py").write_text("open('ran', 'w')")
    refused = cli("compare", "run/0-baseline", "run")
    assert (refused.exit_code, "--plugin FILE" in refused.stderr) == (2, True)
    assert cli("report", "run").exit_code == 0
    assert not Path("ran").exists()
    plugin = EXAMPLE / "pronoun_odds.py"
    assert cli("compare", "run/0-baseline", "run", "--plugin", plugin).exit_code == 0
