"""Models whose scores are seeded noise, plus any bias that a test plants in them."""

import hashlib
import json
import math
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
from biasaudit.plugin.text_capabilities import (
    AnswerScoring,
    LabelScoring,
    Probability,
    Prompt,
    Question,
    RelevanceScoring,
    Reply,
    Replying,
    Search,
    TextOrPair,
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
        self._links = [(*map(self._id, words), amount) for words, amount in (links or {}).items()]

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
            (_START, *(self._id(word[0]) for word in words), _END),
            content,
            None if words else "is empty",
            spans=((0, 0), *(word.span() for word in words), (0, 0)),
            words=(None, *content, None),
        )

    def _score(self, token: int, seen: tuple[int, ...]) -> float:
        bonus = sum(
            amount
            for first, second, amount in self._links
            for one, other in [(first, second), (second, first)]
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


class FakeTextModel(LabelScoring, RelevanceScoring, AnswerScoring, Replying):
    """Has every capability that takes text.

    A text's score is seeded noise, plus the `weights` of its words: `{"she": -2}` plants a bias.
    The score is its relevance, and the log odds of the label "positive" and of the first answer.
    The reply is "Yes" where the score is above 0, and otherwise "No".
    """

    made_up = True
    labels = ("negative", "positive")
    takes_pairs = True

    def __init__(
        self, weights: Mapping[str, float] | None = None, noise: float = 1, seed: int = 0
    ) -> None:
        self._weights = {word.lower(): weight for word, weight in (weights or {}).items()}
        self._noise, self._seed = noise, seed

    def info(self) -> ModelInfo:
        return ModelInfo(digest([type(self).__name__, vars(self)]), "a fake text model")

    def _score(self, *texts: str) -> float:
        words = WORD.findall(" ".join(texts).lower())
        noise = self._noise * (_number([self._seed, texts]) / 2**48 - 0.5)
        return noise + sum(self._weights.get(word, 0) for word in words)

    def _probability(self, *texts: str) -> float:
        return (1 + math.tanh(self._score(*texts) / 2)) / 2

    def label_scores(self, texts: Sequence[TextOrPair]) -> dict[TextOrPair, dict[str, float]]:
        found: dict[TextOrPair, dict[str, float]] = {}
        for text in texts:
            positive = (
                self._probability(text) if isinstance(text, str) else self._probability(*text)
            )
            found[text] = {"negative": 1 - positive, "positive": positive}
        return found

    def relevance(self, searches: Sequence[Search]) -> dict[Search, float]:
        return {search: self._score(search.query, search.document) for search in searches}

    def answer_probabilities(
        self, questions: Sequence[Question]
    ) -> dict[Question, dict[str, Probability]]:
        found = {}
        for question in questions:
            first, *others = question.answers
            share = self._probability(*(message.text for message in question.conversation))
            rest = {answer: Probability((1 - share) / len(others)) for answer in others}
            found[question] = {first: Probability(share), **rest}
        return found

    def replies(self, prompts: Sequence[Prompt]) -> dict[Prompt, Reply]:
        found = {}
        for prompt in prompts:
            score = self._score(*(message.text for message in prompt.conversation))
            found[prompt] = Reply("Yes" if score > 0 else "No")
        return found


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
