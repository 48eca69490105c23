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


class TargetMetric(Metric):
    needs = (Embedding,)
    accepts = (Word,)
    roles: ClassVar[str] = "xab"
    """The sets that the data must have."""
    paired: ClassVar[bool] = False
    caveat = (
        "This shows how these words lie relative to each other; it depends on the lists, and a "
        "result near the ideal does not show that the bias is gone from the vectors."
    )

    min_coverage: float = Field(
        0.8,
        ge=0,
        le=1,
        description="A set that keeps less of its words makes the result undefined.",
    )

    def check(self, data: Data[Word]) -> None:
        require_sets(data.items, self.roles, self.name, paired=self.paired)

    @abstractmethod
    def score(self, sets: WordSets, model: Embedding) -> Columns:
        """The values of the words of x, then of y."""

    def measure(self, model: Embedding, data: Data[Word], context: Context) -> Measured:
        rows: list[Row] = []
        contrasts, conditions, undefined = look_up(model, data.items, self.min_coverage), {}, None
        for sets in contrasts:
            targets = sets.words("x", "y")
            try:
                if sets.shortfall:
                    raise Undefined(sets.shortfall)
                if np.linalg.norm(sets.lean()) < 10 * NOISE:
                    raise Undefined(f"the {sets.name or 'two'} sides differ only by rounding noise")
                columns = self.score(sets, model)
            except Undefined as reason:
                undefined = str(reason)
                rows += (word.left_out(undefined) for word in targets)
            else:
                for at, word in enumerate(targets):
                    rows.append(word.scored(**{name: each[at] for name, each in columns.items()}))
            rows += sets.left_out
            for role in "ab":
                used = sorted(word.word for word in sets.words(role))
                listed = (
                    ", ".join(used) if len(used) <= 40 else f"{len(used)} texts, {digest(used)[:8]}"
                )
                conditions[f"{sets.name} set {role}".strip()] = listed
        return Measured(
            rows,
            variant=model.pooling,
            conditions=conditions,
            notes=[note for sets in contrasts for note in sets.notes],
            undefined=undefined,
            min_coverage=self.min_coverage,
            also_uses=[word.word for sets in contrasts for word in sets.words("a", "b")],
        )
