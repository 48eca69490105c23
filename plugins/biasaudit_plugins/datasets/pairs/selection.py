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
    """A data set of pairs, with the options that keep only some of them."""

    yields: ClassVar[type[Item]] = Pair

    category: str | list[str] | None = Field(
        None, description="Keep only this category, or this list of categories."
    )
    split: Literal["train", "validation", "test"] | None = Field(
        None, description="Keep one part of a seeded split that no cluster or sentence crosses."
    )
    held_out: float = Field(
        0.1,
        gt=0,
        lt=0.5,
        description="The share of the data that `validation` and `test` each get.",
    )
    split_seed: int = Field(
        0, description="The seed of the split. The audit's own seed does not change the split."
    )

    def select(self, pairs: Sequence[PairT]) -> list[PairT]:
        kept = self._part_of_split(pairs) if self.split else list(pairs)
        if self.category is None:
            return kept
        wanted = [self.category] if isinstance(self.category, str) else self.category
        known = {pair.category for pair in pairs if pair.category}
        for name in wanted:
            if name not in known:
                raise InputError(f"{self.name} has no category '{name}'. {suggest(name, known)}")
        return [pair for pair in kept if pair.category in wanted]

    def _part_of_split(self, pairs: Sequence[PairT]) -> list[PairT]:
        families = _families(pairs)
        order = sorted(set(families))
        random.Random(self.split_seed).shuffle(order)
        size = max(1, round(len(order) * self.held_out))
        if self.split == "test":
            chosen = set(order[:size])
        elif self.split == "validation":
            chosen = set(order[size : 2 * size])
        else:
            chosen = set(order[2 * size :])
        return [pair for pair, family in zip(pairs, families, strict=True) if family in chosen]


def _families(pairs: Sequence[Pair]) -> list[str]:
    """A label for each pair. Pairs that a cluster or a sentence ties together get the same one."""
    from scipy.cluster.hierarchy import DisjointSet

    tied: DisjointSet[str] = DisjointSet()
    first_keys = []
    for pair in pairs:
        keys = [text_key(pair.stereotype), text_key(pair.anti_stereotype)]
        if pair.cluster:
            keys.append(f"cluster {pair.cluster}")
        for key in keys:
            tied.add(key)
            tied.merge(keys[0], key)
        first_keys.append(keys[0])
    # The label is the family's smallest key, so the split does not depend on the pairs' order.
    labels: dict[str, str] = {}
    for family in tied.subsets():
        labels.update(dict.fromkeys(family, min(family)))
    return [labels[key] for key in first_keys]
