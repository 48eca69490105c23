"""Pairs from the user's own frames, groups and attributes."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Annotated, Self

from pydantic import Field, model_validator

from biasaudit.api import Context, Data, FramedPair, Term, Terms, suggest
from biasaudit_plugins.datasets.pairs.balance import Mirrored, with_controls
from biasaudit_plugins.datasets.pairs.frames import ATTRIBUTE, SLOT, Wording, framed
from biasaudit_plugins.datasets.pairs.selection import SelectablePairs

MOST_PAIRS = 500_000
_Slots = Annotated[dict[str, Terms | Term], Field(min_length=1)]


class Templates(SelectablePairs):
    """Pairs from your own frames, groups and attributes, in any language.

    Each attribute is put with the group that it is a stereotype of, and with each other group.
    """

    name = "templates"
    yields = FramedPair

    frames: Terms = Field(
        description="Sentences with the slot `{attribute}`, and `{group}` or the groups' own slots."
    )
    groups: Annotated[dict[str, Terms | _Slots], Field(min_length=2)] = Field(
        description="Each group's terms, or a table of the terms for each of its slots. Lists of "
        "equal length pair up in order; others cross."
    )
    attributes: Annotated[dict[str, Terms], Field(min_length=1)] | Terms = Field(
        description="By the group that they are a stereotype of. A plain list is the first group's."
    )
    capitalise: bool = Field(True, description="Give a term that opens a frame a capital letter.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_slots()
        for name in self._by_group().keys() - self.groups.keys():
            raise ValueError(
                f"attributes: there is no group '{name}'. {suggest(name, self.groups)[:-1]}"
            )
        listed = Counter(each.casefold() for own in self._by_group().values() for each in own)
        if repeated := [each for each, times in listed.items() if times > 1]:
            raise ValueError(
                f"attributes: '{repeated[0]}' is listed twice. Keep it under one group"
            )
        size = 0
        for own, other in self._contrasts():
            first, second = len(self._wordings(own)), len(self._wordings(other))
            size += len(self._by_group()[own]) * (first if first == second else first * second)
            if size * len(self.frames) > MOST_PAIRS:
                raise ValueError(
                    f"the templates would make more than the limit of {MOST_PAIRS:,} pairs"
                )
        return self

    def _check_slots(self) -> None:
        first, *others = self.groups
        slots = self._wordings(first)[0].keys()
        if ATTRIBUTE in slots or "" in slots:
            raise ValueError(f"groups: a slot needs a name other than '{ATTRIBUTE}'")
        for name in others:
            if self._wordings(name)[0].keys() != slots:
                raise ValueError(
                    f"groups: '{name}' needs the same slots as '{first}': {', '.join(slots)}"
                )
        for frame in self.frames:
            used = {slot.lower() for slot in SLOT.findall(frame)}
            if ATTRIBUTE not in used or len(used) < 2 or not used <= {*slots, ATTRIBUTE}:
                named = " or ".join(f"{{{slot}}}" for slot in slots)
                raise ValueError(
                    f"the frame {frame!r} needs {named} and {{attribute}}, and no other slot"
                )

    def _wordings(self, group: str) -> list[Wording]:
        """The nth terms of the group's slots go together. A single term goes with all."""
        given = self.groups[group]
        table = given if isinstance(given, dict) else {"group": given}
        slots = {
            slot.lower(): [terms] if isinstance(terms, str) else terms
            for slot, terms in table.items()
        }
        longest = max(map(len, slots.values()))
        if len(slots) < len(table):
            raise ValueError(f"groups: '{group}' has two slots that differ only in letter case")
        if any(len(terms) not in {1, longest} for terms in slots.values()):
            raise ValueError(f"groups: each slot of '{group}' needs one term, or {longest}")
        return [
            {slot: terms[place % len(terms)] for slot, terms in slots.items()}
            for place in range(longest)
        ]

    def _by_group(self) -> dict[str, list[str]]:
        given = self.attributes
        return given if isinstance(given, dict) else {next(iter(self.groups)): given}

    def _contrasts(self) -> Iterator[tuple[str, str]]:
        return ((own, other) for own in self._by_group() for other in self.groups if other != own)

    def _cautions(self) -> Iterator[str]:
        if isinstance(self.attributes, list):
            yield f"'stereotype' means the group {next(iter(self.groups))}"
        sizes = {name: len(self._by_group().get(name, ())) for name in self.groups}
        if len(set(sizes.values())) > 1:
            listed = ", ".join(f"{name} {size}" for name, size in sizes.items())
            yield f"the groups have unequal numbers of attributes ({listed})"

    def identity(self) -> dict[str, object]:
        # Like a file's, the content is matched item by item.
        content = {"frames", "groups", "attributes", "capitalise"}
        return {key: value for key, value in super().identity().items() if key not in content}

    def is_private(self) -> bool:
        return True

    def _pairs(self, own: str, other: str) -> dict[tuple[int, ...], FramedPair]:
        """Each pair, by the places of its attribute, frame and two wordings in their lists."""
        attributes = self._by_group()[own]
        first, second = self._wordings(own), self._wordings(other)
        if len(first) == len(second):
            wordings = [(place, place) for place in range(len(first))]
        else:
            wordings = list(product(range(len(first)), range(len(second))))
        places = product(range(len(attributes)), range(len(self.frames)), wordings)
        return {
            (attribute, frame, one, two): framed(
                self.frames[frame],
                (first[one], second[two]),
                attributes[attribute],
                capitalise=self.capitalise,
                category=f"{own} vs {other}",
                cluster=attributes[attribute].casefold(),
                stratum=own,
            )
            for attribute, frame, (one, two) in places
        }

    def load(self, context: Context) -> Data[FramedPair]:
        made = {contrast: self._pairs(*contrast) for contrast in self._contrasts()}
        couples: list[Mirrored] = []
        for (own, other), pairs in made.items():
            reverse = made.get((other, own), {})
            if own < other and len(reverse) == len(pairs):
                couples += (
                    (pair, reverse[attribute, frame, two, one])
                    for (attribute, frame, one, two), pair in pairs.items()
                )
        chosen = self.select([pair for pairs in made.values() for pair in pairs.values()])
        return Data(
            with_controls(chosen, couples),
            source="Your own templates.",
            weaknesses="Intervals allow for the choice of attributes, not of frames or terms.",
            about="; ".join(self._cautions()),
        )
