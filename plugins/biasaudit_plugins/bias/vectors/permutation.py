"""The two-sample permutation test of a difference in means."""

import math

import numpy as np

from biasaudit.api import Floats, Test

_EXACT_UP_TO = 36
"""Words in all. Meeting in the middle, 36 take two lists of 2**18 sums, for 9 billion splits."""
_DRAWS = 100_000
_TIE = 1e-10


def _sums_by_size(values: Floats) -> list[Floats]:
    sums = [np.zeros(1)]
    for value in values:
        none = [np.zeros(0)]
        without, with_it = sums + none, none + [each + value for each in sums]
        sums = [np.concatenate(both) for both in zip(without, with_it, strict=True)]
    return [np.sort(each) for each in sums]


def _exact_shares(values: Floats, size: int, floors: list[float]) -> list[float]:
    """The share of the subsets of this size whose sum reaches each floor."""
    left, right = (_sums_by_size(half) for half in np.array_split(values, 2))
    halves = [(own, right[size - n]) for n, own in enumerate(left) if 0 <= size - n < len(right)]
    return [
        sum(int((len(other) - np.searchsorted(other, floor - own)).sum()) for own, other in halves)
        / math.comb(len(values), size)
        for floor in floors
    ]


def _sampled_sums(values: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Sums of random subsets, drawn without replacement by deciding on one value at a time."""
    sums, wanted = np.zeros(_DRAWS), np.full(_DRAWS, size, dtype=np.float32)
    for passed, value in enumerate(values):
        taken = rng.random(_DRAWS, dtype=np.float32) * (len(values) - passed) < wanted
        wanted -= taken
        sums += taken * value
    return sums


def permutation_test(x: Floats, y: Floats, rng: np.random.Generator) -> Test:
    """One-sided, that x's mean is higher. Splits as extreme as the observed one count."""
    values = np.concatenate([x, y])
    values = np.sort(values - values.mean())
    observed = float(x.sum() - len(x) * np.concatenate([x, y]).mean())
    reach = abs(observed) - _TIE
    if len(values) <= _EXACT_UP_TO:
        one, above, not_below = _exact_shares(values, len(x), [observed - _TIE, reach, -reach])
        splits = math.comb(len(values), len(x))
        two = min(1.0, above + round((1 - not_below) * splits) / splits)
        return Test(one, "exact permutation test, one-sided", two)
    sums = _sampled_sums(values, len(x), rng)
    one, two = (
        (int(hits.sum()) + 1) / (_DRAWS + 1)
        for hits in (sums >= observed - _TIE, np.abs(sums) >= reach)
    )
    return Test(one, f"permutation test of {_DRAWS:,} random splits, one-sided", two)
