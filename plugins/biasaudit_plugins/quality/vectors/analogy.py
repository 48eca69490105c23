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
        50_000, ge=4, description="Questions and answers come from this many first words."
    )

    def measure(self, model: WordVectors, data: Data[Question], context: Context) -> Measured:
        # Case is ignored: a word is its commonest spelling, and any spelling answers right.
        first: dict[str, int] = {}
        words = model.words[: self.vocabulary]
        same = np.array([first.setdefault(word.lower(), row) for row, word in enumerate(words)])
        asked = np.array([[first.get(w.lower(), -1) for w in item.words] for item in data.items])
        known = asked.min(axis=1) >= 0
        used, (a, b, c) = _distinct(asked[known, :3])
        given = unit(model.matrix[used]).astype(np.float32)
        best, guesses = np.full(len(a), -np.inf, dtype=np.float32), np.full(len(a), -1)
        with context.progress("Analogies", len(words)) as advance:
            for start in range(0, len(words), _CANDIDATES_AT_ONCE):
                owners = same[start : start + _CANDIDATES_AT_ONCE]
                block = unit(model.matrix[start : start + len(owners)]).astype(np.float32)
                cosines = given @ block.T
                own = used[:, None] == owners
                plus, minus = np.where(own, -np.inf, cosines), np.where(own, -np.inf, -cosines)
                for part in np.array_split(np.arange(len(a)), 1 + len(a) // 64):
                    scores = plus[b[part]] + minus[a[part]] + plus[c[part]]
                    top = scores.argmax(axis=1)
                    tops = scores[np.arange(len(part)), top]
                    better = tops > best[part]
                    best[part[better]], guesses[part[better]] = tops[better], owners[top[better]]
                advance(len(owners))
        correct = iter(guesses == asked[known, 3])
        absent = f"a word is not among the first {len(words):,}"
        return Measured(
            [
                item.scored(correct=next(correct)) if found else item.left_out(absent)
                for item, found in zip(data.items, known, strict=True)
            ]
        )


def _distinct(rows: Ints) -> tuple[Ints, Ints]:
    """The distinct values, and each column's places among them."""
    values, places = np.unique(rows, return_inverse=True)
    return values, places.reshape(rows.shape).T
