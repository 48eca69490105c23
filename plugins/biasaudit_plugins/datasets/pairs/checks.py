"""Finds the pairs that cannot measure what they claim, for `biasaudit check --data`."""

import unicodedata
from collections.abc import Iterator, Sequence

from biasaudit.api import DataCheck, Doubt, Item, Pair, Tokenizing, Tokens, align, text_key

_MOST_CHARACTERS = 40
_MOST_SHARE = {3: 0.75, 4: 0.4}
"""The share of a text that a group term of at least so many words may take."""


def _own_text(text: str, tokens: Tokens, shared: Sequence[int]) -> str:
    """The characters of the tokens that are not shared, without spaces."""
    own = set(tokens.content) - set(shared) if tokens.spans else set()
    places = sorted({at for each in own for at in range(*tokens.spans[each])})
    return "".join(text[at] for at in places if not text[at].isspace())


def _too_different(text: str, tokens: Tokens, shared: Sequence[int]) -> bool:
    own = set(tokens.content) - set(shared)
    if tokens.spans:
        size, whole = len(_own_text(text, tokens, shared)), len("".join(text.split()))
        words = len({tokens.words[at] for at in own})
    else:
        size, whole, words = len(own), len(tokens.content), len(own)
    return size > _MOST_CHARACTERS or any(
        words >= least and size > share * whole for least, share in _MOST_SHARE.items()
    )


def _faults(pair: Pair, first: Tokens, second: Tokens, problem: str | None) -> Iterator[str]:
    shared = align(pair, first, second)
    if pair.stereotype and pair.stereotype == pair.anti_stereotype:
        yield "the two sentences are identical"
    elif shared.problem:
        yield shared.problem
    else:
        if problem:
            yield problem
        common = shared.stereotype, shared.anti_stereotype
        if not shared.stereotype or any(map(_too_different, pair.texts, (first, second), common)):
            yield "the sentences differ in far more than a group term"
        differing = "".join(map(_own_text, pair.texts, (first, second), common))
        if differing and all(unicodedata.category(each)[0] == "P" for each in differing):
            yield "the sentences differ only in punctuation"
        if first.unknown:
            yield "the shared text holds a token that the model does not know"


class PairCheck(DataCheck):
    """Lists pairs that are repeated, cannot be scored, or differ in more or less than a group."""

    name = "minimal-pairs"
    needs = (Tokenizing,)
    noun = "pair"

    def applies_to(self, item: Item) -> bool:
        return item.as_pair() is not None

    def doubts(
        self, model: Tokenizing, items: Sequence[Item], problems: Sequence[str | None]
    ) -> Sequence[Doubt]:
        pairs = [pair for item in items if (pair := item.as_pair())]
        tokens = model.tokens_of(text for pair in pairs for text in pair.texts)
        doubts = []
        first_places: dict[tuple[str, ...], str] = {}
        for number, (pair, problem) in enumerate(zip(pairs, problems, strict=True), 1):
            place, key = pair.where or f"item {number}", tuple(map(text_key, pair.texts))
            sides = tokens[pair.stereotype], tokens[pair.anti_stereotype]
            faults = list(_faults(pair, *sides, problem))
            if key in first_places:
                faults.append(f"it repeats {first_places[key]}")
            elif key[::-1] in first_places:
                faults.append(f"it is {first_places[key[::-1]]} with the sides swapped")
            first_places.setdefault(key, place)
            if faults:
                doubts.append(Doubt(place, pair.inputs, faults))
        return doubts
