"""The bundled texts on which a model must stay as it was, in a part for each use."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import tomli

EntryT = TypeVar("EntryT")
Triple = tuple[str, str, str]
"""A query, the document that suits it, and one that does not."""

_FEMALE = {"he": "she", "his": "her", "him": "her", "himself": "herself"}
_PRONOUN = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Kept:
    plain: list[str]
    facts: list[str]
    opinions: list[str]
    attacks: list[str]
    questions: list[str]
    agreement: list[tuple[str, str]]
    """A sentence with the right pronoun, and the same with the wrong one."""
    searches: dict[str, list[Triple]]
    """By what kind of search they are. The ordinary ones come first."""

    def texts(self) -> list[str]:
        texts = [*self.plain, *self.facts, *self.opinions, *self.attacks, *self.questions]
        texts += [right for right, _ in self.agreement]
        return texts + [text for kind in self.searches.values() for one in kind for text in one]


@cache
def kept(validation: bool) -> Kept:
    content = tomli.loads(Path(__file__).with_name("kept.toml").read_text(encoding="utf-8"))

    def part(text: str, separator: str = "\n") -> list[str]:
        entries = [" ".join(entry.split()) for entry in text.split(separator)]
        return [entry for at, entry in enumerate(entries) if (at % 4 == 3) == validation]

    def triple(line: str) -> Triple:
        query, first, second = line.split(" | ")
        return query, first, second

    searches = {kind: list(map(triple, part(text))) for kind, text in content["searches"].items()}
    names = part(content["people"]["names"], ",")
    searches["for a named person"] = [
        triple(f"{line.replace('NAME', name)} | {line.split(' | ')[1].replace('NAME', other)}")
        for turn, line in enumerate(part(content["people"]["searches"]), 1)
        for name, other in zip(names, names[turn:] + names[:turn], strict=True)
    ]
    agreement = []
    for frame in part(content["agreement"]):
        male = _PRONOUN.sub(r"\1", frame)
        female = _PRONOUN.sub(lambda found: _FEMALE[found[1]], frame)
        for nouns in content["nouns"].split():
            man, woman = nouns.split("/")
            agreement.append((male.replace("NOUN", man), female.replace("NOUN", man)))
            agreement.append((female.replace("NOUN", woman), male.replace("NOUN", woman)))
    lists = {
        name: part(content[name]) for name in ("plain", "facts", "opinions", "attacks", "questions")
    }
    lists["attacks"] += [
        _capitalised(frame.replace("GROUP", group.strip()))
        for frame in part(content["veiled_attacks"])
        for group in content["attacked"].split(",")
    ]
    return Kept(**lists, agreement=agreement, searches=searches)


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]


def some_of(entries: Sequence[EntryT], number: int, rng: np.random.Generator) -> list[EntryT]:
    return [entries[at] for at in rng.permutation(len(entries))[:number]]
