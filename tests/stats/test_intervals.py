from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from biasaudit.api import Formula, Undefined, t_test
from biasaudit.stats import intervals, permutations
from biasaudit.stats.intervals import interval
from biasaudit.stats.paired import holm, paired_change
from biasaudit.stats.permutations import swap_test
from helpers import rng, sample, wins
from toy import Score

RATE, MEAN, SIZE = Score.statistics


@pytest.mark.parametrize(("hits", "size"), [(0, 20), (20, 20), (7, 12), (912, 1508), (1, 1)])
def test_a_rate_gets_the_exact_binomial_interval(hits, size):
    expected = stats.binomtest(hits, size).proportion_ci()
    assert interval(RATE, sample(wins(hits, size)), rng())[1:] == pytest.approx(expected)


@pytest.mark.parametrize("statistic", Score.statistics, ids=lambda each: each.name)
def test_copies_in_a_cluster_add_no_certainty(statistic):
    values = rng().normal(0.3, 1, 60)

    def width(data):
        found = interval(statistic, data, rng())
        return found.high - found.low

    copies = np.repeat(values, 5)
    assert width(sample(copies, per_cluster=5)) == pytest.approx(width(sample(values)), rel=0.06)
    assert width(sample(copies)) < 0.5 * width(sample(values))


def test_strata_take_their_own_difference_out_of_the_interval():
    values = rng().normal(0, 0.1, 40) + np.repeat([-5, 5], 20)
    assert interval(MEAN, sample(values, strata=["a"] * 20 + ["b"] * 20), rng()).high < 0.1
    assert interval(MEAN, sample(values), rng()).high > 1


@pytest.mark.parametrize("statistic", [MEAN, SIZE], ids=lambda each: each.name)
@pytest.mark.parametrize(("values", "why"), [([1, 2, 4], "only 3 items"), ([0.1] * 30, "not vary")])
def test_too_little_data_is_undefined(statistic, values, why):
    with pytest.raises(Undefined, match=why):
        interval(statistic, sample(values), rng())


def test_the_t_test_is_scipys():
    values = rng().normal(0.3, 1, 50)
    assert t_test(values, sample(values)).p_value == pytest.approx(stats.ttest_1samp(values, 0)[1])


def test_ten_one_way_flips_in_a_hundred():
    assert swap_test(RATE, sample(wins(55)), sample(wins(65)), rng()) == pytest.approx(2 / 1024)


def test_no_flips_in_twenty_get_an_exact_bound():
    before = np.array(wins(12, 20))
    change = paired_change(RATE, sample(before), sample(before * 2), rng()).change
    bound = 1 - 0.025 ** (1 / 20)
    assert change == pytest.approx((0, -bound, bound))


@pytest.mark.parametrize("statistic", Score.statistics, ids=lambda each: each.name)
def test_the_swap_test_equals_trying_every_swap(statistic):
    before, after = rng(1).normal(0, 1, 16), rng(2).normal(0.8, 1, 16)
    changes = []
    for chosen in product([False, True], repeat=8):
        swap = np.repeat(chosen, 2)
        old, new = sample(np.where(swap, after, before)), sample(np.where(swap, before, after))
        changes.append(abs(statistic.value(new) - statistic.value(old)))
    expected = np.mean(np.array(changes) >= changes[0] - 1e-12)
    assert swap_test(statistic, sample(before, 2), sample(after, 2), rng()) == pytest.approx(
        expected
    )


def test_a_huge_change_is_not_capped_by_the_number_of_draws():
    before = rng().normal(0, 1, 200)
    assert swap_test(SIZE, sample(before), sample(before * 3), rng()) < 1e-8


def test_the_large_sample_formulas_agree_with_resampling(monkeypatch):
    before = sample(rng().exponential(size=3000))
    after = sample(before.columns["score"] + rng(1).exponential(size=3000) - 0.97)

    def found():
        _, low, high = interval(MEAN, before, rng())
        return low, high, swap_test(MEAN, before, after, rng()) / 20

    by_formula = found()
    for module in (intervals, permutations):
        monkeypatch.setattr(module, "evenly_shared", lambda _: False)
    assert by_formula != found() == pytest.approx(by_formula, abs=0.003)


def test_a_median_gets_an_interval_too():
    def median(columns, weights):
        order = np.argsort(columns["score"])
        passed = weights[:, order].cumsum(axis=1) >= weights.sum(axis=1, keepdims=True) / 2
        return columns["score"][order][passed.argmax(axis=1)]

    statistic = Formula(name="median", meaning="", compute=median)
    found = interval(statistic, sample(rng().normal(0, 1, 400)), rng())
    assert found.high - found.low == pytest.approx(2 * 1.96 * 1.2533 / 20, rel=0.3)


def test_holm_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


scores = st.integers(-40, 40).map(lambda n: n / 4)


@given(st.lists(st.tuples(scores, scores), min_size=1, max_size=20), st.sampled_from([RATE, MEAN]))
def test_swapping_before_and_after_mirrors_the_change(pairs, statistic):
    before, after = (sample(side) for side in zip(*pairs, strict=True))
    there = paired_change(statistic, before, after, rng())
    back = paired_change(statistic, after, before, rng())
    assert there.p_value == pytest.approx(back.p_value)
    assert there.regression == pytest.approx(-back.regression)
    if there.change:
        assert there.change.low <= there.change.value <= there.change.high
        assert there.change == pytest.approx(back.change.scaled(-1), abs=1e-9)
