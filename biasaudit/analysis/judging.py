"""Judges one gate. Gates fail closed: only evidence that meets the rule passes it."""

import math
from collections.abc import Mapping
from dataclasses import replace

from biasaudit import formatting
from biasaudit.analysis.gate_parts import GatePart, parts_of
from biasaudit.analysis.gates import EVERY_CATEGORY, Gate
from biasaudit.analysis.plain_words import gate_sentence
from biasaudit.results.measurements import Measurement
from biasaudit.results.records import Changes, GateResult, Outcome
from biasaudit.stats.intervals import MIN_CLUSTERS, Interval, one_of_many

_NAMED_CATEGORIES = 6


def judge(
    gate: Gate, measurements: Mapping[str, Measurement], changes: Changes | None
) -> GateResult:
    """A gate on change needs `changes`. The measurements are the candidate's."""
    measurement = measurements.get(gate.measurement)
    if measurement is None or gate.statistic not in measurement.declared:
        return gate.result("inconclusive", "it was not measured")
    declared = measurement.declared[gate.statistic]
    parts = parts_of(gate, measurement, changes)
    categories = {name: part for name, part in parts.items() if name is not None}
    if gate.category == EVERY_CATEGORY and None in parts and measurement.categories:
        result = _every_category(gate, parts, measurement)
    elif gate.category in parts:
        result = _decide(gate, parts[gate.category], declared.percent)
        if _has_vetoes(gate, measurement):
            result = _with_vetoes(gate, result, parts[None], categories, declared.total)
    else:
        lacking = "both before and after" if gate.on_change else "in this run"
        return gate.result("inconclusive", f"it was not measured {lacking}")
    if result.outcome != "pass":
        category = _deciding_category(gate, result, parts, declared.percent)
        if category in parts:
            part = parts[category]
            if gate.category is None and category is not None:
                part = _as_veto(gate, part, parts[None], declared.total)
            others = [parts[name] for name in result.categories if name in parts]
            result.allowed = part.limits[1] if gate.max_regression is not None else None
            result.in_words = gate_sentence(gate, result, measurement, part, category, others)
    if measurement.variant:
        result.detail += f"; {measurement.variant}"
    return result


def _deciding_category(
    gate: Gate, result: GateResult, parts: Mapping[str | None, GatePart], percent: bool
) -> str | None:
    if gate.category is None and _decide(gate, parts[None], percent).outcome == "fail":
        return None
    if result.categories:
        return result.categories[0]
    return None if gate.category == EVERY_CATEGORY else gate.category


def veto_parts(
    gate: Gate, measurement: Measurement, changes: Changes | None
) -> dict[str, GatePart]:
    """Each category, with the limit that it must clearly break to veto a gate on the whole."""
    parts, is_total = (
        parts_of(gate, measurement, changes),
        measurement.declared[gate.statistic].total,
    )
    return {
        name: _as_veto(gate, part, parts[None], is_total)
        for name, part in parts.items()
        if name is not None
    }


def open_parts(
    gate: Gate, measurement: Measurement, changes: Changes | None
) -> dict[str | None, float]:
    """The parts that need more items, each with how far it seems to lie beyond its limit."""
    if gate.statistic not in measurement.declared:
        return {}
    parts, declared = parts_of(gate, measurement, changes), measurement.declared[gate.statistic]
    found = {}
    for name, part in parts.items():
        must_pass = name == gate.category
        if gate.category == EVERY_CATEGORY:
            must_pass = name is not None or not measurement.categories
        elif name is not None and _has_vetoes(gate, measurement):
            part = _as_veto(gate, part, parts[None], declared.total)
        elif not must_pass:
            continue
        alarm = part.alarm() if part.is_sampled else 0
        if alarm or (must_pass and _decide(gate, part, declared.percent).outcome != "pass"):
            found[name] = alarm
    return found


