"""Pairs two measurements item by item, and finds how each statistic and each item changed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from biasaudit.analysis.summarising import NO_SUM, TOO_FEW, is_sum, sample_for
from biasaudit.errors import InputError, Undefined
from biasaudit.plugin.components import Metric
from biasaudit.results.measurements import Breakdown, Estimate
from biasaudit.results.records import Change, Moved, Pairing, SampledChange, address
from biasaudit.results.rows import Evidence, StoredRow, among, by_category
from biasaudit.stats.paired import (
    PairedChange,
    paired_change,
    regression,
    standard_error,
    unseen_change,
)
from biasaudit.stats.statistics import Rate, Sample, Statistic

_MOST_MOVED = 10
_ROUNDING = 1e-3
"""The same weights give scores this close on another device, or in other batches."""


class SharedItems:
    """The items that two measurements both scored."""

    def __init__(
        self, name: str, before: Evidence, after: Evidence, metric: type[Metric], same_weights: bool
    ) -> None:
        self._name, self._metric, self._same_weights = name, metric, same_weights
        self._tolerance = _ROUNDING if same_weights else 1e-12
        self._overall = after.overall
        self._before, self._after = before.measurement, after.measurement
        if not {row.id for row in before.rows} & {row.id for row in after.rows}:
            raise InputError(
                f"'{name}' cannot be paired: the runs have different data, with no item in common "
                f"(before: {self._before.data.source} After: {self._after.data.source})"
            )
        self._earlier = {row.id: row for row in before.scored}
        self.new = [row for row in after.scored if row.id in self._earlier]
        self.old = [self._earlier[row.id] for row in self.new]
        self._only_before = self._before.items - len(self.new)
        if self._after.sampled:
            self._only_before = sum(row.id in self._earlier for row in after.left_out)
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
        known: Mapping[str, Change],
    ) -> list[Change]:
        """`differences` names, for each statistic, what puts its two sides on different scales.

        `known` has, by address, the changes that were already found from these same rows.
        """
        found = []
        for category, rows in [(None, self.new), *by_category(self.new).items()]:
            counted = among(rows, self._overall) if category is None else rows
            reason = None if counted else "no item was scored in both runs"
            if category is None:
                reason = self._before.undefined or self._after.undefined or reason
            samples = None if reason else self._samples(counted, category is not None)
            for statistic in statistics:
                change = self._blank_change(statistic, category, len(rows))
                if differs := differences[statistic.name]:
                    change.off_scale, change.reason = True, f"the runs differ in the {differs}"
                elif samples is None:
                    change.reason = reason
                elif change.on in known:
                    change = known[change.on]
                else:
                    self._measure_change(change, statistic, samples, seed, confidence)
                found.append(change)
        return found

    def _blank_change(self, statistic: Statistic, category: str | None, items: int) -> Change:
        earlier, later = self._before.part(category), self._after.part(category)
        is_sampled = later is not None and later.sampled is not None
        sides = self._before, self._after
        return Change(
            on=address(self._name, statistic.name, category),
            measurement=self._name,
            statistic=statistic.name,
            category=category,
            items=items,
            items_before=earlier.items if earlier and not is_sampled else items,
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
            later = self._after.part(change.category)
            if later and later.sampled:
                change.sampled = self._over_all_items(change, statistic, later, old, new)
                if is_sum(statistic):
                    raise Undefined(NO_SUM)
            level = change.sampled.confidence if change.sampled else confidence
            if level is None:
                change.reason = TOO_FEW
                change.regression = Estimate(value=regression(statistic, old, new))
            elif self._unchanged(before, after):
                self._record_no_change(change, statistic, before, level)
            else:
                found = paired_change(statistic, before, after, np.random.default_rng(seed), level)
                _record(change, found, statistic.negligible_change(old))
                if change.sampled:
                    change.sampled.error = standard_error(statistic, before, after, found, level)
            change.before, change.after = old, new
        except Undefined as undefined:
            change.reason = str(undefined)

    def _over_all_items(
        self, change: Change, statistic: Statistic, later: Breakdown, old: float, new: float
    ) -> SampledChange:
        """The earlier run has scored every item, so only the change has to be estimated."""
        earlier, known = self._before.part(change.category), Estimate()
        assert later.sampled
        if earlier and self._before.data.hash == self._after.data.hash:
            known = earlier.statistics[statistic.name]
        start = old if known.value is None else known.value
        return SampledChange(
            confidence=later.sampled.confidence,
            before=known,
            regression=regression(statistic, start, start + new - old),
            negligible=statistic.negligible_change(start),
            same_items=earlier is not None and not (earlier.left_out or later.left_out),
            share=min((later.items + later.left_out) / later.sampled.of, 1),
        )

    def _record_no_change(
        self, change: Change, statistic: Statistic, before: Sample, confidence: float
    ) -> None:
        change.unchanged, change.p_value, change.p_holm = True, 1.0, 1.0
        reach: float | None = 0.0
        if change.sampled and not self._same_weights:
            scores = before.columns[self._after.rank_by or self._values[0]]
            reach = unseen_change(statistic, before, scores[~np.isnan(scores)], confidence)
        change.regression = Estimate(value=0)
        if reach is not None:
            change.low, change.high = 0.0 - reach, reach
            change.regression = Estimate(value=0, low=change.low, high=change.high)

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
            only_before=self._only_before,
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
    if found.leaning == "unclear":
        return
    if change.sampled:
        # A sample cannot tell which side of the negligible amount all the items will fall on.
        least = min(abs(span.low), abs(span.high)) if span else 0
        if least > change.sampled.negligible:
            change.verdict = found.leaning
    elif abs(found.regression or 0) <= negligible:
        change.negligible = True
    else:
        change.verdict = found.leaning
