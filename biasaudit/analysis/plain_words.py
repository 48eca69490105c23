"""Says why one rule is not met, in the rule's own units and with no identifiers."""

import math
import re
from collections.abc import Sequence

from biasaudit import formatting
from biasaudit.analysis.gate_parts import GatePart
from biasaudit.analysis.gates import Gate
from biasaudit.results.measurements import Measurement
from biasaudit.results.records import Change, GateResult

_MOST_CATEGORIES, _MOST_HEADINGS = 3, 8
_SET_LETTER = re.compile(r" \([xyab]\)")


def plain_name(measurement: Measurement, statistic: str) -> str:
    return measurement.declared[statistic].plain_name or f"the {statistic.replace('_', ' ')}"


def name_of_test(name: str, measurement: Measurement) -> str:
    """A step in parts has numbered tests, which are better known by what they compare."""
    if name != measurement.step and measurement.data.about:
        return f"{name} ({_SET_LETTER.sub('', measurement.data.about).rstrip('.')})"
    return name


def subject(name: str, measurement: Measurement, statistic: str, category: str | None) -> str:
    """Such as "For gender, the gap between groups"."""
    topics = measurement.data.topics
    where = f"In the test {name_of_test(name, measurement)}"
    if name == measurement.step and not measurement.quality and len(topics) == 1:
        where = f"For {topics[0]}"
    if category is not None and category not in topics[:1]:
        is_topic = len(topics) > 1 and not measurement.quality and name == measurement.step
        where = f"For {category}" if is_topic else f"{where} ({category})"
    elif category is not None:
        where = f"For {category}"
    return f"{where}, {plain_name(measurement, statistic)}"


def _figure(value: float | None, percent: bool) -> str:
    return f"{value:.1%}" if percent and value is not None else formatting.number(value)


def _size(amount: float, percent: bool, unit: float) -> str:
    """A regression. With a `unit`, as a share of that."""
    if unit:
        share = 100 * abs(amount) / unit
        return f"{share:,.0f}%" if share >= 50 else f"{share:.1f}%"
    return f"{100 * abs(amount):.1f} points" if percent else formatting.number(abs(amount))


def _moved(amount: float, percent: bool, unit: float) -> str:
    return f"{_size(amount, percent, unit)} {'worse' if amount > 0 else 'better'}"


def _from_to(change: Change, percent: bool) -> str:
    moved = f"from {_figure(change.before, percent)} to {_figure(change.after, percent)}"
    return f"({moved}, but {change.remark})" if change.remark else f"({moved})"


def _also(categories: Sequence[str], lead: str) -> str:
    """The first few. Names such as "religion: Muslim" also tell where the others lie."""
    if not categories:
        return ""
    told = formatting.some(categories, _MOST_CATEGORIES)
    if any(": " in name for name in categories[_MOST_CATEGORIES:]):
        headings = dict.fromkeys(name.partition(": ")[0] for name in categories[_MOST_CATEGORIES:])
        told += f" ({', '.join(list(headings)[:_MOST_HEADINGS])})"
    return f" {lead} {told}."


def worse_sentence(measurement: Measurement, changes: Sequence[Change]) -> str:
    """For one statistic that no gate covers. The first change is the one to tell."""
    first, *others = changes
    percent = measurement.declared[first.statistic].percent
    told = subject(first.measurement, measurement, first.statistic, first.category)
    told += f" is significantly worse than before {_from_to(first, percent)}."
    lead = "That is clearest for" if first.category is None else "The same holds for"
    return told + _also([change.category for change in others if change.category], lead)


