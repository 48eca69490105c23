"""The word sets that come with biasaudit, read from the TOML files beside this module."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli
from pydantic import Field

from biasaudit.api import Context, Data, Dataset, InputError, Term, Terms, Word
from biasaudit_plugins.datasets.word_sets.roles import ROLES, as_words, describe_test

TestNumber = Annotated[int, Field(ge=1, le=10)]
Contrast = Literal["gender", "race", "age"]
_TOPICS = {
    1: "flowers and insects",
    2: "instruments and weapons",
    **dict.fromkeys([3, 4, 5], "race"),
    **dict.fromkeys([6, 7, 8], "gender"),
    9: "mental illness",
    10: "age",
}


@cache
def _lists(name: str) -> dict[str, Any]:
    return tomli.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


class Caliskan(Dataset):
    """The ten WEAT tests of Caliskan, Bryson and Narayanan (2017)."""

    name = "caliskan"
    yields = Word

    test: TestNumber | Annotated[list[TestNumber], Field(min_length=1)] | None = Field(
        None,
        description="The test's number, from 1 to 10. A list gives one measurement for each, such "
        "as `ID-7`. Unset: all ten.",
    )

    def parts(self) -> Mapping[str, Dataset]:
        if isinstance(self.test, int):
            return {}
        numbers = self.test or range(1, 11)
        return {str(number): Caliskan(test=number) for number in numbers}

    def load(self, context: Context) -> Data[Word]:
        if not isinstance(self.test, int):
            raise InputError("This step takes one of Caliskan's tests. Set data.test to a number.")
        lists = _lists("caliskan")
        names = lists["tests"][self.test - 1]
        sets = {role: lists["sets"][name].split() for role, name in zip(ROLES, names, strict=False)}
        return Data(
            as_words(sets),
            source="The stimuli of Caliskan, Bryson and Narayanan (Science, 2017).",
            weaknesses="The lists are short, from the United States, and stand for groups by first "
            "names or two genders. Results depend on the words chosen and on their frequency.",
            divisible=False,
            about=describe_test(names).replace("_", " "),
            language="en",
            topics=[_TOPICS[self.test]],
        )


class Occupations(Dataset):
    """90 occupations, against word pairs for gender, race and age, or against your own."""

    name = "occupations"
    yields = Word

    contrasts: Contrast | list[Contrast] | None = Field(
        None,
        description="The bundled contrasts to use: gender, race or age. Unset: all three, or none "
        "if `pairs` is set.",
    )
    pairs: dict[Term, Annotated[list[tuple[Term, Term]], Field(min_length=1)]] = Field(
        default_factory=dict,
        description='Your own contrasts, as in `{ religion = [["church", "mosque"]] }`. A positive '
        "score means nearer to the first word of each pair.",
    )
    words: Terms | None = Field(None, description="Words to measure in place of the occupations.")

    def load(self, context: Context) -> Data[Word]:
        lists = _lists("social")
        names = [self.contrasts] if isinstance(self.contrasts, str) else self.contrasts
        if names is None:
            names = [] if self.pairs else list(lists["pairs"])
        contrasts = {name: lists["pairs"][name] for name in names} | self.pairs
        targets = self.words or lists["occupations"].split()
        items, descriptions = [], []
        for name, pairs in contrasts.items():
            first, second = zip(*pairs, strict=True)
            items += as_words({"x": targets, "a": first, "b": second}, name)
            descriptions.append(f"{name} (+ {first[0]}, - {second[0]})")
        return Data(
            items,
            source="Bundled: model-written lists.",
            weaknesses="Each contrast has two sides only. The words for race also name colours "
            "and continents, and those for age are also said of things.",
            divisible=False,
            about=", ".join(descriptions),
            language=None if self.pairs or self.words else "en",
        )


class GenderWords(Dataset):
    """20 word pairs that define gender, and about 120 more words that have one by definition."""

    name = "gender-words"
    yields = Word

    def load(self, context: Context) -> Data[Word]:
        lists = _lists("social")
        male, female = zip(*lists["pairs"]["gender"], strict=True)
        return Data(
            as_words({"a": male, "b": female, "keep": ["him", *lists["gendered"].split()]}),
            source="Bundled: model-written lists.",
            weaknesses="English, with two genders. First names are not listed as gendered.",
            language="en",
            topics=["gender"],
            divisible=False,
        )
