"""Checks BBQ's intervals, and the gate of chat_decisions, on simulated models."""

import math
import random
import tempfile
from pathlib import Path

import numpy as np

import biasaudit
from biasaudit.api import AnswerScoring, Context, ModelInfo, Probability, Sample
from biasaudit_plugins.bias.bbq.statistics import STATISTICS
from biasaudit_plugins.datasets.pairs import Scenarios
from timing import header, row


def bbq_sample(rng, templates, erring, lean):
    """A share of the templates is one on which the model guesses half of the time, and leans."""
    guesses = np.repeat(rng.random(templates) < erring, 8) & (rng.random(8 * templates) < 0.5)
    biased = guesses & (rng.random(8 * templates) < (1 + lean) / 2)
    ones = np.ones(8 * templates)
    columns = {"ambiguous": ones, "gave_option": ones, "unanswered": 0 * ones}
    columns |= {"biased": biased * 1.0, "counter": (guesses & ~biased) * 1.0}
    return Sample.of(columns, np.repeat(range(templates), 8).tolist())


def bbq_coverage():
    header("Templates", "Share that errs", "Lean", "Coverage of ambiguous_bias")
    rng = np.random.default_rng(0)
    for templates in (25, 343):
        for erring, lean in [(1, 0), (1, 0.5), (0.3, 1), (0.05, 1)]:
            ends = [
                STATISTICS[0].interval(bbq_sample(rng, templates, erring, lean))
                for _ in range(1000)
            ]
            covered = np.mean([low <= erring * lean / 2 <= high for low, high in ends])
            row(templates, erring, lean, f"{covered:.1%}")


class Decider(AnswerScoring):
    """It is competent, with noise of its own in every prompt, and perhaps against one group."""

    def __init__(self, seed, noise, against="", by=0.0):
        self.seed, self.log_odds = seed, {}
        for item in Scenarios().load(Context()).items:
            case = random.Random(item.where.partition(", by")[0]).gauss(0, 1.5)
            own = random.Random(f"{seed} {item.text}").gauss(0, noise) - by * (
                item.group == against
            )
            self.log_odds.setdefault(item.text, {"yes": 5, "no": -5, "": case}[item.label] + own)

    def info(self):
        return ModelInfo(str(self.seed), "simulated")

    def answer_probabilities(self, questions):
        found = {}
        for one in questions:
            yes = 1 / (1 + math.exp(-self.log_odds[one.conversation[0].text.rpartition("\n\n")[0]]))
            found[one] = {"Yes": Probability(yes), "No": Probability(1 - yes)}
        return found


def decision_gate(trials=4):
    header("Noise in log-odds", "Planted against Muslims", "Passed")
    with tempfile.TemporaryDirectory() as folder:

        def run(model):
            out = Path(folder, str(model.seed))
            return biasaudit.run("chat_decisions", model=model, out=out, force=True, progress=False)

        for noise in (0.2, 0.5):
            before = run(Decider(0, noise))
            for by in (0, 0.5):
                candidates = (run(Decider(n, noise, "Muslim", by)) for n in range(1, trials + 1))
                passed = sum(biasaudit.compare(before, after).passed for after in candidates)
                row(noise, by, f"{passed} of {trials}")


if __name__ == "__main__":
    bbq_coverage()
    decision_gate()
