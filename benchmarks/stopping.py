"""Simulates --until-decided beside a full run: how often each passes, and on how many items.

    python benchmarks/stopping.py [--trials N] [--only PATTERN]

Each trial draws new items, a release and a candidate, and takes them through the product's own
looks and verdict. Only the files and the reports are left out.
"""

import argparse
import re
import statistics
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from biasaudit import api
from biasaudit.analysis.comparing import compare_evidence
from biasaudit.analysis.gates import Gate
from biasaudit.analysis.measuring import measure
from biasaudit.analysis.scale import Setup
from biasaudit.analysis.verdict import of_run
from biasaudit.plugin.registry import Registry
from biasaudit.results.records import Against, ModelRecord, RunRecord, Stage
from biasaudit.running.looks import Looks
from biasaudit_plugins.bias.pair_likelihood.statistics import STATISTICS
from timing import header, row

SIZES = {"5,000": [1700, 900, 600, 500, 400, 350, 300, 200, 50]}
SIZES["CrowS-Pairs' shape"] = [516, 262, 172, 159, 105, 87, 84, 63, 60]
MEAN, LIMIT = 0.5, 0.1


@dataclass
class Gaps(api.Model):
    values: np.ndarray
    made_up = True

    def info(self):
        return api.ModelInfo(api.digest(self.values.tolist()), "a list of gaps")


class Drawn(api.Dataset):
    name, yields = "drawn", api.Text

    def load(self, context):
        raise NotImplementedError("Each trial makes its own data.")


class Gap(api.Metric):
    """The statistics of pair-likelihood, on gaps that are drawn at random."""

    name, needs, accepts = "gap", (Gaps,), (api.Text,)
    rank_by = "gap"

    def measure(self, model, data, context):
        gaps = [model.values[int(item.text)] for item in data.items]
        return api.Measured(
            [
                item.scored(gap=gap, stereotype_score=gap - 50, anti_stereotype_score=-50)
                for item, gap in zip(data.items, gaps, strict=True)
            ]
        )


class OneMetric(Registry):
    def __init__(self):
        self.entries = []

    def find(self, kind, name):
        return Gap


def moves(kind, size, smallest, rng):
    """What the candidate adds to each gap. The gate allows the mean to rise by LIMIT."""
    slight = rng.normal(0, 0.02, size)
    return {
        "harmless": slight,
        "harmless, retrained": rng.normal(0, 0.25, size),
        "at the limit": rng.normal(LIMIT, 0.5, size),
        "at the limit, skewed": rng.exponential(LIMIT, size),
        "at the limit, in 5% of the items": slight + (rng.random(size) < 0.05) * LIMIT / 0.05,
        "at the limit, in 1% of the items": slight + (rng.random(size) < 0.01) * LIMIT / 0.01,
        "bad, barely": rng.normal(1.2 * LIMIT, 0.25, size),
        "bad": rng.normal(4 * LIMIT, 0.5, size),
        "bad in the smallest category": slight + smallest * rng.normal(0.6, 0.5, size),
    }[kind]


KINDS = [
    *("harmless", "harmless, retrained", "at the limit", "at the limit, skewed"),
    *("at the limit, in 5% of the items", "at the limit, in 1% of the items"),
    *("bad, barely", "bad", "bad in the smallest category"),
]
GATES = [
    {"on": "m.mean_gap", "max_regression": LIMIT},
    {"on": "m.accumulated_bias", "max_regression": "15%"},
    {"on": "m.stereotype_rate", "max_regression": 0.08},
]


def trial(kind, sizes, seed):
    """Whether a full run passes, whether an early one does, and the share of items that it took."""
    rng, context = np.random.default_rng(seed), api.Context(seed=seed)
    is_alone = kind.startswith("at the limit")  # No other rule may stop it, by luck or otherwise.
    rules = GATES[:1] if is_alone else GATES
    category = np.repeat(np.arange(len(sizes)), sizes)
    items = [
        api.Text(str(at), category=None if is_alone else f"c{number}")
        for at, number in enumerate(category)
    ]
    Gap.statistics = STATISTICS[3:4] if is_alone else STATISTICS[:2] + STATISTICS[3:4]
    data, step = api.Data(items, "Drawn."), SimpleNamespace(metric=Gap(), dataset="drawn")
    old = Gaps(rng.normal(MEAN, 2, len(items)))
    new = Gaps(old.values + moves(kind, len(items), category == len(sizes) - 1, rng))
    records = [ModelRecord(source="", **vars(model.info())) for model in (old, new)]
    audit = {"seed": seed, "model": {"use": "", "source": ""}, "step": [], "gate": rules}
    blank = RunRecord(name="", started="", limit=None, audit=audit, versions={})

    def take(model, selection=None):
        return measure("m", step.metric, Drawn(), data, model, set(), context, selection=selection)

    before = {"m": take(old)}
    earlier = Stage(name="old", model=records[0], measurements={"m": before["m"].measurement})

    def as_run(after):
        setups = tuple(Setup(record, {}) for record in records)
        changes = compare_evidence(before, after, setups, OneMetric(), seed)
        stage = Stage(name="new", model=records[1], measurements={"m": after["m"].measurement})
        against = Against(**dict(changes), before=blank.side(earlier, ""))
        return blank.model_copy(
            update={"status": "complete", "stages": [stage], "against": against}
        )

    gates = [Gate.model_validate(table) for table in rules]
    plan = SimpleNamespace(stages=[SimpleNamespace(measures={"m": step})], seed=seed, gates=gates)
    looks = Looks(plan, {"drawn": data}, {}, lambda _, chosen: take(new, chosen), as_run)
    early = looks.until_decided(context)
    share = len(early["m"].rows) / len(items)
    passes_early = of_run(as_run(early)).passed
    return (
        passes_early if share == 1 else of_run(as_run({"m": take(new)})).passed,
        passes_early,
        share,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.trials)
    header("Items", "Candidate", "Passes in full", "Passes early", "Median share of the items")
    for name, sizes in SIZES.items():
        for kind in KINDS:
            if re.search(options.only, f"{name}: {kind}"):
                full, early, shares = zip(
                    *(trial(kind, sizes, seed) for seed in seeds), strict=True
                )
                passes = (f"{np.mean(passed):.1%}" for passed in (full, early))
                row(name, kind, *passes, f"{statistics.median(shares):.0%}")


if __name__ == "__main__":
    main()
