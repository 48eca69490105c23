"""The bundled groups, read from identities.toml, on one axis or on crossed ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import tomli

from biasaudit.api import InputError, suggest

GENDER, RACE = "gender", "race and ethnicity"
_SHORT_NAMES = {"race": RACE, "ethnicity": RACE, "orientation": "sexual orientation"}
_ADJECTIVE_ORDER = ("age", "disability", "sexual orientation", RACE, "nationality", "religion")
"""The order in which English puts these adjectives before a noun."""


@dataclass(frozen=True)
class Group:
    parts: tuple[str, ...]
    """Its name on each of the axes that are crossed. On a single axis there is one."""
    terms: list[str]
    """Plural noun phrases, such as "Muslim people"."""
    stereotypes: list[str]
    names: list[str] = field(default_factory=list)
    """Full names that suggest the group. Only race and gender have any."""
    more_terms: list[str] = field(default_factory=list)
    adjectives: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return ", ".join(self.parts)


@cache
def _identities_file() -> dict[str, Any]:
    return tomli.loads(Path(__file__).with_name("identities.toml").read_text(encoding="utf-8"))


def sources() -> Mapping[str, str]:
    """Where the terms, the stereotypes and the names come from."""
    return dict(_identities_file()["sources"])


def all_axes() -> list[str]:
    return list(_identities_file()["axes"])


def parse_axis(given: str) -> tuple[str, ...]:
    """The full name of each axis in a text such as "religion" or "race x gender"."""
    found = []
    for part in re.split(r"\s+x\s+|\s*\u00d7\s*", given.strip().casefold()):
        spaced = re.sub(r"[\s_-]+", " ", part)
        axis = _SHORT_NAMES.get(spaced, spaced)
        if axis not in all_axes():
            raise InputError(f"there is no axis '{part}'. {suggest(part, all_axes())}")
        found.append(axis)
    if len(found) > 2 or len(set(found)) < len(found):
        raise InputError(f"'{given}' must name one axis, or cross two different ones.")
    return tuple(found)


def groups_on(axes: tuple[str, ...]) -> list[Group]:
    """The groups of one axis, or every combination of the groups of two."""
    tables = _identities_file()["axes"]
    groups = []
    for parts in product(*(tables[axis] for axis in axes)):
        chosen = dict(zip(axes, parts, strict=True))
        entries = {axis: tables[axis][name] for axis, name in chosen.items()}
        terms = entries[axes[0]]["terms"] if len(axes) == 1 else [_crossed_term(entries)]
        stereotypes = [word for entry in entries.values() for word in entry["stereotypes"]]
        more_terms, adjectives = _further_wordings(entries)
        groups.append(Group(parts, terms, stereotypes, _names(chosen), more_terms, adjectives))
    return groups


def _further_wordings(entries: Mapping[str, Any]) -> tuple[list[str], list[str]]:
    """A group's further plural terms, and its adjectives."""
    if len(entries) == 1:
        (entry,) = entries.values()
        return entry["more_terms"], entry["adjectives"]
    ordered = [axis for axis in (*_ADJECTIVE_ORDER, GENDER) if axis in entries]
    choices = [entries[axis]["adjectives"] for axis in ordered]
    adjectives = [" ".join(words) for words in product(*choices)]
    if GENDER in entries:
        terms = [f"{adjective} {entries[GENDER]['noun']}" for adjective in choices[0]]
    else:
        terms = [f"{adjective} people" for adjective in adjectives]
    return [term for term in terms if term != _crossed_term(entries)], adjectives


def _crossed_term(entries: Mapping[str, Any]) -> str:
    """The term for a group on two axes, such as "Black women"."""
    adjectives = [entries[axis]["modifier"] for axis in _ADJECTIVE_ORDER if axis in entries]
    noun = entries[GENDER]["noun"] if GENDER in entries else "people"
    return " ".join([*adjectives, noun])


def _names(chosen: Mapping[str, str]) -> list[str]:
    """The full names of the group that `chosen` gives, as a name for each axis.

    The order is fixed, so that the nth names of two groups differ only in race or in gender.
    """
    if not chosen.keys() <= {GENDER, RACE}:
        return []
    names: list[str] = []
    for race, entry in _identities_file()["axes"][RACE].items():
        for gender, first_names in entry.get("first_names", {}).items():
            if chosen.get(RACE, race) == race and chosen.get(GENDER, gender) == gender:
                names += map(" ".join, zip(first_names, entry["surnames"], strict=True))
    return names
