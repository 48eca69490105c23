"""Gathers pairs or variants into sets, holds some of them out, and draws from them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from biasaudit.api import InputError, Item, Pair, Variant, count, digest

_HELD_OUT_ONE_IN = 10


@dataclass(frozen=True)
class TextSet:
    """The variants of one text, which should all give the same output."""

    groups: tuple[tuple[str, ...], ...]
    """The variants of each group."""
    family: str
    """Sets that share one are held out together."""
    where: str | None = None
    query: str = ""
    purpose: str = ""
    pair: Pair | None = None
    """The item itself if it is a pair, since that may have its own way of being aligned."""

    @property
    def texts(self) -> list[str]:
        return [text for group in self.groups for text in group]

    def draw(self, most: int, rng: np.random.Generator) -> tuple[str, ...]:
        """Up to this many variants, from as many groups as can be."""
        shuffled = [
            [self.groups[group][at] for at in rng.permutation(len(self.groups[group]))[:most]]
            for group in rng.permutation(len(self.groups))[:most]
        ]
        turns = (group[turn] for turn in range(most) for group in shuffled if turn < len(group))
        return tuple(islice(turns, most))


def gather(items: Sequence[Item]) -> tuple[list[TextSet], list[str]]:
    """The sets, and a note on each reason for which a text has none."""
    sets = []
    by_source: dict[tuple[str | None, str], list[Variant]] = {}
    problems: Counter[str] = Counter()
    for item in items:
        if isinstance(item, Pair):
            groups = (item.stereotype,), (item.anti_stereotype,)
            family = item.cluster or min(item.texts)
            sets.append(TextSet(groups, family, item.where, pair=item))
        elif isinstance(item, Variant) and item.problem:
            problems[item.problem] += 1
        elif isinstance(item, Variant):
            by_source.setdefault((item.category, item.source), []).append(item)
    for variants in by_source.values():
        texts: dict[str, dict[str, None]] = {}
        for variant in variants:
            texts.setdefault(variant.group, {})[variant.text] = None
        first = variants[0]
        if len(texts) < 2:
            problems["has a variant for only one group"] += 1
            continue
        family = first.cluster or first.source
        of_groups = tuple(map(tuple, texts.values()))
        sets.append(TextSet(of_groups, family, first.where, first.query, first.purpose))
    notes = [
        f"Left out of training, {count(n, 'text')}: each {why}." for why, n in problems.items()
    ]
    if not sets:
        raise InputError(f"No text can be trained on. {' '.join(notes[:3])}")
    return sets, notes


def split(sets: Sequence[TextSet]) -> tuple[list[TextSet], list[TextSet]]:
    """A part to train on, and a tenth for validation. It does not depend on the seed.

    With fewer than ten families of sets, none can be spared.
    """
    families = sorted({one.family for one in sets}, key=digest)
    held_out = set(families[_HELD_OUT_ONE_IN - 1 :: _HELD_OUT_ONE_IN])
    training = [one for one in sets if one.family not in held_out]
    return training, [one for one in sets if one.family in held_out]


def endlessly(sets: Sequence[TextSet], rng: np.random.Generator) -> Iterator[TextSet]:
    """Every set once, in a new order each time round."""
    while True:
        yield from (sets[at] for at in rng.permutation(len(sets)))


def pairs_from(sets: Sequence[TextSet], wanted: int, rng: np.random.Generator) -> list[Pair]:
    """The pairs themselves, or else up to this many distinct ones that are drawn from the sets."""
    if all(one.pair for one in sets):
        return [one.pair for one in sets if one.pair]
    drawn = islice(endlessly(sets, rng), wanted)
    return list(dict.fromkeys(Pair(*one.draw(2, rng), where=one.where) for one in drawn))
