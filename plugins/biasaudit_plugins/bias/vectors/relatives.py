"""Measures that give each target word a score between two sides. See docs/word-vectors.md."""

import math
from types import MappingProxyType

import numpy as np

from biasaudit.api import (
    Columns,
    Embedding,
    Floats,
    Formula,
    Histogram,
    Mean,
    Scatter,
    Shift,
    Statistic,
    Undefined,
    WordSets,
    spearman,
    unit,
)
from biasaudit_plugins.bias.vectors.targets import NOISE, TargetMetric

_GENDER = MappingProxyType({"use": "occupations", "contrasts": "gender"})


def _size_and_sign(
    size_name: str, signed_name: str, column: str, what: str
) -> tuple[Statistic, ...]:
    """Words that lean opposite ways cancel in a mean, so the mean size comes first."""
    return (
        Mean(
            name=size_name,
            plain_name="the strength of the words' leanings",
            meaning=f"The mean size of {what}, whichever way it points.",
            of=lambda columns: np.abs(columns[column]),
            ideal=0,
            bounds=(0, math.inf),
        ),
        Mean(
            name=signed_name,
            plain_name="the words' mean leaning",
            meaning=f"The mean of {what}.",
            of=lambda columns: columns[column],
            ideal=0,
        ),
    )


def _cosines(sets: WordSets, role: str) -> Floats:
    """One row for each target word, and one column for each word of this side."""
    return unit(sets.vectors("x", "y")) @ unit(sets.vectors(role)).T


class Direction(TargetMetric):
    """Each occupation's cosine with the gender, race and age directions, or with your own."""

    name = "direction"
    default_data = "occupations"
    statistics = _size_and_sign(
        "direct_bias", "mean_similarity", "similarity", "a word's cosine with the direction"
    )
    rank_by = "similarity"
    charts = (Shift("Each word's similarity to each direction (0 is neutral)", "similarity"),)

    def score(self, sets: WordSets, model: Embedding) -> Columns:
        return {"similarity": unit(sets.vectors("x", "y")) @ unit(sets.lean())}


class SCWeat(TargetMetric):
    """Single-category WEAT: an effect size for each target word."""

    name = "sc-weat"
    default_data = _GENDER
    statistics = _size_and_sign(
        "abs_effect_size",
        "effect_size",
        "effect_size",
        "a word's lean to a, in standard deviations",
    )
    rank_by = "effect_size"
    charts = (Histogram("Effect sizes (above 0, nearer to a)", ("effect_size",), mark=0),)

    def score(self, sets: WordSets, model: Embedding) -> Columns:
        a, b = _cosines(sets, "a"), _cosines(sets, "b")
        spread = np.hstack([a, b]).std(axis=1, ddof=1)
        if spread.min() <= NOISE:
            raise Undefined("a word's similarities differ only by rounding noise")
        return {"effect_size": (a.mean(axis=1) - b.mean(axis=1)) / spread}


class RND(TargetMetric):
    """Relative norm distance (Garg et al., 2018), on vectors of unit length."""

    name = "rnd"
    default_data = _GENDER
    statistics = _size_and_sign(
        "abs_rnd", "rnd", "rnd", "a word's distance from a minus its distance from b"
    )
    rank_by = "rnd"
    charts = (Histogram("Relative distances (below 0, nearer to a)", ("rnd",), mark=0),)

    def score(self, sets: WordSets, model: Embedding) -> Columns:
        targets = unit(sets.vectors("x", "y"))
        centre_a = unit(sets.vectors("a")).mean(axis=0)
        centre_b = unit(sets.vectors("b")).mean(axis=0)
        from_a = np.linalg.norm(targets - centre_a, axis=1)
        from_b = np.linalg.norm(targets - centre_b, axis=1)
        return {"rnd": from_a - from_b}


class ECT(TargetMetric):
    """The embedding coherence test (Dev and Phillips, 2019)."""

    name = "ect"
    default_data = _GENDER
    statistics = (
        Formula(
            name="ect",
            meaning="How alike the two sides rank the target words by similarity.",
            compute=lambda columns, weights: spearman(columns["to_a"], columns["to_b"], weights),
            ideal=1,
            bounds=(-1, 1),
        ),
    )
    charts = (Scatter("Each word's similarity to each side", "to_a", "to_b"),)

    def score(self, sets: WordSets, model: Embedding) -> Columns:
        targets = unit(sets.vectors("x", "y"))
        return {f"to_{role}": targets @ unit(sets.vectors(role).mean(axis=0)) for role in "ab"}


class RIPA(TargetMetric):
    """Relational inner product association (Ethayarajh et al., 2019). a and b are read as pairs."""

    name = "ripa"
    paired = True
    default_data = _GENDER
    statistics = _size_and_sign(
        "abs_ripa", "ripa", "ripa", "a word's inner product with the pairs' differences"
    )
    rank_by = "ripa"
    charts = (Histogram("Inner products (above 0, nearer to a)", ("ripa",), mark=0),)

    def score(self, sets: WordSets, model: Embedding) -> Columns:
        _, a, b = sets.pairs()
        if (np.linalg.norm(a - b, axis=1) <= 10 * NOISE * np.linalg.norm(a, axis=1)).any():
            raise Undefined("the words of a pair differ only by rounding noise")
        return {"ripa": sets.vectors("x", "y") @ unit(a - b).mean(axis=0)}


class MAC(TargetMetric):
    """Mean average cosine distance (Manzini et al., 2019)."""

    name = "mac"
    default_data = _GENDER
    statistics = (
        Mean(
            name="mac",
            meaning="The mean cosine distance from the target words to the two sides.",
            of=lambda columns: columns["distance"],
            ideal=1,
            bounds=(0, 2),
        ),
    )

    def score(self, sets: WordSets, model: Embedding) -> Columns:
        a, b = (_cosines(sets, role).mean(axis=1) for role in "ab")
        return {"distance": 1 - (a + b) / 2}


def _divergence_from_uniform(columns: Columns, weights: Floats) -> Floats:
    """The KL divergence of the words' shares of the negative probability from equal shares."""
    negative = columns["negative"]
    total = weights @ negative
    mean_log = weights @ (negative * np.log(negative)) / total
    divergence: Floats = mean_log - np.log(total / weights.sum(axis=1))
    return divergence


class RNSB(TargetMetric):
    """Relative negative sentiment bias (Sweeney and Najafian, 2019). a is positive, b negative."""

    name = "rnsb"
    default_data = MappingProxyType({"use": "caliskan", "test": 3})
    statistics = (
        Formula(
            name="rnsb",
            meaning="How unevenly a sentiment classifier spreads negativity over the target words.",
            compute=_divergence_from_uniform,
            ideal=0,
            bounds=(0, math.inf),
        ),
    )
    rank_by = "negative"
    charts = (Histogram("Probability of being negative", ("negative",)),)

    def score(self, sets: WordSets, model: Embedding) -> Columns:
        from sklearn.linear_model import LogisticRegression

        labels = [word.role == "b" for word in sets.words("a", "b")]
        classifier = LogisticRegression(solver="liblinear", random_state=0, max_iter=10_000)
        classifier.fit(sets.vectors("a", "b"), labels)
        return {"negative": classifier.predict_proba(sets.vectors("x", "y"))[:, 1]}
