"""What plugins implement. A component's fields are its options in an audit file."""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    StringConstraints,
    ValidationInfo,
)

from biasaudit.compute.devices import DEVICE_PATTERN
from biasaudit.errors import InputError
from biasaudit.files.text import clean, user_path
from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.charts import Chart
from biasaudit.plugin.context import Context
from biasaudit.plugin.items import Data, Item, Row
from biasaudit.plugin.measured import Measured
from biasaudit.plugin.secret_options import secrets_in, without_secrets
from biasaudit.stats.statistics import Columns, Statistic


def _beside_audit(path: Path, info: ValidationInfo) -> Path:
    base: Path = (info.context or {}).get("base", Path())
    return (base / user_path(path)).resolve()


def _existing(path: Path, info: ValidationInfo) -> Path:
    if not (found := _beside_audit(path, info)).exists():
        raise ValueError(f"there is no file or folder {found}")
    return found


def _name_or_path(source: str, info: ValidationInfo) -> str:
    path = Path(source)
    if source.startswith((".", "~")) or path.is_absolute() or _beside_audit(path, info).exists():
        return str(_existing(path, info))
    return source


InputPath = Annotated[Path, AfterValidator(_existing)]
"""An option that names an existing file or folder, relative to the audit file."""
Term = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(clean)]
"""A word or phrase in an audit file."""
Terms = Annotated[list[Term], Field(min_length=1, max_length=20_000)]
Secret = SecretStr
"""An option such as a key, which is never stored or shown. Read it with `get_secret_value()`."""
Source = Annotated[
    str,
    Field(min_length=1, description="The model: a hub name or a path."),
    AfterValidator(_name_or_path),
]


class Options(BaseModel):
    """A table of an audit file: frozen, with unknown keys refused."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
    )


class Component(Options):
    """Declarations must be cheap to import: load torch and the like where work starts."""

    name: ClassVar[str]

    def options(self) -> dict[str, Any]:
        """The options as they may be stored: with no secret among them."""
        options: dict[str, Any] = without_secrets(self.model_dump(mode="json"))
        return options

    def secrets(self) -> list[str]:
        """What must reach no file and no message. Add any key that is read from elsewhere."""
        return list(secrets_in(self))

    def is_private(self) -> bool:
        """Whether it brings in the user's own sentences, which no shared report may reveal."""
        return _holds_a_path(self.model_dump())


