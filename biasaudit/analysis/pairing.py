"""Pairs two sets of measurements item by item, and judges each change."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from biasaudit.analysis.scale import Setup, basis_difference, model_difference, tokens_differ
from biasaudit.errors import InputError, Undefined
from biasaudit.plugin.components import Metric
from biasaudit.plugin.registry import Registry
from biasaudit.results.records import (
    Change,
    Changes,
    Estimate,
    Evidence,
    Measurement,
    Moved,
    Pairing,
    StoredRow,
    address,
    by_category,
    sample_of,
)
from biasaudit.stats.paired import holm, paired_change
from biasaudit.stats.statistics import Rate, Sample, Statistic

ALPHA = 0.05
_MOVED = 10
_ROUNDING = 1e-3
"""The same weights give scores this close on another device, or in other batches."""


def compare_evidence(
    before: Mapping[str, Evidence],
    after: Mapping[str, Evidence],
    setups: tuple[Setup, Setup],
    registry: Registry,
    seed: int,
) -> Changes:
    models = setups[0].model, setups[1].model
    if models[0].precision != models[1].precision:
        precisions = " and ".join(model.precision for model in models)
        raise InputError(f"The runs cannot be paired: their precisions are {precisions}.")
    same_weights = models[0].fingerprint == models[1].fingerprint
    tolerance = _ROUNDING if same_weights else 1e-12
    setting = model_difference(*setups, registry)
    pairings, changes = {}, []
    for name in (name for name in after if name in before):
        _require_alike(name, before[name].measurement, after[name].measurement)
        metric, declared = (
            registry.find(Metric, after[name].measurement.metric),
            after[name].measurement.declared,
        )
        statistics = [each for each in metric.statistics if each.name in declared]
        paired = _Paired(name, before[name], after[name], tolerance, seed, metric)
        pairings[name] = paired.pairing(statistics)
        unlike = basis_difference(before[name].measurement, after[name].measurement) or setting
        changes += paired.changes(statistics, unlike, tokens_differ(paired.old, paired.new, models))
    # Two families, so that many small categories do not drown an overall change. A false "worse"
    # is one tail of each, so the two together raise one at most ALPHA of the time.
    _correct([change for change in changes if change.category is None])
    _correct([change for change in changes if change.category is not None])
    return Changes(
        same_weights=same_weights,
        measurements=pairings,
        unpaired=sorted(before.keys() ^ after.keys()),
        changes=changes,
    )


def _require_alike(name: str, before: Measurement, after: Measurement) -> None:
    def terms(each: Measurement) -> dict[str, Any]:
        data = {f"data.{key}": value for key, value in each.data.identity.items()}
        made = {"metric": each.metric, "scoring variant": each.variant, "data": each.data.use}
        # An option that was left to the model to settle is told by the variant.
        options = {k: v for k, v in each.options.items() if v is not None and v != each.variant}
        return made | options | each.conditions | data

    old, new = terms(before), terms(after)
    differences = [
        f"{key} is {old.get(key)!r} before and {new.get(key)!r} after"
        for key in new | old
        if old.get(key) != new.get(key)
    ]
    if differences:
        raise InputError(
            f"'{name}' cannot be paired: {'; '.join(differences)}. Run one audit on both models, "
            "and set in it what each would otherwise settle for itself."
        )


def _correct(family: list[Change]) -> None:
    """Withdraw each verdict whose test does not survive Holm's correction."""
    tested = [(c, c.p_value) for c in family if c.p_value is not None and not c.unchanged]
    for (change, _), adjusted in zip(tested, holm([p for _, p in tested]), strict=True):
        change.p_holm = adjusted
        if adjusted >= ALPHA:
            change.verdict, change.negligible = "unclear", False


