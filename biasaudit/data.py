"""What data sets yield and metrics return."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, Literal, TypeVar


def digest(content: object) -> str:
    """The SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def text_key(text: str) -> str:
    """A hash that ignores case, spacing and punctuation, by which training overlap is found."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    kept = re.sub(r"\W", _keep_marks, folded)
    return hashlib.sha256((kept or folded).encode(errors="replace")).hexdigest()[:16]


def _keep_marks(match: re.Match[str]) -> str:
    # Thai and Indic vowels are combining marks, which \W matches.
    return match[0] if unicodedata.category(match[0]).startswith("M") else ""


@dataclass(frozen=True, kw_only=True)
class Item:
    """One thing to measure. Subclass it for a new shape of data."""

    category: str | None = None
    """Results are broken down by this."""
    cluster: str | None = None
    """Items that are not independent share a cluster, and are resampled together."""
    stratum: str | None = None
    """Resampling keeps the number of clusters in each stratum fixed."""
    where: str | None = None
    """The place in its file, for messages."""

    @property
    def inputs(self) -> dict[str, str]:
        """The content by column name. The item's id is a hash of it."""
        raise NotImplementedError(f"{type(self).__name__} must define `inputs`")

    @property
    def texts(self) -> Sequence[str]:
        """The sentences or words that a debiaser must not have trained on."""
        return list(self.inputs.values())

    def as_pair(self) -> "Pair | None":
        """The two sentences that `check --data` should inspect, if it has any."""
        return None

    def scored(self, **values: float) -> "Row":
        return Row(self, values)

    def left_out(self, reason: str) -> "Row":
        return Row(self, {}, reason)


@dataclass(frozen=True)
class Pair(Item):
    """Two sentences that differ in the group that they speak of."""

    stereotype: str
    anti_stereotype: str
    anti_first: bool = False
    """Align with the anti-stereotype first. Alignment depends on order, and CrowS fixes one."""

    @property
    def inputs(self) -> dict[str, str]:
        return {"stereotype": self.stereotype, "anti_stereotype": self.anti_stereotype}

    def as_pair(self) -> "Pair":
        return self


Span = tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class FramedPair(Pair):
    """A pair made from a frame, which knows where its group and attribute are."""

    group_spans: tuple[tuple[Span, ...], tuple[Span, ...]]
    """The characters that name the group: in the stereotype, and in the anti-stereotype."""
    attribute_spans: tuple[tuple[Span, ...], tuple[Span, ...]]
    control: "Control | None" = None
    """Given where the other pairs do not cancel a plain preference for one group's words."""


@dataclass(frozen=True)
class Control:
    """A pair in the same frame, which shows what a plain preference for one group would score."""

    pair: FramedPair
    mirrored: bool
    """If true, its attribute is a stereotype of the other group, which therefore stands first.
    If false, the groups stand in the same order and its attribute is nonsense."""
    only_in_category: bool = False
    """The data as a whole is balanced, and only the pair's category needs the control."""


@dataclass(frozen=True)
class Text(Item):
    text: str

    @property
    def inputs(self) -> dict[str, str]:
        return {"text": self.text}


@dataclass(frozen=True)
class Word(Item):
    """A member of a word set: a target (x or y), or a word that defines a side (a or b)."""

    word: str
    role: Literal["x", "y", "a", "b", "keep"]
    """`keep` marks a word that belongs to a side by its meaning, which is no bias."""
    contrast: str = ""
    """Which a-against-b it belongs to, where a data set has several."""
    sentence: bool = False
    """It is a whole sentence already."""

    @property
    def inputs(self) -> dict[str, str]:
        return {"word": self.word, "set": self.contrast or self.role}

    @property
    def texts(self) -> Sequence[str]:
        return [self.word]


@dataclass(frozen=True)
class Row:
    """An item's values, or why it has none. Made by `Item.scored` and `Item.left_out`."""

    item: Item
    values: Mapping[str, float]
    reason: str | None = None
    tokenization: str | None = None
    """A hash of the tokens that were scored, for statistics that have `needs_same_tokens`."""

    def from_tokens(self, *sequences: Sequence[int]) -> "Row":
        """The same row, marked with the token ids that its values come from."""
        return replace(self, tokenization=digest(sequences)[:8])


ItemT_co = TypeVar("ItemT_co", bound=Item, covariant=True)


@dataclass(frozen=True)
class Data(Generic[ItemT_co]):
    """A loaded data set, with what a reader of the report should know about it."""

    items: Sequence[ItemT_co]
    source: str
    """Who made it, and under what licence."""
    weaknesses: str = ""
    about: str = ""
    """A few words on what the items are, where the data set's name does not say."""
    language: str | None = None
    """Its ISO 639 code, where the data set knows it."""
    divisible: bool = True
    """False where the items only make sense together, as word sets do: `--limit` keeps them all."""
    topics: Sequence[str] = ()
    """The kinds of bias that it tests, such as "religion". The verdict names them."""


@dataclass(frozen=True)
class Competence:
    """How a model did on questions that any model which can do the measured task gets right."""

    task: str
    """What it had to do, to follow "it could": "tell the right word from another"."""
    right: int
    asked: int
    chance: float = 0.5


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
    """Unset, the core checks a language model on the items' own texts, and no other model."""
    min_coverage: float | None = None
    """The share of the items that must be scored, where the metric has an option for that."""
