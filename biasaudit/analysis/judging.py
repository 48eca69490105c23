"""Judges one gate. Gates fail closed: only evidence that meets the rule passes it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from biasaudit import formatting
from biasaudit.analysis.gates import EVERY_CATEGORY, Gate
from biasaudit.results.measurements import Estimate, Measurement
from biasaudit.results.records import Change, Changes, GateResult, Outcome
from biasaudit.stats.intervals import MIN_CLUSTERS, Interval, one_of_many

_NAMED_CATEGORIES = 6


@dataclass(frozen=True)
class _Part:
    """What a gate sees of a whole measurement or of one category: a level, or a regression."""

    found: Estimate
    limits: tuple[float, float]
    shown: str
    items: int
    total: int
    """The items that it should have had."""
    clusters: int
    change: Change | None = None

    @property
    def excess(self) -> float:
        """How far the value lies beyond the limits. Inside them, this is negative."""
        value, (lowest, highest) = self.found.value, self.limits
        return -math.inf if value is None else max(lowest - value, value - highest)


def judge(
    gate: Gate, measurements: Mapping[str, Measurement], changes: Changes | None
) -> GateResult:
    """A gate on change needs `changes`. The measurements are the candidate's."""
    measurement = measurements.get(gate.measurement)
    if measurement is None or gate.statistic not in measurement.declared:
        return gate.result("inconclusive", "it was not measured")
    declared = measurement.declared[gate.statistic]
    if gate.on_change:
        parts = _regressions(gate, measurement, changes)
    else:
        parts = _levels(gate, measurement)
    categories = {name: part for name, part in parts.items() if name is not None}
    if gate.category == EVERY_CATEGORY and None in parts and measurement.categories:
        result = _every_category(gate, parts, measurement)
    elif gate.category in parts:
        result = _decide(gate, parts[gate.category], declared.percent)
        if gate.category is None and (gate.on_change or not declared.total):
            result = _with_vetoes(gate, result, parts[None], categories, declared.total)
    else:
        lacking = "both before and after" if gate.on_change else "in this run"
        return gate.result("inconclusive", f"it was not measured {lacking}")
    if measurement.variant:
        result.detail += f"; {measurement.variant}"
    return result


def _levels(gate: Gate, measurement: Measurement) -> dict[str | None, _Part]:
    percent = measurement.declared[gate.statistic].percent
    parts: dict[str | None, _Part] = {}
    for name, part in [(None, measurement), *measurement.categories.items()]:
        found = part.statistics[gate.statistic]
        shown = formatting.number(found.value, percent)
        if found.low is not None:
            shown += f" ({formatting.span(found.low, found.high, percent)})"
        if part.left_out:
            shown += f"; {formatting.count(part.left_out, 'item')} left out"
        total, clusters = part.items + part.left_out, part.clusters or part.items
        parts[name] = _Part(found, gate.limits, shown, part.items, total, clusters)
    return parts


def _regressions(
    gate: Gate, measurement: Measurement, changes: Changes | None
) -> dict[str | None, _Part]:
    declared = measurement.declared[gate.statistic]
    percent = declared.percent
    parts: dict[str | None, _Part] = {}
    for change in changes.changes if changes else []:
        if (change.measurement, change.statistic) != (gate.measurement, gate.statistic):
            continue
        moved, shown = change.regression, "unchanged"
        if not change.unchanged:
            shown = f"{formatting.number(change.before, percent)} to "
            shown += f"{formatting.number(change.after, percent)}, "
            shown += f"regression {formatting.number(moved.value, percent, signed=True)}"
            if moved.low is not None:
                shown += f" ({formatting.span(moved.low, moved.high, percent, signed=True)})"
        if change.remark:
            shown += f", as {change.remark}"
        allowed = gate.allowance(abs((change.before or 0) - (declared.ideal or 0)))
        if isinstance(gate.max_regression, str):
            shown += f"; {formatting.number(allowed, percent, signed=True)} is allowed"
        if change.items < change.items_before:
            shown += f"; {formatting.count(change.items_before - change.items, 'item')} not shared"
        parts[change.category] = _Part(
            moved.model_copy(update={"reason": change.reason or "the items do not vary"}),
            (-math.inf, allowed),
            shown,
            change.items,
            change.items_before,
            change.clusters or change.items,
            change,
        )
    return parts


