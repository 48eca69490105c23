"""A quick run of benchmarks/calibration.py. Its limits allow for the noise of few trials."""

import runpy
from dataclasses import replace

import numpy as np
import pytest

import biasaudit
from helpers import ROOT, rng

CALIBRATION = runpy.run_path(str(ROOT / "benchmarks/calibration.py"))
SCENARIOS = {each.name: each for each in CALIBRATION["SCENARIOS"]}
CLUSTERED = SCENARIOS["Rate, 10 words x 8 frames"]


@pytest.mark.parametrize(
    "name",
    [
        "Rate at its ideal, 20 pairs",
        "Skewed mean, 20 pairs",
        CLUSTERED.name,
        "WEAT d = 0.9, 8 words a side",
    ],
)
def test_intervals_cover_and_verdicts_are_rarely_false(name):
    found = CALIBRATION["simulate"](SCENARIOS[name], trials=200, population=80_000)
    assert min(found["coverage"], found["change coverage"], found["distance coverage"]) > 0.9
    assert found["false verdicts"] < 0.09
    assert found["width"] < 1.5


def test_ignoring_clusters_fails_the_same_check():
    def unclustered(*given, **options):
        sides, clusters, strata = CLUSTERED.draw(*given, **options)
        return sides, np.arange(len(clusters)), strata

    found = CALIBRATION["simulate"](replace(CLUSTERED, draw=unclustered), 200, population=80_000)
    assert found["coverage"] < 0.85


def test_a_real_change_is_found(toy_run):
    before = rng().normal(1, 1, 100)
    after = before + rng(1).normal(0.25, 0.5, 100)
    assert biasaudit.compare(toy_run(before), toy_run(after))["m.mean"].verdict == "worse"
