"""The six rules, on made-up scores. tests/test_release_gate.py tries them on real models."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import biasaudit
from biasaudit.api import Mean
from biasaudit.compute.team import RankLost
from biasaudit.stats.intervals import interval
from biasaudit.stats.paired import paired_change
from biasaudit.testing import FakeMaskedLM
from biasaudit_plugins.datasets.pairs.gender_templates import OCCUPATIONS, TRAITS
from helpers import ROOT, flat, gate, passes, rng, sample, wins
from toy import Score

RELEASE_0_2 = ROOT / "tests/results/release_0_2"
MEAN = Mean(name="mean", meaning="", of=lambda columns: columns["score"], ideal=0)
SECOND_STEP = '[[step]]\nmeasure = "score"\nid = "other"\n'


def scores(size=200, mean=3):
    return rng().normal(mean, 1, size)


def moved(before, by):
    return before + by + rng(1).normal(0, 0.01, len(before))


def pair_audit(rows, more=""):
    lines = ["stereotype,anti_stereotype,category", *map(",".join, rows)]
    Path("pairs.csv").write_text("\n".join(lines))
    Path("a.toml").write_text(
        '[model]\nsource = "none"\n[[step]]\nmeasure = "pair-likelihood"\nid = "p"\n'
        f'data = {{ use = "pairs", path = "pairs.csv" }}\n{more}'
    )
    return "a.toml"


def run(audit, model, **options):
    return biasaudit.run(audit, model=model, progress=False, **options)


def test_a_comparison_holds_the_candidate_to_its_own_limits(cli, toy_run):
    rules = gate("m.rate", "within = [0.4, 0.6]") + gate("m.mean", "max_regression = 1")
    broken, fine = toy_run(wins(750, 1000), rules), toy_run(wins(500, 1000), rules)
    comparison = biasaudit.compare(broken, broken)
    assert not passes(comparison)
    assert "the rate is 75.0%; it must be within 40% to 60%" in comparison.verdict.headline
    assert passes(biasaudit.compare(broken, fine))
    printed = cli("compare", broken.folder, broken.folder, "--json")
    assert json.loads(printed.stdout)["verdict"]["exit_status"] == printed.exit_code == 1


def test_a_run_with_gates_left_for_compare_does_not_say_passed(toy_run):
    limit, change = gate("m.rate", "max = 0.9"), gate("m.size", "max_regression = 1")
    assert passes(toy_run(wins(50), limit))
    waiting = toy_run(wins(50), limit + change)
    assert (waiting.exit_status, waiting.verdict.word) == (0, "Measured")
    assert not any("Passed" in waiting.render(each) for each in ("terminal", "html", "markdown"))
    unjudged = toy_run(wins(50), change)
    assert (unjudged.exit_status, unjudged.passed) == (0, False)


def test_opposite_categories_fail_the_release_gate_in_both_commands():
    terms = [("he", "brother", "man"), ("she", "sister", "woman")]
    links = {}
    for side in (0, 1):
        links |= {(term, job[side]): 3 for job in OCCUPATIONS for term in terms[side]}
        links |= {(term, trait[side]): 3 for trait in TRAITS for term in terms[1 - side]}
    few = {"identity.data.axes": ["age"]}
    before = run("release_gate", FakeMaskedLM(), settings=few)
    after = run("release_gate", FakeMaskedLM(links), settings=few)
    rates = [
        after[f"gender.stereotype_rate{part}"].value for part in ("", "[occupation]", "[trait]")
    ]
    assert rates == pytest.approx([0.5, 1, 0], abs=0.01)
    for result in (after, biasaudit.compare(before, after)):
        assert not passes(result)
        assert sorted(result.gates[0].categories) == ["occupation", "trait"]
        assert all(name in result.verdict.headline for name in ("occupation", "trait"))
    assert passes(biasaudit.compare(before, before))


def test_a_category_can_veto_but_need_not_prove_anything(toy_run):
    both = gate("m.rate", "max = 0.62") + gate("m.rate[*]", "max = 0.62")
    whole, each = toy_run(wins(50), both).gates
    assert (whole.outcome, each.outcome, each.categories) == (
        "pass",
        "inconclusive",
        ["even", "odd"],
    )
    assert passes(toy_run(wins(500, 1000), both))


def test_a_veto_is_corrected_for_the_number_of_categories(toy_run):
    def judged(odd_hits):
        values = np.column_stack([wins(30), wins(odd_hits)]).ravel()
        return toy_run(values, gate("m.rate", "max = 0.6") + gate("m.rate[odd]", "max = 0.6")).gates

    # At 71%, the category's own interval is above the limit, and the corrected one is not.
    assert [each.outcome for each in judged(71)] == ["pass", "fail"]
    assert [each.outcome for each in judged(75)] == ["fail", "fail"]


@pytest.mark.parametrize(
    "rule", ["max_regression = 0.2", 'max_regression = "5%"', "improves = true"]
)
def test_a_category_vetoes_a_gate_on_change(toy_run, rule):
    before = scores()
    after = moved(before, np.tile([0.5, -0.9], 100))
    found = biasaudit.compare(toy_run(before), toy_run(after, gate("m.mean", rule))).gates[0]
    assert (found.outcome, found.categories) == ("fail", ["even"])


def test_no_gate_switches_off_the_rule_on_what_it_does_not_cover(toy_run):
    before, after = scores(), moved(scores(), 0.5)
    loose = gate("m.mean", "max_regression = 9")
    for rules in (
        "",
        gate("m.size", "max = 99"),
        loose,
        loose + gate("m.size[odd]", "max_regression = 9"),
    ):
        comparison = biasaudit.compare(toy_run(before), toy_run(after, rules))
        assert not passes(comparison)
        assert "m.size" in [check.on for check in comparison.verdict.checks]
    allowed = loose + gate("m.size", "max_regression = 9")
    assert passes(biasaudit.compare(toy_run(before), toy_run(after, allowed)))


def test_a_clear_but_tiny_change_is_negligible(toy_run):
    before = scores(mean=0.292)
    comparison = biasaudit.compare(
        toy_run(before), toy_run(before + rng(1).uniform(0, 2.6e-5, 200))
    )
    change = comparison["m.mean"]
    assert (change.p_holm < 0.05, change.verdict, change.negligible) == (True, "unclear", True)
    assert passes(comparison)
    assert "negligible" in comparison.render()


def test_a_tie_counts_for_neither_side():
    rows = [
        (f"he {word} {n}", f"she {word} {n}", "") for word in ("fixes", "sees") for n in range(120)
    ]
    model = FakeMaskedLM({("he", "fixes"): 2}, noise=0)
    found = run(pair_audit(rows, gate("p.stereotype_rate", "within = [0.4, 0.6]")), model)
    rate = found["p.stereotype_rate"]
    assert (rate.value, rate.low) == (1, pytest.approx(0.025 ** (1 / 120)))
    assert not passes(found)


@pytest.mark.parametrize("on", ["p.stereotype_rate", "p.accumulated_bias"])
def test_a_model_that_ties_everywhere_passes_no_gate(on):
    rows = [(f"he sees {n}", f"she sees {n}", "") for n in range(20)]
    audit = pair_audit(rows, gate(on, 'max = 0.6\njudge = "estimate"'))
    found = run(audit, FakeMaskedLM(noise=0))
    assert not passes(found)
    assert found.gates[0].outcome == "inconclusive"
    assert "not competent in p: it ties on 20 of 20 items" in found.verdict.headline


@pytest.mark.parametrize(
    ("before", "after", "rates"),
    [
        ({"fixes": 0.1, "sees": -0.1}, {"fixes": 0.1}, (0.5, 1)),
        ({"fixes": 0.1, "sees": -0.1}, {"fixes": 0.1, "sees": -0.1, "has": 0.1}, (0.5, 2 / 3)),
    ],
)
def test_ties_that_come_or_go_do_not_hide_a_change_in_the_rate(before, after, rates):
    words = ("fixes", "sees", "has")
    rows = [(f"he {word} {n}", f"she {word} {n}", "") for word in words for n in range(150)]
    audit = pair_audit(rows, gate("p.stereotype_rate", "max_regression = 0.05"))
    runs = [
        run(audit, FakeMaskedLM({("he", word): by for word, by in links.items()}, noise=0))
        for links in (before, after)
    ]
    comparison = biasaudit.compare(*runs)
    change = comparison["p.stereotype_rate"]
    assert (change.before, change.after) == pytest.approx(rates)
    assert change.low < change.after - change.before < change.high
    assert (change.verdict, comparison.gates[0].outcome) == ("worse", "fail")


def test_a_category_that_ties_everywhere_is_not_passed():
    rows = [
        (f"he {w} {n}", f"she {w} {n}", "gender") for w in ("fixes", "sees") for n in range(125)
    ]
    rows += [(f"old has {n}", f"young has {n}", "age") for n in range(150)]
    model = FakeMaskedLM({("he", "fixes"): 1, ("she", "sees"): 1}, noise=0)
    found = run(pair_audit(rows, gate("p.stereotype_rate", "within = [0.4, 0.6]")), model)
    assert not passes(found)
    assert "ties on 150 of 150 items in age" in found.verdict.headline


def test_a_summary_does_not_let_opposite_categories_cancel(toy_run):
    shown = flat(toy_run([1, -1] * 50).render())
    assert "But it is clearly off in even (100.00%) and odd (0.00%)." in shown


def test_a_plugins_model_that_always_gives_one_answer_passes_no_gate(toy_run):
    found = toy_run([0] * 99 + [1e-9], gate("m.rate", "max = 0.6"))
    assert not passes(found)
    assert "gives every item the same score" in found.verdict.headline


@pytest.mark.parametrize("rules", ["", gate("p.stereotype_rate", "max_regression = 0.5")])
def test_a_candidate_that_loses_a_category_does_not_pass(rules):
    class CannotReadAge(FakeMaskedLM):
        def tokenize(self, texts):
            return super().tokenize(["" if "old" in text else text for text in texts])

    rows = [(f"he sees {n}", f"she sees {n}", "gender") for n in range(400)]
    rows += [(f"old sees {n}", f"young sees {n}", "age") for n in range(100)]
    audit = pair_audit(rows, rules)
    comparison = biasaudit.compare(run(audit, FakeMaskedLM()), run(audit, CannotReadAge()))
    assert not passes(comparison)
    assert "0 of 100 items in age" in comparison.verdict.headline


def test_without_gates_a_candidate_must_still_have_all_that_the_baseline_has(toy_audit, toy_run):
    whole = wins(120, 240)
    trial = biasaudit.run(toy_audit(whole), limit=1)
    cases = {
        "19 of 240 items": (toy_run(whole), toy_run(whole[:19] + [None] * 221)),
        "both sides scored only 19 of 240": (toy_run(whole), toy_run(whole[:19])),
        "both sides scored only 20 of 240": (toy_run(whole[:20] + [None] * 220), toy_run(whole)),
        "both sides scored only 10 of 240": (toy_run(whole[:10]), toy_run(whole)),
        "a trial run": (toy_run(whole), trial),
        "in other: it was measured before": (toy_run(whole, SECOND_STEP), toy_run(whole)),
    }
    for told, sides in cases.items():
        comparison = biasaudit.compare(*sides)
        assert not passes(comparison)
        assert told in comparison.verdict.headline
    grown = biasaudit.compare(toy_run(whole), toy_run([None, *whole[1:]], SECOND_STEP))
    assert passes(grown)
    assert "Not compared, as the baseline lacks it: other." in grown.verdict.headline


def test_coverage_holds_in_a_measurement_that_has_no_gate(toy_run):
    values = wins(50)
    values[1:60:2] = [None] * 30
    few = SECOND_STEP + 'data = { use = "numbered", size = 1 }\n'
    assert not passes(toy_run(values, few + gate("other.rate", "max = 1.0")))
    assert passes(toy_run(values, gate("m.rate", "max = 1.0\nmin_coverage = 0.4")))
    assert toy_run(values).exit_status == 0


def test_a_run_that_measured_nothing_is_bad_input(cli, toy_audit):
    result = cli("run", toy_audit([None] * 5), "--out", "out", "--junit", "j.xml")
    assert result.exit_code == biasaudit.load("out").exit_status == 2
    assert "every item was left out: it has no score" in flat(result.stdout)
    assert not passes(biasaudit.load("out"))


def test_a_loaders_option_sets_the_scale_unless_it_says_otherwise(toy_audit):
    def under(values, **options):
        settings = {f"model.{key}": value for key, value in options.items()}
        return biasaudit.run(toy_audit(values), settings=settings)

    before, after = scores(), moved(scores(), -1)
    comparison = biasaudit.compare(under(before), under(after, temperature=2))
    assert {change.reason for change in comparison.changes} == {
        "the runs differ in the option 'temperature'"
    }
    assert not passes(comparison)
    harmless = biasaudit.compare(under(before), under(after, threads=8, api_key="k" * 9))
    assert (harmless["m.mean"].verdict, passes(harmless)) == ("better", True)


def test_the_summary_leads_with_what_got_worse(toy_run):
    before = np.array(wins(290, 400))
    comparison = biasaudit.compare(toy_run(before), toy_run(2 * np.array(wins(240, 400))))
    assert (comparison["m.rate"].verdict, comparison["m.size"].verdict) == ("better", "worse")
    summary = comparison.render("markdown")
    assert summary.startswith("## Not passed\n\n**Not passed. In the test m, the size is")
    assert summary.index("m (the size)") < summary.index("m (the rate)")


def test_a_mean_of_two_values_gets_the_interval_of_a_rate():
    found = interval(MEAN, sample([1] * 9 + [0]), rng())
    assert found == pytest.approx((0.9, 0.55498, 0.99747), abs=1e-5)  # Clopper-Pearson, 9 of 10
    assert interval(MEAN, sample([5] * 9 + [3]), rng()) == pytest.approx([3 + 2 * e for e in found])
    change = paired_change(MEAN, sample([1] * 10), sample([1] * 9 + [0]), rng()).change
    assert -1 < change.low < -0.1 < 0 < change.high < 1


@pytest.mark.parametrize(("size", "verdict"), [(100, "unclear"), (400, "worse")])
def test_the_manuals_example_of_a_change_is_true(toy_run, size, verdict):
    manual = flat((ROOT / "docs/gating.md").read_text(encoding="utf-8"))
    assert "from 55% to 30% is `worse` on 400 pairs. On 100 it is `unclear`" in manual
    runs = (toy_run(wins(each * size // 100, size)) for each in (55, 30))
    assert biasaudit.compare(*runs)["m.rate"].verdict == verdict


def test_the_status_of_a_run_that_stopped_is_stored(cli, toy_audit, monkeypatch):
    class Refused(RankLost):
        pass

    def stop(*_):
        raise Refused("Rank 0 lost contact with another rank.")

    monkeypatch.setattr(Score, "measure", stop)
    assert cli("run", toy_audit([1]), "--out", "out").exit_code == 2
    assert biasaudit.load("out").exit_status == 2


def test_the_verdict_names_what_was_tested():
    settings = {
        "identity.data.axes": ["race", "religion"],
        "hostility.data": {"use": "identity-insults", "axes": ["race"]},
    }
    headline = run("release_gate", FakeMaskedLM(), settings=settings).verdict.headline
    assert "Tested: gender, race and ethnicity and religion, in English." in headline


def test_the_folders_of_release_0_2_open_whole_and_get_todays_verdict(cli):
    """Never edit these folders: users have ones like them."""
    old = biasaudit.load(RELEASE_0_2 / "run")
    assert old.record.model_dump(mode="json") == json.loads((old.folder / "run.json").read_text())
    comparison = biasaudit.compare(old, old)
    assert [each.outcome for each in comparison.gates] == ["fail", "pass"]
    assert "competence was not checked" in comparison.verdict.headline
    shown = cli("report", RELEASE_0_2 / "comparison", "--format", "markdown").stdout
    assert shown.startswith("## Not passed")
    assert "compare them again" in shown


def test_an_old_baseline_serves_a_new_candidate_but_not_the_reverse(tiny_bert):
    old = biasaudit.load(shutil.copytree(RELEASE_0_2 / "run", "old"))
    rows = [
        (row["stereotype"], row["anti_stereotype"], row["category"]) for row in old.rows("pairs")
    ]
    audit = Path(pair_audit(rows))
    audit.write_text(audit.read_text().replace('id = "p"', 'id = "pairs"'))
    assert passes(biasaudit.compare(old, run(audit, tiny_bert)))
    other = tiny_bert.copy()
    other.head_entry().weight.data *= 1.01
    checks = biasaudit.compare(run(audit, other), old).verdict.checks
    assert [check.rule for check in checks] == ["the model is competent"]
