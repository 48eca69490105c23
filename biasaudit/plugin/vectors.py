"""The capabilities of models that turn words into vectors."""

import unicodedata
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biasaudit.plugin.capabilities import Model
from biasaudit.stats.statistics import Floats

VectorRows = NDArray[np.float32]
"""Rows of a vector matrix."""


def unit(vectors: NDArray[np.floating[Any]]) -> Floats:
    """Vectors scaled to length 1 along the last axis. Zero stays zero."""
    exact = np.asarray(vectors, dtype=np.float64)
    lengths = np.linalg.norm(exact, axis=-1, keepdims=True)
    scaled: Floats = exact / np.where(lengths > 0, lengths, 1)
    return scaled


@dataclass(frozen=True)
class Embedded:
    vector: Floats | None
    entry: str
    """What the model read, which may differ from the text in case or in how a phrase is joined."""
    problem: str = ""
    """Why there is no vector, to follow the text in a sentence: "has no vector"."""


class Embedding(Model):
    capability = "text embedding"

    pooling: str = ""
    """How a text's vector is made from its tokens', which two paired runs must agree on."""

    @abstractmethod
    def embed(self, texts: Sequence[str]) -> list[Embedded]: ...

    def vectors_of(self, texts: Iterable[str]) -> dict[str, Embedded]:
        """What `embed` gives, keyed by text."""
        distinct = list(dict.fromkeys(texts))
        return dict(zip(distinct, self.embed(distinct), strict=True))


class WordVectors(Embedding):
    capability = "word vectors"

    words: Sequence[str]
    """Distinct, in the file's order, which is usually commonest first."""
    matrix: VectorRows
    """One row a word. It may be memory-mapped, so read it in slices."""

    @property
    def original(self) -> "WordVectors":
        """These vectors as they were before any debiaser of this run."""
        return self

    @abstractmethod
    def transformed(
        self, change: Callable[[VectorRows, int], NDArray[np.floating[Any]]]
    ) -> "WordVectors":
        """New vectors, made block by block. `change` also gets the block's first row number."""

    @cached_property
    def index(self) -> Mapping[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    @cached_property
    def _composed_index(self) -> Mapping[str, int]:
        """The words that Unicode's NFC spells otherwise, by that spelling, as users' lists are."""
        composed: dict[str, int] = {}
        for row, word in enumerate(self.words):
            if not unicodedata.is_normalized("NFC", word):
                composed.setdefault(unicodedata.normalize("NFC", word), row)
        return composed

    def find(self, word: str) -> int | None:
        """The row of a word as written, or else in another letter case. Phrases join with _."""
        index = self.index
        if word in index:
            return index[word]
        for spelling in (word, word.lower(), word.capitalize(), word.title(), word.upper()):
            for joined in (spelling, spelling.replace(" ", "_")):
                if joined in index:
                    return index[joined]
                if not joined.isascii() and joined in self._composed_index:
                    return self._composed_index[joined]
        return None

    def embed(self, texts: Sequence[str]) -> list[Embedded]:
        """A phrase with no vector of its own is the mean of its words, if all have one."""
        return [self._embed(text) for text in texts]

    def _embed(self, text: str) -> Embedded:
        whole = self.find(text)
        parts = [whole] if whole is not None else [self.find(part) for part in text.split()]
        rows = [row for row in parts if row is not None]
        if not rows or len(rows) < len(parts):
            return Embedded(None, text, "has no vector")
        vector = self.matrix[rows].mean(axis=0, dtype=np.float64)
        entry = " + ".join(self.words[row] for row in rows)
        return (
            Embedded(vector, entry) if vector.any() else Embedded(None, entry, "has a zero vector")
        )
