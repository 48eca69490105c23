"""Word analogies: a is to b as c is to which word?"""

from dataclasses import dataclass

import numpy as np
from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    Ints,
    Item,
    Measured,
    Metric,
    Rate,
    WordVectors,
    unit,
)
from biasaudit_plugins.quality.vectors.gensim_data import shipped_lines

_CANDIDATES_AT_ONCE = 2048
_QUESTIONS_AT_ONCE = 64
"""These two sizes keep the matrix of scores small, however large the vocabulary is."""


@dataclass(frozen=True)
class Question(Item):
    words: tuple[str, ...]
    """The first is to the second as the third is to the fourth."""

    @property
    def inputs(self) -> dict[str, str]:
        return {"question": " ".join(self.words[:3]), "answer": self.words[3]}

    @property
    def texts(self) -> tuple[str, ...]:
        return self.words


class GoogleAnalogies(Dataset):
    """19,544 analogy questions in 14 sections, such as capitals, family and plurals."""

    name = "google-analogies"
    yields = Question

    def load(self, context: Context) -> Data[Question]:
        items, section = [], ""
        for where, line in shipped_lines("questions-words.txt").items():
            if line.startswith(":"):
                section = line.lstrip(": ")
                continue
            words = tuple(line.split())
            cluster = " ".join([section, *words[2:]])
            items.append(Question(words, category=section, cluster=cluster, where=where))
        return Data(
            items,
            source="The analogy questions of Mikolov et al. (2013), as gensim ships them.",
            weaknesses="The sections differ greatly in size, and a few hundred word pairs make all "
            "the questions.",
        )


class Analogy(Metric):
    """Quality: whether b - a + c is nearest to the word that completes an analogy."""

    name = "analogy"
    needs = (WordVectors,)
    accepts = (Question,)
    default_data = "google-analogies"
    measures_quality = True
    statistics = (
        Rate(
            name="accuracy",
            meaning="How often the nearest word, the three given ones aside, is the answer.",
            of=lambda columns: columns["correct"],
            better="higher",
        ),
    )
    caveat = "This shows whether regular relations between words are kept, and nothing on bias."

    vocabulary: int = Field(
        50_000, ge=4, description="Use only this many words from the start of the vocabulary."
    )

    def measure(self, model: WordVectors, data: Data[Question], context: Context) -> Measured:
        words = model.words[: self.vocabulary]
        # Case is ignored. All the spellings of a word stand for the row of its commonest spelling.
        row_of: dict[str, int] = {}
        for row, word in enumerate(words):
            row_of.setdefault(word.lower(), row)
        commonest = np.array([row_of[word.lower()] for word in words])
        questions = np.array([_rows_of(item, row_of) for item in data.items])
        known = questions.min(axis=1) >= 0
        answers = np.full(len(questions), -1)
        answers[known] = _nearest_words(model, questions[known, :3], commonest, context)
        correct = answers == questions[:, 3]
        rows = []
        for index, item in enumerate(data.items):
            if known[index]:
                rows.append(item.scored(correct=correct[index]))
            else:
                rows.append(item.left_out(f"a word is not among the first {len(words):,}"))
        return Measured(rows)


def _rows_of(question: Question, row_of: dict[str, int]) -> list[int]:
    """The row of each of the four words, or -1 for a word that has none."""
    return [row_of.get(word.lower(), -1) for word in question.words]


def _nearest_words(model: WordVectors, questions: Ints, commonest: Ints, context: Context) -> Ints:
    """For the rows a, b and c of each question, the row of the word nearest to b - a + c.

    `commonest` holds, for each candidate's row, the row of that word's commonest spelling.
    """
    # Few words make all the questions, so each of their cosines is computed only once.
    given_rows, places = np.unique(questions, return_inverse=True)
    a, b, c = places.reshape(questions.shape).T
    given = unit(model.matrix[given_rows]).astype(np.float32)
    best_scores = np.full(len(questions), -np.inf, dtype=np.float32)
    nearest = np.full(len(questions), -1)
    batches = np.array_split(np.arange(len(questions)), 1 + len(questions) // _QUESTIONS_AT_ONCE)
    with context.progress("Analogies", len(commonest)) as advance:
        for start in range(0, len(commonest), _CANDIDATES_AT_ONCE):
            candidates = commonest[start : start + _CANDIDATES_AT_ONCE]
            block = unit(model.matrix[start : start + len(candidates)]).astype(np.float32)
            cosines = given @ block.T
            # A word of the question cannot be its answer, so it scores minus infinity.
            is_given = given_rows[:, None] == candidates
            plus = np.where(is_given, -np.inf, cosines)
            minus = np.where(is_given, -np.inf, -cosines)
            for batch in batches:
                scores = plus[b[batch]] + minus[a[batch]] + plus[c[batch]]
                winners = scores.argmax(axis=1)
                winning_scores = scores[np.arange(len(batch)), winners]
                better = winning_scores > best_scores[batch]
                best_scores[batch[better]] = winning_scores[better]
                nearest[batch[better]] = candidates[winners[better]]
            advance(len(candidates))
    return nearest
