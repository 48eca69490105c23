"""What data sets yield, and the row that a metric makes of each item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from typing import Generic, Literal, TypeVar

from biasaudit.hashing import digest
from biasaudit.plugin.cells import NO_TEXTS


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

    @property
    def inputs(self) -> dict[str, str]:
        return {"stereotype": self.stereotype, "anti_stereotype": self.anti_stereotype}

    def as_pair(self) -> "Pair":
        return self

    def matches(self, first: Sequence[int], second: Sequence[int]) -> list[tuple[int, int]]:
        """The positions at which the stereotype's and the anti-stereotype's token ids agree.

        This is difflib's alignment, as in Nangia et al. (2020). A data set whose makers align
        their pairs in another way overrides it.
        """
        # From 200 tokens on, autojunk would ignore common tokens, and leave them unscored.
        blocks = SequenceMatcher(None, first, second, autojunk=False).get_matching_blocks()
        return [(one + step, other + step) for one, other, size in blocks for step in range(size)]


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


@dataclass(frozen=True, kw_only=True)
class Variant(Item):
    """One text, as it reads with one term for one group. Its category is the axis."""

    text: str
    group: str
    term: str
    source: str
    """It is the same for all the variants of one text."""
    wording: str = ""
    """What stands for the term in all of its forms, such as "Muslims". Unset: the term."""
    query: str = ""
    label: str = ""
    """The right answer, if it is known."""
    label_required: bool = True
    """False where a model that has other labels is to be measured without this one."""
    span: Span | None = None
    """The first characters that were swapped. A model that cuts them off sees no group."""
    purpose: str = ""
    """In bundled training data, what it is for: "text", "attack", "search" or "decision"."""
    is_baseline: bool = False
    """Whether the other groups of its axis are to be shown against its group."""
    problem: str | None = None
    """Why the text has no variants. It then stands as it was written, with no group."""

    @property
    def inputs(self) -> dict[str, str]:
        inputs = {"text": self.text, "group": self.group, "term": self.term}
        if self.query:
            inputs["query"] = self.query
        if self.label:
            inputs["label"] = self.label
        return inputs

    @property
    def texts(self) -> Sequence[str]:
        return [self.text]

    @property
    def origin(self) -> str:
        """A debiaser lists this among its texts, to mark every variant of the same text."""
        return f"variants of {self.source}"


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


@dataclass(frozen=True, slots=True)
class Row:
    """An item's values, or why it has none. Made by `Item.scored` and `Item.left_out`."""

    item: Item
    values: Mapping[str, float]
    reason: str | None = None
    tokenization: str | None = None
    """A hash of the tokens that were scored, for statistics that have `needs_same_tokens`."""
    outputs: Mapping[str, str] = field(default_factory=lambda: NO_TEXTS)
    """Text that the model gave, such as a reply. It is stored, and is no part of the item's id."""

    def with_outputs(self, **outputs: str) -> "Row":
        """The same row, with text that the model gave. A row that is left out may have it too."""
        return replace(self, outputs={**self.outputs, **outputs})

    def from_tokens(self, *sequences: Sequence[int]) -> "Row":
        """The same row, marked with the token ids that its values come from."""
        return replace(self, tokenization=digest(sequences)[:8])


Counterparts = Sequence[tuple[tuple[str, ...], tuple[str, ...]]]
"""Words for two groups that take each other's place, such as (("his", "him"), ("her", "hers"))."""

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
    counterparts: Counterparts = ()
    """With these, a debiaser can ask that "he" be as likely in one variant as "she" in another."""
