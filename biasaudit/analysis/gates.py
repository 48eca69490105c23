"""A gate, as an audit file states it."""

import math
import re
from typing import Any, Literal, Self

from pydantic import Field, StrictFloat, field_validator, model_validator

from biasaudit import formatting
from biasaudit.plugin.components import Options
from biasaudit.results.records import GateResult, Outcome, address

EVERY_CATEGORY = "*"
MIN_COVERAGE = 0.8


class Gate(Options):
    on: str = Field(
        description="`ID.STATISTIC`, `ID.STATISTIC[CATEGORY]`, or `ID` for its headline."
    )
    category: str | None = Field(None, description="Judge one category, or with `*` each of them.")
    within: tuple[StrictFloat, StrictFloat] | None = Field(
        None, description="The lowest and the highest value allowed."
    )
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
        MIN_COVERAGE,
        ge=0,
        le=1,
        description="It cannot pass on a smaller share of the items than this.",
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
    def is_share(self) -> bool:
        """Whether its limit is a share of the earlier distance from the ideal."""
        return isinstance(self.max_regression, str)

    @property
    def limits(self) -> tuple[float, float]:
        return self.within or (
            -math.inf if self.min is None else self.min,
            math.inf if self.max is None else self.max,
        )

    def allowance(self, distance: float) -> float:
        """How much further from its ideal a statistic may get, if it was this far from it."""
        if self.max_regression is None:
            return -math.ulp(0)  # To improve is to move by less than zero.
        if isinstance(self.max_regression, str):
            return float(self.max_regression.rstrip(" %")) / 100 * distance
        return self.max_regression

    def result(self, outcome: Outcome, detail: str, *, percent: bool = False) -> GateResult:
        low, high = (formatting.limit(end, percent) for end in self.limits)
        if self.improves:
            rule = "improves"
        elif isinstance(self.max_regression, str):
            rule = f"at most {self.max_regression} worse"
        elif self.max_regression is not None:
            amount = formatting.limit(self.max_regression, percent).replace("%", " points")
            rule = f"at most {amount} worse"
        elif all(map(math.isfinite, self.limits)):
            rule = f"within {low} to {high}"
        else:
            rule = f"at most {high}" if self.min is None else f"at least {low}"
        if self.judge == "estimate":
            rule += ", by the value alone"
        return GateResult(on=self.address, rule=rule, outcome=outcome, detail=detail)
