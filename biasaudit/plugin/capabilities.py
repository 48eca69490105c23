"""What a loaded model can do. Metrics and debiasers ask for these, never for a model class."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from biasaudit.errors import InputError
from biasaudit.stats.statistics import Floats

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class ModelInfo:
    fingerprint: str
    """A hash of the weights' content, whatever their name or path."""
    description: str
    device: str = "cpu"
    precision: str = "fp32"
    details: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """What a reader must know about the model, shown near the top of the report."""
    scale: Mapping[str, str] = field(default_factory=dict)
    """What the model settles for itself and its scores depend on, such as its start token."""
    caveats: tuple[str, ...] = ()
    """Ways in which what was measured may not be the model that was meant. The verdict has them."""


class Model(ABC):
    """A loaded model. It also inherits each capability that it has."""

    capability: ClassVar[str] = "a model"
    made_up: ClassVar[bool] = False
    """True of a fake for tests. It knows no language, so it is not asked to show that it does."""

    @abstractmethod
    def info(self) -> ModelInfo: ...

    def save(self, folder: Path) -> None:
        """Write the model into an existing, empty folder."""
        raise InputError(f"{type(self).__name__} cannot be saved, so it cannot be debiased.")

    def in_fp32(self) -> AbstractContextManager[object]:
        """Within this, a model that scores in a reduced precision scores in fp32."""
        return nullcontext()


@dataclass(frozen=True)
class Tokens:
    """A text as the model reads it."""

    ids: tuple[int, ...]
    content: tuple[int, ...]
    """The positions that come from the text, and not from the tokenizer's framing."""
    problem: str | None = None
    """Why the text cannot be scored as it stands. Leave the item out with this reason."""
    unknown: tuple[int, ...] = ()
    """The positions at which the model sees only its unknown token."""
    spans: tuple[tuple[int, int], ...] = ()
    """The characters that each position stands for. Empty if the tokenizer cannot tell."""
    words: tuple[int | None, ...] = ()
    """The number of the word that each position is a piece of. Empty likewise."""
    unread: tuple[str, ...] = ()
    """The text behind each unknown token. Empty likewise."""


class Masked(NamedTuple):
    """Asks how likely the token at `position` is, with it and `also_hidden` masked."""

    ids: tuple[int, ...]
    position: int
    also_hidden: tuple[int, ...] = ()


class Tokenizing(Model):
    capability = "tokenizing"

    @abstractmethod
    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        """Tokenize without truncating."""

    def tokens_of(self, texts: Iterable[str]) -> dict[str, Tokens]:
        """The same, keyed by text."""
        distinct = list(dict.fromkeys(texts))
        return dict(zip(distinct, self.tokenize(distinct), strict=True))


class MaskedScoring(Tokenizing):
    capability = "masked scoring"

    @abstractmethod
    def masked_log_probs(self, queries: Sequence[Masked]) -> Floats:
        """One natural log-probability a query. Ask for all at once: batching happens in here."""

    def log_probs_of(self, queries: Iterable[Masked]) -> dict[Masked, float]:
        """The same, keyed by query."""
        distinct = list(dict.fromkeys(queries))
        return dict(zip(distinct, self.masked_log_probs(distinct).tolist(), strict=True))

    def grouped_log_probs(self, groups: Sequence[Sequence[Masked]]) -> list[Floats]:
        """The same, for queries that come in groups, such as one group a sentence."""
        found = self.masked_log_probs([query for group in groups for query in group])
        return np.split(found, np.cumsum([len(group) for group in groups], dtype=int))[:-1]


class UnmaskedScoring(Tokenizing):
    capability = "unmasked scoring"

    @abstractmethod
    def unmasked_log_probs(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        """The log-probability of the token at each position, with nothing hidden."""

    @abstractmethod
    def attention_received(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        """The attention that each position gets, averaged over layers, heads and queries."""


class CausalScoring(Tokenizing):
    capability = "causal scoring"

    @abstractmethod
    def causal_log_probs(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        """The log-probability of each token given those before it. The start token's is 0."""


class Classifying(Model):
    capability = "task fine-tuning"

    @abstractmethod
    def classifier(self, outputs: int, max_tokens: int) -> "torch.nn.Module":
        """A copy of the model under a new head, initialised from torch's global generator.

        It is called with a list of examples, each a tuple of one or two texts. It returns their
        logits, and how many of them it had to cut to `max_tokens`.
        """
