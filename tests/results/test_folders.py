"""Nothing is lost when a run replaces another, and nothing damaged is read as whole."""

import copy
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import biasaudit
from biasaudit.errors import InputError
from biasaudit.results import destination, folders
from helpers import gate, wins
from toy import Score, Scores

SHIFT = '[[step]]\ndebias = "shift"\n[[step]]\nremeasure = true\n'
HERE = Path(__file__).parent


def contents(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def rate(folder):
    return biasaudit.load(folder)["m.rate"].value


def test_the_last_finished_run_survives_a_full_disk_and_a_failure(cli, toy_audit, monkeypatch):
    def forced(*audit):
        return cli("run", toy_audit(*audit), "--out", "out", "--force").exit_code

    def full(path, text):
        raise InputError(f"Cannot write {path}: No space left on device.")

    assert forced(wins(10)) == 0
    with monkeypatch.context() as patch:
        patch.setattr(folders, "write_text", full)
        assert forced(wins(20)) == 2
    assert "--force" in cli("run", toy_audit(wins(30)), "--out", "out").stderr
    assert rate("out/.replaced") == 0.1
    assert forced(wins(30)) == 0
    assert forced(wins(40), 'fault = "raise"') == 3
    assert rate("out/.replaced") == 0.3
    assert forced([None]) == 2
    assert rate("out/.replaced") == 0.3


@pytest.mark.parametrize("renames", range(9))
def test_a_kill_while_the_old_run_is_set_aside_loses_nothing(toy_audit, monkeypatch, renames):
    old = biasaudit.run(toy_audit(wins(60), SHIFT), out="out").record
    rename, done = Path.rename, []

    def dying(path, target):
        done.append(path)
        if len(done) > renames:
            raise SystemExit  # Whatever would tidy up dies too, as it would under SIGKILL.
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises((SystemExit, RuntimeError)):  # noqa: PT012
        patch.setattr(Path, "rename", dying)
        biasaudit.run(toy_audit([1], 'fault = "raise"'), out="out", force=True)
    with pytest.raises(RuntimeError):
        biasaudit.run(toy_audit([1], 'fault = "raise"'), out="out", force=True)
    kept = biasaudit.load("out/.replaced")
    assert (kept.record, len(kept.rows("m"))) == (old, 100)
    assert Path("out/.replaced/1-shift/model/scores.json").exists()


def test_a_trial_does_not_replace_a_whole_run(toy_audit):
    audit = toy_audit(wins(60))
    for limit in (None, 10, 20):
        biasaudit.run(audit, out="out", force=True, limit=limit)
    assert (rate("out"), rate("out/.replaced")) == (1, 0.6)
    biasaudit.run(audit, out="out", force=True)
    assert not Path("out/.replaced").exists()


def test_a_comparison_that_fails_leaves_no_stale_verdict_and_loses_none(cli, toy_run):
    folder = toy_run(wins(60)).folder
    assert cli("compare", folder, folder, "--out", "c").exit_code == 0
    assert cli("compare", folder, "missing", "--out", "c", "--force").exit_code == 2
    assert not Path("c/summary.md").exists()
    assert Path("c/.replaced/summary.md").read_text().startswith("## Passed")


def test_force_refuses_another_tools_record(cli, toy_audit):
    Path("out/train").mkdir(parents=True)
    Path("out/train/weights.bin").write_text("a week of work")
    Path("out/summary.md").write_text("theirs")
    Path("out/run.json").write_text('{"format": 1, "stages": [{"name": "train"}]}')
    before = contents("out")
    assert cli("run", toy_audit([1]), "--out", "out", "--force").exit_code == 2
    assert contents("out") == before


@pytest.mark.parametrize(
    "name",
    [
        "1-shift/model/README.md",
        "1-shift/model/scores.json",
        "0-baseline/other.jsonl",
        "0-baseline/m.jsonl",
        "summary.md",
        ".replaced/notes.txt",
    ],
)
def test_force_refuses_to_lose_a_file_that_it_did_not_write(cli, toy_audit, name):
    cli("run", toy_audit(wins(60), SHIFT), "--out", "out")
    Path("out", name).parent.mkdir(exist_ok=True)
    Path("out", name).write_text("[1]")
    before = contents("out")
    audit = toy_audit(wins(30), '[[step]]\nmeasure = "score"\nid = "other"')
    result = cli("run", audit, "--out", "out", "--force")
    assert (result.exit_code, contents("out")) == (2, before)
    assert name in result.stderr


def test_a_file_beside_the_rows_stays_where_it_is(cli, toy_audit):
    cli("run", toy_audit(wins(60), SHIFT), "--out", "out")
    Path("out/1-shift/notes.txt").write_text("mine")
    assert cli("run", toy_audit(wins(30)), "--out", "out", "--force").exit_code == 0
    assert contents("out/1-shift") == {"out/1-shift/notes.txt": b"mine"}


def test_nothing_is_deleted_through_a_link(cli, toy_audit):
    cli("run", toy_audit(wins(60)), "--out", "out")
    Path("out/0-baseline").rename("elsewhere")
    Path("out/0-baseline").symlink_to("../elsewhere")
    before = contents("elsewhere")
    assert cli("run", toy_audit(wins(30)), "--out", "out", "--force").exit_code == 2
    assert contents("elsewhere") == before


def test_force_replaces_a_folder_of_an_earlier_release(cli, toy_audit):
    shutil.copytree(HERE / "release_0_1", "out")
    Path("out/1-cda/model").mkdir()
    for name in ("config.json", "model.safetensors", "trained_on.json"):
        Path("out/1-cda/model", name).write_text("[]")
    assert cli("run", toy_audit(wins(30)), "--out", "out", "--force").exit_code == 0
    assert not Path("out/1-cda").exists()


def test_the_export_of_a_model_in_memory_is_not_deleted(toy_audit):
    audit = toy_audit(wins(60), SHIFT)
    biasaudit.run(audit, out="o")
    same = Scores(json.loads(Path("o/1-shift/model/scores.json").read_text()))
    changed = Scores(wins(10))
    changed.name_or_path = "o/1-shift/model"
    before = contents("o")
    for model in (same, changed):
        with pytest.raises(InputError, match="which is an input"):
            biasaudit.run(audit, model=model, out="o", force=True)
    assert contents("o") == before


@pytest.mark.parametrize("name", ["b.toml", "pytest.xml", "notes"])
def test_junit_overwrites_no_file_but_its_own(cli, toy_audit, name):
    Path(name).write_text("<testsuites/>")
    audit = toy_audit(wins(60))
    assert cli("run", audit, "--junit", name).exit_code == 2
    assert Path(name).read_text() == "<testsuites/>"
    assert [cli("run", audit, "--junit", "ours.xml").exit_code for _ in range(2)] == [0, 0]


def test_one_run_at_a_time_holds_a_folder(toy_audit, monkeypatch):
    audit, measure, rivals = toy_audit(wins(60)), Score.measure, []

    def with_a_rival(*given):
        command = ["-m", "biasaudit", "compare", "x", "y", "--out", "out", "--force"]
        rivals.append(subprocess.run([sys.executable, *command], capture_output=True, text=True))
        with pytest.raises(InputError, match="Another run is writing"):
            biasaudit.run(audit, out="out", force=True)
        return measure(*given)

    monkeypatch.setattr(Score, "measure", with_a_rival)
    assert biasaudit.run(audit, out="out")["m.rate"].value == 0.6
    assert (rivals[0].returncode, "Another run" in rivals[0].stderr) == (2, True)
    with destination.Destination.claim(Path("out"), folders.RUN, force=True):
        assert rate("out") == 0.6


def test_a_run_that_cannot_start_leaves_no_folder(cli, toy_audit):
    audit = toy_audit([1], data='path = "."')
    assert cli("run", audit, "--out", "a/b").exit_code == cli("run", audit).exit_code == 2
    assert not Path("a").exists()
    assert not Path("runs").exists()


def edit_rows(path, change):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps(row | change) + "\n" for row in rows))


