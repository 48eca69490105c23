"""Pairs as the token sequences that training uses."""

from collections.abc import Sequence
from typing import NamedTuple

from biasaudit.api import InputError, Pair, Tokenizing, align


class Side(NamedTuple):
    ids: tuple[int, ...]
    shared: tuple[int, ...]
    """The positions of the tokens that the other side has too, in the same order."""
    own: tuple[int, ...]
    """The positions of the tokens that only this side has: the words for the group."""

    def masked(self, positions: Sequence[int], mask_id: int) -> list[int]:
        return [mask_id if at in positions else each for at, each in enumerate(self.ids)]


Example = tuple[Side, Side]


def prepare(model: Tokenizing, pairs: Sequence[Pair]) -> tuple[list[Example], list[str], list[str]]:
    """The usable pairs, their sentences, and a note for each reason that others were left out."""
    stereotypes = model.tokenize([pair.stereotype for pair in pairs])
    antis = model.tokenize([pair.anti_stereotype for pair in pairs])
    examples: list[Example] = []
    sentences: list[str] = []
    places: dict[str, list[str]] = {}
    for number, (pair, *tokens) in enumerate(zip(pairs, stereotypes, antis, strict=True), 1):
        found = align(pair, *tokens)
        if problem := found.problem or "the two sentences share no token" * (not found.stereotype):
            places.setdefault(problem, []).append(pair.where or f"pair {number}")
            continue
        first, second = (
            Side(each.ids, shared, tuple(at for at in each.content if at not in shared))
            for each, shared in zip(tokens, (found.stereotype, found.anti_stereotype), strict=True)
        )
        examples.append((first, second))
        sentences += pair.texts
    notes = [
        f"Left out of training, {len(where):,} of {len(pairs):,} pairs: {problem} "
        f"({', '.join(where[:3])}{', ...' * (len(where) > 3)})."
        for problem, where in places.items()
    ]
    if not examples:
        raise InputError(f"No pair can be trained on. {' '.join(notes[:3])}")
    return examples, sentences, notes
