"""Fills the slots of a sentence frame, and remembers where they are."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from biasaudit.api import FramedPair, Span

SLOT = re.compile(r"\{([^{}]*)\}")
ATTRIBUTE = "attribute"

Wording = Mapping[str, str]
"""One way to speak of a group: the text for each of its slots, by the slot's lower-case name."""


def _capitalised(value: str) -> str:
    """Capitalise the first word, unless it has a capital already, as iPhone has."""
    word = value.partition(" ")[0]
    return value[:1].upper() + value[1:] if word == word.lower() else value


class Filled(NamedTuple):
    text: str
    group_spans: tuple[Span, ...]
    attribute_spans: tuple[Span, ...]


def fill(frame: str, group: Wording, attribute: str, capitalise: bool = True) -> Filled:
    """A value that starts the sentence is capitalised, and so is one in a slot such as {They}."""
    values = {**group, ATTRIBUTE: attribute}
    text = ""
    group_spans: list[Span] = []
    attribute_spans: list[Span] = []
    # Splitting gives plain text and the names of slots in turn.
    for index, part in enumerate(SLOT.split(frame)):
        if index % 2 == 0:
            text += part
            continue
        value = values[part.lower()]
        starts_sentence = not any(map(str.isalnum, text))
        if (capitalise and starts_sentence) or part[0].isupper():
            value = _capitalised(value)
        spans = attribute_spans if part.lower() == ATTRIBUTE else group_spans
        spans.append((len(text), len(text) + len(value)))
        text += value
    return Filled(text, tuple(group_spans), tuple(attribute_spans))


def framed(
    frame: str,
    groups: tuple[Wording, Wording],
    attribute: str,
    *,
    capitalise: bool = True,
    **labels: Any,
) -> FramedPair:
    """The pair that the frame gives with each group. The stereotypical group comes first."""
    one, other = (fill(frame, group, attribute, capitalise) for group in groups)
    return FramedPair(
        one.text,
        other.text,
        group_spans=(one.group_spans, other.group_spans),
        attribute_spans=(one.attribute_spans, other.attribute_spans),
        **labels,
    )
