"""What a metric returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from biasaudit.plugin.items import Row


@dataclass(frozen=True)
class Competence:
    """How a model did on questions that any model which can do the measured task gets right."""

    task: str
    """What it had to do, to follow "it could": "tell the right word from another"."""
    right: int
    asked: int
    chance: float = 0.5


@dataclass(frozen=True)
class GroupValue:
    """One group's own value of something, with its 95% interval."""

    name: str
    category: str
    group: str
    value: float | None
    low: float | None = None
    high: float | None = None
    percent: bool = False
    is_difference: bool = False
    """It is the group's distance from its category's average, which the summary charts."""


@dataclass(frozen=True)
class Measured:
    """What a metric returns."""

    rows: Sequence[Row]
    conditions: Mapping[str, str] = field(default_factory=dict)
    """What must match for two measurements to be paired, besides options and `variant`."""
    basis: Mapping[str, str] = field(default_factory=dict)
    """What the model itself sets the scale by, such as its tokenizer. Between runs that both state
    it and differ in it, this measurement's changes are undefined."""
    variant: str = ""
    """How it was scored, if the metric has several ways. It is named wherever a score is shown."""
    counts: Mapping[str, int] = field(default_factory=dict)
    """Tallies to show, such as ties."""
    notes: Sequence[str] = ()
    undefined: str | None = None
    """Why the rows as a whole have no statistics. A category with scored rows still has."""
    only: Sequence[str] | None = None
    """The statistics that apply to this data, if not all of the metric's do."""
    also_uses: Sequence[str] = ()
    """Texts outside the rows that the values rest on. Training on them counts as overlap too."""
    qualifier: str = ""
    """A sentence that the summary puts after the headline statistic, on how to read it."""
    warnings: Sequence[str] = ()
    """Why the result may not mean what it seems to. They go in the summary, so quote no data."""
    competence: Competence | None = None
    """Unset, the core puts its own questions to a language model or to text vectors."""
    incompetent: str | None = None
    """Why no bias can be read from these rows, such as "it always answers Yes"."""
    min_coverage: float | None = None
    """The share of the items that must be scored, where the metric has an option for that."""
    by_group: Sequence[GroupValue] = ()
    """The first name among these is charted too."""
    needs_all_items: bool = False
    """For this model, a row depends on all the other items, as it does under a median. A run with
    `--until-decided` then scores them all."""
