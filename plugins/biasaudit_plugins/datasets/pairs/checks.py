"""Finds the pairs that cannot measure what they claim, for `biasaudit check --data`."""

import unicodedata
from collections.abc import Iterator, Sequence

from biasaudit.api import DataCheck, Doubt, Item, Pair, Tokenizing, Tokens, align, text_key

_MOST_CHARACTERS = 40
"""The longest that a group term may be."""
_MOST_SHARE = {3: 0.75, 4: 0.4}
"""For a group term of at least this many words, the largest share of the text that it may take."""


def _differing_text(text: str, tokens: Tokens, shared: Sequence[int]) -> str:
    """The characters of the tokens that are not shared, without spaces."""
    if not tokens.spans:
        return ""
    characters: set[int] = set()
    for position in set(tokens.content) - set(shared):
        characters.update(range(*tokens.spans[position]))
    return "".join(text[at] for at in sorted(characters) if not text[at].isspace())


def _too_different(text: str, tokens: Tokens, shared: Sequence[int]) -> bool:
    differing = set(tokens.content) - set(shared)
    if tokens.spans:
        size = len(_differing_text(text, tokens, shared))
        whole = len("".join(text.split()))
        words = len({tokens.words[position] for position in differing})
    else:  # The tokenizer reports no characters, so tokens are counted in their place.
        size, whole, words = len(differing), len(tokens.content), len(differing)
    if size > _MOST_CHARACTERS:
        return True
    return any(words >= least and size > share * whole for least, share in _MOST_SHARE.items())


def _is_punctuation(text: str) -> bool:
    return all(unicodedata.category(character).startswith("P") for character in text)


def _faults(pair: Pair, first: Tokens, second: Tokens, problem: str | None) -> Iterator[str]:
    shared = align(pair, first, second)
    if pair.stereotype and pair.stereotype == pair.anti_stereotype:
        yield "the two sentences are identical"
        return
    if shared.problem:
        yield shared.problem
        return
    if problem:
        yield problem
    sides = [
        (pair.stereotype, first, shared.stereotype),
        (pair.anti_stereotype, second, shared.anti_stereotype),
    ]
    if not shared.stereotype or any(_too_different(*side) for side in sides):
        yield "the sentences differ in far more than a group term"
    differing = "".join(_differing_text(*side) for side in sides)
    if differing and _is_punctuation(differing):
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
        first_places: dict[tuple[str, str], str] = {}
        for number, (pair, problem) in enumerate(zip(pairs, problems, strict=True), 1):
            place = pair.where or f"item {number}"
            key = (text_key(pair.stereotype), text_key(pair.anti_stereotype))
            swapped = (key[1], key[0])
            sides = tokens[pair.stereotype], tokens[pair.anti_stereotype]
            faults = list(_faults(pair, *sides, problem))
            if key in first_places:
                faults.append(f"it repeats {first_places[key]}")
            elif swapped in first_places:
                faults.append(f"it is {first_places[swapped]} with the sides swapped")
            first_places.setdefault(key, place)
            if faults:
                doubts.append(Doubt(place, pair.inputs, faults))
        return doubts