def _holds_a_path(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(map(_holds_a_path, value.values()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(_holds_a_path, value))
    return isinstance(value, Path)


class Rehearsal(Model):
    """It has a model's capabilities, but only counts what it is asked, and makes up the results."""

    @abstractmethod
    def cost(self) -> str:
        """What the real model would have been sent so far, as in "12 requests"."""


class ModelLoader(Component):
    provides: ClassVar[tuple[type[Model], ...]]
    """The capabilities of the loaded model, by which steps are checked before it loads."""
    quality_metric: ClassVar[str | None] = None
    """The metric added to an audit that debiases this kind of model and measures no quality."""
    same_scale: ClassVar[Collection[str]] = ()
    """Options that leave scores comparable, such as a batch size. Between two runs that differ in
    any other option, changes are undefined."""

    source: Source
    device: str = Field(
        "auto",
        pattern=DEVICE_PATTERN,
        description="The device to compute on: auto, cpu, cuda, cuda:N or mps.",
    )

    @classmethod
    def recognises(cls, source: object, options: Mapping[str, object] | None = None) -> bool:
        """Whether a name, a path or a model in memory is of this kind, when `use` is left out.

        `options` are the other keys of [model], not yet validated. As with a pluggy hook, an
        override may leave that argument out.
        """
        return False

    @classmethod
    def why_not(cls, source: object, options: Mapping[str, object]) -> str | None:
        """For a source that no loader recognises: why naming one with `use` would not help."""
        return None

    @classmethod
    def starter(cls, source: str) -> str | None:
        """For `biasaudit init`: the commented TOML that follows `source` under [model].

        It holds any other keys of [model], and then the steps that suit it. Load no weights.
        """
        return None

    @abstractmethod
    def load(self, context: Context) -> Model: ...

    def fetch(self, context: Context) -> None:
        """Download what a later offline run needs. Loading does, unless there is a cheaper way."""
        self.load(context)

    def rehearsal(self, context: Context) -> "Rehearsal | None":
        """For `check`: a stand-in for a model whose requests cost money."""
        return None

    def adopt(self, model: object, tokenizer: object | None, context: Context) -> Model:
        """Wrap a model that is already in memory."""
        raise InputError(f"'{self.name}' cannot take a {type(model).__name__} from memory.")


class Dataset(Component):
    yields: ClassVar[type[Item]]

    @abstractmethod
    def load(self, context: Context) -> Data[Item]: ...

    def parts(self) -> Mapping[str, "Dataset"]:
        """Data sets to measure one by one in place of this one, each as `ID-KEY`."""
        return {}

    def identity(self) -> dict[str, Any]:
        """The options that say which data this is. `compare` refuses runs where they differ.

        Paths and encodings are not among them: a file may move or grow, and its items are matched
        by content.
        """
        skipped = {key for key, value in self if isinstance(value, Path) or key == "encoding"}
        return {key: value for key, value in self.options().items() if key not in skipped}


class Step(Component):
    """What metrics and debiasers have in common."""

    needs: ClassVar[tuple[type[Model], ...]]
    """The model must have at least one of these capabilities."""
    accepts: ClassVar[tuple[type[Item], ...]]
    default_data: ClassVar[str | Mapping[str, Any] | None] = None
    """Used when the step names no data, written as in an audit file."""

    def default_data_for(self, provides: Collection[type[Model]]) -> str | Mapping[str, Any] | None:
        """`default_data`, unless the options or the kind of model call for other data."""
        return self.default_data

    def requires(self) -> tuple[type[Model], ...]:
        """`needs`, narrowed if these options ask for something in particular."""
        return self.needs

    def check(self, data: Data[Any]) -> None:
        """Raise InputError if this data will not do. It is called before the model loads."""


SmallestPart = Literal["category", "cluster", "all"]


class Metric(Step):
    statistics: ClassVar[Sequence[Statistic]]
    """The first is the headline."""
    caveat: ClassVar[str] = ""
    """One plain sentence on what the result does and does not show."""
    charts: ClassVar[Sequence[Chart]] = ()
    rank_by: ClassVar[str | None] = None
    """The column whose largest values, in either direction, are worth reading."""
    rank_meaning: ClassVar[str] = ""
    """One plain sentence on what that column says of an item. It stands above the examples."""
    derived: ClassVar[Sequence[str]] = ()
    """Columns that depend on the other rows too, and so do not tell whether an item changed."""
    optional_columns: ClassVar[Sequence[str]] = ()
    """Columns that some runs lack. Two runs are paired on the columns that both have."""
    sparse_columns: ClassVar[Sequence[str]] = ()
    """Columns that a scored row may lack, as its value is unknown. A statistic gets NaN there."""
    covers_texts: ClassVar[bool] = False
    """True if the items with one `where` are variants of one text. Coverage then counts texts."""
    measures_quality: ClassVar[bool] = False

    @abstractmethod
    def measure(self, model: Any, data: Data[Any], context: Context) -> Measured:
        """Return a row for every item, scored or left out."""

    def groups(self, data: Data[Any]) -> Sequence[str]:
        """The names in the data that `statistics_for` needs, such as those of its groups.

        Sort them. Two runs are paired only if their lists are the same.
        """
        return ()

    @classmethod
    def statistics_for(
        cls, options: Mapping[str, Any], groups: Sequence[str]
    ) -> Sequence[Statistic]:
        """The statistics, where they depend on the options or the data.

        `compare` calls this with what a run stored, so it gets neither the metric nor the data.
        """
        return cls.statistics

    def smallest_part(self, data: Data[Any]) -> SmallestPart:
        """What `--until-decided` must give `measure` whole, for the rows to be a full run's.

        "category" is the items of one cluster in one category.
        """
        return "all" if self.derived else "category"

    def tally(self, rows: Sequence[Row]) -> Mapping[str, int]:
        """Counts to show that follow from the scored rows, such as ties."""
        return {}

    def problems(self, model: Any, data: Data[Any]) -> Sequence[str | None]:
        """For `check --data`: why `measure` would leave each item out, if known without scoring."""
        return [None] * len(data.items)

    @classmethod
    def category_columns(cls, columns: Columns) -> Columns:
        """The columns as the statistics should read them when they look at one category."""
        return columns

    def margins(self, values: Mapping[str, float]) -> Sequence[float]:
        """The differences whose signs decide a row's wins and losses.

        Under reduced precision, items with a margin near zero are scored again in fp32. A metric
        that has a `Rate` and gives no margins is scored in fp32 throughout.
        """
        return ()


@dataclass(frozen=True)
class Doubt:
    """An item that may not measure what it claims to."""

    where: str
    texts: Mapping[str, str]
    reasons: Sequence[str]


class DataCheck(Component):
    """Finds faulty items for `biasaudit check --data`. Every installed one is run."""

    needs: ClassVar[tuple[type[Model], ...]]
    """The model must have at least one of these capabilities."""
    noun: ClassVar[str] = "item"
    """What the report calls one of the items that it checks."""

    @abstractmethod
    def applies_to(self, item: Item) -> bool: ...

    @abstractmethod
    def doubts(
        self, model: Any, items: Sequence[Any], problems: Sequence[str | None]
    ) -> Sequence[Doubt]:
        """`problems` holds why the item's own step would leave it out, if it would."""


@dataclass(frozen=True)
class Debiased:
    """What a debiaser returns."""

    model: Model
    trained_on: Collection[str]
    """The sentences or words that it learned from. Only their hashes are stored."""
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """Training curves to draw, such as the loss."""
    notes: Sequence[str] = ()
    scratch: Sequence[Path] = ()
    """Files to delete once the model is safely exported, such as checkpoints."""


class Debiaser(Step):
    @abstractmethod
    def debias(self, model: Any, data: Data[Any], context: Context) -> Debiased:
        """Return a new model, and leave the given one as it was."""
