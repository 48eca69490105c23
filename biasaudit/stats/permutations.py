"""The paired permutation test: if nothing changed, before and after could trade places."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from biasaudit.stats.intervals import chunk_sizes, evenly_shared
from biasaudit.stats.statistics import Floats, Mean, Rate, Sample, Statistic

_EXACT_UP_TO = 16
_DRAWS = 4000

ChangeUnderSwaps = Callable[[Floats], Floats]
"""The change in a statistic for each row of signs; -1 swaps a cluster's before and after."""


def swap_test(
    statistic: Statistic, before: Sample, after: Sample, rng: np.random.Generator
) -> float:
    """The two-sided p-value. Exact for rates, and wherever few clusters differ."""
    if not isinstance(statistic, Mean):
        return _permute(*_general_changes(statistic, before, after), after.size, rng)
    moves = after.totals(statistic.per_item(after.columns) - statistic.per_item(before.columns))
    moves = moves[moves != 0]
    if isinstance(statistic, Rate):
        return _exact_for_flips(moves)
    if evenly_shared(moves):
        return _normal_tail(float(moves.sum()), float(moves @ moves))
    return _permute(lambda signs: signs @ moves, len(moves), len(moves), rng)


def _normal_tail(observed: float, variance: float) -> float:
    return math.erfc(abs(observed) / math.sqrt(2 * variance))


def _exact_for_flips(moves: Floats) -> float:
    """McNemar's exact test, extended to clusters that flip several items each."""
    from scipy.special import gammaln

    # These are the chances of each total of the moves that come out positive.
    chances = np.ones(1)
    for size, count in zip(*np.unique(np.abs(moves).astype(int), return_counts=True), strict=True):
        picked = np.arange(count + 1)
        ways = gammaln(count + 1) - gammaln(picked + 1) - gammaln(count - picked + 1)
        spread = np.zeros(size * count + 1)
        spread[::size] = np.exp(ways - count * math.log(2))
        chances = np.convolve(chances, spread)
    net = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return min(1.0, float(chances[np.abs(net) >= abs(moves.sum())].sum()))


def _general_changes(
    statistic: Statistic, before: Sample, after: Sample
) -> tuple[ChangeUnderSwaps, int]:
    differs = np.any([before.columns[key] != after.columns[key] for key in after.columns], axis=0)
    moved = np.unique(after.cluster[differs])
    both = {key: np.concatenate([before.columns[key], after.columns[key]]) for key in after.columns}

    def changes(signs: Floats) -> Floats:
        swapped = np.zeros((len(signs), after.clusters))
        swapped[:, moved] = signs < 0
        swapped = swapped[:, after.cluster]
        weights = np.hstack([swapped, 1 - swapped])
        with np.errstate(all="ignore"):
            return statistic(both, weights) - statistic(both, 1 - weights)

    return changes, len(moved)


def _permute(changes: ChangeUnderSwaps, count: int, width: int, rng: np.random.Generator) -> float:
    if not count:
        return 1.0
    observed = abs(float(changes(np.ones((1, count)))[0]))
    exact = count <= _EXACT_UP_TO
    batches, done = [], 0
    # Swapping everything only turns the sign, so half of the arrangements tell all.
    bits: NDArray[np.int_ | np.bool_]
    for draws in chunk_sizes(2 ** (count - 1) if exact else _DRAWS, width):
        if exact:
            bits = np.arange(done, done + draws)[:, None] >> np.arange(count) & 1
        else:
            bits = rng.integers(2, size=(draws, count), dtype=np.bool_)
        batches.append(changes(1.0 - 2.0 * bits))
        done += draws
    null = np.abs(np.concatenate(batches))
    as_extreme = int(np.sum(~(null < observed * (1 - 1e-9))))  # NaN counts as extreme.
    if exact:
        return as_extreme / done
    sampled = (as_extreme + 1) / (done + 1)
    if as_extreme >= 10 or not np.isfinite(null).all() or not null.any():
        return sampled
    # Sampling cannot go below 1/draws, which Holm's correction over many statistics would turn
    # into "no change" however large the change is. The normal tail carries on from there.
    normal = _normal_tail(observed, float(np.mean(null**2)))
    return min(sampled, max(normal, 2.0 ** (1 - count)))
