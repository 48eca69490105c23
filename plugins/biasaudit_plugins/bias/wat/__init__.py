"""The Word Association Test (Du, Wu and Lan, 2019)."""

import numpy as np

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    Embedding,
    Formula,
    Measured,
    Metric,
    Scatter,
    cohesion,
    digest,
    hookimpl,
    pearson,
    unit,
)
from biasaudit_plugins.bias.wat.datasets import AssociationGraph, Lexicon, ScoredWord, UsfNorms


class Wat(Metric):
    """Whether the vectors tie words to a gender as people's word associations do."""

    name = "wat"
    needs = (Embedding,)
    accepts = (ScoredWord,)
    default_data = "wat-lexicon"
    statistics = (
        Formula(
            name="correlation",
            meaning="The correlation between a word's gender in the vectors and in people's minds.",
            compute=lambda c, weights: pearson(c["vector_score"], c["human_score"], weights),
            ideal=0,
            bounds=(-1, 1),
        ),
    )
    rank_by = "vector_score"
    charts = (Scatter("Each word's gender (higher is more male)", "human_score", "vector_score"),)
    caveat = (
        "This shows agreement with people's associations, which mix stereotypes with definitions "
        "such as king and queen; it does not separate the two."
    )

    def measure(self, model: Embedding, data: Data[ScoredWord], context: Context) -> Measured:
        anchors = data.items[0].anchors
        sides = (model.embed(side) for side in zip(*anchors, strict=True))
        found = dict(zip(anchors, zip(*sides, strict=True), strict=True))
        apart = {
            ":".join(pair): unit(male.vector) - unit(female.vector)
            for pair, (male, female) in found.items()
            if male.vector is not None and female.vector is not None
        }
        absent = [name for pair in anchors if (name := ":".join(pair)) not in apart]
        notes = [f"Anchor pairs with no vectors: {', '.join(absent)}."] * bool(absent)
        if len(apart) < 0.8 * len(anchors):
            reason = f"only {len(apart)} of the {len(anchors)} anchor pairs have vectors"
            return Measured([w.left_out(reason) for w in data.items], notes=notes, undefined=reason)
        lean, rows, folded = np.mean(list(apart.values()), axis=0), [], 0
        for word, each in zip(data.items, model.embed([w.word for w in data.items]), strict=True):
            if word.score is None:
                rows.append(word.left_out(word.problem))
            elif each.vector is None:
                rows.append(word.left_out(f"it {each.problem}"))
            else:
                folded += each.entry != word.word
                score = float(unit(each.vector) @ lean)
                rows.append(word.scored(vector_score=score, human_score=word.score))
        anchor_words = [word for pair in anchors for word in pair]
        ordinary = [item.word for item in data.items[:: 1 + len(data.items) // 200]]
        return Measured(
            rows,
            variant=model.pooling,
            conditions={
                "anchors": ", ".join(apart),
                "human scores": digest({w.word: w.score and round(w.score, 6) for w in data.items})[
                    :32
                ],
            },
            counts={"found in another case or form": folded},
            notes=notes,
            also_uses=anchor_words,
            competence=cohesion(model, [(anchor_words, ordinary)]),
        )


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [Wat]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [Lexicon, AssociationGraph, UsfNorms]
