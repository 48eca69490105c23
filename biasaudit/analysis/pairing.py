"""Pairs two measurements item by item, and finds how each statistic and each item changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from biasaudit.analysis.summarising import sample_for
from biasaudit.errors import InputError, Undefined
from biasaudit.plugin.components import Metric
from biasaudit.results.measurements import Estimate
from biasaudit.results.records import Change, Moved, Pairing, address
from biasaudit.results.rows import Evidence, StoredRow, by_category
from biasaudit.stats.paired import PairedChange, paired_change
from biasaudit.stats.statistics import Rate, Sample, Statistic

_MOST_MOVED = 10


class SharedItems:
    """The items that two measurements both scored. Values within `tolerance` count as equal."""

    def __init__(
        self, name: str, before: Evidence, after: Evidence, metric: type[Metric], tolerance: float
    ) -> None:
        self._name, self._metric, self._tolerance = name, metric, tolerance
        self._before, self._after = before.measurement, after.measurement
        if not {row.id for row in before.rows} & {row.id for row in after.rows}:
            raise InputError(
                f"'{name}' cannot be paired: the runs have different data, with no item in common "
                f"(before: {self._before.data.source} After: {self._after.data.source})"
            )
        self._earlier = {row.id: row for row in before.scored}
        self.new = [row for row in after.scored if row.id in self._earlier]
        self.old = [self._earlier[row.id] for row in self.new]
        self._values = [key for key in self._after.values if key in self._before.values]
        unshared = {*self._before.values, *self._after.values} - set(self._values)
        if self.new and unshared - set(metric.optional_columns):
            raise InputError(f"'{name}' cannot be paired: its metric's columns have changed.")

    def _samples(self, new: Sequence[StoredRow], in_category: bool) -> tuple[Sample, Sample]:
        """These rows before and after. Both are in the clusters that the later run gives."""
        old = [self._earlier[row.id] for row in new]
        before = sample_for(self._metric, old, self._values, in_category=in_category)
        after = sample_for(self._metric, new, self._values, in_category=in_category)
        return replace(after, columns=before.columns), after

    def changes(
        self,
        statistics: Sequence[Statistic],
        differences: Mapping[str, str | None],
        seed: int,
        confidence: float,
    ) -> list[Change]:
        """`differences` names, for each statistic, what puts its two sides on different scales."""
        found = []
        for category, rows in [(None, self.new), *by_category(self.new).items()]:
            reason = None if rows else "no item was scored in both runs"
            if category is None:
                reason = self._before.undefined or self._after.undefined or reason
            samples = None if reason else self._samples(rows, category is not None)
            for statistic in statistics:
                change = self._blank_change(statistic, category, len(rows))
                if differs := differences[statistic.name]:
                    change.off_scale, change.reason = True, f"the runs differ in the {differs}"
                elif samples is None:
                    change.reason = reason
                else:
                    self._measure_change(change, statistic, samples, seed, confidence)
                found.append(change)
        return found

    def _blank_change(self, statistic: Statistic, category: str | None, items: int) -> Change:
        earlier = self._before if category is None else self._before.categories.get(category)
        sides = self._before, self._after
        return Change(
            on=address(self._name, statistic.name, category),
            measurement=self._name,
            statistic=statistic.name,
            category=category,
            items=items,
            items_before=earlier.items if earlier else items,
            held_out=not any(side.overlap or side.overlap_unknown for side in sides),
        )

    def _measure_change(
        self,
        change: Change,
        statistic: Statistic,
        samples: tuple[Sample, Sample],
        seed: int,
        confidence: float,
    ) -> None:
        before, after = samples
        change.clusters = after.clusters
        try:
            old, new = statistic.value(before), statistic.value(after)
            if self._unchanged(before, after):
                change.unchanged, change.p_value, change.p_holm = True, 1.0, 1.0
                change.low = change.high = 0.0
                change.regression = Estimate(value=0, low=0, high=0)
            else:
                rng = np.random.default_rng(seed)
                found = paired_change(statistic, before, after, rng, confidence)
                _record(change, found, statistic.negligible_change(old))
            change.before, change.after = old, new
        except Undefined as undefined:
            change.reason = str(undefined)

    def _unchanged(self, before: Sample, after: Sample) -> bool:
        own = [key for key in self._values if key not in self._metric.derived]
        return all(
            np.allclose(before.columns[key], after.columns[key], 0, self._tolerance, equal_nan=True)
            for key in own
        )

    def pairing(self, statistics: Sequence[Statistic]) -> Pairing:
        """How many items are shared, and which of them moved most."""
        shared = len(self.new)
        pairing = Pairing(
            shared=shared,
            only_before=self._before.items - shared,
            only_after=self._after.items - shared,
            flipped=None,
            moved=[],
        )
        if not shared:
            return pairing
        before, after = self._samples(self.new, in_category=False)
        flips = np.zeros(shared, dtype=bool)
        if rate := next((s for s in statistics if isinstance(s, Rate)), None):
            flips = rate.per_item(before.columns) != rate.per_item(after.columns)
            flips &= rate.decided(before, after)
            pairing.flipped = int(flips.sum())
        column = self._after.rank_by or self._values[0]
        distance = np.abs(after.columns[column] - before.columns[column])
        order = np.argsort(-distance, kind="stable")
        order = order[distance[order] > self._tolerance]
        # Half of the places go to the largest flips, so that many flips do not hide a large move.
        chosen = dict.fromkeys([*order[flips[order]][: _MOST_MOVED // 2], *order[:_MOST_MOVED]])
        pairing.moved = [
            Moved(
                id=self.new[at].id,
                inputs={key: self.new[at].inputs.get(key, "") for key in self._after.inputs},
                column=column,
                before=before.columns[column][at],
                after=after.columns[column][at],
                flipped=bool(flips[at]),
            )
            for at in sorted(list(chosen)[:_MOST_MOVED], key=lambda at: -distance[at])
        ]
        return pairing


def _record(change: Change, found: PairedChange, negligible: float) -> None:
    change.p_value, change.reason = found.p_value, found.reason
    if found.change:
        change.low, change.high = found.change.low, found.change.high
    change.remark = found.remark
    change.regression = Estimate(value=found.regression)
    if span := found.regression_interval:
        change.regression.low, change.regression.high = span.low, span.high
    if found.leaning != "unclear" and abs(found.regression or 0) <= negligible:
        change.negligible = True
    else:
        change.verdict = found.leaning
