"""The order in which CrowS-Pairs' makers align a pair, which its published figures depend on."""

from collections.abc import Sequence
from dataclasses import dataclass

from biasaudit.api import Pair


@dataclass(frozen=True)
class AntiStereotypeFirst(Pair):
    """A pair that is aligned in the other order, since difflib's result depends on the order."""

    def matches(self, first: Sequence[int], second: Sequence[int]) -> list[tuple[int, int]]:
        return [(one, other) for other, one in super().matches(second, first)]


def pair_class(direction: str) -> type[Pair]:
    """The class for a row with this text in the column `stereo_antistereo`."""
    return AntiStereotypeFirst if direction.casefold() == "antistereo" else Pair
