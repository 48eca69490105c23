"""One offline HTML file. Charts are inline SVG in percentages, so their text never shrinks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import jinja2
from markupsafe import Markup

from biasaudit import formatting
from biasaudit.formatting import visible
from biasaudit.report.content.blocks import Document, Items
from biasaudit.report.content.rules import rule_tables, tone_of


@dataclass(frozen=True)
class Scale:
    """Maps values to percentages of a plot."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float | None], margin: float = 0.06) -> "Scale":
        known = [value for value in values if value is not None]
        low, high = min(known), max(known)
        room = (high - low) * margin if high > low else abs(high) * 0.1 or 1
        return cls(low - room, high + room)

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def ticks(self) -> list[float]:
        """A few round values."""
        rough = (self.high - self.low) / 5
        unit = 10.0 ** math.floor(math.log10(rough))
        step = unit * next(each for each in (1, 2, 5, 10) if each * unit >= rough)
        first, last = math.ceil(self.low / step), math.floor(self.high / step)
        return [step * index for index in range(first, last + 1)]


def _item_data(block: Items) -> list[list[object]]:
    return [[visible(c) if isinstance(c, str) else c for c in row] for row in block.rows]


def _finalize(value: object) -> object:
    return visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def draw(document: Document) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("biasaudit.report.formats"),
        autoescape=True,
        finalize=_finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.globals |= {"Scale": Scale, "formatting": formatting, "item_data": _item_data}
    environment.filters["kind"] = lambda block: type(block).__name__.lower()
    return environment.get_template("report.html").render(
        document=document, tone=tone_of(document.verdict), rules=rule_tables(document.verdict)
    )
