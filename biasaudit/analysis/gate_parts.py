"""What a gate sees of a measurement and of each category: a level, or a regression."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from biasaudit import formatting
from biasaudit.analysis.gates import Gate
from biasaudit.results.measurements import Estimate, Measurement
from biasaudit.results.records import Change, Changes
from biasaudit.stats.intervals import CONFIDENCE, Interval, at_confidence


@dataclass(frozen=True)
class GatePart:
    found: Estimate
    limits: tuple[float, float]
    shown: str
    items: int
    total: int
    """The items that it should have had."""
    clusters: int
    change: Change | None = None
    is_sampled: bool = False
    confidence: float = CONFIDENCE
    distance: float = 0
    """For a regression: how far the earlier value was from the ideal."""
    expected: float | None = None
    """For a sample: the value that all the items would give, if the others were like these."""

    @property
    def excess(self) -> float:
        """How far the value lies beyond the limits. Inside them, this is negative."""
        value, (lowest, highest) = self.found.value, self.limits
        return -math.inf if value is None else max(lowest - value, value - highest)

    def items_needed(self) -> int | None:
        """About how many items would take an interval off the limit that it crosses.

        An interval narrows with the square root of their number. None if it is too near to say.
        """
        value, low, high = self.found.value, self.found.low, self.found.high
        if value is None or low is None or high is None:
            return None
        crossed = [end for end in self.limits if low <= end <= high]
        arms = [(high - value if end > value else value - low, abs(end - value)) for end in crossed]
        if any(room * 1000 <= arm or not room for arm, room in arms):
            return None
        rough = max(1, self.items * max(((arm / room) ** 2 for arm, room in arms), default=1))
        step: int = 10 ** max(0, math.floor(math.log10(rough)) - 1)
        return max(self.items + 1, math.ceil(rough / step) * step)

    def alarm(self) -> float:
        """How far beyond a limit all the items seem to lie, as a multiple of it. Otherwise 0."""
        for limit, side in zip(self.limits, (-1, 1), strict=True):
            if self.expected is not None and (beyond := side * (self.expected - limit)) > 0:
                return beyond / abs(limit) if abs(limit) > 1e-12 else 1
        return 0


def parts_of(
    gate: Gate, measurement: Measurement, changes: Changes | None
) -> dict[str | None, GatePart]:
    own = {
        change.category: change
        for change in (changes.changes if changes else [])
        if (change.measurement, change.statistic) == (gate.measurement, gate.statistic)
    }
    parts = (_regressions if gate.on_change else _levels)(gate, measurement, own)
    if changes and changes.confidence != CONFIDENCE:
        parts = {name: _at_level(part, changes.confidence) for name, part in parts.items()}
    for name, breakdown in measurement.parts():
        if breakdown.sampled and name in parts:
            confidence = breakdown.sampled.confidence or CONFIDENCE
            parts[name] = replace(parts[name], is_sampled=True, confidence=confidence)
    return parts


def _at_level(part: GatePart, confidence: float) -> GatePart:
    """Among several candidates. A change has been measured at this level, and a run has not."""
    found = part.found
    if part.change is None and found.value is not None and found.low is not None:
        assert found.high is not None
        span = Interval(found.value, found.low, found.high)
        span = at_confidence(span, max(part.clusters - 1, 1), confidence)
        found = Estimate(value=span.value, low=span.low, high=span.high)
    return replace(part, found=found, confidence=confidence)


def _levels(
    gate: Gate, measurement: Measurement, changes: Mapping[str | None, Change]
) -> dict[str | None, GatePart]:
    percent = measurement.declared[gate.statistic].percent
    parts: dict[str | None, GatePart] = {}
    for name, part in measurement.parts():
        found = part.statistics[gate.statistic]
        carried = _carried_over(gate, changes.get(name))
        is_carried = carried is not None and _width(carried) <= _width(found)
        if carried and is_carried:
            found = carried
        shown = formatting.number(found.value, percent)
        if found.low is not None:
            shown += f" ({formatting.span(found.low, found.high, percent)})"
        if is_carried:
            shown += ", from the earlier value and the change in the sample"
        if part.left_out:
            shown += f"; {formatting.count(part.left_out, 'item')} left out"
        total, clusters = part.items + part.left_out, part.clusters or part.items
        parts[name] = GatePart(
            found, gate.limits, shown, part.items, total, clusters, expected=found.value
        )
    return parts


def _width(found: Estimate) -> float:
    return math.inf if found.low is None or found.high is None else found.high - found.low


def _carried_over(gate: Gate, change: Change | None) -> Estimate | None:
    """The earlier run's value on all the items, moved by the change that a sample shows."""
    if not change or not change.sampled or change.before is None or change.after is None:
        return None
    before = change.sampled.before
    if before.value is None or not change.sampled.same_items:
        return None
    found = Estimate(value=before.value + change.after - change.before, reason=change.reason)
    low, high = (before.value,) * 2 if gate.judge == "estimate" else (before.low, before.high)
    if low is not None and high is not None and change.low is not None and change.high is not None:
        found.low, found.high = low + change.low, high + change.high
    return found


def _regressions(
    gate: Gate, measurement: Measurement, changes: Mapping[str | None, Change]
) -> dict[str | None, GatePart]:
    declared = measurement.declared[gate.statistic]
    percent = declared.percent
    parts: dict[str | None, GatePart] = {}
    for change in changes.values():
        before = change.before
        if change.sampled and change.sampled.before.value is not None:
            before = change.sampled.before.value
        distance = abs((before or 0) - (declared.ideal or 0))
        moved, allowed = change.regression, gate.allowance(distance)
        shown = "unchanged"
        if not change.unchanged:
            unit = distance if gate.is_share else 0
            shown = f"{formatting.number(change.before, percent)} to "
            shown += f"{formatting.number(change.after, percent)}, "
            shown += f"regression {_amount(moved.value, percent, unit)}"
            if moved.low is not None:
                low = _amount(moved.low, percent, unit).removesuffix(" pt")
                shown += f" ({low} to {_amount(moved.high, percent, unit)})"
            if unit and change.sampled:
                shown += f" of {formatting.number(before, percent)}, the earlier value on all items"
        if change.remark:
            shown += f", as {change.remark}"
        if change.items < change.items_before:
            shown += f"; {formatting.count(change.items_before - change.items, 'item')} not shared"
        parts[change.category] = GatePart(
            moved.model_copy(
                update={"reason": change.reason or "its distance from the ideal has no interval"}
            ),
            (-math.inf, allowed),
            shown,
            change.items,
            change.items_before,
            change.clusters or change.items,
            change,
            distance=distance,
            expected=change.sampled.regression
            if change.sampled and moved.value is not None
            else None,
        )
    return parts


def _amount(regression: float | None, percent: bool, unit: float) -> str:
    """In the rule's own units: as a share of `unit`, unless that is zero."""
    if unit and regression is not None:
        return f"{regression / unit:+,.1%}"
    return formatting.number(regression, percent, signed=True)
