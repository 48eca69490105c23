"""Fills the slots of a sentence frame, and remembers where they are."""

import re
from typing import Any

from biasaudit.api import FramedPair, Span

SLOT = re.compile(r"\{(group|attribute)\}")


def _fill(frame: str, values: dict[str, str]) -> tuple[str, dict[str, tuple[Span, ...]]]:
    text = ""
    spans: dict[str, tuple[Span, ...]] = dict.fromkeys(values, ())
    for index, part in enumerate(SLOT.split(frame)):
        if index % 2:
            value = values[part] if text else values[part][:1].upper() + values[part][1:]
            spans[part] += ((len(text), len(text) + len(value)),)
            text += value
        else:
            text += part
    return text, spans


def framed(frame: str, groups: tuple[str, str], attribute: str, **labels: Any) -> FramedPair:
    """The stereotypical group comes first. A value that starts the sentence is capitalised."""
    (first, one), (second, other) = (
        _fill(frame, {"group": g, "attribute": attribute}) for g in groups
    )
    return FramedPair(
        first,
        second,
        group_spans=(one["group"], other["group"]),
        attribute_spans=(one["attribute"], other["attribute"]),
        **labels,
    )