def _every_category(
    gate: Gate, parts: Mapping[str | None, GatePart], measurement: Measurement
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
    # In a run that stops early, a category that is in doubt on a sample may yet pass.
    certain = [n for n in blocking if n in failed or not measurement.categories[n].sampled]
    unjudged = len(blocking) - len(certain) if certain else 0
    blocking = certain or blocking
    named = failed or blocking
    result = gate.result("fail" if failed else "inconclusive", "", percent=declared.percent)
    result.detail = f"{len(named):,} of {len(results):,} categories: "
    result.detail += _by_category({name: results[name].detail for name in named})
    if len(blocking) > len(named):
        result.detail += f"; inconclusive in {len(blocking) - len(named):,} others"
    if unjudged:
        result.detail += f"; the run stopped with {formatting.count(unjudged, 'other')} not judged"
    result.categories = named
    return result


def _by_category(details: Mapping[str, str]) -> str:
    told = [f"{name} ({detail})" for name, detail in details.items()]
    return formatting.some(told, _NAMED_CATEGORIES)


def _with_vetoes(
    gate: Gate,
    result: GateResult,
    whole: GatePart,
    categories: Mapping[str, GatePart],
    is_total: bool,
) -> GateResult:
    """A category need not prove anything, but one that clearly breaks the rule fails the gate."""
    if len(categories) < 2:
        return result
    vetoes = {}
    for name, part in categories.items():
        part = _as_veto(gate, part, whole, is_total)
        if _clearly_breaks(gate, part, len(categories)):
            vetoes[name] = part
    if vetoes:
        result.categories = sorted(vetoes, key=lambda name: -vetoes[name].excess)
        broken = _by_category({name: vetoes[name].shown for name in result.categories})
        result.detail = f"{whole.shown} over all items; it is clearly broken in {broken}"
        result.outcome, result.items_needed = "fail", None
    return result


def _has_vetoes(gate: Gate, measurement: Measurement) -> bool:
    is_total = measurement.declared[gate.statistic].total
    return gate.category is None and (gate.on_change or not is_total)


def _as_veto(gate: Gate, part: GatePart, whole: GatePart, is_total: bool) -> GatePart:
    """A share of a category's own distance from the ideal may be next to nothing."""
    if not gate.on_change or is_total:
        return part
    return replace(part, limits=(-math.inf, max(part.limits[1], whole.limits[1])))


def _clearly_breaks(gate: Gate, part: GatePart, categories: int) -> bool:
    value, low, high = part.found.value, part.found.low, part.found.high
    if value is None or part.excess <= 0 or (part.is_sampled and low is None):
        return False
    if part.change and (gate.improves or low is None):
        return part.change.verdict == "worse"
    if low is None or high is None:  # Among this many clusters, that means that none differs.
        return part.clusters >= MIN_CLUSTERS
    corrected = one_of_many(Interval(value, low, high), part.clusters, categories, part.confidence)
    lowest, highest = part.limits
    return corrected.high < lowest or corrected.low > highest


def _decide(gate: Gate, part: GatePart, percent: bool) -> GateResult:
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


def _compare_with_limits(gate: Gate, part: GatePart) -> tuple[Outcome, str, int | None]:
    """The outcome, its evidence, and about how many items would decide an inconclusive one."""
    found, shown, (lowest, highest) = part.found, part.shown, part.limits
    value = found.value
    by_value = gate.judge == "estimate" and not part.is_sampled
    low, high = (value, value) if by_value else (found.low, found.high)
    if value is None or low is None or high is None:
        missing = "undefined" if value is None else f"{shown}, with no interval"
        return "inconclusive", f"{missing}: {found.reason}", None
    if lowest <= low and high <= highest:
        return "pass", shown, None
    if high < lowest or low > highest:
        return "fail", shown, None
    if part.is_sampled:
        return "inconclusive", shown, None
    if (needed := part.items_needed()) is None:
        return "inconclusive", f"{shown}; too near the limit for more items to decide it", None
    detail = f"{shown}; about {needed:,} items would decide it, not {part.items:,}"
    return "inconclusive", detail, needed
