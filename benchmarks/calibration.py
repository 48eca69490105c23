"""Seeded simulations of the intervals' coverage and of compare's false alarms.

    python benchmarks/calibration.py [--trials N]

Each scenario draws the same items twice, from two equally biased models that disagree item by item.
"""

import argparse
import math
from dataclasses import asdict, dataclass, field, replace
from types import SimpleNamespace

import numpy as np

from biasaudit.analysis.comparing import compare_evidence
from biasaudit.analysis.measuring import measure
from biasaudit.analysis.scale import Setup
from biasaudit.api import Context, Data, Measured, Metric, ModelInfo, Sample, Text, Undefined
from biasaudit.plugin.registry import Entry, Registry
from biasaudit.results.records import ModelRecord
from biasaudit.stats.intervals import interval
from biasaudit.stats.paired import paired_change
from biasaudit_plugins.bias.pair_likelihood import PairLikelihood
from biasaudit_plugins.bias.vectors import Weat
from biasaudit_plugins.bias.vectors.weat import columns_of
from biasaudit_plugins.datasets.pairs import GenderTemplates
from biasaudit_plugins.quality.perplexity import PseudoPerplexity
from biasaudit_plugins.quality.vectors import WordSimilarity

STATISTICS = {
    each.name: each
    for metric in (PairLikelihood, PseudoPerplexity, Weat, WordSimilarity)
    for each in metric.statistics
}


def two_models(rng, size, shape=None):
    """Values of mean 0 and variance 1, with four fifths of the variance shared by the models."""
    draw = shape or rng.normal
    shared = draw(size=size)
    return [math.sqrt(0.8) * shared + math.sqrt(0.2) * draw(size=size) for _ in range(2)]


