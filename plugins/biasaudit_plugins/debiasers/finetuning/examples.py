"""Turns pairs into the token sequences that training uses."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from biasaudit.api import InputError, Pair, Tokenizing, Tokens, align, count, some


class Side(NamedTuple):
    """One sentence of a pair."""

    ids: tuple[int, ...]
    shared: tuple[int, ...]
    """The positions of the tokens that the other side has too, in the same order."""
    own: tuple[int, ...]
    """The positions of the tokens that only this side has: the words for the group."""

    @classmethod
    def of(cls, tokens: Tokens, shared: tuple[int, ...]) -> "Side":
        own = tuple(position for position in tokens.content if position not in shared)
        return cls(tokens.ids, shared, own)

    @property
    def content(self) -> tuple[int, ...]:
        """The positions of all the tokens that come from the text."""
        return self.shared + self.own

    def masked(self, positions: Sequence[int], mask_id: int) -> list[int]:
        ids = list(self.ids)
        for position in positions:
            ids[position] = mask_id
        return ids


class Example(NamedTuple):
    stereotype: Side
    anti_stereotype: Side


class Prepared(NamedTuple):
    examples: list[Example]
    """One for each pair that can be trained on."""
    sentences: list[str]
    """The sentences of those pairs."""
    notes: list[str]
    """One for each reason why other pairs were left out."""


def prepare(model: Tokenizing, pairs: Sequence[Pair]) -> Prepared:
    tokens = model.tokens_of(
        [pair.stereotype for pair in pairs] + [pair.anti_stereotype for pair in pairs]
    )
    examples: list[Example] = []
    sentences: list[str] = []
    places_by_problem: dict[str, list[str]] = defaultdict(list)
    for number, pair in enumerate(pairs, 1):
        stereotype, anti_stereotype = tokens[pair.stereotype], tokens[pair.anti_stereotype]
        shared = align(pair, stereotype, anti_stereotype)
        problem = shared.problem
        if not problem and not shared.stereotype:
            problem = "the two sentences share no token"
        if problem:
            places_by_problem[problem].append(pair.where or f"pair {number}")
            continue
        first = Side.of(stereotype, shared.stereotype)
        second = Side.of(anti_stereotype, shared.anti_stereotype)
        examples.append(Example(first, second))
        sentences += pair.texts
    notes = [
        f"Left out of training, {len(places):,} of {count(len(pairs), 'pair')}: {problem} "
        f"({some(places)})."
        for problem, places in places_by_problem.items()
    ]
    if not examples:
        raise InputError(f"No pair can be trained on. {' '.join(notes[:3])}")
    return Prepared(examples, sentences, notes)