def test_edited_rows_are_refused_as_changed(cli, toy_run):
    folder = toy_run(wins(60)).folder
    path = folder / "0-baseline/m.jsonl"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert cli("compare", folder, folder).exit_code == 0
    edit_rows(path, {"score": 0})
    for command in (["compare", folder, folder], ["report", folder]):
        result = cli(*command)
        assert (result.exit_code, "has changed" in result.stderr) == (2, True)


def test_an_edited_record_is_refused(cli, toy_run):
    path = toy_run(wins(90)).folder / "run.json"
    record = json.loads(path.read_text())
    rate = record["stages"][0]["measurements"]["m"]["statistics"]["rate"]
    rate |= {"value": 0.5, "low": 0.45, "high": 0.55}
    path.write_text(json.dumps(record))
    result = cli("compare", path.parent, path.parent)
    assert (result.exit_code, "does not give the statistics" in result.stderr) == (2, True)


@pytest.mark.parametrize("gap", [0, float("nan"), None, "0.3", True, [1], 10**400])
def test_edited_rows_of_an_earlier_release_are_refused_too(cli, gap):
    shutil.copytree(HERE / "release_0_2/run", "old")
    edit_rows(Path("old/0-baseline/pairs.jsonl"), {"gap": gap})
    result = cli("compare", "old", "old")
    assert (result.exit_code, "pairs.jsonl" in result.stderr) == (2, True)