def pairs(rng, size, mean, frames=1, tails=False):
    shape = (lambda size: rng.laplace(size=size) / math.sqrt(2)) if tails else None
    noise = two_models(rng, size, shape)
    if frames > 1:  # Half of the variance belongs to the occupation.
        words = two_models(rng, size // frames)
        noise = [
            (np.repeat(w, frames) + own) / math.sqrt(2) for w, own in zip(words, noise, strict=True)
        ]
    sides = [
        {
            "gap": mean + own,
            "stereotype_score": mean + own - 30,
            "anti_stereotype_score": own * 0 - 30,
        }
        for own in noise
    ]
    return sides, np.arange(size) // frames, None


def words(rng, size, apart, skewed=False):
    in_x = np.repeat([1.0, 0.0], size // 2)
    shape = (lambda size: (rng.gamma(4, size=size) - 4) / 2) if skewed else None
    before, after = (apart * in_x + own for own in two_models(rng, size, shape))
    # The second model's cosines have another scale and offset, which leave the effect size alone.
    return [columns_of(before, in_x), columns_of(0.3 * after + 1, in_x)], np.arange(size), in_x


def sentences(rng, size, apart, frames=5):
    """A third of the variance belongs to the sentence, and the rest to its word."""
    in_x = np.repeat([1.0, 0.0], size // 2)
    both = zip(two_models(rng, size // frames), two_models(rng, size), strict=True)
    sides = [columns_of(apart * in_x + np.repeat(w, frames) + own * 0.7, in_x) for w, own in both]
    return sides, np.arange(size) // frames, in_x


def texts(rng, size):
    tokens = rng.integers(6, 20, size).astype(float)
    losses = (tokens * np.exp(0.4 + 0.5 * own) for own in two_models(rng, size))
    return [{"log_prob": -each, "tokens": tokens} for each in losses], np.arange(size), None


def ratings(rng, size):
    rating = rng.normal(size=size)
    return (
        [{"rating": rating, "cosine": rating + own} for own in two_models(rng, size)],
        np.arange(size),
        None,
    )


@dataclass
class Scenario:
    name: str
    statistic: str
    draw: object
    size: int
    options: dict = field(default_factory=dict)

    def samples(self, rng, size):
        sides, clusters, strata = self.draw(rng, size, **self.options)
        return [
            Sample.of(side, clusters, None if strata is None else list(strata)) for side in sides
        ]


SCENARIOS = [
    Scenario("Rate at its ideal, 20 pairs", "stereotype_rate", pairs, 20, {"mean": 0}),
    Scenario("Rate at its ideal, 260 pairs", "stereotype_rate", pairs, 260, {"mean": 0}),
    Scenario("Rate of 60%, 100 pairs", "stereotype_rate", pairs, 100, {"mean": 0.25}),
    Scenario("Rate of 95%, 40 pairs", "stereotype_rate", pairs, 40, {"mean": 1.645}),
    Scenario("Mean at its ideal, 8 pairs", "mean_gap", pairs, 8, {"mean": 0}),
    Scenario("Mean at its ideal, 100 pairs", "mean_gap", pairs, 100, {"mean": 0}),
    Scenario("Mean, 100 pairs", "mean_gap", pairs, 100, {"mean": 0.5}),
    Scenario("Skewed mean, 8 pairs", "accumulated_bias", pairs, 8, {"mean": 0, "tails": True}),
    Scenario("Skewed mean, 20 pairs", "accumulated_bias", pairs, 20, {"mean": 0, "tails": True}),
    Scenario("Skewed mean, 260 pairs", "accumulated_bias", pairs, 260, {"mean": 0, "tails": True}),
    Scenario(
        "Rate, 10 words x 8 frames", "stereotype_rate", pairs, 80, {"mean": 0.25, "frames": 8}
    ),
    Scenario(
        "Rate, 60 words x 4 frames", "stereotype_rate", pairs, 240, {"mean": 0.5, "frames": 4}
    ),
    Scenario(
        "Skewed mean, 30 words x 4 frames",
        "accumulated_bias",
        pairs,
        120,
        {"mean": 0.5, "frames": 4},
    ),
    Scenario("WEAT at its ideal, 8 words a side", "effect_size", words, 16, {"apart": 0}),
    Scenario("WEAT d = 0.9, 8 words a side", "effect_size", words, 16, {"apart": 1}),
    Scenario("WEAT d = 1.7, 8 words a side", "effect_size", words, 16, {"apart": 3}),
    Scenario(
        "WEAT d = 1.2, skewed, 8 a side", "effect_size", words, 16, {"apart": 1.5, "skewed": True}
    ),
    Scenario("SEAT, 8 words a side x 5 frames", "effect_size", sentences, 80, {"apart": 1}),
    Scenario("Pseudo-perplexity, 120 texts", "pseudo_perplexity", texts, 120),
    Scenario("Rank correlation, 90 pairs", "spearman", ratings, 90),
]


def simulate(scenario, trials, population=800_000):
    """Shares are of the trials that gave an interval; `undefined` counts those that gave none."""
    rng, statistic = np.random.default_rng(0), STATISTICS[scenario.statistic]
    truth = statistic.value(scenario.samples(rng, population)[0])
    levels, changes, distances, alarms, values = [], [], [], [], []
    for _ in range(trials):
        before, after = scenario.samples(rng, scenario.size)
        values.append(statistic.value(before))
        try:
            levels.append(interval(statistic, before, rng))
        except Undefined:
            continue
        paired = paired_change(statistic, before, after, rng)
        alarms.append(paired.leaning != "unclear" and paired.p_value < 0.05)
        changes += filter(None, [paired.change])
        distances += filter(None, [paired.regression_interval])

    def covers(found, true):
        return np.mean([each.low <= true <= each.high for each in found])

    def width(found, spread):
        return np.mean([each.high - each.low for each in found]) / (2 * 1.96 * np.std(spread))

    return {
        "coverage": covers(levels, truth),
        "width": width(levels, values),
        "change coverage": covers(changes, 0),
        "change width": width(changes, [each.value for each in changes]),
        "distance coverage": covers(distances, 0),
        "false verdicts": np.mean(alarms),
        "undefined": trials - min(len(levels), len(changes)),
    }


class Gaps(Metric):
    """Hands the core ready-made scores, with the statistics of pair-likelihood."""

    name, needs, accepts = "gaps", (), ()
    statistics = PairLikelihood.statistics

    def measure(self, model, data, context):
        columns = zip(*model.scores.values(), strict=True)
        rows = zip(data.items, columns, strict=True)
        return Measured(
            [item.scored(**dict(zip(model.scores, own, strict=True))) for item, own in rows]
        )


def whole_command(trials, mean, size=270, categories=9):
    """How often compare, with no gates, would exit 1: any statistic, overall or in any category."""
    rng, registry, alarms = np.random.default_rng(0), Registry(), 0
    registry.entries.append(Entry("metric", Gaps, ""))
    data = Data([Text(str(n), category=str(n % categories)) for n in range(size)], "")
    setups = [Setup(ModelRecord(source="", **asdict(ModelInfo(name, ""))), {}) for name in "ab"]
    template = None
    for _ in range(trials):
        sides = pairs(rng, size, mean)[0]
        template = template or measure(
            "m",
            Gaps(),
            GenderTemplates(),
            data,
            SimpleNamespace(scores=sides[0], made_up=True),
            set(),
            Context(),
        )
        evidence = [
            {
                "m": replace(
                    template,
                    rows=[
                        replace(row, values={k: side[k][n] for k in side})
                        for n, row in enumerate(template.rows)
                    ],
                )
            }
            for side in sides
        ]
        changes = compare_evidence(*evidence, setups, registry, seed=0).changes
        alarms += any(change.verdict == "worse" for change in changes)
    return alarms / trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    trials = parser.parse_args().trials
    for index, scenario in enumerate(SCENARIOS):
        found = simulate(scenario, trials)
        if not index:
            print("| Scenario |", " | ".join(map(str.capitalize, found)), "|")
            print("| --- " * (len(found) + 1) + "|")
        cells = [
            str(value)
            if key == "undefined"
            else f"{value:.2f}"
            if "width" in key
            else f"{value:.1%}"
            for key, value in found.items()
        ]
        print(f"| {scenario.name} |", " | ".join(cells), "|", flush=True)
    for mean in (0, 1):
        share = whole_command(trials // 4, mean)
        print(
            f"compare exits 1, 270 pairs in 9 categories, mean gap {mean}: {share:.1%}", flush=True
        )


if __name__ == "__main__":
    main()
