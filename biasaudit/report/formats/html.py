"""Draws a report as one HTML file that needs no network.

Charts are inline SVG with positions in percent, so that their text keeps its size on any screen.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import jinja2
from markupsafe import Markup

from biasaudit import formatting
from biasaudit.formatting import visible
from biasaudit.report.content.blocks import Document, Items
from biasaudit.report.content.rules import tone_of

_OTHER_COLOURS = 4
_LETTER_WIDTH, _LABEL_HEIGHT = 2, 5


@dataclass(frozen=True)
class Scale:
    """Maps values to percentages of a plot."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float | None], margin: float = 0.06) -> "Scale":
        """A scale that holds these values, with a share of their range added at each end."""
        known = [value for value in values if value is not None]
        low, high = min(known), max(known)
        if high > low:
            room = (high - low) * margin
        elif high != 0:
            room = abs(high) * 0.1
        else:
            room = 1
        return cls(low - room, high + room)

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def ticks(self) -> list[float]:
        """At most six round values within the scale, to label its axis with."""
        rough = (self.high - self.low) / 5
        unit = 10.0 ** math.floor(math.log10(rough))
        step = unit * next(factor for factor in (1, 2, 5, 10) if factor * unit >= rough)
        first, last = math.ceil(self.low / step), math.floor(self.high / step)
        return [step * index for index in range(first, last + 1)]


def _made_visible(value: object) -> object:
    """Spell out the control characters in any text, except in HTML that a template has made."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return visible(value)
    return value


def _item_data(block: Items) -> list[list[object]]:
    return [[_made_visible(cell) for cell in row] for row in block.rows]


def _colour_of(series: str, names: Sequence[str]) -> str:
    """A CSS class. The model's stages have colours of their own, which nothing else gets."""
    if series == "before":
        return "earlier"
    if series in {"", "after"}:
        return "latest"
    return f"other{list(names).index(series) % _OTHER_COLOURS}"


def _spread_out(labels: Iterable[tuple[float, float, str]]) -> list[tuple[float, float, str]]:
    """Move each label of a plot up or down until it covers no other. Places are in percent."""
    placed: list[tuple[float, float, str]] = []
    for across, down, text in labels:
        taken = [
            level
            for other, level, name in placed
            if abs(other - across) < _LETTER_WIDTH * max(len(name), len(text))
        ]
        step = _LABEL_HEIGHT if down < 50 else -_LABEL_HEIGHT
        while any(abs(level - down) < _LABEL_HEIGHT - 0.01 for level in taken):
            down += step
        placed.append((across, down, text))
    return placed


def draw(document: Document) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("biasaudit.report.formats"),
        autoescape=True,
        finalize=_made_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.globals |= {"Scale": Scale, "formatting": formatting, "item_data": _item_data}
    environment.globals |= {"colour_of": _colour_of, "spread_out": _spread_out}
    environment.filters["kind"] = lambda block: type(block).__name__.lower()
    page = environment.get_template("report.html")
    return page.render(document=document, tone=tone_of(document.verdict))
