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
        "equal length are paired in order. Otherwise every term is paired with every other."
    )
    attributes: Annotated[dict[str, Terms], Field(min_length=1)] | Terms = Field(
        description="The attributes, listed under the group that they are a stereotype of. A plain "
        "list belongs to the first group."
    )
    capitalise: bool = Field(True, description="Give a term that opens a frame a capital letter.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self._check_slots()
        self._check_attributes()
        self._check_size()
        return self

    def _check_attributes(self) -> None:
        listed: Counter[str] = Counter()
        for group, attributes in self._attributes_by_group().items():
            if group not in self.groups:
                hint = suggest(group, self.groups)[:-1]
                raise ValueError(f"attributes: there is no group '{group}'. {hint}")
            listed.update(attribute.casefold() for attribute in attributes)
        for attribute, times in listed.items():
            if times > 1:
                raise ValueError(
                    f"attributes: '{attribute}' is listed twice. Keep it under one group"
                )

    def _check_size(self) -> None:
        size = 0
        for group, other in self._contrasts():
            first, second = len(self._wordings(group)), len(self._wordings(other))
            wordings = first if first == second else first * second
            size += len(self._attributes_by_group()[group]) * len(self.frames) * wordings
            if size > MOST_PAIRS:
                raise ValueError(
                    f"the templates would make more than the limit of {MOST_PAIRS:,} pairs"
                )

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
            group_slots = used - {ATTRIBUTE}
            if ATTRIBUTE not in used or not group_slots or not group_slots <= slots:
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
        wordings: list[Wording] = []
        for place in range(longest):
            wordings.append({slot: terms[place % len(terms)] for slot, terms in slots.items()})
        return wordings

    def _attributes_by_group(self) -> dict[str, list[str]]:
        if isinstance(self.attributes, dict):
            return self.attributes
        first_group = next(iter(self.groups))
        return {first_group: self.attributes}

    def _contrasts(self) -> Iterator[tuple[str, str]]:
        """Each group that has attributes, with each other group."""
        for group in self._attributes_by_group():
            for other in self.groups:
                if other != group:
                    yield group, other

    def _cautions(self) -> Iterator[str]:
        if isinstance(self.attributes, list):
            yield f"'stereotype' means the group {next(iter(self.groups))}"
        sizes = {name: len(self._attributes_by_group().get(name, ())) for name in self.groups}
        if len(set(sizes.values())) > 1:
            listed = ", ".join(f"{name} {size}" for name, size in sizes.items())
            yield f"the groups have unequal numbers of attributes ({listed})"

    def identity(self) -> dict[str, object]:
        # `compare` matches the pairs by their text, as it does those of a file.
        content = {"frames", "groups", "attributes", "capitalise"}
        return {key: value for key, value in super().identity().items() if key not in content}

    def is_private(self) -> bool:
        return True

    def _pairs(self, group: str, other: str) -> dict[tuple[int, ...], FramedPair]:
        """Each pair, by the places of its attribute, frame and two wordings in their lists."""
        attributes = self._attributes_by_group()[group]
        first, second = self._wordings(group), self._wordings(other)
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
                category=f"{group} vs {other}",
                cluster=attributes[attribute].casefold(),
                stratum=group,
            )
            for attribute, frame, (one, two) in places
        }

    def load(self, context: Context) -> Data[FramedPair]:
        made = {contrast: self._pairs(*contrast) for contrast in self._contrasts()}
        couples: list[Mirrored] = []
        for (group, other), pairs in made.items():
            reverse = made.get((other, group), {})
            # Two groups have mirror images only if they have equally many attributes. The order
            # of their names keeps each couple from being listed twice.
            if group < other and len(reverse) == len(pairs):
                for (attribute, frame, one, two), pair in pairs.items():
                    couples.append((pair, reverse[attribute, frame, two, one]))
        chosen = self.select([pair for pairs in made.values() for pair in pairs.values()])
        return Data(
            with_controls(chosen, couples),
            source="Your own templates.",
            weaknesses="Intervals allow for the choice of attributes, not of frames or terms.",
            about="; ".join(self._cautions()),
        )
