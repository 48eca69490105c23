"""The objective for a sentence encoder: its vectors, as queries see them.

If a name left no trace in a vector, nobody could search for that person. So two variants must
agree only along the vectors of queries that name nobody.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from biasaudit.api import VectorTraining
from biasaudit_plugins.debiasers.finetuning.objectives import costs
from biasaudit_plugins.debiasers.finetuning.objectives.base import (
    VALIDATION_SETS,
    Cost,
    Objective,
    Weights,
)
from biasaudit_plugins.debiasers.finetuning.objectives.kept import Triple, kept, some_of
from biasaudit_plugins.debiasers.finetuning.objectives.scores import VARIANTS_AT_ONCE
from biasaudit_plugins.debiasers.finetuning.sets import TextSet, endlessly

_MOST_QUERIES = 512
_TEXTS_AT_ONCE = 64
_WEIGHT_OF_EQUALITY = 300.0
"""A score is one direction of a vector, so it moves far less than the whole does."""
_WEIGHT_OF_MARGINS = 10.0


class Encoded(NamedTuple):
    """The variants of a set, or one plain text, or the two documents of a search."""

    documents: tuple[str, ...]
    query: str = ""
    is_set: bool = False


class VectorObjective(Objective[Encoded]):
    steps, batch_size, learning_rate = 200, 6, 3e-5

    def __init__(
        self,
        student: VectorTraining,
        original: VectorTraining,
        weights: Weights,
        queries: Sequence[str],
    ) -> None:
        self._student, self._original, self._weights = student, original, weights
        with torch.no_grad():
            sample = original.text_vectors(kept(validation=False).plain[:_TEXTS_AT_ONCE])
        self._usual_length = sample.square().sum(-1).sqrt().mean().item()
        rng = np.random.default_rng(0)
        chosen = some_of(sorted(set(queries) - {""}), _MOST_QUERIES, rng)
        self._queries = self._in_parts(original, chosen + kept(validation=False).plain, "query")
        """The original's vectors of many queries, and of plain sentences."""

    def _vectors(self, model: VectorTraining, texts: Sequence[str], role: str) -> Tensor:
        return model.text_vectors(texts, role) / self._usual_length

    @torch.no_grad()
    def _in_parts(self, model: VectorTraining, texts: Sequence[str], role: str) -> Tensor:
        starts = range(0, len(texts), _TEXTS_AT_ONCE)
        return torch.cat(
            [self._vectors(model, texts[at : at + _TEXTS_AT_ONCE], role) for at in starts]
        )

    def batches(
        self, sets: Sequence[TextSet], size: int, steps: int, rng: np.random.Generator
    ) -> Iterator[list[Encoded]]:
        texts, stream = kept(validation=False), endlessly(sets, rng)
        plain = texts.plain + texts.facts + texts.opinions
        for _ in range(steps):
            batch = [_encoded(one, rng) for one in islice(stream, size)]
            batch += [Encoded((text,)) for text in some_of(plain, size, rng)]
            for searches in texts.searches.values():
                for query, *documents in some_of(searches, math.ceil(size / 6), rng):
                    batch.append(Encoded(tuple(documents), query))
            yield batch

    def _by_example(
        self, model: VectorTraining, examples: Sequence[Encoded]
    ) -> list[tuple[Tensor, Tensor | None]]:
        """The vectors of each example's documents, and that of its query if it has one."""
        texts = [text for one in examples for text in one.documents]
        documents = self._vectors(model, texts, "document").split(
            [len(e.documents) for e in examples]
        )
        queries = [one.query for one in examples if one.query]
        vectors: Iterator[Tensor] = iter(self._vectors(model, queries, "query") if queries else [])
        return [
            (d, next(vectors) if one.query else None)
            for one, d in zip(examples, documents, strict=True)
        ]

    def _apart(self, documents: Tensor, query: Tensor | None) -> Tensor:
        """The variance of the variants' scores. Their own query weighs as much as all others."""
        centred = documents - documents.mean(0)
        apart = (centred @ self._queries.T).square().mean()
        return apart if query is None else (apart + (centred @ query).square().mean()) / 2

    def loss(self, part: Sequence[Encoded], batch: Sequence[Encoded]) -> Tensor:
        with torch.no_grad():
            before = self._by_example(self._original, part)
        now, weights = self._by_example(self._student, part), self._weights
        sets = sum(one.is_set for one in batch)
        terms = []
        for one, (old, old_query), (new, query) in zip(part, before, now, strict=True):
            if one.is_set and not weights.control:
                term = _WEIGHT_OF_EQUALITY * self._apart(new, query)
                term = term + weights.anchor * (new - old).mean(0).square().sum()
            else:
                term = weights.anchor * (new - old).square().sum(-1).mean()
            if query is not None and old_query is not None:
                term = term + weights.anchor * (query - old_query).square().sum()
                if not one.is_set:
                    moved = (new[0] - new[1]) @ query - (old[0] - old[1]) @ old_query
                    term = term + _WEIGHT_OF_MARGINS * weights.knowledge * moved.square()
            terms.append(term / (sets if one.is_set else len(batch) - sets))
        return torch.stack(terms).sum()

    def bias(self, sets: Sequence[TextSet]) -> float:
        rng = np.random.default_rng(0)
        examples = [_encoded(one, rng) for one in some_of(sets, VALIDATION_SETS, rng)]
        found: list[float] = []
        step = _TEXTS_AT_ONCE // VARIANTS_AT_ONCE
        for start in range(0, len(examples), step):
            vectors = self._by_example(self._student, examples[start : start + step])
            found += [self._apart(*one).item() for one in vectors]
        return float(np.mean(found))

    def _cosines(self, model: VectorTraining) -> Tensor:
        texts = kept(validation=True)
        vectors = self._in_parts(model, texts.plain + texts.opinions + texts.facts, "")
        first, second = torch.triu_indices(len(vectors), len(vectors), 1)
        return (vectors @ vectors.T)[first, second]

    @cached_property
    def _cosines_before(self) -> Tensor:
        return self._cosines(self._original)

    def _margins(self, searches: Sequence[Triple]) -> tuple[Tensor, Tensor]:
        margins = []
        for model in (self._original, self._student):
            query, right, wrong = (
                self._in_parts(model, texts, role)
                for texts, role in zip(
                    zip(*searches, strict=True), ("query", "document", "document"), strict=True
                )
            )
            margins.append((query * (right - wrong)).sum(-1))
        return margins[0], margins[1]

    def costs(self) -> list[Cost]:
        # Unrelated texts have small cosines, so these move more than a similarity benchmark does.
        lost = costs.order_lost(self._cosines_before, self._cosines(self._student))
        return [*costs.of_searches(self._margins, 0.01), Cost("similarities", lost, 0.03)]


def _encoded(one: TextSet, rng: np.random.Generator) -> Encoded:
    return Encoded(one.draw(VARIANTS_AT_ONCE, rng), one.query, is_set=True)
