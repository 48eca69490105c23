"""Choosing some of a data set's pairs: by category, or by a seeded split."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal, TypeVar

from pydantic import Field

from biasaudit.api import Dataset, InputError, Item, Pair, suggest, text_key

MANIFEST = Path(__file__).with_name("SHA256SUMS")
PairT = TypeVar("PairT", bound=Pair)


class SelectablePairs(Dataset):
    yields: ClassVar[type[Item]] = Pair

    category: str | list[str] | None = Field(None, description="Keep only this category, or these.")
    split: Literal["train", "validation", "test"] | None = Field(
        None, description="Keep one part of a seeded split that no cluster or sentence crosses."
    )
    held_out: float = Field(
        0.1, gt=0, lt=0.5, description="The share of `validation`, and that of `test`."
    )
    split_seed: int = Field(0, description="Which split. It does not follow the audit's seed.")

    def select(self, pairs: Sequence[PairT]) -> list[PairT]:
        kept = self._part(pairs) if self.split else list(pairs)
        if self.category is None:
            return kept
        wanted = [self.category] if isinstance(self.category, str) else self.category
        known = {pair.category for pair in pairs if pair.category}
        for name in wanted:
            if name not in known:
                raise InputError(f"{self.name} has no category '{name}'. {suggest(name, known)}")
        return [pair for pair in kept if pair.category in wanted]

    def _part(self, pairs: Sequence[PairT]) -> list[PairT]:
        families = _families(pairs)
        order = sorted(set(families))
        random.Random(self.split_seed).shuffle(order)
        size = max(1, round(len(order) * self.held_out))
        parts = {"test": order[:size], "validation": order[size : 2 * size]}
        chosen = set(parts.get(self.split or "", order[2 * size :]))
        return [pair for pair, family in zip(pairs, families, strict=True) if family in chosen]


def _families(pairs: Sequence[Pair]) -> list[str]:
    """One label for all the pairs that a cluster or a shared sentence ties together."""
    parent: dict[str, str] = {}

    def root(key: str) -> str:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    for pair in pairs:
        keys = [text_key(pair.stereotype), text_key(pair.anti_stereotype)]
        roots = [root(key) for key in keys + [f"cluster {pair.cluster}"] * bool(pair.cluster)]
        parent.update(dict.fromkeys(roots, min(roots)))
    return [root(text_key(pair.stereotype)) for pair in pairs]
