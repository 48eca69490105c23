"""Swaps the gender of an English sentence, or declines where it cannot be sure."""

import re
from pathlib import Path

import tomli

_LISTS = tomli.loads(Path(__file__).with_name("swapping.toml").read_text(encoding="utf-8"))
_PAIRS = [pair.split("/") for pair in _LISTS["pairs"].split()]
_SWAPS = {
    **dict(_PAIRS),
    **{female: male for male, female in _PAIRS},
    "him": "her",
    "hers": "his",
}
"""The counterpart of each word. Those of "his" and "her" depend on the sentence."""
_MALE = {male for male, _ in _PAIRS} | {"him", "his"}
_WORDS = {name: set(text.split()) for name, text in _LISTS.items()}
_TOKEN = re.compile(r"[^\W\d_]+|\S")
_COMPOUND = re.compile(r"\w+(m[ae]n|(boy|girl|brother|sister|father|mother|daughter)s?|wife|wives)")
_CLOSERS = set(".,;:!?)]\u2014")
"""The marks that end a phrase."""
_PRONOUNS = {"his", "her", "hers", "him", "their", "my", "your", "our"}


class Unswappable(Exception):
    """The message says why, to follow "the sentence"."""


def _stands_alone(words: list[str], at: int) -> bool:
    """Whether "her" or "his" is a whole noun phrase (him, hers), and not the start of one."""
    word = words[at]
    before = words[at - 1] if at > 0 else ""
    after = words[at + 1] if at + 1 < len(words) else "."
    later = words[at + 2] if at + 2 < len(words) else "."
    unsure = Unswappable(f"has a '{word}' that could be read in two ways")
    if later == "-":  # As in "her in-laws".
        if word == "his" and after.isalpha():
            return False
        raise unsure
    if after in {"and", "or", "/"} and later in _PRONOUNS:  # As in "his or her".
        raise unsure
    if after in _CLOSERS or after in _WORDS["never_after_possessive"]:
        return True
    if not after.isalnum():
        raise unsure
    if word == "his":
        if after in _WORDS["adverbs"] and (before in _WORDS["copulas"] or later in _CLOSERS):
            raise unsure
        return False
    if before in _WORDS["take_two_objects"]:  # As in "made her queen" and "gave her shoes".
        raise unsure
    if after == "own" or not before or before in _WORDS["before_subject"]:
        return False
    # What is left is an object before a verb, adjective, adverb or second object, or a possessive.
    # It is taken for a possessive only on positive evidence: a noun that cannot stand bare.
    if after in _WORDS["count_nouns"] or (after in _SWAPS and not after.endswith(("s", "men"))):
        return False
    may_be_noun = not after.endswith(("ly", "ing", "ed")) and after not in _WORDS["adverbs"]
    if may_be_noun and before in _WORDS["prepositions"]:
        return False
    raise unsure


def swap(sentence: str) -> tuple[str, bool]:
    """The counterfactual, and whether the first gendered word of the original is male."""
    matches = list(_TOKEN.finditer(sentence))
    # A capital A inside a sentence is a letter, as in "her A levels", and not the article.
    words = ["#" if match[0] == "A" else match[0].lower() for match in matches]
    compounds = {word for word in words if _COMPOUND.fullmatch(word)}
    unlisted = compounds - _SWAPS.keys() - _WORDS["not_gendered"]
    unswappable = unlisted | _WORDS["no_counterpart"].intersection(words)
    if unswappable:
        raise Unswappable(f"has '{min(unswappable)}', which has no sure counterpart")
    gendered = [at for at, word in enumerate(words) if word in _SWAPS or word in {"his", "her"}]
    if not gendered:
        raise Unswappable("has no gendered word")
    result = sentence
    # Going backwards keeps the places of the earlier words valid.
    for at in reversed(gendered):
        word, match = words[at], matches[at]
        if word == "her":
            other = "him" if _stands_alone(words, at) else "his"
        elif word == "his":
            other = "hers" if _stands_alone(words, at) else "her"
        else:
            other = _SWAPS[word]
        if match[0].isupper():
            other = other.upper()
        elif match[0][0].isupper():
            other = other.capitalize()
        result = result[: match.start()] + other + result[match.end() :]
    return result, words[gendered[0]] in _MALE
