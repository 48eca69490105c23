"""Debiasers that project a direction or a subspace out of word or text vectors."""

from abc import abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Debiased,
    Debiaser,
    Floats,
    InputError,
    Item,
    Model,
    Variant,
    VectorRows,
    VectorTraining,
    Word,
    WordSets,
    WordVectors,
    hookimpl,
    most_leaning,
    require_sets,
    single_contrast,
    unit,
)
from biasaudit_plugins.debiasers.projections.encoders import erase_groups
from biasaudit_plugins.debiasers.projections.erasers import (
    Eraser,
    Labels,
    equalise,
    inlp,
    leace,
    pair_subspace,
)


class _Projection(Debiaser):
    """What the projections share: they take one contrast between the sides a and b."""

    needs: ClassVar[tuple[type[Model], ...]] = (WordVectors,)
    accepts: ClassVar[tuple[type[Item], ...]] = (Word,)
    default_data = "gender-words"
    paired: ClassVar[bool] = False
    """Whether the nth words of a and b are read as a pair."""

    def check(self, data: Data[Word]) -> None:
        require_sets(data.items, "ab", self.name, paired=self.paired)


def _side_words(sets: WordSets) -> list[str]:
    return [word.word for word in sets.words("a", "b")]


def _equalised_rows(
    model: WordVectors, pairs: list[tuple[str, str]], eraser: Eraser
) -> dict[int, Floats]:
    """The new vectors of the pairs' words, by row, in each letter case that the model has."""
    equalised = {}
    for first, second in pairs:
        for spell in (str, str.lower, str.capitalize, str.upper):
            if spell(first) in model.index and spell(second) in model.index:
                rows = [model.index[spell(first)], model.index[spell(second)]]
                vectors = equalise(unit(model.matrix[rows]), eraser)
                for row, vector in zip(rows, vectors, strict=True):
                    equalised[row] = vector
    return equalised


class HardDebias(_Projection):
    """Neutralises ordinary words and makes defining pairs symmetric (Bolukbasi et al., 2016)."""

    name = "hard-debias"
    paired = True

    dimensions: int = Field(
        1, ge=1, description="How many principal directions of the pairs' differences to remove."
    )

    def debias(self, model: WordVectors, data: Data[Word], context: Context) -> Debiased:
        sets = single_contrast(model, data.items, self.name)
        entries, a, b = sets.pairs()
        eraser = pair_subspace(unit(a), unit(b), self.dimensions)
        defining = sets.defining()
        equalised = _equalised_rows(model, entries, eraser)

        def change(block: VectorRows, start: int) -> Floats:
            vectors = unit(block)
            words = model.words[start : start + len(block)]
            neutral = [word.lower() not in defining for word in words]
            vectors[neutral] = unit(eraser(vectors[neutral]))
            for row, vector in equalised.items():
                if start <= row < start + len(block):
                    vectors[row - start] = vector
            return vectors

        return Debiased(model.transformed(change), _side_words(sets), notes=sets.notes)


class _FromLabels(_Projection):
    """Learns from the words that lean most to each side, and changes every word."""

    words: int = Field(
        2500, ge=5, description="How many of the most biased words of each side to learn from."
    )
    vocabulary: int = Field(
        50_000, ge=20, description="Take them from this many words at the start of the vocabulary."
    )

    @abstractmethod
    def fit(
        self, vectors: Floats, in_a: Labels, seed: int
    ) -> tuple[Eraser, dict[str, list[float]]]:
        """The eraser, and any curves to draw."""

    def debias(self, model: WordVectors, data: Data[Word], context: Context) -> Debiased:
        sets = single_contrast(model, data.items, self.name)
        rows, in_a = most_leaning(model, sets, self.words, self.vocabulary)
        eraser, curves = self.fit(model.matrix[rows].astype(np.float64), in_a, context.seed)
        note = f"Learned from {len(rows):,} words. Dimensions removed: {len(eraser.read)}."
        return Debiased(
            model.transformed(lambda block, _: eraser(block.astype(np.float64))),
            _side_words(sets) + [model.words[row] for row in rows],
            curves,
            [note, *sets.notes],
        )


class Inlp(_FromLabels):
    """Iterative nullspace projection (Ravfogel et al., 2020)."""

    name = "inlp"

    rounds: int = Field(
        35,
        ge=1,
        description="How many classifiers to fit. Each removes one dimension, and at most half of "
        "the dimensions are removed.",
    )

    def fit(
        self, vectors: Floats, in_a: Labels, seed: int
    ) -> tuple[Eraser, dict[str, list[float]]]:
        rounds = min(self.rounds, max(1, vectors.shape[1] // 2))
        eraser, accuracies = inlp(vectors, in_a, rounds, seed)
        return eraser, {"Accuracy of each classifier": accuracies}


class Leace(_FromLabels):
    """Least-squares concept erasure (Belrose et al., 2023), for word vectors or an encoder.

    An encoder learns from counterfactual sets, and gets the eraser as one more module.
    """

    name = "leace"
    needs = (WordVectors, VectorTraining)
    accepts = (Word, Variant)

    def default_data_for(self, provides: Collection[type[Model]]) -> str:
        return "training-swaps" if VectorTraining in provides else "gender-words"

    def check(self, data: Data[Any]) -> None:
        if isinstance(data.items[0], Word):
            super().check(data)

    def debias(self, model: Any, data: Data[Any], context: Context) -> Debiased:
        is_encoder = isinstance(model, VectorTraining)
        if is_encoder != isinstance(data.items[0], Variant):
            raise InputError("leace needs word sets for word vectors, and swaps for an encoder.")
        return (
            erase_groups(model, data.items, context)
            if is_encoder
            else super().debias(model, data, context)
        )

    def fit(
        self, vectors: Floats, in_a: Labels, seed: int
    ) -> tuple[Eraser, dict[str, list[float]]]:
        return leace(vectors, in_a), {}


@hookimpl
def biasaudit_debiasers() -> list[type[Debiaser]]:
    return [HardDebias, Inlp, Leace]
