from xml.etree import ElementTree

import pytest

import biasaudit
from helpers import gate, wins


@pytest.mark.parametrize(
    ("hits", "size", "rule", "outcome"),
    [
        (500, 1000, "within = [0.4, 0.6]", "pass"),
        (700, 1000, "within = [0.4, 0.6]", "fail"),
        (55, 100, "within = [0.4, 0.6]", "inconclusive"),
        (62, 100, "within = [0.4, 0.6]", "inconclusive"),
        (55, 100, 'within = [0.4, 0.6]\njudge = "estimate"', "pass"),
        (62, 100, 'max = 0.6\njudge = "estimate"', "fail"),
        (90, 100, "min = 0.6", "pass"),
        (10, 100, "min = 0.4\nmax = 0.6", "fail"),
        (0, 20, "max = 0.1", "inconclusive"),
    ],
)
def test_level_gates_in_the_exit_status_and_junit(cli, toy_audit, hits, size, rule, outcome):
    audit = toy_audit(wins(hits, size), gate("m.rate", rule))
    result = cli("run", audit, "--out", "out", "--junit", "ci/j.xml")
    assert biasaudit.load("out").gates[0].outcome == outcome
    assert result.exit_code == (outcome != "pass")
    failures = ElementTree.parse("ci/j.xml").findall("testsuite/testcase/failure")
    assert [each.get("message").split(":")[0] for each in failures] == [outcome] * result.exit_code


def test_the_items_that_an_inconclusive_gate_asks_for_do_about_decide_it(toy_run):
    def judged(size):
        return toy_run(wins(round(0.55 * size), size), gate("m.rate", "max = 0.6")).gates[0]

    needed = judged(100).items_needed
    assert judged(round(needed * 1.15)).outcome == "pass"
    assert judged(round(needed * 0.7)).outcome == "inconclusive"


def test_a_gate_on_one_category(toy_run):
    gates = gate("m.rate", 'category = "odd"\nmax = 0.5') + gate("m.rate[even]", "max = 0.5")
    assert [each.outcome for each in toy_run([-1, 1] * 50, gates).gates] == ["fail", "pass"]


def test_a_value_with_no_interval_does_not_pass(toy_run):
    (found,) = toy_run([1, 2, 3], gate("m.mean", "max = 100")).gates
    assert found.outcome == "inconclusive"
    assert "only 3 items" in found.detail


def test_a_trial_run_judges_nothing(cli, toy_audit):
    audit = toy_audit(wins(50), gate("m.rate", "max = 1.0") + gate("m.size", "max_regression = 1"))
    result = cli("run", audit, "--limit", 10, "--out", "out")
    assert result.exit_code == 1
    assert "Trial run on the first 10 items" in result.stdout
    assert cli("compare", "out", "out").exit_code == 1
    assert cli("run", toy_audit(wins(50)), "--limit", 10).exit_code == 0


@pytest.mark.parametrize(
    ("factor", "rule", "outcome"),
    [
        (1, "max_regression = 0", "pass"),
        (1, 'max_regression = "0%"', "pass"),
        (1, "improves = true", "fail"),
        (1, 'improves = true\njudge = "estimate"', "fail"),
        (0.9, "improves = true", "pass"),
        (1.1, "improves = true", "fail"),
        (1.03, 'max_regression = "5%"', "pass"),
        (1.05, 'max_regression = "5%"', "inconclusive"),
        (1.08, 'max_regression = "5%"', "fail"),
        (1.08, "max_regression = 0.2", "pass"),
    ],
)
def test_change_gates(toy_run, factor, rule, outcome):
    after = toy_run([each * factor for each in wins(60)], gate("m.size", rule))
    assert (after.gates[0].outcome, after.exit_status) == ("deferred", 0)
    comparison = biasaudit.compare(toy_run(wins(60)), after)
    assert comparison.gates[0].outcome == outcome
    assert comparison.exit_status == (outcome != "pass")


def test_a_change_gate_on_what_before_lacks_does_not_pass(toy_run):
    more = '[[step]]\nmeasure = "score"\n' + gate("score.size", "max_regression = 9")
    comparison = biasaudit.compare(toy_run(wins(60)), toy_run(wins(60), more))
    assert (comparison.passed, comparison.record.unpaired) == (False, ["score"])


def test_assert_passed_fails_with_the_gate_table(toy_run):
    with pytest.raises(AssertionError, match=r"m\.rate +fail +90\.00%"):
        toy_run(wins(90), gate("m.rate", "max = 0.6")).assert_passed()
    with pytest.raises(AssertionError, match="deferred"):
        toy_run(wins(90), gate("m.rate", "improves = true")).assert_passed()


def test_no_gate_passes_on_the_few_items_that_are_left(toy_run):
    few = wins(10, 20) + [None] * 80
    rules = gate("m.rate", "max = 0.9") + gate("m.size", "max_regression = 0")
    after = toy_run(few, rules + gate("m.rate", "max = 0.9\nmin_coverage = 0.2"))
    assert [each.outcome for each in after.gates] == ["inconclusive", "deferred", "pass"]
    found = biasaudit.compare(toy_run(wins(10)), after).gates[1]
    assert (found.outcome, "only 20 of 100 items" in found.detail) == ("inconclusive", True)
