"""What the measures on word sets share: one row for each target word."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np
from pydantic import Field

from biasaudit.api import (
    Columns,
    Context,
    Data,
    Embedding,
    Measured,
    Metric,
    Row,
    Undefined,
    Word,
    WordSets,
    digest,
    look_up,
    require_sets,
)

NOISE = 1e-6
"""Cosines of float32 vectors differ by up to about this much from rounding alone."""
_MOST_LISTED = 40
"""A longer set of words is stored as its size and a hash."""


def _describe(words: list[Word]) -> str:
    """The words of a side, by which `compare` tells whether two runs used the same ones."""
    used = sorted(word.word for word in words)
    if len(used) <= _MOST_LISTED:
        return ", ".join(used)
    return f"{len(used)} texts, {digest(used)[:8]}"


class TargetMetric(Metric):
    """A metric that scores each word of x and y against the sides a and b."""

    needs = (Embedding,)
    accepts = (Word,)
    roles: ClassVar[str] = "xab"
    """The sets that the data must have."""
    paired: ClassVar[bool] = False
    """Whether the nth words of a and b are read as a pair."""
    caveat = (
        "This shows how these words lie relative to each other; it depends on the lists, and a "
        "result near the ideal does not show that the bias is gone from the vectors."
    )

    min_coverage: float = Field(
        0.8,
        ge=0,
        le=1,
        description="The share of each set's words that must have a vector. Below it, the result "
        "is undefined.",
    )

    def check(self, data: Data[Word]) -> None:
        require_sets(data.items, self.roles, self.name, paired=self.paired)

    @abstractmethod
    def score(self, sets: WordSets, model: Embedding) -> Columns:
        """The values of the words of x, then of y."""

    def _scored_rows(self, sets: WordSets, model: Embedding) -> list[Row]:
        """Raises Undefined if the contrast cannot be measured."""
        if sets.shortfall:
            raise Undefined(sets.shortfall)
        if np.linalg.norm(sets.lean()) < 10 * NOISE:
            raise Undefined(f"the {sets.name or 'two'} sides differ only by rounding noise")
        columns = self.score(sets, model)
        rows = []
        for index, word in enumerate(sets.words("x", "y")):
            values = {name: column[index] for name, column in columns.items()}
            rows.append(word.scored(**values))
        return rows

    def measure(self, model: Embedding, data: Data[Word], context: Context) -> Measured:
        contrasts = look_up(model, data.items, self.min_coverage)
        rows: list[Row] = []
        conditions = {}
        undefined = None
        for sets in contrasts:
            try:
                rows += self._scored_rows(sets, model)
            except Undefined as reason:
                undefined = str(reason)
                rows += [word.left_out(undefined) for word in sets.words("x", "y")]
            rows += sets.left_out
            for role in "ab":
                conditions[sets.label(role)] = _describe(sets.words(role))
        return Measured(
            rows,
            variant=model.pooling,
            conditions=conditions,
            notes=[note for sets in contrasts for note in sets.notes],
            undefined=undefined,
            min_coverage=self.min_coverage,
            also_uses=[word.word for sets in contrasts for word in sets.words("a", "b")],
        )