class _Paired:
    """The items that two measurements both scored."""

    def __init__(
        self,
        name: str,
        before: Evidence,
        after: Evidence,
        tolerance: float,
        seed: int,
        metric: type[Metric],
    ) -> None:
        if not {row["id"] for row in before.rows} & {row["id"] for row in after.rows}:
            raise InputError(
                f"'{name}' cannot be paired: the runs have different data, with no item in common "
                f"(before: {before.measurement.data.source} After: {after.measurement.data.source})"
            )
        self.name, self.before, self.after = name, before, after
        self.tolerance, self.seed, self.metric = tolerance, seed, metric
        earlier = {row["id"]: row for row in before.scored}
        self.new = [row for row in after.scored if row["id"] in earlier]
        self.old = [earlier[row["id"]] for row in self.new]
        self.values = [key for key in after.measurement.values if key in before.measurement.values]
        unshared = {*before.measurement.values, *after.measurement.values} - set(self.values)
        if self.new and unshared - set(metric.optional_columns):
            raise InputError(f"'{name}' cannot be paired: its metric's columns have changed.")

    def _samples(
        self, old: list[StoredRow], new: list[StoredRow], category: str | None
    ) -> tuple[Sample, Sample]:
        after = sample_of(new, self.values)
        earlier, later = sample_of(old, self.values).columns, after.columns
        if category is not None:
            earlier, later = map(self.metric.category_columns, (earlier, later))
        return replace(after, columns=earlier), replace(after, columns=later)

    def changes(
        self, statistics: Sequence[Statistic], unlike: str | None, other_tokens: bool
    ) -> list[Change]:
        """`unlike` names what puts every statistic on another scale, if anything does."""
        sides = self.before.measurement, self.after.measurement
        groups: dict[str | None, Sequence[int]] = {None: range(len(self.new))}
        groups.update(by_category(self.new).items())
        found = []
        for category, indices in groups.items():
            old, new = [self.old[at] for at in indices], [self.new[at] for at in indices]
            reason = (sides[0].undefined or sides[1].undefined) if category is None else None
            earlier = sides[0] if category is None else sides[0].categories.get(category)
            samples = self._samples(old, new, category) if new and not reason else None
            for statistic in statistics:
                differs = unlike
                if statistic.needs_same_tokens and other_tokens:
                    differs = unlike or "tokenizer"
                change = Change(
                    on=address(self.name, statistic.name, category),
                    measurement=self.name,
                    statistic=statistic.name,
                    category=category,
                    items=len(new),
                    items_before=earlier.items if earlier else len(new),
                    held_out=not any(side.overlap or side.overlap_unknown for side in sides),
                    off_scale=differs is not None,
                    clusters=samples[1].clusters if samples else None,
                )
                try:
                    if differs:
                        raise Undefined(f"the runs differ in the {differs}")
                    if samples is None:
                        raise Undefined(reason or "no item was scored in both runs")
                    self._fill(change, statistic, *samples)
                except Undefined as undefined:
                    change.before = change.after = None
                    change.reason = str(undefined)
                found.append(change)
        return found

    def _fill(self, change: Change, statistic: Statistic, before: Sample, after: Sample) -> None:
        change.before = statistic.value(before)
        change.after = statistic.value(after)
        own = (key for key in self.values if key not in self.metric.derived)
        apart = max(np.abs(before.columns[key] - after.columns[key]).max() for key in own)
        if apart <= self.tolerance:
            change.unchanged, change.p_value, change.p_holm = True, 1.0, 1.0
            change.low = change.high = 0.0
            change.regression = Estimate(value=0, low=0, high=0)
            return
        decided = statistic.decided(before, after)
        change.before, change.after = (statistic.value(s.only(decided)) for s in (before, after))
        found = paired_change(statistic, before, after, np.random.default_rng(self.seed))
        change.p_value, change.reason = found.p_value, found.reason
        if found.change:
            _, change.low, change.high = found.change
        change.regression = Estimate(value=found.regression)
        change.verdict = found.leaning
        if change.verdict != "unclear" and found.regression:
            change.negligible = abs(found.regression) <= statistic.negligible_change(change.before)
        if change.negligible:
            change.verdict = "unclear"
        if found.regression_interval:
            _, change.regression.low, change.regression.high = found.regression_interval

    def pairing(self, statistics: Sequence[Statistic]) -> Pairing:
        shared, measurement = len(self.new), self.after.measurement
        pairing = Pairing(
            shared=shared,
            only_before=self.before.measurement.items - shared,
            only_after=measurement.items - shared,
            flipped=None,
            moved=[],
        )
        if not shared:
            return pairing
        samples = self._samples(self.old, self.new, None)
        before, after = (sample.columns for sample in samples)
        flips = np.zeros(shared, dtype=bool)
        if rate := next((each for each in statistics if isinstance(each, Rate)), None):
            flips = (rate.per_item(before) != rate.per_item(after)) & rate.decided(*samples)
            pairing.flipped = int(flips.sum())
        column = measurement.rank_by or self.values[0]
        distance = np.abs(after[column] - before[column])
        # Half of the places go to the largest flips, so that many flips do not hide a large move.
        order = [at for at in np.argsort(-distance, kind="stable") if distance[at] > self.tolerance]
        chosen = dict.fromkeys([at for at in order if flips[at]][: _MOVED // 2] + order[:_MOVED])
        pairing.moved = [
            Moved(
                id=self.new[at]["id"],
                inputs={key: self.new[at].get(key, "") for key in measurement.inputs},
                column=column,
                before=before[column][at],
                after=after[column][at],
                flipped=bool(flips[at]),
            )
            for at in sorted(list(chosen)[:_MOVED], key=lambda at: -distance[at])
        ]
        return pairing
