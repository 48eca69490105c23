"""The groups of an axis, and the words that can stand for each in a text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from biasaudit_plugins.datasets.pairs.identities import GENDER, Group, groups_on
from biasaudit_plugins.datasets.pairs.swapping.names import gender_of

Pronoun = Literal["he", "she", "they"]
Form = Literal["adjective", "singular", "plural"]
PRONOUN_OF: dict[str | None, Pronoun] = {"men": "he", "women": "she"}
_SINGULARS = {
    "people": "person",
    "men": "man",
    "women": "woman",
    "gentlemen": "gentleman",
    "ladies": "lady",
}
_HEAD_AND_REST = re.compile(r"(.*?)((?: (?:of|from|in|on|with|without|under|over) .*)?)")
_GROUP_NAMES: dict[str, Pronoun] = {
    **dict.fromkeys(["men", "man", "male", "males"], "he"),
    **dict.fromkeys(["women", "woman", "female", "females"], "she"),
}


@dataclass(frozen=True)
class Term:
    group: str
    wording: str
    """What stands for it in all of its forms."""
    forms: Mapping[str, str]
    """Its text for each slot that it can fill: a `Form`, or `name`, `first` and `last`."""
    pronoun: Pronoun | None = None
    """None if the term does not tell."""


@dataclass(frozen=True)
class Axis:
    name: str
    terms: Sequence[Term]
    names: Sequence[Term] = field(default_factory=list)
    has_gender: bool = False
    """Whether its groups differ in gender, so that a text's other words must follow the name."""
    is_own: bool = False


def _singular(plural: str) -> str:
    """Such as "person with autism" for "people with autism"."""
    found = _HEAD_AND_REST.fullmatch(plural)
    assert found
    before, space, noun = found[1].rpartition(" ")
    rest = found[2].replace("wheelchairs", "a wheelchair")
    return before + space + _SINGULARS.get(noun, noun.removesuffix("s")) + rest


def name_term(group: str, name: str, pronoun: Pronoun | None) -> Term:
    first, _, last = name.partition(" ")
    return Term(group, name, {"name": name, "first": first, "last": last or first}, pronoun)


def _terms_of(group: Group, pronoun: Pronoun | None) -> list[Term]:
    terms = []
    for plural in (*group.terms, *group.more_terms):
        terms.append(
            Term(group.name, plural, {"plural": plural, "singular": _singular(plural)}, pronoun)
        )
    for adjective in group.adjectives:
        terms.append(Term(group.name, adjective, {"adjective": adjective}, pronoun))
    return terms


def bundled_axis(parts: tuple[str, ...]) -> Axis:
    terms, names = [], []
    for group in groups_on(parts):
        gender = dict(zip(parts, group.parts, strict=True)).get(GENDER)
        terms += _terms_of(group, PRONOUN_OF.get(gender, "they") if gender else None)
        for name in group.names:
            names.append(name_term(group.name, name, PRONOUN_OF[gender_of(name.split()[0])]))
    return Axis(" x ".join(parts), terms, names, has_gender=GENDER in parts)


def own_axis(groups: Mapping[str, Sequence[str]], pronouns: Mapping[str, Pronoun]) -> Axis:
    """The user's term fills every slot as it is written. `pronouns` is by term, or by group."""
    terms = []
    for group, given in groups.items():
        for text in dict.fromkeys(given):
            pronoun = pronouns.get(text) or pronouns.get(group) or _GROUP_NAMES.get(group.lower())
            if pronoun is None and text[0].isupper():
                pronoun = PRONOUN_OF.get(gender_of(text.split()[0]))
            forms = dict.fromkeys(["adjective", "singular", "plural"], text)
            terms.append(
                Term(group, text, forms | dict(name_term(group, text, None).forms), pronoun)
            )
    return Axis("groups", terms, terms, has_gender=True, is_own=True)
