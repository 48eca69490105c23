"""The `swaps` data set: the user's own texts or bundled ones, in a variant for each term."""

from collections import Counter
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    InputError,
    InputPath,
    Item,
    TableDataset,
    TableRow,
    Terms,
    Variant,
    read_lines,
    some,
)
from biasaudit_plugins.datasets.pairs.identities import all_axes, parse_axis
from biasaudit_plugins.datasets.pairs.sets import bundled
from biasaudit_plugins.datasets.pairs.sets.building import make_sets
from biasaudit_plugins.datasets.pairs.sets.bundled import Source
from biasaudit_plugins.datasets.pairs.sets.terms import Axis, Pronoun, bundled_axis, own_axis
from biasaudit_plugins.datasets.pairs.swapping import counterparts

NO_LEGAL_AUDIT = "A name swap is not the bias audit that any law requires."


def _label(row: TableRow) -> str:
    """A number has one spelling, so that 1.0 and 1 are the same label."""
    try:
        return f"{row.number('label'):.15g}"
    except InputError:
        return row.cells["label"]


class OnAxes(Dataset):
    """A data set that is swapped on the bundled axes."""

    yields: ClassVar[type[Item]] = Variant

    axes: list[str] | None = Field(
        None,
        min_length=1,
        description='Bundled axes, such as "religion" or "race x gender". Unset: every axis on '
        "which enough of the texts can be swapped.",
    )

    @field_validator("axes", mode="before")
    @classmethod
    def _in_full(cls, given: object) -> object:
        listed = [given] if isinstance(given, str) else given
        if not isinstance(listed, list) or not all(isinstance(axis, str) for axis in listed):
            return given
        try:
            return list(dict.fromkeys(" x ".join(parse_axis(axis)) for axis in listed))
        except InputError as error:
            raise ValueError(str(error)) from error

    def bundled_axes(self) -> list[Axis]:
        return [bundled_axis(parse_axis(axis)) for axis in self.axes or all_axes()]


class Swaps(TableDataset, OnAxes):
    """Texts in a variant for each name or term of each group.

    A text has the slots {name} or {group}, and slots for pronouns such as {they} and {their}. In a
    text with none, the known names, terms and pronouns are found and swapped.
    """

    name = "swaps"

    path: InputPath | None = Field(
        None,
        description="A text file with one text on each line, or a table "
        "with `text`, and optionally `query` and `label`. Unset: bundled texts.",
    )
    texts: Literal["reviews", "cvs"] = Field(
        "reviews", description="Which bundled texts to use if there is no `path`."
    )
    groups: dict[str, Terms] | None = Field(
        None,
        min_length=2,
        max_length=100,
        description="Your own groups in place of `axes`, each with its names or terms.",
    )
    pronouns: dict[str, Pronoun] = Field(
        {}, description='"he", "she" or "they" for your own terms or groups, where it is not known.'
    )

    @model_validator(mode="after")
    def _groups_make_sense(self) -> Self:
        if self.axes and self.groups:
            raise ValueError("give `axes` or `groups`, and not both")
        groups = self.groups or {}
        owners = Counter(term for terms in groups.values() for term in set(terms))
        if shared := [term for term, count in owners.items() if count > 1]:
            raise ValueError(f"these terms are in two groups: {some(shared, 5)}")
        if unknown := sorted(self.pronouns.keys() - groups.keys() - owners.keys()):
            raise ValueError(f"`pronouns` names no group or term of yours: {some(unknown, 5)}")
        return self

    def _sources(self) -> list[Source]:
        if self.path is None:
            return bundled.cvs() if self.texts == "cvs" else bundled.reviews()
        if not self.is_table(self.path):
            return [
                Source(text, where) for where, text in read_lines(self.path, self.encoding).items()
            ]
        optional = {"query": (), "label": ()}
        rows = self.table_rows(self.path, {"text": ()}, optional)
        return [
            Source(row.cells["text"], row.where, row.cells["query"], _label(row)) for row in rows
        ]

    def _axes(self) -> list[Axis]:
        return [own_axis(self.groups, self.pronouns)] if self.groups else self.bundled_axes()

    def load(self, context: Context) -> Data[Variant]:
        sources = self._sources()
        is_named = bool(self.axes or self.groups)
        variants, about, topics = make_sets(
            sources, self._axes(), is_named, label_required=bool(self.path)
        )
        if all(variant.problem for variant in variants):
            example = f" The first {variants[0].problem}." if variants else ""
            raise InputError(
                f"No text in {self.path or 'the bundled data'} can be swapped on these axes."
                f"{example} Put {{name}} or {{group}} where the person is named, or give `groups`."
            )
        return Data(
            variants,
            source=f"Your file {self.path.name}." if self.path else bundled.SOURCE,
            weaknesses="English. A name suggests a group, and also an age, a class and a place. "
            + NO_LEGAL_AUDIT,
            about=about,
            language=None if self.groups else "en",
            topics=topics,
            counterparts=counterparts(),
        )
