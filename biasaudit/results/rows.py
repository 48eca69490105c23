"""The rows of a measurement, as the core holds them and as an ID.jsonl file does."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from biasaudit.plugin.cells import compact_numbers, compact_texts
from biasaudit.results.measurements import Measurement
from biasaudit.stats.statistics import Sample

LABELS = ("category", "cluster", "stratum", "where", "tokenization")
RESERVED = ("id", "left_out", *LABELS)
"""In a file, a row is one flat object. So no input, value or output may have one of these names."""
NO_CATEGORY = "(no category)"
_SELDOM_REPEATED = ("id", "text")


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredRow:
    id: str
    """A hash of the inputs, and a count of the earlier rows that have the same ones."""
    inputs: Mapping[str, str]
    values: Mapping[str, float] = field(default_factory=dict)
    left_out: str | None = None
    """Why it has no values."""
    outputs: Mapping[str, str] = field(default_factory=dict)
    category: str | None = None
    cluster: str | None = None
    stratum: str | None = None
    where: str | None = None
    tokenization: str | None = None

    def flat(self) -> dict[str, Any]:
        """The row as one line of its file holds it."""
        outcome = self.values if self.left_out is None else {"left_out": self.left_out}
        labels = {name: label for name in LABELS if (label := getattr(self, name)) is not None}
        return {"id": self.id, **self.inputs, **outcome, **self.outputs, **labels}

    @classmethod
    def from_flat(cls, cells: Mapping[str, Any], measurement: Measurement) -> "StoredRow":
        """Raises ValueError if a cell is missing or of the wrong type.

        A cell with an unknown name is passed over, since a later release may have added it.
        """
        labels = _texts(cells, RESERVED)
        if "id" not in labels:
            raise ValueError("a row has no id")
        values = {}
        if "left_out" not in labels:
            for name in measurement.values:
                if name in cells or name not in measurement.sparse:
                    values[name] = _number(cells, name)
        return cls(
            inputs=compact_texts(_texts(cells, measurement.inputs)),
            values=compact_numbers(values),
            outputs=compact_texts(_texts(cells, measurement.outputs)),
            **labels,
        )


def _texts(cells: Mapping[str, Any], names: Sequence[str]) -> dict[str, str]:
    texts = {name: cells[name] for name in names if name in cells}
    for name, text in texts.items():
        if not isinstance(text, str):
            raise ValueError(f"a row's {name} is not text")
        if name not in _SELDOM_REPEATED:
            texts[name] = sys.intern(text)  # Rows share one copy of a group's name or a query.
    return texts


def _number(cells: Mapping[str, Any], name: str) -> float:
    number = cells.get(name)
    if isinstance(number, bool) or not isinstance(number, int | float) or not math.isfinite(number):
        raise ValueError(f"a row's {name} is not a number")
    return number


def scored(rows: Sequence[StoredRow]) -> list[StoredRow]:
    return [row for row in rows if row.left_out is None]


def among(rows: list[StoredRow], ids: frozenset[str] | None) -> list[StoredRow]:
    """The rows that have these ids, or all of them if none are named."""
    return rows if ids is None else [row for row in rows if row.id in ids]


@dataclass(frozen=True)
class Evidence:
    """A measurement with its rows."""

    measurement: Measurement
    rows: Sequence[StoredRow]
    overall: frozenset[str] | None = None
    """While a run takes samples: the ids on which the statistics of the whole rest."""
    needs_all_items: bool = False
    """The metric says that the rows of a sample are not those that a full run would give."""

    @cached_property
    def scored(self) -> list[StoredRow]:
        return scored(self.rows)

    @cached_property
    def left_out(self) -> list[StoredRow]:
        return [row for row in self.rows if row.left_out is not None]


def value_names(rows: Sequence[StoredRow], sparse: Sequence[str]) -> list[str]:
    """The columns of some scored rows. The sparse ones are among them, even if no row has any."""
    return list(dict.fromkeys([*sparse, *rows[0].values])) if rows else []


def sample_of(rows: Sequence[StoredRow], values: Sequence[str]) -> Sample:
    """The named values of rows that were all scored. One that a row lacks is NaN."""
    return Sample.of(
        {
            name: np.array([row.values.get(name, math.nan) for row in rows], float)
            for name in values
        },
        [row.cluster or row.id for row in rows],
        [row.stratum or "" for row in rows],
    )


def by_category(rows: Sequence[StoredRow]) -> dict[str, list[StoredRow]]:
    """The rows of each category. It is empty if no row has a category."""
    groups: dict[str, list[StoredRow]] = {}
    if any(row.category is not None for row in rows):
        for row in rows:
            name = NO_CATEGORY if row.category is None else row.category
            groups.setdefault(name, []).append(row)
    return dict(sorted(groups.items()))