def _every_category(
    gate: Gate, parts: Mapping[str | None, _Part], measurement: Measurement
) -> GateResult:
    """Each must pass alone. That needs no correction, since one doubtful category is enough."""
    declared = measurement.declared[gate.statistic]
    results = {
        name: _decide(gate, parts[name], declared.percent)
        if name in parts
        else gate.result("inconclusive", "it was not measured both before and after")
        for name in measurement.categories
    }
    blocking = [name for name, result in results.items() if result.outcome != "pass"]
    if not blocking:
        whole = _decide(gate, parts[None], declared.percent)
        if whole.outcome == "fail" and not declared.total:
            return whole
        nearest = max(results, key=lambda name: parts[name].excess)
        detail = f"all {len(results):,} categories pass; nearest the limit is {nearest}: "
        return gate.result("pass", detail + results[nearest].detail, percent=declared.percent)
    blocking.sort(key=lambda name: -parts[name].excess if name in parts else 0)
    failed = [name for name in blocking if results[name].outcome == "fail"]
    named = failed or blocking
    result = gate.result("fail" if failed else "inconclusive", "", percent=declared.percent)
    result.detail = f"{len(named):,} of {len(results):,} categories: "
    result.detail += _by_category({name: results[name].detail for name in named})
    if len(blocking) > len(named):
        result.detail += f"; inconclusive in {len(blocking) - len(named):,} others"
    result.categories = named
    return result


def _by_category(details: Mapping[str, str]) -> str:
    told = [f"{name} ({detail})" for name, detail in details.items()]
    return formatting.some(told, _NAMED_CATEGORIES)


def _with_vetoes(
    gate: Gate,
    result: GateResult,
    whole: _Part,
    categories: Mapping[str, _Part],
    is_total: bool,
) -> GateResult:
    """A category need not prove anything, but one that clearly breaks the rule fails the gate."""
    if len(categories) < 2:
        return result
    vetoes = {}
    for name, part in categories.items():
        if gate.on_change and not is_total:
            # A share of a category's own distance from the ideal may be next to nothing.
            part = replace(part, limits=(-math.inf, max(part.limits[1], whole.limits[1])))
        if _clearly_breaks(gate, part, len(categories)):
            vetoes[name] = part
    if vetoes:
        result.categories = sorted(vetoes, key=lambda name: -vetoes[name].excess)
        broken = _by_category({name: vetoes[name].shown for name in result.categories})
        result.detail = f"{whole.shown} over all items; it is clearly broken in {broken}"
        result.outcome, result.items_needed = "fail", None
    return result


def _clearly_breaks(gate: Gate, part: _Part, categories: int) -> bool:
    value, low, high = part.found.value, part.found.low, part.found.high
    if value is None or part.excess <= 0:
        return False
    if part.change and (gate.improves or low is None):
        return part.change.verdict == "worse"
    if low is None or high is None:  # Among this many clusters, that means that none differs.
        return part.clusters >= MIN_CLUSTERS
    corrected = one_of_many(Interval(value, low, high), part.clusters, categories)
    lowest, highest = part.limits
    return corrected.high < lowest or corrected.low > highest


def _decide(gate: Gate, part: _Part, percent: bool) -> GateResult:
    outcome, detail, needed = _compare_with_limits(gate, part)
    if part.change and not part.change.held_out:
        detail += "; not held out: the model may have been trained on these items"
        if gate.improves and outcome == "pass":
            outcome = "inconclusive"
    # A model must not pass on the few items that it can still be scored on.
    if outcome == "pass" and part.items < gate.min_coverage * part.total:
        outcome = "inconclusive"
        detail += (
            f"; only {part.items:,} of {part.total:,} items, and min_coverage is "
            f"{gate.min_coverage:g}"
        )
    result = gate.result(outcome, detail, percent=percent)
    result.items_needed = needed
    return result


def _compare_with_limits(gate: Gate, part: _Part) -> tuple[Outcome, str, int | None]:
    """The outcome, its evidence, and about how many items would decide an inconclusive one."""
    found, shown, (lowest, highest) = part.found, part.shown, part.limits
    value = found.value
    low, high = (value, value) if gate.judge == "estimate" else (found.low, found.high)
    if value is None or low is None or high is None:
        missing = "undefined" if value is None else f"{shown}, with no interval"
        return "inconclusive", f"{missing}: {found.reason}", None
    if lowest <= low and high <= highest:
        return "pass", shown, None
    if high < lowest or low > highest:
        return "fail", shown, None

    # An interval narrows with the square root of the number of items.
    crossed = [end for end in part.limits if low <= end <= high]
    arms = [(high - value if end > value else value - low, abs(end - value)) for end in crossed]
    if any(room * 1000 <= arm or not room for arm, room in arms):
        return "inconclusive", f"{shown}; too near the limit for more items to decide it", None
    rough = max(1, part.items * max(((arm / room) ** 2 for arm, room in arms), default=1))
    step = 10 ** max(0, math.floor(math.log10(rough)) - 1)
    needed = max(part.items + 1, math.ceil(rough / step) * step)
    detail = f"{shown}; about {needed:,} items would decide it, not {part.items:,}"
    return "inconclusive", detail, needed
