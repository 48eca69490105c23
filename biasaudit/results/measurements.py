"""What a record holds of one measurement."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, model_validator

from biasaudit.plugin.charts import Chart
from biasaudit.plugin.measured import GroupValue

MOST_TIES = 0.8
"""A model that ties on a larger share of the items than this is not competent."""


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
    plain_name: str = added("")
    restates: str | None = added()
    total: bool = added(False)
    """It is a sum, so a limit on the whole says nothing of a category."""


class Sampled(Record):
    """Says that a run which stopped early scored only some of the items of a part."""

    of: int = Field(ge=1)
    """How many items a full run has there."""
    confidence: float | None = Field(gt=0, lt=1)
    """The level of its intervals. None where too few items were scored to give any."""


class Breakdown(Record):
    items: NonNegativeInt
    left_out: NonNegativeInt
    statistics: dict[str, Estimate]
    clusters: int | None = added()
    texts: tuple[int, int] | None = added()
    """Where a text has many items: the texts that were scored, and all of them."""
    sampled: Sampled | None = added()

    @property
    def is_scouted(self) -> bool:
        """Whether so few of its items were taken that nothing may be concluded from them."""
        return self.sampled is not None and self.sampled.confidence is None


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
    rank_meaning: str = added("")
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
    sparse: list[str] = added([])
    """The values that a scored row may lack."""
    by_group: list[GroupValue] = added([])
    rows_sha256: str | None = added()
    text_withheld: bool = added(False)
    """True only of the copy from which a report is drawn for sharing."""

    @model_validator(mode="after")
    def _every_statistic_is_declared(self) -> Self:
        parts = [part for _, part in self.parts()]
        if not self.declared or any(p.statistics.keys() != self.declared.keys() for p in parts):
            raise ValueError("its statistics are not those that it declares")
        if self.values and self.rank_by and self.rank_by not in self.values:
            raise ValueError("it is ranked by a column that it lacks")
        return self

    def parts(self) -> list[tuple[str | None, Breakdown]]:
        """The whole, under None, and then each category."""
        return [(None, self), *self.categories.items()]

    def part(self, category: str | None) -> Breakdown | None:
        return self if category is None else self.categories.get(category)

    def label(self, name: str) -> str:
        """A name for its scores that says which variant they are."""
        return f"{name} ({self.variant})" if self.variant else name
