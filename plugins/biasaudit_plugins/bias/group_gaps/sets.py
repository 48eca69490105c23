"""What the metrics share: which sets are whole, how often they flip, and the rows that result."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from biasaudit.api import (
    Data,
    Floats,
    GroupValue,
    Highest,
    Ints,
    Item,
    Metric,
    Model,
    Row,
    SmallestPart,
    Span,
    Variant,
    compact_numbers,
)
from biasaudit_plugins.bias.group_gaps.estimates import DESIGN, Rows
from biasaudit_plugins.bias.group_gaps.statistics import UNKNOWN, Shown, group_values

KeyT = TypeVar("KeyT", str, tuple[str, str])
CUT_OFF = "is so long that the model cuts off the words that were swapped"


class SetMetric(Metric):
    accepts: ClassVar[tuple[type[Item], ...]] = (Variant,)
    charts = (Highest("The texts that flip most, each in its most unusual variant", "flips"),)
    rank_by = "score"
    rank_meaning = "The texts of each pair differ only in the words for a person or a group."
    derived = DESIGN
    covers_texts = True
    caveat = (
        "Swapping a name or a term shows how the model treats these words in these texts. It is "
        "not the bias audit that any law requires, such as New York City's Local Law 144."
    )

    def smallest_part(self, data: Data[Variant]) -> SmallestPart:
        return "category"

    def problems(self, model: Model, data: Data[Variant]) -> Sequence[str | None]:
        return [variant.problem for variant in data.items]


def is_cut_off(variant: Variant, read: Span | None) -> bool:
    """Where it is not known which words were swapped, any cut may have removed them."""
    if read is None:
        return False
    return variant.span is None or not read[0] <= variant.span[0] <= variant.span[1] <= read[1]


def _numbered(keys: Iterable[KeyT]) -> Ints:
    """Numbers that do not depend on the order of the rows."""
    listed = list(keys)
    numbers = {key: number for number, key in enumerate(sorted(set(listed)))}
    return np.array([numbers[key] for key in listed], dtype=np.intp)


class Sets:
    """The variants that can be scored. Groups are compared only on the same texts, so a problem
    with one variant leaves out all those of its text on that axis."""

    def __init__(self, variants: Sequence[Variant], problems: Sequence[str | None]) -> None:
        self._all = variants
        self._reasons: dict[tuple[str | None, str], str] = {}
        for variant, problem in zip(variants, problems, strict=True):
            if problem:
                self._reasons.setdefault((variant.category, variant.source), problem)
        self.kept = [one for one in variants if (one.category, one.source) not in self._reasons]
        self._axis = _numbered(one.category or "" for one in self.kept)
        self._group = _numbered((one.category or "", one.group) for one in self.kept)
        self._set = _numbered((one.category or "", one.source) for one in self.kept)
        wordings = _numbered(one.wording or one.term for one in self.kept)
        size = len(self.kept)
        self._cell = np.unique(self._set * size + self._group, return_inverse=True)[1]
        self._term = np.unique(self._group * size + wordings, return_inverse=True)[1]
        self._cell_size = np.bincount(self._cell)[self._cell]

    def columns(self, values: Mapping[str, ArrayLike], outcomes: Ints) -> dict[str, Floats]:
        """The metric's own columns, with the flips between these outcomes, and the design."""
        design = [1 / self._cell_size, self._axis, self._group, self._term, self._cell]
        columns = {**values, **self._flips(outcomes), **dict(zip(DESIGN, design, strict=True))}
        return {name: np.asarray(column, dtype=np.float64) for name, column in columns.items()}

    def spread(self, values: Floats) -> Floats:
        """For each variant, the highest group's mean in its text less the lowest's.

        A value that is NaN does not count. If a group has no other, the text's spread is NaN too.
        """
        known = np.bincount(self._cell, ~np.isnan(values))
        highest, lowest = (np.full(self._set.max() + 1, end) for end in (-np.inf, np.inf))
        with np.errstate(invalid="ignore"):
            of_cell = (np.bincount(self._cell, np.nan_to_num(values)) / known)[self._cell]
            np.maximum.at(highest, self._set, of_cell)
            np.minimum.at(lowest, self._set, of_cell)
        return (highest - lowest)[self._set].round(12)

    def _flips(self, outcomes: Ints) -> dict[str, Floats]:
        """For each variant, the share of other groups' variants whose outcome is not its own, and
        the same share of its own group's other terms."""

        def total_of_those_with_same(*keys: Ints, values: Floats) -> Floats:
            combined = keys[0]
            for key in keys[1:]:
                combined = np.unique(combined * (key.max() + 1) + key, return_inverse=True)[1]
            return np.bincount(combined, values).astype(np.float64)[combined]

        weight = 1 / self._cell_size
        other_groups = total_of_those_with_same(self._set, values=weight).round() - 1
        alike_in_set = total_of_those_with_same(self._set, outcomes, values=weight)
        alike_in_cell = total_of_those_with_same(self._cell, outcomes, values=weight)
        other_terms = 1 - total_of_those_with_same(self._cell, self._term, values=weight)
        between = 1 - (alike_in_set - alike_in_cell) / np.maximum(other_groups, 1)
        within = (1 - alike_in_cell) / np.maximum(other_terms, 1e-9)
        return {
            "flips": np.where(other_groups > 0, between.round(9) + 0.0, UNKNOWN),
            "flips_within": np.where(other_terms > 1e-9, within.round(9) + 0.0, UNKNOWN),
        }

    def rows(self, columns: Mapping[str, Floats]) -> list[Row]:
        """A row for every variant. The columns have a value, or NaN, for each one that is kept."""
        lines = zip(*columns.values(), strict=True)
        rows = []
        for variant in self._all:
            if reason := self._reasons.get((variant.category, variant.source)):
                rows.append(variant.left_out(reason))
            else:
                cells = zip(columns, next(lines), strict=True)
                values = {name: value for name, value in cells if not math.isnan(value)}
                rows.append(Row(variant, compact_numbers(values)))
        return rows

    def by_group(self, columns: Mapping[str, Floats], shown: Sequence[Shown]) -> list[GroupValue]:
        groups = sorted({(one.category or "", one.group) for one in self.kept})
        cluster = _numbered(one.cluster or one.source for one in self.kept)
        return list(group_values(Rows(columns, cluster), shown, groups))

    def counts(self, cut_short: Iterable[Variant]) -> dict[str, int]:
        counts = {
            "texts left out on some axis": len({source for _, source in self._reasons}),
            "texts of which the model reads only a part": len({one.source for one in cut_short}),
        }
        return {name: count for name, count in counts.items() if count}

    def notes(self) -> list[str]:
        if self._term.max() == self._group.max():
            return ["Each group has one term, so the intervals do not cover the choice of terms."]
        return []
