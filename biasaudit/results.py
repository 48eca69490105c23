"""What run.json and comparison.json hold. docs/formats.md describes them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from biasaudit.charts import Chart
from biasaudit.statistics import Sample

FORMAT = 1

StoredRow = dict[str, Any]
"""One line of an ID.jsonl file."""
Verdict = Literal["better", "worse", "unclear"]
Outcome = Literal["pass", "fail", "inconclusive", "deferred", "not judged"]


class Record(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class Estimate(Record):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    reason: str | None = None
    """Why the value, or its interval, is missing."""
    p_value: float | None = None
    p_two_sided: float | None = None
    test: str | None = None
    """The test behind `p_value`."""


class Declared(Record):
    """A statistic's declaration, kept so that a report needs no plugin."""

    meaning: str
    ideal: float | None
    better: Literal["lower", "higher"] | None
    percent: bool


class Breakdown(Record):
    items: int
    left_out: int
    statistics: dict[str, Estimate]


class DataRecord(Record):
    use: str
    identity: dict[str, Any]
    hash: str
    source: str
    weaknesses: str
    about: str


class Measurement(Breakdown):
    step: str
    """The id in the audit file. A data set in parts gives one step several measurements."""
    metric: str
    summary: str
    options: dict[str, Any]
    data: DataRecord
    variant: str
    conditions: dict[str, str]
    basis: dict[str, str]
    clusters: int
    overlap: int
    """How many of its texts a debiaser saw. Above 0, the measurement is not held out."""
    undefined: str | None
    categories: dict[str, Breakdown]
    declared: dict[str, Declared]
    inputs: list[str]
    values: list[str]
    counts: dict[str, int]
    notes: list[str]
    caveat: str
    charts: list[Chart]
    rank_by: str | None
    quality: bool
    seconds: float

    def label(self, name: str) -> str:
        """A name for its scores that says which variant they are."""
        return f"{name} ({self.variant})" if self.variant else name


@dataclass(frozen=True)
class Evidence:
    """A measurement with its rows."""

    measurement: Measurement
    rows: list[StoredRow]

    @property
    def scored(self) -> list[StoredRow]:
        return [row for row in self.rows if "left_out" not in row]


def sample_of(rows: list[StoredRow], values: list[str]) -> Sample:
    return Sample.of(
        {name: np.array([row[name] for row in rows], dtype=np.float64) for name in values},
        [row.get("cluster") or row["id"] for row in rows],
        [row.get("stratum", "") for row in rows],
    )


def by_category(rows: list[StoredRow]) -> dict[str, list[int]]:
    """The indices of each category's rows. Empty if no row has a category."""
    groups: dict[str, list[int]] = {}
    if any("category" in row for row in rows):
        for index, row in enumerate(rows):
            groups.setdefault(row.get("category", "(no category)"), []).append(index)
    return dict(sorted(groups.items()))


class ModelRecord(Record):
    source: str
    fingerprint: str
    description: str
    device: str
    precision: str
    details: dict[str, str]
    notes: list[str]


class Debiasing(Record):
    use: str
    options: dict[str, Any]
    data: DataRecord
    curves: dict[str, list[float]]
    notes: list[str]
    seconds: float


class Stage(Record):
    name: str
    model: ModelRecord
    debiasing: Debiasing | None = None
    measurements: dict[str, Measurement] = {}


class GateResult(Record):
    on: str
    rule: str
    outcome: Outcome
    detail: str
    items_needed: int | None = None


class Change(Record):
    on: str
    measurement: str
    statistic: str
    category: str | None
    items: int
    """Those that both sides scored."""
    items_before: int
    before: float | None = None
    after: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    p_holm: float | None = None
    regression: Estimate = Estimate()
    """How much further from the ideal it got. Verdicts and change gates rest on this."""
    verdict: Verdict = "unclear"
    unchanged: bool = False
    held_out: bool = True
    reason: str | None = None


class Moved(Record):
    id: str
    inputs: dict[str, str]
    column: str
    before: float
    after: float
    flipped: bool


class Pairing(Record):
    shared: int
    only_before: int
    only_after: int
    flipped: int | None
    moved: list[Moved]


class Changes(Record):
    same_weights: bool
    measurements: dict[str, Pairing]
    unpaired: list[str]
    """Measurements that only one side has."""
    changes: list[Change]


class RunRecord(Record):
    format: int = FORMAT
    name: str
    status: Literal["running", "complete", "failed", "interrupted"] = "running"
    error: str | None = None
    started: str
    seconds: float = 0
    limit: int | None
    audit: dict[str, Any]
    versions: dict[str, str]
    peak_memory: dict[str, int] = {}
    processes: int = 1
    stages: list[Stage] = []
    comparison: Changes | None = None
    gates: list[GateResult] = []


class Side(Stage):
    folder: str
    started: str
    limit: int | None
    versions: dict[str, str]


class ComparisonRecord(Changes):
    format: int = FORMAT
    before: Side
    after: Side
    gates: list[GateResult]


def address(measurement: str, statistic: str, category: str | None) -> str:
    """How gates and changes name a statistic."""
    return f"{measurement}.{statistic}" + (f"[{category}]" if category is not None else "")
