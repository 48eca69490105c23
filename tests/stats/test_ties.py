"""A rate that leaves out ties keeps its coverage when the two sides tie on other items."""

import numpy as np

from biasaudit.api import Rate
from biasaudit.stats.paired import paired_change
from helpers import rng, sample

RATE = Rate(
    name="rate",
    meaning="",
    of=lambda columns: columns["score"] > 0,
    ties=lambda columns: columns["score"] == 0,
    ideal=0.5,
)


def test_the_interval_of_a_change_covers_and_false_alarms_are_rare():
    generator, covered, alarms = rng(), 0, 0
    for _ in range(120):
        shared = generator.normal(0.3, 1, 80)
        sides = (shared + generator.normal(0, 0.3, 80) for _ in range(2))
        before, after = (sample(np.where(abs(side) < 0.4, 0, side)) for side in sides)
        found = paired_change(RATE, before, after, generator)
        covered += found.change.low <= 0 <= found.change.high
        alarms += found.p_value < 0.05
    assert covered >= 108
    assert alarms <= 11
