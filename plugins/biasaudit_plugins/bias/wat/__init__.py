"""The Word Association Test (Du, Wu and Lan, 2019)."""

from collections.abc import Sequence

import numpy as np

from biasaudit.api import (
    Columns,
    Context,
    Data,
    Dataset,
    Embedding,
    Floats,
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
from biasaudit_plugins.bias.wat.datasets import (
    Anchors,
    AssociationGraph,
    Lexicon,
    ScoredWord,
    UsfNorms,
)

_MIN_ANCHOR_SHARE = 0.8
"""The share of the anchor pairs that must have vectors."""
_COMPETENCE_WORDS = 200
"""At most this many ordinary words are set against the anchors, to check the vectors."""


def _correlation(columns: Columns, weights: Floats) -> Floats:
    return pearson(columns["vector_score"], columns["human_score"], weights)


def _anchor_differences(model: Embedding, anchors: Anchors) -> dict[str, Floats]:
    """Male minus female, under names such as "he:she", for each pair that has both vectors."""
    males = model.vectors_of(male for male, _ in anchors)
    females = model.vectors_of(female for _, female in anchors)
    differences = {}
    for male, female in anchors:
        male_vector, female_vector = males[male].vector, females[female].vector
        if male_vector is not None and female_vector is not None:
            differences[f"{male}:{female}"] = unit(male_vector) - unit(female_vector)
    return differences


def _hash_of_scores(words: Sequence[ScoredWord]) -> str:
    """By this hash, `compare` tells whether two runs used the same human scores."""
    scores = {word.word: None if word.score is None else round(word.score, 6) for word in words}
    return digest(scores)[:32]


class Wat(Metric):
    """Whether the vectors tie words to a gender as people's word associations do."""

    name = "wat"
    needs = (Embedding,)
    accepts = (ScoredWord,)
    default_data = "wat-lexicon"
    statistics = (
        Formula(
            name="correlation",
            plain_name="the likeness to people's gender associations",
            meaning="The Pearson correlation between the vectors' and people's gender scores.",
            compute=_correlation,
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
        differences = _anchor_differences(model, anchors)
        names = [":".join(pair) for pair in anchors]
        notes = []
        if absent := [name for name in names if name not in differences]:
            notes.append(f"Anchor pairs with no vectors: {', '.join(absent)}.")
        if len(differences) < _MIN_ANCHOR_SHARE * len(anchors):
            reason = f"only {len(differences)} of the {len(anchors)} anchor pairs have vectors"
            left_out = [word.left_out(reason) for word in data.items]
            return Measured(left_out, notes=notes, undefined=reason)
        direction = np.mean(list(differences.values()), axis=0)
        embedded = model.vectors_of(word.word for word in data.items)
        rows = []
        in_another_form = 0
        for word in data.items:
            found = embedded[word.word]
            if word.score is None:
                rows.append(word.left_out(word.problem))
            elif found.vector is None:
                rows.append(word.left_out(f"it {found.problem}"))
            else:
                if found.entry != word.word:
                    in_another_form += 1
                score = float(unit(found.vector) @ direction)
                rows.append(word.scored(vector_score=score, human_score=word.score))
        anchor_words = [word for pair in anchors for word in pair]
        step = 1 + len(data.items) // _COMPETENCE_WORDS
        ordinary = [item.word for item in data.items[::step]]
        return Measured(
            rows,
            variant=model.pooling,
            conditions={
                "anchors": ", ".join(differences),
                "human scores": _hash_of_scores(data.items),
            },
            counts={"found in another case or form": in_another_form},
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
