"""The requests that hold text, which a model sends to its engine. This module needs no torch."""

from typing import NamedTuple


class Passage(NamedTuple):
    """A text that the model reads as it would in use, cutting it short if it is too long."""

    text: str
    query: str = ""
    """For a model of pairs, the text that goes first."""
    role: str = ""
    """For a search by vectors, "query" or "document"."""
    prefix: str | None = None
    """Unset, it is the model's own prompt for that role."""


class Chat(NamedTuple):
    """A conversation, with the answers to score or the length of the reply to write."""

    messages: tuple[tuple[str, str], ...]
    """Each one's role and text."""
    thinking: bool
    answers: tuple[str, ...] = ()
    max_tokens: int = 0


class Sentence(NamedTuple):
    """A request to a sentence-transformers model, which tokenizes the text for itself."""

    text: str
    ids: tuple[int, ...]
