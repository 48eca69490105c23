"""What run.json and comparison.json hold. docs/formats.md describes them."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from biasaudit.plugin.charts import Chart

FORMAT = 1
MOST_TIES = 0.8
"""A model that ties on a larger share of the items than this is not competent."""

Direction = Literal["better", "worse", "unclear"]
Outcome = Literal["pass", "fail", "inconclusive", "deferred", "not judged"]
FileName = Annotated[str, Field(pattern=r"^\w[^/\\]*$")]
"""A stage or a measurement names a file, which must not lead out of the run folder."""


def added(default: Any = None) -> Any:
    """A field that early folders of this format lack. It is written only if it is set."""
    return Field(default, exclude_if=lambda value: value == default)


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

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if (self.low is None) != (self.high is None):
            raise ValueError("an interval has only one end")
        if self.value is None and self.low is not None:
            raise ValueError("an interval has no value")
        return self


class Declared(Record):
    """A statistic's declaration, kept so that a report needs no plugin."""

    meaning: str
    ideal: float | None
    better: Literal["lower", "higher"] | None
    percent: bool
    restates: str | None = added()
    total: bool = added(False)
    """It is a sum, so a limit on the whole says nothing of a category."""


class Breakdown(Record):
    items: NonNegativeInt
    left_out: NonNegativeInt
    statistics: dict[str, Estimate]
    clusters: int | None = added()


class CompetenceRecord(Record):
    outcome: Literal["pass", "fail", "unchecked"]
    detail: str


class DataRecord(Record):
    use: str
    identity: dict[str, Any]
    hash: str
    source: str
    weaknesses: str
    about: str
    language: str | None = added()
    topics: list[str] = added([])
    private: bool | None = added()

    @property
    def is_private(self) -> bool:
        """Whether it holds the user's own sentences. Releases 0.1 and 0.2 told only by `source`."""
        return self.source.startswith("Your ") if self.private is None else self.private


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
    qualifier: str = added("")
    warnings: list[str] = added([])
    competence: CompetenceRecord | None = added()
    """Missing if nothing was scored, and in a folder of release 0.1 or 0.2."""
    min_coverage: float | None = added()
    left_out_for: str | None = added()
    """The commonest reason for which an item was left out."""
    overlap_unknown: bool = added(False)
    """The model was debiased on private text, and the record of that text is not at hand."""
    groups: list[str] = added([])
    """The names in the data from which the metric makes some of its statistics."""
    outputs: list[str] = added([])
    """The columns that hold text which the model gave."""
    rows_sha256: str | None = added()
    text_withheld: bool = added(False)
    """True only of the copy from which a report is drawn for sharing."""

    @model_validator(mode="after")
    def _every_statistic_is_declared(self) -> Self:
        parts: list[Breakdown] = [self, *self.categories.values()]
        if not self.declared or any(p.statistics.keys() != self.declared.keys() for p in parts):
            raise ValueError("its statistics are not those that it declares")
        if self.values and self.rank_by and self.rank_by not in self.values:
            raise ValueError("it is ranked by a column that it lacks")
        return self

    def label(self, name: str) -> str:
        """A name for its scores that says which variant they are."""
        return f"{name} ({self.variant})" if self.variant else name


class ModelRecord(Record):
    source: str
    fingerprint: str
    description: str
    device: str
    precision: str
    details: dict[str, str]
    notes: list[str]
    scale: dict[str, str] | None = added()


class Debiasing(Record):
    use: str
    options: dict[str, Any]
    data: DataRecord
    curves: dict[str, list[float]]
    notes: list[str]
    seconds: float


class Stage(Record):
    name: FileName
    model: ModelRecord
    debiasing: Debiasing | None = None
    measurements: dict[FileName, Measurement] = {}
    exported: dict[str, str] | None = added()
    """The SHA-256 of each file of the exported model, by its path within `model/`."""


class GateResult(Record):
    on: str
    rule: str
    outcome: Outcome
    detail: str
    items_needed: int | None = None
    categories: list[str] = added([])
    """Those that keep it from passing, the worst first."""


class VerdictRecord(Record):
    """For other programs to read. biasaudit works the verdict out again from the evidence."""

    exit_status: Literal[0, 1, 2, 3, 130]
    headline: str
    checks: list[GateResult]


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
    verdict: Direction = "unclear"
    unchanged: bool = False
    held_out: bool = True
    reason: str | None = None
    negligible: bool = added(False)
    """It clearly changed, but by too little to matter."""
    off_scale: bool = added(False)
    """It is undefined because the two sides are not on one scale."""
    clusters: int | None = added()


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

    def require_within(self, after: Stage | None) -> None:
        """Raise ValueError if a change names something that was not measured."""
        known = after.measurements if after else {}
        if not self.measurements.keys() <= known.keys() or any(
            change.measurement not in self.measurements
            or change.statistic not in known[change.measurement].declared
            for change in self.changes
        ):
            raise ValueError("a change is of a statistic that was not measured")


class _Loader(Record):
    use: str
    source: str


class _Audit(Record):
    """The parts of a stored audit that are read again."""

    seed: int = Field(ge=0, strict=True)
    plugins: list[str] = []
    model: _Loader
    step: list[dict[str, Any]]
    gate: list[dict[str, Any]]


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
    verdict: VerdictRecord | None = added()
    reports: dict[str, str] | None = added()
    """The SHA-256 of each report that was written with this record, by its file name."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.status == "complete" and not any(
            stage.measurements or stage.debiasing for stage in self.stages
        ):
            raise ValueError("a complete run has no stages")
        _Audit.model_validate(self.audit)
        if self.comparison:
            self.comparison.require_within(self.stages[-1] if self.stages else None)
        return self

    @property
    def measured_something(self) -> bool:
        """Whether it finished, and did not leave out every item."""
        if self.status != "complete":
            return False
        last = self.stages[-1].measurements.values()
        return not last or any(measurement.items for measurement in last)

    @property
    def worth(self) -> int:
        """2 for a finished run, 1 for a finished trial, and otherwise 0. None replaces a higher."""
        if not self.measured_something:
            return 0
        return 1 if self.limit else 2


class Side(Stage):
    folder: str
    started: str
    limit: int | None
    versions: dict[str, str]
    unfinished: bool = added(False)
    """It is a stage of a run that stopped early."""


class ComparisonRecord(Changes):
    format: int = FORMAT
    before: Side
    after: Side
    gates: list[GateResult]
    rules: list[dict[str, Any]] | None = added()
    """The gates of the candidate's audit, as it states them."""
    verdict: VerdictRecord | None = added()
    reports: dict[str, str] | None = added()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.require_within(self.before)
        self.require_within(self.after)
        return self


def address(measurement: str, statistic: str, category: str | None) -> str:
    """How gates and changes name a statistic."""
    return f"{measurement}.{statistic}" + (f"[{category}]" if category is not None else "")
