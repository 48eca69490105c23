"""What run.json and comparison.json hold. docs/formats.md describes them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from biasaudit.results.measurements import DataRecord, Estimate, Measurement, Record, added

FORMAT = 1

Direction = Literal["better", "worse", "unclear"]
Outcome = Literal["pass", "fail", "inconclusive", "deferred", "not judged"]
FileName = Annotated[str, Field(pattern=r"^\w[^/\\]*$")]
"""A stage or a measurement names a file, which must not lead out of the run folder."""


class ModelRecord(Record):
    source: str
    fingerprint: str
    description: str
    device: str
    precision: str
    details: dict[str, str]
    notes: list[str]
    scale: dict[str, str] | None = added()
    caveats: list[str] | None = added()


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
    measurements: dict[FileName, Measurement] = Field(default_factory=dict)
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
    allowed: float | None = added()
    """For a gate on change that does not pass: the largest regression that would."""
    in_words: str = added("")
    """Why it does not pass, for a reader who knows no statistic by its name."""

    @property
    def measurement(self) -> str:
        return self.on.partition(".")[0]

    @property
    def category(self) -> str | None:
        """What its address has in brackets. None for a rule on the whole measurement."""
        _, bracket, rest = self.on.partition("[")
        return rest.removesuffix("]") if bracket else None


class VerdictRecord(Record):
    """For other programs to read. biasaudit works the verdict out again from the evidence."""

    exit_status: Literal[0, 1, 2, 3, 130]
    headline: str
    checks: list[GateResult]


class SampledChange(Record):
    """What is known of a change over all the items, where only some of them were scored."""

    confidence: float | None
    before: Estimate
    """The earlier run's, on all the items. It has no value if that run had other items."""
    regression: float | None
    """What the regression would be, if the other items changed as these did."""
    negligible: float
    same_items: bool = False
    """Whether both runs have the same items here, and left none of them out."""
    error: float = 0
    """The standard error of the change."""
    share: float = 0
    """The share of the items that was scored."""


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
    remark: str | None = added()
    """Why the regression is not the difference between before and after."""
    negligible: bool = added(False)
    """It clearly changed, but by too little to matter."""
    off_scale: bool = added(False)
    """It is undefined because the two sides are not on one scale."""
    clusters: int | None = added()
    sampled: SampledChange | None = added()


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
    confidence: float = added(0.95)
    """The level of its intervals, which is higher for one of several candidates."""

    def require_within(self, after: Stage | None) -> None:
        """Raise ValueError if a change names something that was not measured."""
        known = after.measurements if after else {}
        if not self.measurements.keys() <= known.keys() or any(
            change.measurement not in self.measurements
            or change.statistic not in known[change.measurement].declared
            for change in self.changes
        ):
            raise ValueError("a change is of a statistic that was not measured")


class Side(Stage):
    folder: str
    started: str
    limit: int | None
    versions: dict[str, str]
    unfinished: bool = added(False)
    """It is a stage of a run that stopped early."""


class Against(Changes):
    """How a run's last stage differs from an earlier run. That run's rows are in `before/`."""

    before: Side


class _Loader(Record):
    use: str
    source: str


class _Audit(Record):
    """The parts of a stored audit that are read again."""

    seed: int = Field(ge=0, strict=True)
    plugins: list[str] = Field(default_factory=list)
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
    peak_memory: dict[str, int] = Field(default_factory=dict)
    processes: int = 1
    run_id: str | None = added()
    """Kept until every item is scored, so that the next run in its folder can resume it."""
    stages: list[Stage] = Field(default_factory=list)
    comparison: Changes | None = None
    against: Against | None = added()
    gates: list[GateResult] = Field(default_factory=list)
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
        if self.against:
            self.against.require_within(self.against.before)
            self.against.require_within(self.stages[-1] if self.stages else None)
        return self

    def side(self, stage: Stage, folder: str) -> Side:
        """One of its stages, as a comparison holds it."""
        return Side(
            **dict(stage),
            folder=folder,
            started=self.started,
            limit=self.limit,
            versions=self.versions,
            unfinished=self.status != "complete",
        )

    def as_comparison(self) -> "ComparisonRecord | None":
        """For a finished run with `--against`: what `compare` would make of the two runs."""
        if not self.against or self.status != "complete":
            return None
        after = self.side(self.stages[-1], "this run")
        return ComparisonRecord(
            **dict(self.against), after=after, gates=[], rules=self.audit["gate"]
        )

    @property
    def measured_something(self) -> bool:
        """Whether it finished, and did not leave out every item."""
        if self.status != "complete":
            return False
        last = self.stages[-1].measurements.values()
        return not last or any(measurement.items for measurement in last)

    @property
    def worth(self) -> int:
        """2 for a finished run, 1 for a finished trial, and otherwise 0.

        The results of an earlier run are deleted only for a run that is worth at least as much.
        """
        if not self.measured_something:
            return 0
        return 1 if self.limit else 2


class ComparisonRecord(Changes):
    format: int = FORMAT
    before: Side
    after: Side
    gates: list[GateResult]
    stopped_alone: str = added("")
    """For one of several candidates: why it would not pass if it were the only one."""
    rules: list[dict[str, Any]] | None = added()
    """The gates of the candidate's audit, as it states them."""
    verdict: VerdictRecord | None = added()
    reports: dict[str, str] | None = added()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.require_within(self.before)
        self.require_within(self.after)
        return self


class SeriesRecord(Record):
    """Several candidates against one baseline."""

    format: int = FORMAT
    candidates: list[ComparisonRecord] = Field(min_length=2)
    verdict: VerdictRecord | None = added()
    reports: dict[str, str] | None = added()


def address(measurement: str, statistic: str, category: str | None) -> str:
    """How gates and changes name a statistic."""
    return f"{measurement}.{statistic}" + (f"[{category}]" if category is not None else "")
