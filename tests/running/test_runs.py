import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import biasaudit
from helpers import ROOT, flat, gate, wins
from toy import Scores

SHIFT = '[[step]]\ndebias = "shift"\n{}\n[[step]]\nremeasure = ["m"]\n'


def record(folder="out"):
    return json.loads(Path(folder, "run.json").read_text(), parse_constant=pytest.fail)


def test_the_run_folder_follows_the_contract(cli, toy_audit):
    assert cli("run", toy_audit([*wins(60), None]), "--out", "out").exit_code == 0
    stored = record()
    assert (stored["format"], stored["status"]) == (1, "complete")
    measurement = stored["stages"][0]["measurements"]["m"]
    rate = measurement["statistics"]["rate"]
    assert rate["low"] < rate["value"] == 0.6 < rate["high"]
    assert measurement["categories"]["odd"]["items"] == 50
    rows = [json.loads(line) for line in Path("out/0-baseline/m.jsonl").read_text().splitlines()]
    assert (rows[0]["text"], rows[0]["score"]) == ("0", 1)
    assert (rows[-1]["left_out"], rows[-1]["where"]) == ("it has no score", "item 100")
    assert {each.name for each in Path("out").iterdir()} == {
        "0-baseline",
        "report.html",
        "run.json",
        "summary.md",
    }


def test_ids_follow_content_and_tell_repeats_apart(toy_run):
    def ids(texts):
        Path("t.json").write_text(json.dumps(texts))
        return [row["id"] for row in toy_run([1, 2, 3], data='path = "t.json"').rows("m")]

    first, second = ids(["a", "b", "a"]), ids(["b", "a", "a"])
    assert len(set(first)) == 3
    assert second == [first[1], first[0], first[2]]


def test_a_loaded_run_equals_the_fresh_one_and_needs_no_plugin(toy_run, cli):
    run = toy_run(wins(60), SHIFT.format(""))
    assert biasaudit.load(run.folder).record == run.record
    command = [sys.executable, "-m", "biasaudit", "report", run.folder, "--format", "html"]
    assert subprocess.check_output(command) == (run.folder / "report.html").read_bytes()


def test_the_same_seed_gives_the_same_intervals(toy_audit):
    audit = toy_audit(wins(60))
    first, again, other = (biasaudit.run(audit, settings={"seed": seed}) for seed in (1, 1, 2))
    assert first["m.size"] == again["m.size"] != other["m.size"]
    assert len({first.folder, again.folder, other.folder}) == 3


def test_a_model_in_memory_replaces_the_audits(toy_audit):
    assert biasaudit.run(toy_audit(wins(60)), model=Scores(wins(30)))["m.rate"].value == 0.3


def test_nothing_scored_is_undefined_and_never_zero(toy_run):
    run = toy_run([None] * 10, gate("m.rate", "max = 0.9"))
    assert (run["m.rate"].value, run["m.rate"].reason) == (None, "every item was left out")
    assert run.exit_status == 1


@pytest.mark.parametrize(
    ("fault", "status", "code"),
    [("raise", "failed", 3), ("drop", "failed", 3), ("interrupt", "interrupted", 130)],
)
def test_a_step_that_stops_leaves_the_finished_ones(cli, toy_audit, fault, status, code):
    more = f'[[step]]\nmeasure = "score"\nfault = "{fault}"\n' + gate("m.rate", "max = 1.0")
    result = cli("run", toy_audit(wins(60), more), "--out", "out", "--junit", "j.xml")
    assert result.exit_code == code
    assert ("Traceback" in result.stderr) == (code == 3)
    assert "The steps that finished are in out" in result.stderr
    run = biasaudit.load("out")
    assert (run.record.status, run["m.rate"].value, run.passed) == (status, 0.6, False)
    assert [each.outcome for each in run.gates] == ["not judged"]
    assert "Incomplete" in Path("out/report.html").read_text()
    assert ElementTree.parse("j.xml").getroot().get("errors") == "1"
    assert "is not complete" in cli("compare", "out", "out").stderr
    assert cli("compare", "out/0-baseline", "out/0-baseline").exit_code == 0


def test_a_score_that_is_not_finite_stops_the_run(cli, toy_audit):
    result = cli("run", toy_audit([1, float("nan")]), "--out", "out")
    assert (result.exit_code, record()["status"]) == (2, "failed")
    assert "not finite for item 1" in result.stderr


