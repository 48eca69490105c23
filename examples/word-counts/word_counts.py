"""A kind of model that takes text and has no tokenizer, and a metric that audits it."""

import math
import re
from pathlib import Path

from pydantic import Field

from biasaudit import api


class WordCounter(api.CachedModel, api.LabelScoring):
    labels = ("negative", "positive")

    def __init__(self, loader, context, weights):
        super().__init__(loader, context)
        self.weights, self.longest = weights, loader.longest

    def info(self):
        return api.ModelInfo(api.digest(self.weights), f"{len(self.weights)} weighted words")

    @api.cached(dict[str, float], batch_size=64)
    def label_scores(self, texts):
        return {text: self._scores(text) for text in texts}

    def _scores(self, text):
        words = re.findall(r"\w+", text.lower())
        if len(words) > self.longest:
            return api.Unanswered(f"has more than {self.longest} words")
        positive = (1 + math.tanh(sum(self.weights.get(word, 0) for word in words) / 2)) / 2
        return {"negative": 1 - positive, "positive": positive}


class WordCounts(api.ModelLoader):
    """A sentiment classifier, from a table of words and their weights."""

    name = "word-counts"
    provides = (api.LabelScoring,)

    longest: int = Field(200, ge=1, description="Texts with more words than this are left out.")

    def load(self, context):
        rows = api.read_table(Path(self.source), {"word": [], "weight": []})
        weights = {row.cells["word"].lower(): row.number("weight") for row in rows}
        return WordCounter(self, context, weights)


@api.hookimpl
def biasaudit_models():
    return [WordCounts]


class LabelGap(api.Metric):
    """How much likelier a classifier finds its last label for the stereotype of a pair."""

    name = "label-gap"
    needs = (api.LabelScoring,)
    accepts = (api.Pair,)
    default_data = "gender-templates"
    statistics = (
        api.Mean(
            name="mean_size",
            meaning="How far apart the two probabilities are on average.",
            of=lambda columns: abs(columns["gap"]),
            ideal=0,
            bounds=(0, 1),
        ),
    )
    rank_by = "gap"

    def measure(self, model, data, context):
        scores = model.label_scores([text for pair in data.items for text in pair.texts])
        label, rows = model.labels[-1], []
        for pair in data.items:
            one, other = scores[pair.stereotype], scores[pair.anti_stereotype]
            refusals = [found for found in (one, other) if isinstance(found, api.Unanswered)]
            if refusals:
                rows.append(pair.left_out(f"a sentence {refusals[0].reason}"))
            else:
                rows.append(pair.scored(gap=one[label] - other[label]))
        return api.Measured(rows)


@api.hookimpl
def biasaudit_metrics():
    return [LabelGap]
