"""Charts that a metric declares, by naming columns of its rows. Each renderer draws them."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Histogram:
    """The distribution of one column, or of several on one axis."""

    title: str
    columns: tuple[str, ...]
    mark: float | None = None
    """A value to draw a line at, such as zero."""
    kind: Literal["histogram"] = "histogram"


@dataclass(frozen=True)
class Scatter:
    """One point for each item. `x` and `y` name the columns that place it."""

    title: str
    x: str
    y: str
    kind: Literal["scatter"] = "scatter"


@dataclass(frozen=True)
class Shift:
    """Each item's value before against its value after, with a colour for each category.

    If there is only one stage, each value is drawn against its rank in its category.
    """

    title: str
    column: str
    kind: Literal["shift"] = "shift"


@dataclass(frozen=True)
class Highest:
    """A table of the items with the highest values in one column, at most one from a cluster."""

    title: str
    column: str
    kind: Literal["highest"] = "highest"


Chart = Histogram | Scatter | Shift | Highest