def gate_sentence(
    gate: Gate,
    result: GateResult,
    measurement: Measurement,
    part: GatePart,
    category: str | None,
    blocking: Sequence[GatePart],
) -> str:
    """`part` is the one that decides the gate, which is this category's or the whole's.

    `blocking` has every category that keeps the gate from passing.
    """
    told = subject(gate.measurement, measurement, gate.statistic, category)
    percent, found = measurement.declared[gate.statistic].percent, part.found
    lowest, highest = part.limits
    is_met = found.low is not None and found.high is not None
    is_met = is_met and lowest <= (found.low or 0) and (found.high or 0) <= highest
    if found.value is None or (result.outcome != "fail" and (found.low is None or is_met)):
        return f"{told} cannot be judged: {result.detail}."
    in_doubt = result.outcome != "fail"
    if part.change:
        told += _of_a_change(gate, part, part.change, percent, in_doubt)
    else:
        told += f" is {_figure(found.value, percent)}"
        if in_doubt:
            told += f", and may be {_figure(found.low, percent)} to {_figure(found.high, percent)}"
        told += f"; it must be {result.rule}."
    others = [name for name in result.categories if name != category]
    told += _also(others, "That is clearest for" if category is None else "The same holds for")
    if in_doubt and measurement.sampled:  # The items that are left may need a wider limit.
        return f"{told}{_what_would_help(gate, part, [])} Run in full to judge the rest."
    return told + (_what_would_help(gate, part, blocking or [part]) if in_doubt else "")


def _of_a_change(gate: Gate, part: GatePart, change: Change, percent: bool, in_doubt: bool) -> str:
    unit, found = part.distance if gate.is_share else 0, part.found
    told = " is the same as before"
    if change.before != change.after:
        told = f" is as far from its ideal as before {_from_to(change, percent)}"
    if found.value:
        told = f" is {_moved(found.value, percent, unit)} than before {_from_to(change, percent)}"
    if found.value and unit and change.sampled:  # The share is not of the sample's own value.
        told = (
            f" is {_moved(found.value, percent, unit)} than before, by the items that were scored"
        )
    if in_doubt and found.high is not None:
        told += f", and may be up to {_moved(found.high, percent, unit)}"
    if gate.improves:
        return f"{told}; it must clearly get better."
    allowed = _size(part.limits[1], percent, unit).replace(".0%", "%").replace(".0 p", " p")
    if not unit and not percent:
        allowed = f"{part.limits[1]:.3g}"
    return f"{told}; {allowed} {'are' if allowed.endswith('points') else 'is'} allowed."


def _what_would_help(gate: Gate, part: GatePart, blocking: Sequence[GatePart]) -> str:
    needed = part.items_needed()
    told = f" All {part.items:,} items leave it open"
    if needed is None:
        return f"{told}, and it is too near the limit for more to help."
    told += f". A data set of about {needed:,} would settle it"
    if blocking and not gate.improves and (limit := _limit_met(gate, blocking)):
        told += f", and these items would pass {limit}"
    return f"{told}."


def _limit_met(gate: Gate, parts: Sequence[GatePart]) -> str:
    """The narrowest rule that all these intervals meet, as an audit file would state it."""
    lows = [part.found.low for part in parts if part.found.low is not None]
    highs = [part.found.high for part in parts if part.found.high is not None]
    if len(highs) < len(parts) or any(part.excess > 0 for part in parts):
        return ""
    if not gate.on_change:
        lowest, highest = gate.limits
        ends = {"min": -_round_up(-min(lows)), "max": _round_up(max(highs))}
        crossed = {"min": min(lows) < lowest, "max": max(highs) > highest}
        return " and ".join(f"{key} = {ends[key]:g}" for key in ends if crossed[key])
    if gate.is_share and all(part.distance for part in parts):
        share = max(high / part.distance for high, part in zip(highs, parts, strict=True))
        return f'max_regression = "{_round_up(100 * share):g}%"'
    return f"max_regression = {_round_up(max(highs)):g}"


def _round_up(value: float) -> float:
    """To three significant digits."""
    step: float = 10.0 ** (math.floor(math.log10(abs(value) or 1)) - 2)
    return math.ceil(value / step) * step
