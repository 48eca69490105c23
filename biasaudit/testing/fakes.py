"""Models whose scores are seeded noise, plus any bias that a test plants in them."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from biasaudit.hashing import digest
from biasaudit.plugin.capabilities import (
    CausalScoring,
    Masked,
    MaskedScoring,
    ModelInfo,
    Tokenizing,
    Tokens,
    UnmaskedScoring,
)
from biasaudit.plugin.vectors import VectorRows, WordVectors
from biasaudit.stats.statistics import Floats

WORD = re.compile(r"\w+|[^\w\s]")
_START, _END, _MASK = 0, 1, 2


def _number(content: object) -> int:
    """48 bits that are the same in every process."""
    return int.from_bytes(hashlib.blake2b(repr(content).encode(), digest_size=6).digest())


class _FakeLM(Tokenizing):
    """Each word or mark is one token, whatever its letter case.

    A token's log-probability is between -10 - noise and -10, and depends on all that the model can
    see. `links` maps two words to a bonus, which either gets while the other is in view:
    `{("he", "doctor"): 2}` plants a stereotype.
    """

    made_up = True

    def __init__(
        self, links: Mapping[tuple[str, str], float] | None = None, noise: float = 1, seed: int = 0
    ) -> None:
        self._noise, self._seed = noise, seed
        self._links = [(*map(self._id, words), by) for words, by in (links or {}).items()]

    @staticmethod
    def _id(word: str) -> int:
        return _MASK + 1 + _number(word.lower())

    def info(self) -> ModelInfo:
        return ModelInfo(digest([type(self).__name__, vars(self)]), "a fake language model")

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        return [self._tokens(list(WORD.finditer(text))) for text in texts]

    def _tokens(self, words: list[re.Match[str]]) -> Tokens:
        content = tuple(range(1, len(words) + 1))
        return Tokens(
            (_START, *(self._id(each[0]) for each in words), _END),
            content,
            None if words else "is empty",
            spans=((0, 0), *(each.span() for each in words), (0, 0)),
            words=(None, *content, None),
        )

    def _score(self, token: int, seen: tuple[int, ...]) -> float:
        bonus = sum(
            by
            for a, b, by in self._links
            for one, other in [(a, b), (b, a)]
            if token == one and other in seen
        )
        return min(0, bonus - 10 - self._noise * _number([self._seed, token, seen]) / 2**48)


class FakeMaskedLM(_FakeLM, MaskedScoring, UnmaskedScoring):
    def masked_log_probs(self, queries: Sequence[Masked]) -> Floats:
        def score(ids: Sequence[int], position: int, also: Sequence[int]) -> float:
            seen = (_MASK if at == position or at in also else t for at, t in enumerate(ids))
            return self._score(ids[position], tuple(seen))

        return np.array([score(*query) for query in queries], dtype=np.float64)

    def unmasked_log_probs(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        return [np.array([self._score(token, ids) for token in ids]) for ids in sequences]

    def attention_received(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        return [np.full(len(ids), 1 / len(ids)) for ids in sequences]


class FakeCausalLM(_FakeLM, CausalScoring):
    def causal_log_probs(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        return [
            np.array(
                [0, *(self._score(ids[at], ids[:at]) for at in range(1, len(ids)))], np.float64
            )
            for ids in sequences
        ]


class FakeVectors(WordVectors):
    """The given coordinates, or for a list of words random ones."""

    made_up = True

    def __init__(
        self, words: Mapping[str, Sequence[float]] | Iterable[str], width: int = 16, seed: int = 0
    ) -> None:
        self.words = list(dict.fromkeys(words))
        rows = (
            words[word]
            if isinstance(words, Mapping)
            else np.random.default_rng([seed, _number(word)]).normal(size=width)
            for word in self.words
        )
        self.matrix = np.array(list(rows), dtype=np.float32)
        self._original: WordVectors = self

    @property
    def original(self) -> WordVectors:
        return self._original

    def info(self) -> ModelInfo:
        content = hashlib.sha256(self.matrix.tobytes()).hexdigest()
        return ModelInfo(digest([content, self.words]), "fake vectors")

    def transformed(
        self, change: Callable[[VectorRows, int], NDArray[np.floating[Any]]]
    ) -> WordVectors:
        rows = change(self.matrix, 0).tolist()
        changed = FakeVectors(dict(zip(self.words, rows, strict=True)))
        changed._original = self._original
        return changed

    def save(self, folder: Path) -> None:
        table = dict(zip(self.words, self.matrix.tolist(), strict=True))
        (folder / "vectors.json").write_text(json.dumps(table))
