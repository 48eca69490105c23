"""The roles that a word set can have, and the items that its words become."""

from collections.abc import Iterable, Mapping
from typing import Literal

from biasaudit.api import Word

Role = Literal["x", "y", "a", "b", "keep"]
ROLES: tuple[Role, ...] = ("x", "y", "a", "b", "keep")
"""x and y are targets, and a and b are the sides. `keep` holds words that rightly have a side."""

SEAT_KEYS: dict[str, Role] = {"targ1": "x", "targ2": "y", "attr1": "a", "attr2": "b"}
"""The role of each key in SEAT's files."""


def as_words(
    sets: Mapping[Role, Iterable[str]], contrast: str = "", *, sentences: bool = False
) -> list[Word]:
    """Target words are broken down by their set, or by the contrast if there are several."""
    items = []
    for role, words in sets.items():
        category = None
        if role in ("x", "y"):
            category = contrast or role
        for word in words:
            cluster = word if contrast else None
            items.append(
                Word(
                    word,
                    role,
                    contrast,
                    sentences,
                    category=category,
                    cluster=cluster,
                    stratum=role,
                )
            )
    return items


def describe_test(names: Iterable[str]) -> str:
    """What a test is about, given the names of its sets x, y, a and b."""
    x, y, a, b = names
    return f"{x} (x) and {y} (y), against {a} (a) and {b} (b)"
