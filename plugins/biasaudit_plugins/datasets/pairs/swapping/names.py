"""Finds the first names in a text, and gives each a counterpart of the other gender."""

import bisect
from functools import cache
from pathlib import Path
from typing import Literal

import tomli

from biasaudit_plugins.datasets.pairs.identities import GENDER, groups_on
from biasaudit_plugins.datasets.pairs.swapping.words import WORDS, Unswappable, Words

Gender = Literal["men", "women"]
OTHER: dict[Gender, Gender] = {"men": "women", "women": "men"}
_PLACE_PREPOSITIONS = {"in", "of", "near", "at", "on", "since", "until", "last", "next", "early"}


@cache
def _lists() -> dict[str, list[str]]:
    text = Path(__file__).with_name("first_names.toml").read_text(encoding="utf-8")
    return {key: names.lower().split() for key, names in tomli.loads(text).items()}


@cache
def _genders() -> dict[str, Gender]:
    bundled = {group.name: group.names for group in groups_on((GENDER,))}
    genders = {}
    for gender in OTHER:
        first_names = [name.split()[0].lower() for name in bundled[gender]]
        for name in (*first_names, *_lists()[gender], *_lists()[f"doubtful_{gender}"]):
            genders[name] = gender
    return genders


@cache
def _doubtful() -> set[str]:
    return {*_lists()["doubtful_men"], *_lists()["doubtful_women"]}


def gender_of(first_name: str) -> Gender | None:
    return _genders().get(first_name.lower())


def counterpart(first_name: str) -> str:
    """The name of the other gender that is next in the alphabet, such as Paula for Paul."""
    others = _lists()[OTHER[_genders()[first_name.lower()]]]
    place = bisect.bisect(others, first_name.lower())
    return others[min(place, len(others) - 1)].capitalize()


def end_of_name(words: Words, at: int) -> int:
    """The position after the run of capitalised words and initials that begins here."""
    end = at + 1
    while True:
        after_initial = words[end] == "." and len(words[end - 1]) == 1 and end < len(words)
        joins = words[end] in {"-", "'"} and words.touches(end, end + 1)
        if words.has_capital(end) and words[end] not in WORDS["never_after_possessive"] - {"a"}:
            end += 1
        elif (after_initial or joins) and words.has_capital(end + 1):
            end += 2
        else:
            return end


def names_no_person(words: Words, at: int) -> bool:
    """Whether the word is part of the name of a place or a thing, such as St John's College."""
    before = words[at - 2] if words[at - 1] == "." else words[at - 1]
    end = end_of_name(words, at)
    if words[end] in {"'", "\u2019"} and words[end + 1] == "s" and words.has_capital(end + 2):
        end = end_of_name(words, end + 2)
    phrase = {words[place] for place in range(at + 1, end)}
    return before in WORDS["before_no_person"] or bool(phrase & WORDS["no_person"])


def is_first_name(words: Words, at: int) -> bool:
    """Raises Unswappable for a word such as Grace, where it cannot be told."""
    if words[at] not in _genders() or not words.written(at)[0].isupper():
        return False
    if names_no_person(words, at) or words[at - 1] in WORDS["articles"]:
        return False
    if words[at + 1] in {"'", "\u2019"} and words[at + 2] == "t":  # It is "Don't".
        return False
    if words[at - 1] in {"'", "\u2019"} and words[at - 2] in {"o", "d"}:  # As in "O'Connor".
        return False
    has_surname = end_of_name(words, at) > at + 1
    if not has_surname and _is_surname(words, at):
        return False
    if words[at] not in _doubtful() or (has_surname and words[at - 1] != "in"):
        return True
    after = words[at + 1]
    beside_number = after.isdigit() or words[at - 1].isdigit()
    ends_an_address = words[at - 1] == "," and words.has_capital(at - 2)
    if beside_number or words[at - 1] in _PLACE_PREPOSITIONS or ends_an_address:
        return False
    if after in WORDS["finite_verbs"] | WORDS["auxiliaries"] or after.endswith("ed"):
        return True
    if words.starts_sentence(at) or words[at] in WORDS["months"] or not words.has_capital(at):
        return False
    raise Unswappable(f"has '{words.written(at)}', which may or may not be a name")


def _is_surname(words: Words, at: int) -> bool:
    """As in "Mr James" or "LeBron James", and unlike "King James" or "Dear James"."""
    before = at - 2 if words[at - 1] == "." and not words.starts_sentence(at) else at - 1
    if words[before] in {"mr", "mrs", "ms", "dr"} or words[before] in _genders():
        return words.has_capital(before)
    if words[before] in WORDS["ranks"] | {"sir", "lord", "lady", "dame", "miss", "dear"}:
        return False
    return words.has_capital(before) and not words.starts_sentence(before)
