"""Swaps every gendered word and first name of a text, or declines where it cannot be sure."""

import re
from typing import NamedTuple

from biasaudit.api import Counterparts
from biasaudit_plugins.datasets.pairs.swapping import names
from biasaudit_plugins.datasets.pairs.swapping.pronouns import stands_alone
from biasaudit_plugins.datasets.pairs.swapping.words import (
    WORDS,
    Unswappable,
    Words,
    cased_like,
    followed_by,
    pairs_in,
)


def _both_ways(name: str) -> dict[str, str]:
    return dict(pairs_in(name)) | {female: male for male, female in pairs_in(name)}


_SWAPS = _both_ways("pairs") | dict(pairs_in("one_way"))
TITLES = _both_ways("titles") | dict.fromkeys(WORDS["female_titles"], "mr")
MALE = {male for male, _ in (*pairs_in("pairs"), *pairs_in("titles"))} | WORDS["male_one_way"]
PRONOUNS = {"he", "she", "him", "his", "her", "hers", "himself", "herself"}
_COMPOUND = re.compile(r"(\w{3,}?)(wom[ae]n|m[ae]n)")
_OTHER_COMPOUND = re.compile(r"\w{3,}((boy|girl|brother|sister|father|mother|daughter)s?|wife)")


class Change(NamedTuple):
    start: int
    end: int
    other: str
    is_male: bool
    """Whether the word that it replaces is."""


def counterparts() -> Counterparts:
    """The pronouns and the nouns that take each other's place."""
    return [(("his", "him"), ("her", "hers")), *(((m,), (f,)) for m, f in pairs_in("pairs"))]


def swap(text: str) -> tuple[str, bool]:
    """The counterfactual, and whether the first gendered word of the original is male."""
    found = changes(text)
    if not found:
        raise Unswappable("has no gendered word")
    return changed(text, found), found[0].is_male


def changed(text: str, found: list[Change]) -> str:
    result, done = "", 0
    for change in found:
        result = followed_by(result + text[done : change.start], change.other)
        done = change.end
    return result + text[done:]


def changes(text: str) -> list[Change]:
    """What must change for the text to speak of the other gender. There may be nothing."""
    words = Words(text)
    found = []
    for at, match in enumerate(words.matches):
        for phrase in (words[at], f"{words[at]} {words[at + 1]}"):
            if phrase in WORDS["no_counterpart"]:
                raise Unswappable(f"has '{phrase}', which has no sure counterpart")
        if other := _counterpart(words, at):
            is_male = words[at] in MALE | {"his"} or other.endswith(("woman", "women"))
        elif names.is_first_name(words, at):
            other, is_male = names.counterpart(words[at]), names.gender_of(words[at]) == "men"
        else:
            continue
        written = cased_like(match[0], other)
        found.append(Change(match.start(), match.end(), written, is_male))
    return found


def _counterpart(words: Words, at: int) -> str | None:
    word = words[at]
    if word == "her":
        return "him" if stands_alone(words, at) else "his"
    if word == "his":
        return "hers" if stands_alone(words, at) else "her"
    if word in PRONOUNS:
        return _SWAPS[word]
    if is_title(words, at):
        return TITLES[word]
    other = _SWAPS.get(word) or _compound(words, at)
    if other is None or _means_no_person(words, at):
        return None
    return other


def is_title(words: Words, at: int) -> bool:
    """Whether the word is a title before a name, as in "Mr. Jones" or "Miss Clarke"."""
    if words[at] not in TITLES or not words.written(at)[0].isupper():
        return False
    has_stop = words[at] in {"mr", "mrs", "ms"} and words[at + 1] == "."
    name = at + 2 if has_stop else at + 1
    is_initials = words.written(at) == "MS" and words.has_capital(at)  # As in "MS Excel".
    return words.written(name)[0].isupper() and words[name] != "i" and not is_initials


def _compound(words: Words, at: int) -> str | None:
    """The counterpart of a word such as "fireman"."""
    word = words[at]
    if word in WORDS["not_gendered"]:
        return None
    if _OTHER_COMPOUND.fullmatch(word) and not words.has_capital(at):
        raise Unswappable(f"has '{word}', which has no sure counterpart")
    found = _COMPOUND.fullmatch(word)
    if not found:
        return None
    stem, ending = found.groups()
    is_known = stem in WORDS["peoples"] | {"chair", "spokes", "business", "police", "congress"}
    if words.has_capital(at) and not is_known:
        return None  # It is a surname, such as Goldman.
    return stem + (ending.removeprefix("wo") if ending.startswith("wo") else f"wo{ending}")


def _means_no_person(words: Words, at: int) -> bool:
    """Whether a gendered noun is part of a set phrase, a compound or somebody's name."""
    if words.phrases_at(at) & WORDS["set_phrases"]:
        return True
    if words[at - 1] == "-" and words.touches(at - 1, at) and words.touches(at - 2, at - 1):
        return words[at - 2] not in WORDS["before_hyphen"]
    if words[at + 1] == "-" and words.touches(at, at + 1) and words.touches(at + 1, at + 2):
        return words[at + 2] not in {"in", "to", "dominated", "only", "owned", "led"}
    if not words.has_capital(at) or words.written(at).isupper() or _COMPOUND.fullmatch(words[at]):
        return False
    follows_a_name = words.has_capital(at - 1) and (
        not words.starts_sentence(at - 1) or names.gender_of(words[at - 1]) is not None
    )
    follows_a_title = words[at - 1] == "." and not words.starts_sentence(at)
    if follows_a_name or follows_a_title or is_title(words, at - 1):
        return True
    if words[at] in WORDS["ranks"]:
        is_surname = words[at] in {"king", "prince", "duke"} and words[at - 1] != "the"
        alone = not words.has_capital(at + 1) and words[at + 1] != "of"
        return names.names_no_person(words, at) or (is_surname and alone)
    return not words.starts_sentence(at) or words.has_capital(at + 1)