def places(content, path=()):
    yield path
    if isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else range(len(content)):
            yield from places(content[key], (*path, key))


def test_no_damage_to_a_record_is_taken_for_a_bug(cli, toy_audit):
    rules = gate("m.rate", "max = 0.9") + gate("m.size", 'max_regression = "5%"')
    biasaudit.run(toy_audit(wins(10, 20), SHIFT + rules), out="out")
    whole, chooser = json.loads(Path("out/run.json").read_text()), random.Random(0)
    cases = [(("stages",), []), (("audit", "seed"), None), (("audit", "gate", 0, "max"), "x")]
    for path in chooser.sample(list(places(whole))[1:], 60):
        cases.append((path, chooser.choice([float("nan"), None, "text", [], {}, -1])))
    statuses = []
    for (*parents, key), value in cases:
        damaged = table = copy.deepcopy(whole)
        for parent in parents:
            table = table[parent]
        table[key] = value
        Path("out/run.json").write_text(json.dumps(damaged))
        for command in (
            ["report", "out", "--format", "html"],
            ["compare", "out/0-baseline", "out"],
        ):
            statuses.append((result := cli(*command)).exit_code)
            assert result.exit_code != 3, (parents, key, value, result.stderr)
    assert statuses[:6] == [2] * 6


@pytest.mark.parametrize("value", ["[" * 5000 + "]" * 5000, "9" * 5000, "0x" + "f" * 5000])
def test_values_that_overflow_a_parser_are_bad_input(cli, toy_run, value):
    folder = toy_run([1, 2]).folder
    (folder / "run.json").write_text(f'{{"format": 1, "seconds": {value}}}')
    Path("deep.toml").write_text(f"seed = {value}")
    Path("p.jsonl").write_text(f'{{"stereotype": {value}, "anti_stereotype": "b"}}')
    Path("sets.json").write_text(f'{{"a": {value}}}')
    commands = [
        ["report", folder],
        ["check", "deep.toml"],
        ["check", "bert_gender", "--set", f"seed={value}"],
        [
            "check",
            "bert_gender",
            "--set",
            f'gender.data={{use="pairs",path="{Path.cwd()}/p.jsonl"}}',
        ],
        ["check", "glove", "--set", f'weat.data={{use="word-sets",path="{Path.cwd()}/sets.json"}}'],
    ]
    assert [cli(*command).exit_code for command in commands] == [2] * len(commands)
