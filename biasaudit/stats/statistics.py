"""How a metric declares its statistics. The core does the inference."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from biasaudit.errors import Undefined

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Flags = NDArray[np.bool_]
Columns = Mapping[str, Floats]
Labels = Sequence[str] | Sequence[int]


def _numbered(labels: Sequence[Any]) -> Ints:
    """An array of the labels themselves would give each one the room of the longest."""
    numbers = {label: number for number, label in enumerate(sorted(set(labels)))}
    return np.array([numbers[label] for label in labels], dtype=np.intp)


@dataclass(frozen=True)
class Sample:
    """Scored rows as columns, and how they were sampled."""

    columns: Columns
    cluster: Ints
    """Each row's cluster, numbered from 0."""
    stratum: Ints
    """Each cluster's stratum, numbered from 0."""

    @classmethod
    def of(cls, columns: Columns, clusters: Labels, strata: Labels | None = None) -> "Sample":
        """Build a sample from each row's cluster and stratum labels."""
        cluster, by_row = _numbered(clusters), _numbered(strata or [""] * len(clusters))
        stratum = by_row[np.unique(cluster, return_index=True)[1]]
        # A stratum of one cluster would show no variance, and a cluster cannot be drawn from two
        # strata. Pooling the strata errs on the wide side.
        if (stratum[cluster] != by_row).any() or np.bincount(stratum).min() < 2:
            stratum = np.zeros_like(stratum)
        return cls(columns, cluster, stratum)

    @property
    def size(self) -> int:
        return len(self.cluster)

    @property
    def clusters(self) -> int:
        return len(self.stratum)

    @cached_property
    def strata(self) -> list[Ints]:
        """The clusters of each stratum."""
        return [np.flatnonzero(self.stratum == number) for number in range(self.stratum.max() + 1)]

    @property
    def degrees_of_freedom(self) -> int:
        return self.clusters - len(self.strata)

    def only(self, kept: Flags) -> "Sample":
        """Some of the rows, in the clusters and strata that they had."""
        if kept.all():
            return self
        if not kept.any():
            raise Undefined("every item is a tie")
        columns = {name: column[kept] for name, column in self.columns.items()}
        clusters = self.cluster[kept]
        return Sample.of(columns, clusters.tolist(), self.stratum[clusters].tolist())

    def totals(self, values: Floats) -> Floats:
        """Row values summed by cluster."""
        return np.bincount(self.cluster, values).astype(np.float64)


@dataclass(frozen=True)
class Test:
    """The result of a statistic's own significance test."""

    __test__ = False  # Otherwise pytest would take it for a test class.
    p_value: float
    method: str
    two_sided: float | None = None
    """Given where `p_value` is one-sided."""


@dataclass(frozen=True)
class OwnChange:
    """A statistic's own 95% interval for after less before, and its p-value."""

    low: float
    high: float
    p_value: float
    regression: tuple[float, float, float] | None = None
    """How much worse it got, with its two ends, where that can be more than the change shows."""
    remark: str | None = None
    """Why the regression is not the change."""


@dataclass(frozen=True, kw_only=True)
class Statistic(ABC):
    """A number computed from a metric's rows. Give an `ideal`, or say which way is `better`."""

    name: str
    meaning: str
    """One plain sentence, for a reader who does not know the method."""
    plain_name: str = ""
    """What the verdict calls it, such as "the gap between groups". Unset: its name."""
    ideal: float | None = None
    better: Literal["lower", "higher"] | None = None
    bounds: tuple[float, float] = (-math.inf, math.inf)
    percent: bool = False
    test: Callable[[Sample, np.random.Generator], Test] | None = None
    interval: Callable[[Sample], tuple[float, float]] | None = None
    """A 95% interval of its own, in place of the core's."""
    change: Callable[[Sample, Sample], OwnChange] | None = None
    """Its own inference on a change. To be judged by that, it needs a `better` direction, or an
    ideal at one of its bounds."""
    ties: Callable[[Columns], Flags] | None = None
    """Which items count for neither side. The statistic is computed without them."""
    negligible: float | None = None
    """A change that is too small to matter. Unset: one point of a percentage, and otherwise 0."""
    negligible_share: float = 0.02
    """The same, as a share of the earlier distance from the ideal. The larger of the two holds."""
    restates: str | None = None
    """Another statistic that says the same on another scale. The two are judged as one."""
    chance: float | None = None
    """What guessing would score. A model that is not clearly above it is not competent."""
    needs_same_tokens: bool = False
    """Whether its scale depends on the tokenizer. Mark the rows with `Row.from_tokens`."""

    @abstractmethod
    def __call__(self, columns: Columns, weights: Floats) -> Floats:
        """One value for each row of `weights`, which says how often each item counts."""

    def decided(self, *samples: Sample) -> Flags:
        """Which items are a tie in none of these samples of the same items."""
        if self.ties is None:
            return np.ones(samples[0].size, dtype=np.bool_)
        tied: Flags = np.logical_or.reduce([self.ties(sample.columns) for sample in samples])
        return ~tied

    def without_ties(self) -> "Statistic":
        """The same as a plain function of all the items, in which a tie has no weight."""

        def compute(columns: Columns, weights: Floats) -> Floats:
            return self(columns, weights * ~self.ties(columns) if self.ties else weights)

        return Formula(name=self.name, meaning=self.meaning, compute=compute)

    def negligible_change(self, before: float) -> float:
        """How far it can move from this value without that mattering."""
        least = self.negligible
        if least is None:
            least = 0.01 if self.percent else 0.0
        return max(least, self.negligible_share * abs(before - (self.ideal or 0)))

    def value(self, sample: Sample) -> float:
        sample = sample.only(self.decided(sample))
        with np.errstate(all="ignore"):
            value = float(self(sample.columns, np.ones((1, sample.size)))[0])
        if not math.isfinite(value):
            raise Undefined("it has no finite value on these items")
        return value


@dataclass(frozen=True, kw_only=True)
class Formula(Statistic):
    """Any pure function of the columns and a matrix of weights."""

    compute: Callable[[Columns, Floats], Floats]

    def __call__(self, columns: Columns, weights: Floats) -> Floats:
        return self.compute(columns, weights)


@dataclass(frozen=True, kw_only=True)
class Mean(Statistic):
    """The mean of a value that each item has. Its interval allows for skew."""

    of: Callable[[Columns], NDArray[np.float64] | NDArray[np.bool_]]
    total: bool = False
    """Report the sum instead."""

    def per_item(self, columns: Columns) -> Floats:
        return np.asarray(self.of(columns), dtype=np.float64)

    def __call__(self, columns: Columns, weights: Floats) -> Floats:
        total = weights @ self.per_item(columns)
        return total if self.total else total / weights.sum(axis=1)


@dataclass(frozen=True, kw_only=True)
class Rate(Mean):
    """The share of items of which something is true. It gets exact binomial methods."""

    bounds: tuple[float, float] = (0.0, 1.0)
    percent: bool = True

    def per_item(self, columns: Columns) -> Floats:
        values = super().per_item(columns)
        if not ((values == 0) | (values == 1)).all():
            raise ValueError(f"Rate '{self.name}' must be true or false of each item; use Mean")
        return values


@dataclass(frozen=True, kw_only=True)
class Repeats(Mean):
    """The mean over a few independent runs, such as seeds. Changes get Welch's t-test."""
