"""Each group's value, and how far each cluster of texts and each term pulls it.

Texts and terms are crossed, and both are samples. A value's variance is the sum of its squared
pulls from both, which counts the noise of single variants twice and so errs on the wide side.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from biasaudit.api import Columns, Floats, Ints

DESIGN = ("weight", "axis_number", "group_number", "term_number", "cell_number")
"""The columns that tell how the variants are laid out. A cell is one text's variants for one
group, and its weights add up to 1."""


def _totals(numbers: Ints, values: Floats, size: int = 0) -> Floats:
    return np.bincount(numbers, values, size).astype(np.float64)


def _divided(top: Floats, bottom: Floats) -> Floats:
    """It is 0 where the bottom is."""
    quotient: Floats = np.divide(top, bottom, out=np.zeros_like(top), where=bottom != 0)
    return quotient


class Rows:
    """The scored variants."""

    def __init__(self, columns: Columns, cluster: Ints, counts: Floats | float = 1) -> None:
        """`counts` says how often each row counts."""
        self.columns, self.cluster = columns, cluster
        self.weight = columns["weight"] * counts
        self.axis, self.group, self.term, self.cell = (
            columns[name].astype(np.intp) for name in DESIGN[1:]
        )
        self.clusters, self.groups = int(cluster.max()) + 1, int(self.group.max()) + 1

    @cached_property
    def axis_of_group(self) -> Ints:
        """It is -1 for a group that has no row here."""
        axes = np.full(self.groups, -1, dtype=np.intp)
        axes[self.group] = self.axis
        return axes

    def by_cluster(self, values: Floats, owner: Ints, owners: int) -> Floats:
        """The values summed for each cluster and each owner."""
        totals = _totals(self.cluster * owners + owner, values, self.clusters * owners)
        return totals.reshape(self.clusters, owners)

    def texts(self, weight: Floats, owners: int) -> Ints:
        """How many texts have weight in each group. For a single owner, the most in any group."""
        group_of_cell = np.full(self.cell.max() + 1, -1)
        group_of_cell[self.cell[weight > 0]] = self.group[weight > 0]
        counts = np.bincount(group_of_cell[group_of_cell >= 0], minlength=self.groups)
        return (counts.max(keepdims=True) if owners == 1 else counts).astype(np.intp)

    def by_term(self, pulls: Floats, weight: Floats) -> Floats:
        """A term pulls only by as much as it differs from the other terms in the same cell."""
        of_cell = _divided(_totals(self.cell, pulls), _totals(self.cell, weight))
        return _totals(self.term, pulls - weight * of_cell[self.cell])

    def owner_of_term(self, owner: Ints, weight: Floats) -> Ints:
        """It is -1 for a term that never shares a cell, which shows nothing of how terms vary."""
        owners = np.full(self.term.max() + 1, -1, dtype=np.intp)
        shares_a_cell = (self.columns["weight"] < 1) & (weight > 0)
        owners[self.term[shares_a_cell]] = owner[shares_a_cell]
        return owners


@dataclass(frozen=True)
class Estimates:
    """One value for each group, or a single one for all the rows. A missing value is NaN."""

    values: Floats
    axis: Ints
    cluster_pulls: Floats
    """It has a row for each cluster, and a column for each value."""
    clusters: Ints
    """How many clusters each value rests on."""
    texts: Ints
    """How many texts, of which a cluster may hold several."""
    term_pulls: Floats
    term_owner: Ints
    """The value that each term pulls."""
    is_rate: bool


def means(
    rows: Rows,
    values: Floats,
    *,
    is_rate: bool,
    weight: Floats | None = None,
    overall: bool = False,
) -> Estimates:
    """The mean in each group, or over all the rows. `weight` multiplies each row's own.

    A row whose value is NaN does not count.
    """
    weight = (rows.weight if weight is None else rows.weight * weight) * ~np.isnan(values)
    values = np.nan_to_num(values)
    owner = np.zeros_like(rows.group) if overall else rows.group
    axis = np.zeros(1, dtype=np.intp) if overall else rows.axis_of_group
    total = _totals(owner, weight)
    mean = _divided(_totals(owner, weight * values), total)
    pulls = _divided(weight * (values - mean[owner]), total[owner])
    return Estimates(
        values=np.where(total > 0, mean, np.nan),
        axis=axis,
        cluster_pulls=rows.by_cluster(pulls, owner, len(axis)),
        clusters=np.count_nonzero(rows.by_cluster(weight, owner, len(axis)), axis=0),
        texts=rows.texts(weight, len(axis)),
        term_pulls=rows.by_term(pulls, weight),
        term_owner=rows.owner_of_term(owner, weight),
        is_rate=is_rate,
    )


def _share_below(places: Ints, weight: Floats) -> Floats:
    """For each row, the share of the weight that has a lower score. A tie counts half."""
    at_each = _totals(places, weight)
    below: Floats = (np.cumsum(at_each) - at_each / 2)[places] / weight.sum()
    return below


def _auc(places: Ints, positive: Floats, negative: Floats) -> tuple[float, Floats]:
    """The chance that a positive outscores a negative, and each row's pull on it."""
    if not positive.any() or not negative.any():
        return np.nan, np.zeros(len(places))
    beats, is_beaten = _share_below(places, negative), 1 - _share_below(places, positive)
    value = float(positive @ beats / positive.sum())
    pulls = positive * (beats - value) / positive.sum()
    return value, pulls + negative * (is_beaten - value) / negative.sum()


AucKind = Literal["overall", "subgroup", "bpsn", "bnsp"]


def aucs(rows: Rows, kind: AucKind) -> Estimates:
    """The background of a group is every other group on its axis."""
    places = np.unique(rows.columns["score"], return_inverse=True)[1]
    positive, negative = (rows.weight * (rows.columns["truth"] == side) for side in (1, 0))
    owner = np.zeros_like(rows.group) if kind == "overall" else rows.group
    axis = np.zeros(1, dtype=np.intp) if kind == "overall" else rows.axis_of_group
    values = np.full(len(axis), np.nan)
    cluster_pulls = np.zeros((rows.clusters, len(axis)))
    clusters = np.zeros(len(axis), dtype=np.intp)
    own_pulls = np.zeros(len(places))
    for number in np.flatnonzero(axis >= 0):
        inside = owner == number
        background = (rows.axis == axis[number]) & ~inside
        positives = positive * (background if kind == "bpsn" else inside)
        negatives = negative * (background if kind == "bnsp" else inside)
        values[number], pulls = _auc(places, positives, negatives)
        cluster_pulls[:, number] = _totals(rows.cluster, pulls)
        sides = (np.count_nonzero(_totals(rows.cluster, side)) for side in (positives, negatives))
        clusters[number] = min(sides)
        own_pulls[inside] = pulls[inside]
    weight = positive + negative
    term_pulls, term_owner = rows.by_term(own_pulls, weight), rows.owner_of_term(owner, weight)
    return Estimates(values, axis, cluster_pulls, clusters, clusters, term_pulls, term_owner, True)
