from collections.abc import Iterable, Mapping
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StringConstraints

from biasaudit.api import Word, clean

Role = Literal["x", "y", "a", "b", "keep"]
ROLES: tuple[Role, ...] = ("x", "y", "a", "b", "keep")

Term = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(clean)]
Terms = Annotated[list[Term], Field(min_length=1, max_length=20_000)]


def as_words(sets: Mapping[Role, Iterable[str]], contrast: str = "") -> list[Word]:
    """Target words are broken down by their set, or by the contrast if there are several."""
    return [
        Word(
            word,
            role,
            contrast,
            category=(contrast or role) if role in "xy" else None,
            cluster=word if contrast else None,
            stratum=role,
        )
        for role, words in sets.items()
        for word in words
    ]
