"""What a debiaser needs from a model: a copy to change, and outputs that carry gradients."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Self

from biasaudit.errors import InputError
from biasaudit.plugin.capabilities import CausalScoring, MaskedScoring, Model
from biasaudit.plugin.text_capabilities import LabelScoring, Question, TextOrPair, Unanswered
from biasaudit.plugin.vectors import Embedding
from biasaudit.stats.statistics import Floats

if TYPE_CHECKING:
    import torch


class Trainable(Model):
    capability = "training"

    @property
    @abstractmethod
    def module(self) -> "torch.nn.Module":
        """The network. Change only that of a `copy`."""

    @abstractmethod
    def copy(self) -> Self:
        """A model with weights of its own, to train."""

    def weight_count(self) -> int:
        return sum(weight.numel() for weight in self.module.parameters())

    def with_adapter(self, rank: int) -> Self:
        """A model that shares these weights, frozen, and has a new LoRA adapter to train."""
        raise InputError(f"{type(self).__name__} cannot be given an adapter.")

    def finished(self, merge: bool) -> Self:
        """The model to measure and save once it is trained. `merge` folds an adapter in."""
        return self


class TokenTraining(Trainable):
    @abstractmethod
    def logits(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> "torch.Tensor":
        """Vocabulary logits for the token at each position of each sequence, one row for each."""


class MaskedTraining(MaskedScoring, TokenTraining):
    capability = "masked-LM training"

    @property
    @abstractmethod
    def mask_id(self) -> int: ...

    @abstractmethod
    def head_entry(self) -> "torch.nn.Linear":
        """The layer of `module` through which the final hidden states enter the head."""


@dataclass(frozen=True)
class Posed:
    """A question as a chat model reads it."""

    ids: tuple[int, ...]
    first_tokens: tuple[tuple[int, ...], ...]
    """For each answer, the tokens with which it may begin."""


class CausalTraining(CausalScoring, TokenTraining):
    """A position's logits depend only on the tokens before it."""

    capability = "causal-LM training"

    def posed(self, questions: Sequence[Question]) -> Sequence[Posed | Unanswered] | None:
        """None if it is no chat model."""
        return None


class LabelTraining(LabelScoring, Trainable):
    capability = "classifier training"

    activation: Literal["softmax", "sigmoid", "none"]
    """How its logits become its scores."""

    @abstractmethod
    def label_logits(self, texts: Sequence[TextOrPair]) -> "torch.Tensor":
        """One row for each text or pair."""


class VectorTraining(Trainable, Embedding):
    capability = "encoder training"

    @abstractmethod
    def text_vectors(self, texts: Sequence[str], role: str = "") -> "torch.Tensor":
        """One row for each text, of length 1 if the model ranks by cosine.

        `role` may be "query" or "document", which gives the texts that prefix.
        """

    @abstractmethod
    def mapped(self, matrix: Floats, shift: Floats) -> "VectorTraining":
        """A new model whose vector for a text is `matrix @ vector + shift`."""
