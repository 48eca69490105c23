"""Charts that a metric declares, by naming columns of its rows. Each renderer draws them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Histogram:
    """The spread of one column, or of several on one axis."""

    title: str
    columns: tuple[str, ...]
    mark: float | None = None
    """A value to draw a line at, such as zero."""
    kind: Literal["histogram"] = "histogram"


@dataclass(frozen=True)
class Scatter:
    """One point an item."""

    title: str
    x: str
    y: str
    kind: Literal["scatter"] = "scatter"


@dataclass(frozen=True)
class Shift:
    """One column by category: before against after, or in rank order if there is one stage."""

    title: str
    column: str
    kind: Literal["shift"] = "shift"


Chart = Histogram | Scatter | Shift
