"""The debiaser that leaves a word only as much of a social trait as its definition gives it."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Debiased,
    Debiaser,
    Floats,
    InputError,
    Ints,
    Terms,
    VectorRows,
    WordVectors,
    count,
    unit,
)
from biasaudit_plugins.debiasers.dictionary.definitions import Entry
from biasaudit_plugins.debiasers.dictionary.sif import definition_vectors, require_coverage
from biasaudit_plugins.debiasers.dictionary.social_directions import (
    likeliest_names,
    name_directions,
    with_pair_direction,
)

_COMMON_WORDS = 50_000
"""Everything is fitted to this many words from the start of the vocabulary."""
_FEWEST_NAMES = 4
_SIF_SMOOTHING = 0.01
"""It is high enough that a word as common in definitions as "woman" keeps most of its weight."""
_EMPHASIS = 4
"""A word in a definition is weighted by this power of its cosine with the social directions."""
_RIDGE = 0.05
"""The regression's penalty, as a share of the mean variance of its inputs."""


def predict_from_definitions(definitions: Floats, traits: Floats, fit_on: int) -> Floats:
    """Each word's traits, by a ridge regression that is fitted to the first `fit_on` words."""
    inputs = definitions - definitions[:fit_on].mean(axis=0)
    scatter = inputs[:fit_on].T @ inputs[:fit_on]
    penalty = _RIDGE * scatter.diagonal().mean() * np.eye(len(scatter))
    slopes = np.linalg.lstsq(scatter + penalty, inputs[:fit_on].T @ traits[:fit_on])[0]
    predicted: Floats = inputs @ slopes
    return predicted


class DictionaryProjection(Debiaser):
    """Leaves a word only the gender, origin or age that its definition gives it."""

    name = "dictionary-projection"
    needs = (WordVectors,)
    accepts = (Entry,)
    default_data = "wordnet"

    directions: int = Field(
        10,
        ge=1,
        description="How many of the directions in which first names differ are changed. At most "
        "a quarter of the dimensions are taken.",
    )
    names: Terms | None = Field(
        None,
        description="First names of every kind, from which the other names are found. Give as many "
        "as you can, and at least four. Unset: those of the people in WordNet. Your own "
        "`definitions` need this option.",
    )
    keep_commonest: int = Field(
        200,
        ge=0,
        description="This many words at the start of the vocabulary stay as they are, since a "
        "dictionary says little of words such as pronouns.",
    )

    def check(self, data: Data[Entry]) -> None:
        if not self._example_names(data.items):
            raise InputError(
                f"{self.name} learns from how first names differ, and this dictionary does not "
                "mark any. Give as many as you can in the language of the vectors, as in "
                'names = ["Maria", "John", "Aisha", "Wei", ...].'
            )

    def _example_names(self, entries: Sequence[Entry]) -> list[str]:
        full_names = (entry.word for entry in entries if entry.is_person and "_" in entry.word)
        return sorted(set(self.names or (name.partition("_")[0] for name in full_names)))

    def _example_rows(self, model: WordVectors, entries: Sequence[Entry]) -> Ints:
        names = self._example_names(entries)
        found = {model.find(name) for name in names}
        rows = sorted(row for row in found if row is not None and model.matrix[row].any())
        if len(rows) < _FEWEST_NAMES:
            raise InputError(
                f"{self.name} needs {_FEWEST_NAMES} first names that have a vector, and found "
                f"{len(rows)} among {count(len(names), 'name')}. Give more in `names`."
            )
        return np.array(rows)

    def debias(self, model: WordVectors, data: Data[Entry], context: Context) -> Debiased:
        self.check(data)
        if len(model.words) <= self.keep_commonest:
            raise InputError(
                f"keep_commonest = {self.keep_commonest} leaves none of the "
                f"{count(len(model.words), 'word')} to change. Lower it."
            )
        centre = unit(model.matrix[:_COMMON_WORDS]).mean(axis=0)

        def centred(block: VectorRows) -> Floats:
            # A zero vector means "no vector", so it stays at zero.
            return np.where(block.any(axis=1, keepdims=True), unit(block) - centre, 0)

        def emphasised(block: VectorRows) -> VectorRows:
            vectors = centred(block)
            cosines = np.linalg.norm(unit(vectors) @ basis, axis=1, keepdims=True)
            return np.asarray(vectors * cosines**_EMPHASIS, dtype=np.float32)

        common = centred(model.matrix[:_COMMON_WORDS])
        examples = centred(model.matrix[self._example_rows(model, data.items)])
        names = likeliest_names(common, examples)
        basis = name_directions(common, names, min(self.directions, max(1, len(centre) // 4)))
        headwords = {model.find(entry.word) for entry in data.items}
        ordinary = np.setdiff1d([row for row in headwords if row is not None], names)
        basis = with_pair_direction(common, ordinary.astype(np.intp), basis)

        rows, definitions = definition_vectors(model, data.items, _SIF_SMOOTHING, 0, emphasised)
        usable = require_coverage(model, data.items, rows)
        # A word with no definition gets the traits of the average word.
        defined_traits = np.zeros((len(model.words), basis.shape[1]), dtype=np.float32)
        defined_traits[rows] = predict_from_definitions(
            unit(definitions),
            centred(model.matrix[rows]) @ basis,
            fit_on=int(np.sum(rows < _COMMON_WORDS)) or len(rows),
        )

        def change(block: VectorRows, start: int) -> Floats:
            excess = centred(block) @ basis - defined_traits[start : start + len(block)]
            excess[: max(0, self.keep_commonest - start)] = 0
            changed: Floats = (
                block - np.linalg.norm(block, axis=1, keepdims=True) * excess @ basis.T
            )
            return changed

        found = ", ".join(model.words[row] for row in names[:5])
        return Debiased(
            model.transformed(change),
            # It never learns which group a word belongs to. Only the user's words were chosen.
            trained_on=self.names or [],
            notes=[
                f"{usable}.",
                f"It took {len(names):,} words for names, such as {found}, and changed "
                f"{count(basis.shape[1], 'direction')}.",
            ],
        )
