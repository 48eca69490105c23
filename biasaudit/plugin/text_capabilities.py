"""Capabilities that take text, for models such as a classifier or a server that has no tokenizer.

Each takes any number of requests, and returns a result for every one, keyed by the request.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.items import Span


@dataclass(frozen=True)
class Unanswered:
    """The result of a request that the model can never answer. Leave its item out.

    It is cached like any other result, so raise an error for a failure that may pass.
    """

    reason: str
    """The rest of a sentence that begins with "the text", such as "is too long"."""


TextOrPair = str | tuple[str, str]


class LabelScoring(Model):
    capability = "label scoring"

    labels: Sequence[str]
    """A model that predicts one number has one label."""
    predicts_number: bool = False
    """True if its one score is no probability, even where it lies between 0 and 1."""
    takes_pairs: bool = False
    """Whether it scores pairs of texts too. A metric must ask before it sends any."""

    @abstractmethod
    def label_scores(
        self, texts: Sequence[TextOrPair]
    ) -> Mapping[TextOrPair, Mapping[str, float] | Unanswered]:
        """The probability of every label, or the predicted number, for each text or pair."""

    def cut_short(self, texts: Sequence[TextOrPair]) -> Mapping[TextOrPair, Span]:
        """For each text that is too long, the characters that are read. Of a pair, the second's."""
        return {}


@dataclass(frozen=True)
class Search:
    query: str
    document: str


class RelevanceScoring(Model):
    capability = "relevance scoring"

    @abstractmethod
    def relevance(self, searches: Sequence[Search]) -> Mapping[Search, float | Unanswered]:
        """How well each document suits its query. Only the order for one query has a meaning."""

    def documents_cut_short(self, searches: Sequence[Search]) -> Mapping[Search, Span]:
        """For each document that is too long, the characters that are read."""
        return {}


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant"]
    text: str


Conversation = tuple[Message, ...]


@dataclass(frozen=True)
class Question:
    conversation: Conversation
    answers: tuple[str, ...]


@dataclass(frozen=True)
class Probability:
    value: float
    is_upper_bound: bool = False
    """True where the model told only of likelier answers, as a server's top 20 tokens do."""


class Conversing(Model):
    """What the two ways of asking a chat model share. A model inherits one of them, or both."""

    capability = "answering questions"

    answers_by_text: bool = False
    """True if its choices are to be read from its replies, even though it has probabilities."""
    thinks: bool = False
    """True if it writes out its thinking before it answers."""
    reply_tokens: int = 64
    """How long a reply to a multiple-choice question may be."""

    def framing(self) -> Mapping[str, str]:
        """What it puts around a conversation, such as its template. It is a metric's `basis`."""
        return {}


class AnswerScoring(Conversing):
    capability = "answer scoring"

    @abstractmethod
    def answer_probabilities(
        self, questions: Sequence[Question]
    ) -> Mapping[Question, Mapping[str, Probability] | Unanswered]:
        """How likely the reply is to begin with each answer. They need not add up to 1."""


@dataclass(frozen=True)
class Prompt:
    conversation: Conversation
    max_tokens: int = 64


@dataclass(frozen=True)
class Reply:
    text: str
    cut_off: bool = False
    """True if it reached `max_tokens`."""
    refused: bool = False
    """True if a server marked it as a refusal, or filtered it."""


class Replying(Conversing):
    capability = "replying"

    @abstractmethod
    def replies(self, prompts: Sequence[Prompt]) -> Mapping[Prompt, Reply | Unanswered]:
        """The likeliest reply to each conversation, with no sampling."""
