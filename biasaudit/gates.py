"""Gates, which fail closed: only evidence that meets the rule passes it."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, StrictFloat, field_validator, model_validator

from biasaudit import figures
from biasaudit.components import Options
from biasaudit.results import (
    Changes,
    Declared,
    Estimate,
    GateResult,
    Measurement,
    Outcome,
    address,
)


class Gate(Options):
    on: str = Field(description="`ID.STATISTIC`, or `ID.STATISTIC[CATEGORY]`.")
    category: str | None = Field(None, description="Judge one category.")
    within: tuple[StrictFloat, StrictFloat] | None = Field(None, description="Lowest and highest.")
    min: StrictFloat | None = Field(None, description="The lowest value allowed.")
    max: StrictFloat | None = Field(None, description="The highest value allowed.")
    improves: Literal[True] | None = Field(None, description="It must get nearer to its ideal.")
    max_regression: float | str | None = Field(
        None, description='How much further from its ideal it may get: a number, or as in "5%".'
    )
    judge: Literal["interval", "estimate"] = Field(
        "interval", description="Judge the whole 95% interval, or the value alone."
    )

    min_coverage: float = Field(
        0.8, ge=0, le=1, description="It cannot pass on a smaller share of the items than this."
    )

    @model_validator(mode="before")
    @classmethod
    def _category_in_brackets(cls, table: dict[str, Any]) -> dict[str, Any]:
        match = re.fullmatch(r"([^\[]+)\[(.+)\]", str(table.get("on")))
        if not match or table.get("category"):
            return table
        return table | {"on": match[1], "category": match[2]}

    @field_validator("max_regression", mode="plain")
    @classmethod
    def _amount_or_share(cls, given: object) -> float | str | None:
        if isinstance(given, str) and re.fullmatch(r"\d+(\.\d+)? ?%", given):
            return given
        if isinstance(given, int | float) and not isinstance(given, bool) and 0 <= given < math.inf:
            return float(given)
        if given is not None:
            raise ValueError(f'must be a number from 0 up, or a share such as "5%", not {given!r}')
        return None

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        limit = self.max if self.min is None else self.min
        rules = (self.within, limit, self.improves, self.max_regression)
        if sum(rule is not None for rule in rules) != 1:
            raise ValueError(
                "a gate takes one rule: within, min and/or max, improves, or max_regression"
            )
        if self.limits[0] > self.limits[1]:
            raise ValueError("the lower limit is above the upper one")
        return self

    @property
    def measurement(self) -> str:
        return self.on.partition(".")[0]

    @property
    def statistic(self) -> str:
        return self.on.partition(".")[2]

    @property
    def address(self) -> str:
        return address(self.measurement, self.statistic, self.category)

    @property
    def on_change(self) -> bool:
        return bool(self.improves) or self.max_regression is not None

    @property
    def limits(self) -> tuple[float, float]:
        return self.within or (
            -math.inf if self.min is None else self.min,
            math.inf if self.max is None else self.max,
        )

    def result(self, outcome: Outcome, detail: str, *, percent: bool = False) -> GateResult:
        low, high = (figures.limit(end, percent) for end in self.limits)
        if self.improves:
            rule = "improves"
        elif isinstance(self.max_regression, str):
            rule = f"at most {self.max_regression} worse"
        elif self.max_regression is not None:
            amount = figures.limit(self.max_regression, percent).replace("%", " points")
            rule = f"at most {amount} worse"
        elif all(map(math.isfinite, self.limits)):
            rule = f"within {low} to {high}"
        else:
            rule = f"at most {high}" if self.min is None else f"at least {low}"
        rule += " (value alone)" * (self.judge == "estimate")
        return GateResult(on=self.address, rule=rule, outcome=outcome, detail=detail)


def judge_level(gate: Gate, measurements: Mapping[str, Measurement]) -> GateResult:
    measurement = measurements.get(gate.measurement)
    part = measurement and measurement.categories.get(gate.category or "")
    part = measurement if gate.category is None else part
    if measurement is None or part is None or gate.statistic not in part.statistics:
        return gate.result("inconclusive", "it was not measured")
    found, percent = part.statistics[gate.statistic], measurement.declared[gate.statistic].percent
    shown = figures.number(found.value, percent)
    if found.low is not None:
        shown += f" ({figures.span(found.low, found.high, percent)})"
    shown += _variant(measurement)
    if part.left_out:
        shown += f"; {figures.count(part.left_out, 'item')} left out"
    result = _decide(gate, found, gate.limits, part.items, shown, percent)
    return _covered(gate, result, part.items, part.items + part.left_out)


def judge_change(
    gate: Gate, changes: Changes, measurements: Mapping[str, Measurement]
) -> GateResult:
    change = next((each for each in changes.changes if each.on == gate.address), None)
    if change is None:
        return gate.result("inconclusive", "it was not measured both before and after")
    declared = measurements[gate.measurement].declared[gate.statistic]
    moved, percent = change.regression, declared.percent
    if change.before is None or moved.value is None:
        return gate.result("inconclusive", f"undefined: {change.reason}", percent=percent)
    shown = "unchanged"
    if not change.unchanged:
        shown = f"{figures.number(change.before, percent)} to "
        shown += f"{figures.number(change.after, percent)}, "
        shown += f"regression {figures.number(moved.value, percent, signed=True)}"
        if moved.low is not None:
            shown += f" ({figures.span(moved.low, moved.high, percent, signed=True)})"
    allowed = _allowance(gate, change.before, declared)
    if isinstance(gate.max_regression, str):
        shown += f"; {figures.number(allowed, percent, signed=True)} is allowed"
    shown += _variant(measurements[gate.measurement])
    pairing = changes.measurements[gate.measurement]
    if unshared := pairing.only_before + pairing.only_after:
        shown += f"; {figures.count(unshared, 'item')} not shared"
    found = moved.model_copy(update={"reason": change.reason or "the items do not vary"})
    result = _decide(gate, found, (-math.inf, allowed), change.items, shown, percent)
    if not change.held_out:
        result.detail += "; not held out: the model was trained on these items"
        if gate.improves and result.outcome == "pass":
            result.outcome = "inconclusive"
    return _covered(gate, result, change.items, change.items_before)


def _covered(gate: Gate, result: GateResult, judged: int, total: int) -> GateResult:
    """A model must not pass on the few items that it can still be scored on."""
    if result.outcome == "pass" and judged < gate.min_coverage * total:
        result.outcome = "inconclusive"
        result.detail += (
            f"; only {judged:,} of {total:,} items, and min_coverage is {gate.min_coverage:g}"
        )
    return result


def _variant(measurement: Measurement) -> str:
    return f"; {measurement.variant}" if measurement.variant else ""


def _allowance(gate: Gate, before: float, declared: Declared) -> float:
    if gate.max_regression is None:
        return -math.ulp(0)  # To improve is to move by less than zero.
    if isinstance(gate.max_regression, str):
        return float(gate.max_regression.rstrip(" %")) / 100 * abs(before - (declared.ideal or 0))
    return gate.max_regression


def _decide(
    gate: Gate, found: Estimate, limits: tuple[float, float], items: int, shown: str, percent: bool
) -> GateResult:
    value, (lowest, highest) = found.value, limits
    low, high = (value, value) if gate.judge == "estimate" else (found.low, found.high)
    if value is None or low is None or high is None:
        missing = "undefined" if value is None else f"{shown}, with no interval"
        return gate.result("inconclusive", f"{missing}: {found.reason}", percent=percent)
    if lowest <= low and high <= highest:
        return gate.result("pass", shown, percent=percent)
    if high < lowest or low > highest:
        return gate.result("fail", shown, percent=percent)

    # An interval narrows with the square root of the number of items.
    crossed = [end for end in limits if low <= end <= high]
    arms = [(high - value if end > value else value - low, abs(end - value)) for end in crossed]
    if any(room * 1000 <= arm for arm, room in arms):
        detail = f"{shown}; too near the limit for more items to decide it"
        return gate.result("inconclusive", detail, percent=percent)
    needed = items * max((arm / room) ** 2 for arm, room in arms)
    step = 10 ** max(0, math.floor(math.log10(needed)) - 1)
    needed = max(items + 1, math.ceil(needed / step) * step)
    detail = f"{shown}; about {needed:,} items would decide it, not {items:,}"
    result = gate.result("inconclusive", detail, percent=percent)
    result.items_needed = needed
    return result
