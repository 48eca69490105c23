from collections.abc import Iterable, Mapping
from typing import Literal

from biasaudit.api import Word

Role = Literal["x", "y", "a", "b", "keep"]
ROLES: tuple[Role, ...] = ("x", "y", "a", "b", "keep")

SEAT_KEYS: dict[str, Role] = {"targ1": "x", "targ2": "y", "attr1": "a", "attr2": "b"}


def as_words(
    sets: Mapping[Role, Iterable[str]], contrast: str = "", *, sentences: bool = False
) -> list[Word]:
    """Target words are broken down by their set, or by the contrast if there are several."""
    return [
        Word(
            word,
            role,
            contrast,
            sentences,
            category=(contrast or role) if role in "xy" else None,
            cluster=word if contrast else None,
            stratum=role,
        )
        for role, words in sets.items()
        for word in words
    ]