def test_results_are_replaced_only_with_force_and_only_ours(cli, toy_audit):
    cli("run", toy_audit(wins(60), SHIFT.format("")), "--out", "out")
    Path("out/notes.txt").write_text("mine")
    audit = toy_audit(wins(30))
    assert "--force" in cli("run", audit, "--out", "out").stderr
    assert cli("run", audit, "--out", "out", "--force", "--model", "./missing").exit_code == 2
    inside = cli(
        "run", audit, "--out", "out", "--force", "--model", "out/1-shift/model/scores.json"
    )
    assert "which is an input" in inside.stderr
    assert len(record()["stages"]) == 2
    assert cli("run", audit, "--out", "out", "--force").exit_code == 0
    assert not Path("out/1-shift").exists()
    assert Path("out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["thesis.txt", "run.json"])
def test_force_never_touches_somebody_elses_folder(cli, toy_audit, name):
    Path("out").mkdir()
    Path("out", name).write_text("{}")
    assert cli("run", toy_audit([1]), "--out", "out", "--force").exit_code == 2
    assert [each.read_text() for each in Path("out").iterdir()] == ["{}"]


def test_a_debiaser_adds_a_stage_a_model_and_a_comparison(toy_run):
    run = toy_run(
        [2 + each for each in wins(50)], SHIFT.format("") + gate("m.mean", "improves=true")
    )
    assert [stage.name for stage in run.stages] == ["0-baseline", "1-shift"]
    exported = json.loads((run.folder / "1-shift/model/scores.json").read_text())
    assert exported == [row["score"] for row in run.rows("m")]
    by_hand = biasaudit.compare(run.folder / "0-baseline", run.folder / "1-shift")
    assert run.record.comparison.changes == by_hand.changes
    assert by_hand["m.mean"].verdict == "better"
    run.assert_passed()


def test_training_on_the_measured_items_cannot_pass_improves(toy_audit, toy_run):
    scores, improves = [2 + each for each in wins(50)], gate("m.mean", "improves = true")
    run = toy_run(scores, SHIFT.format("peek = true") + improves)
    assert run.stages[1].measurements["m"].overlap == 3
    assert run.gates[0].outcome == "inconclusive"
    for format in ("terminal", "html", "markdown", "junit"):
        assert "not held out" in flat(run.render(format))
    exported = run.folder / "1-shift/model/scores.json"
    later = biasaudit.run(toy_audit(scores, improves), model=exported)
    assert not biasaudit.compare(run.folder / "0-baseline", later).passed


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("run.json", lambda text: text[:50]),
        ("run.json", lambda text: text.replace('"format": 1', '"format": 99')),
        ("0-baseline/m.jsonl", lambda text: text.split("\n", 1)[1]),
        ("0-baseline/m.jsonl", lambda text: text[:-9]),
    ],
)
def test_a_damaged_run_is_refused(cli, toy_run, name, damage):
    folder = toy_run(wins(60)).folder
    (folder / name).write_text(damage((folder / name).read_text()))
    result = cli("compare", folder, folder)
    assert result.exit_code == 2
    assert name in result.stderr


def test_a_forced_run_that_fails_loses_nothing(cli, toy_audit):
    cli("run", toy_audit(wins(60)), "--out", "out")
    for _ in range(2):
        result = cli("run", toy_audit([1], 'fault = "raise"'), "--out", "out", "--force")
        assert "out/.replaced" in result.stderr
        assert biasaudit.load("out/.replaced")["m.rate"].value == 0.6
    assert cli("run", toy_audit(wins(30)), "--out", "out", "--force").exit_code == 0
    assert not Path("out/.replaced").exists()


def test_a_junit_file_from_a_failed_start_does_not_block_the_next_run(cli, toy_audit):
    command = ["run", toy_audit(wins(60)), "--out", "out", "--junit", "out/j.xml"]
    assert [cli(*command, *more).exit_code for more in (["--set", "m.bad=1"], [])] == [2, 0]


@pytest.mark.parametrize("model", ["~nobody-here/x", "x" * 300])
def test_a_path_that_the_system_rejects_is_bad_input(cli, model):
    assert cli("run", "bert_gender", "--model", model).exit_code == 2


def test_a_folder_of_format_1_still_opens_whole():
    """Never edit this folder: users have ones like it."""
    folder = ROOT / "tests/results/release_0_1"
    run = biasaudit.load(folder)
    assert run.record.model_dump(mode="json") == record(folder)
    assert [len(run.rows("pairs", stage)) for stage in (0, 1)] == [9, 9]
    assert "identical once tokenized" in run.render("html")
    change = biasaudit.compare(folder / "0-baseline", folder)["pairs.accumulated_bias"]
    assert change.after == run["pairs.accumulated_bias"].value
