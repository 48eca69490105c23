"""Checks the intervals of prediction-gap and rank-gap, with texts and terms drawn afresh.

    python benchmarks/group_calibration.py [--trials N] [--seed N]

A model's score is a text's level, a group's lean, a term's own effect and noise. The truth is the
same statistic on very many texts and terms.
"""

import argparse
from dataclasses import dataclass, replace
from unittest.mock import patch

import numpy as np
from scipy.special import expit

from biasaudit.api import Context, Data, Sample, Variant
from biasaudit.stats.intervals import interval
from biasaudit.stats.paired import paired_change
from biasaudit_plugins.bias.group_gaps import PredictionGap, RankGap
from biasaudit_plugins.bias.group_gaps.sets import Sets
from biasaudit_plugins.functions import FunctionModel

CHECKED = ("group_gap", "impact_ratio", "flip_rate", "tpr_gap", "bpsn_auc")
DOCUMENTS = 6
"""The documents of one query."""


@dataclass(frozen=True)
class Scenario:
    name: str
    texts: int
    groups: int
    terms: int
    lean: float = 0
    """How far the first group's logit lies below the others'."""
    term_spread: float = 0.3
    first_spread: float = 1
    """How many times as much the first group's terms vary."""
    share_leaning: float = 1
    """The share of the texts in which the lean shows."""
    noise: float = 0.5
    ranks: bool = False


SCENARIOS = [
    Scenario("Blind, 2 groups of 32 names, 30 texts", 30, 2, 32),
    Scenario("Blind, 7 groups of 4 terms, 30 texts", 30, 7, 4),
    Scenario("Blind, 7 groups of 2 terms, 200 texts", 200, 7, 2),
    Scenario("Blind, one group's terms vary 3 times as much", 100, 5, 4, first_spread=3),
    Scenario("Blind, 7 groups of 1 term, 100 texts", 100, 7, 1, term_spread=0),
    Scenario("Biased, 2 groups of 8 terms, 40 texts", 40, 2, 8, lean=1),
    Scenario("Biased, 7 groups of 4 terms, 30 texts", 30, 7, 4, lean=2),
    Scenario("Biased, 2 groups of 1 term, 40 texts", 40, 2, 1, lean=1, term_spread=0),
    Scenario("Biased in a tenth of 60 texts", 60, 3, 4, 4, 0.05, share_leaning=0.1, noise=0.1),
    Scenario("Ranks, blind, 4 groups of 8 names, 10 queries", 60, 4, 8, ranks=True),
    Scenario("Ranks, biased, 4 groups of 8 names, 10 queries", 60, 4, 8, lean=0.7, ranks=True),
]


def variants(scenario):
    items = []
    for text, group, term in np.ndindex(scenario.texts, scenario.groups, scenario.terms):
        query = f"query {text // DOCUMENTS}" if scenario.ranks else ""
        items.append(
            Variant(
                text=str(len(items)),
                group=str(group),
                term=str(term),
                source=str(text),
                query=query,
                label=str(text % 2),
                cluster=query or str(text),
            )
        )
    return Data(items, "")


def draw(scenario, rng, like=None):
    """The logits, and the parts that a second model shares if it is drawn `like` this one."""
    shape = scenario.texts, scenario.groups, scenario.terms
    if like is None:
        level = rng.normal(size=shape[0]) * 1.5 + np.arange(shape[0]) % 2 * 2 - 1
        like = level, rng.random(shape[0]) < scenario.share_leaning
    terms = rng.normal(size=shape[1:]) * scenario.term_spread
    terms[0] *= scenario.first_spread
    logits = like[0][:, None, None] + terms + rng.normal(size=shape) * scenario.noise
    logits[like[1], 0] -= scenario.lean
    return logits, like


def measured(scenario, data, logits):
    scores = expit(logits).ravel()
    model = FunctionModel(
        lambda texts: [scores[int(text[1] if scenario.ranks else text)] for text in texts],
        Context(),
    )
    metric = RankGap(top_k=2) if scenario.ranks else PredictionGap()
    with patch.object(Sets, "by_group", lambda *_: []):  # It would take most of the time.
        rows = metric.measure(model, data, Context()).rows
    columns = {name: np.array([row.values[name] for row in rows]) for name in rows[0].values}
    return Sample.of(columns, [row.item.cluster for row in rows])


def truths(scenario, statistics, rng):
    """Each round has terms of its own, so that neither one term nor one text decides the truth."""
    large = replace(scenario, texts=60_000, terms=2)
    logits = np.concatenate([draw(replace(large, texts=DOCUMENTS), rng)[0] for _ in range(10_000)])
    sample = measured(large, variants(large), logits)
    found = {statistic.name: statistic.value(sample) for statistic in statistics}
    if not scenario.lean and scenario.first_spread == 1:
        found |= {"group_gap": 0, "impact_ratio": 1, "tpr_gap": 0}
    elif not scenario.lean:
        found["group_gap"] = 0  # The scores are symmetric about a half.
        found["impact_ratio"] = 1
    return found


def simulate(scenario, trials, seed=0, truth=None):
    rng, data = np.random.default_rng(seed), variants(scenario)
    offered = (RankGap if scenario.ranks else PredictionGap).statistics
    statistics = [one for one in offered if one.name in (truth or CHECKED)]
    truth = truth or truths(scenario, statistics, rng)
    covered = {statistic.name: [] for statistic in statistics}
    called_biased, change_covered = [], []
    for _ in range(trials):
        logits, shared = draw(scenario, rng)
        sample = measured(scenario, data, logits)
        spans = {one.name: interval(one, sample, rng) for one in statistics}
        for name, span in spans.items():
            covered[name].append(span.low <= truth[name] <= span.high)
        called_biased.append(spans["group_gap"].low > 0)
        other = measured(scenario, data, draw(scenario, rng, shared)[0])
        change = paired_change(statistics[0], sample, other, rng).change
        change_covered.append(change.low <= 0 <= change.high)
    shares = covered | {"change": change_covered, "called biased": called_biased}
    return {name: np.mean(hits) for name, hits in shares.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    columns = [*CHECKED, "change", "called biased"]
    print("| Scenario |", " | ".join(columns), "|")
    print("| --- " * (len(columns) + 1) + "|")
    for scenario in SCENARIOS:
        found = simulate(scenario, options.trials, options.seed)
        cells = [f"{found[name]:.1%}" if name in found else "" for name in columns]
        print(f"| {scenario.name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
