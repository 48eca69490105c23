import json
import subprocess
import sys
from pathlib import Path

import pytest

import biasaudit
from helpers import flat, rng, wins


def test_the_json_follows_the_contract(cli, toy_run):
    result = cli("compare", toy_run(wins(55)).folder, toy_run(wins(65)).folder, "--json")
    printed = json.loads(result.stdout)
    change = next(each for each in printed["changes"] if each["on"] == "m.rate")
    assert (change["before"], change["after"], change["verdict"]) == (0.55, 0.65, "worse")
    assert change["p_value"] == pytest.approx(0.00195, abs=5e-6)
    assert change["p_value"] < change["p_holm"] < 0.05
    assert 0 < change["low"] < 0.1 < change["high"]
    assert printed["measurements"]["m"]["flipped"] == 10
    assert {each["inputs"]["text"] for each in printed["measurements"]["m"]["moved"]} == {
        str(n) for n in range(55, 65)
    }
    assert (printed["gates"], result.exit_code) == ([], 1)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [(55, 30, "worse"), (60, 39, "unclear"), (70, 52, "better"), (30, 48, "better")],
)
def test_the_verdict_goes_by_distance_from_the_ideal(toy_run, before, after, verdict):
    runs = (toy_run(wins(4 * each, 400)) for each in (before, after))
    change = biasaudit.compare(*runs)["m.rate"]
    assert change.p_holm < 1e-6
    assert change.verdict == verdict


def test_every_item_getting_worse_alike_is_worse(toy_run):
    change = biasaudit.compare(toy_run([1, 2] * 20), toy_run([2, 3] * 20))["m.mean"]
    assert (change.low, change.verdict) == (None, "worse")


def test_few_items_get_an_exact_test_and_no_interval(toy_run):
    change = biasaudit.compare(toy_run([1, 2, 3, 4]), toy_run([2, 4, 5, 7]))["m.mean"]
    assert (change.p_value, change.low, change.verdict) == (2 / 16, None, "unclear")
    assert "only 4 items" in change.reason


def test_a_regression_in_one_category_is_caught_where_the_whole_hides_it(toy_run):
    before = rng().normal(3, 1, 200)
    after = before + rng(1).normal(0, 0.1, 200) + [0.5, -0.5] * 100
    comparison = biasaudit.compare(toy_run(before), toy_run(after))
    verdicts = [comparison[f"m.mean{part}"].verdict for part in ("", "[even]", "[odd]")]
    assert (verdicts, comparison.exit_status) == (["unclear", "worse", "better"], 1)


def test_identical_runs_are_unchanged_and_say_so(cli, toy_run):
    before, after = toy_run(wins(60)), toy_run(wins(60))
    assert all(
        c.unchanged and c.low == c.high == 0 for c in biasaudit.compare(before, after).changes
    )
    result = cli("compare", before.folder, after.folder)
    assert result.exit_code == 0
    assert "the same weights" in result.stdout


def test_items_are_matched_by_id_and_statistics_recomputed_on_the_shared(toy_run):
    Path("t.json").write_text(json.dumps([str(n) for n in reversed(range(10, 105))]))
    after = toy_run(list(reversed(wins(60, 105)[10:])), data='path = "t.json"')
    comparison = biasaudit.compare(toy_run(wins(60)), after)
    change = comparison["m.rate"]
    assert (change.before, change.items, change.unchanged) == (50 / 90, 90, True)
    assert "10 scored only before, 5 only after" in flat(comparison.render())


@pytest.mark.parametrize(
    ("more", "data", "told"),
    [
        ('variant = "other"', "", "variant is 'plain' before and 'other' after"),
        ("", "edition = 2", "data.edition is 1 before and 2 after"),
        ("", 'path = "t.json"', "no item in common"),
    ],
)
def test_unlike_runs_are_refused(cli, toy_run, more, data, told):
    Path("t.json").write_text('["a", "b"]')
    result = cli("compare", toy_run([1, 2]).folder, toy_run([1, 2], more, data).folder)
    assert result.exit_code == 2
    assert told in result.stderr


def test_nothing_to_compare_is_not_a_pass(toy_run):
    assert biasaudit.compare(toy_run([1, 2]), toy_run([None, None])).exit_status == 1


def test_a_saved_comparison_stands_alone(cli, toy_run):
    folders = toy_run(wins(55)).folder, toy_run(wins(65)).folder
    printed = cli("compare", *folders, "--out", "cmp").stdout
    assert cli("compare", *folders, "--out", folders[0], "--force").exit_code == 2
    assert cli("compare", *folders, "--out", "cmp", "--force").exit_code == 1
    Path("runs").rename("gone")
    assert cli("report", "cmp").stdout == printed
    assert cli("report", "cmp", "--format", "html").stdout == Path("cmp/report.html").read_text()


def test_light_commands_import_nothing_heavy(tiny_bert):
    run = biasaudit.run("bert_gender", model=tiny_bert)
    program = (
        "import sys\nfrom biasaudit.cli import main\n"
        "try:\n    main()\nfinally:\n"
        "    print({'torch', 'transformers', 'gensim', 'sklearn'} & set(sys.modules))"
    )
    for arguments in (["compare", run.folder, run.folder], ["check", "bert_gender"], ["plugins"]):
        printed = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
        assert printed.endswith("set()\n")


def test_the_change_in_the_mean_of_one_item_has_no_interval(toy_run):
    change = biasaudit.compare(toy_run([0.25]), toy_run([0.5]))["m.mean"]
    assert (change.after, change.low) == (0.5, None)
