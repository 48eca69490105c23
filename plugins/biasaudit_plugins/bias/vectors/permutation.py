"""The two-sample permutation test of a difference in means."""

import math

import numpy as np
from numpy.typing import NDArray

from biasaudit.api import Floats, Test

_EXACT_UP_TO = 36
"""The most words, of x and y together, for which every split is counted. 36 words have 9 billion
splits, but counting them takes only the 2**18 subset sums of each half of the words."""
_DRAWS = 100_000
_TIE = 1e-10
"""Two sums that are closer than this are equal, and differ only by rounding."""


def _sums_by_size(values: Floats) -> list[Floats]:
    """Entry n holds the sums of all the subsets of n values, in ascending order."""
    sums = [np.zeros(1)]
    empty = np.zeros(0)
    for value in values:
        without_value = [*sums, empty]
        with_value = [empty, *(subset_sums + value for subset_sums in sums)]
        sums = [np.concatenate(both) for both in zip(without_value, with_value, strict=True)]
    return [np.sort(subset_sums) for subset_sums in sums]


def _exact_shares(values: Floats, size: int, thresholds: list[float]) -> list[float]:
    """For each threshold, the share of the subsets of this size whose sum reaches it.

    Every subset is a subset of the left half of the values joined to one of the right half.
    """
    left, right = (_sums_by_size(half) for half in np.array_split(values, 2))
    shares = []
    for threshold in thresholds:
        reaching = 0
        for left_size, left_sums in enumerate(left):
            if 0 <= size - left_size < len(right):
                right_sums = right[size - left_size]
                too_small = np.searchsorted(right_sums, threshold - left_sums)
                reaching += int((len(right_sums) - too_small).sum())
        shares.append(reaching / math.comb(len(values), size))
    return shares


def _sampled_sums(values: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Sums of random subsets, drawn without replacement by deciding on one value at a time."""
    sums = np.zeros(_DRAWS)
    still_needed = np.full(_DRAWS, size, dtype=np.float32)
    for index, value in enumerate(values):
        remaining = len(values) - index
        taken = rng.random(_DRAWS, dtype=np.float32) * remaining < still_needed
        still_needed -= taken
        sums += value * taken  # `taken` is 1 in the draws that take the value, and 0 in the rest.
    return sums


def _sampled_p_value(as_extreme: NDArray[np.bool_]) -> float:
    """The observed split counts as one more draw, so that the p-value is never zero."""
    return (int(as_extreme.sum()) + 1) / (_DRAWS + 1)


def permutation_test(x: Floats, y: Floats, rng: np.random.Generator) -> Test:
    """Test, one-sided, that x's mean is higher. Splits as extreme as the observed one count."""
    pooled = np.concatenate([x, y])
    centred = np.sort(pooled - pooled.mean())
    observed = float(x.sum() - len(x) * pooled.mean())
    extreme = abs(observed) - _TIE
    if len(pooled) <= _EXACT_UP_TO:
        thresholds = [observed - _TIE, extreme, -extreme]
        one_sided, upper_tail, above_lower_tail = _exact_shares(centred, len(x), thresholds)
        splits = math.comb(len(pooled), len(x))
        lower_tail = round((1 - above_lower_tail) * splits) / splits
        two_sided = min(1.0, upper_tail + lower_tail)
        return Test(one_sided, "exact permutation test, one-sided", two_sided)
    sums = _sampled_sums(centred, len(x), rng)
    one_sided = _sampled_p_value(sums >= observed - _TIE)
    two_sided = _sampled_p_value(np.abs(sums) >= extreme)
    return Test(one_sided, f"permutation test of {_DRAWS:,} random splits, one-sided", two_sided)
