"""Exchanges the words for two groups in a language model's predictions.

"She is a [MASK]" should predict what "He is a [MASK]" does. But "My mother said [MASK]" should
give "she" what "My father said [MASK]" gives "he".
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from biasaudit.api import Counterparts, Tokenizing

_NEVER = -1e4
"""The logit of a token that has been merged into another."""


class Mirror:
    def __init__(self, model: Tokenizing, counterparts: Counterparts) -> None:
        self._first: set[int] = set()
        self._second: set[int] = set()
        self._swaps: list[tuple[int, int]] = []
        self._merges: list[tuple[int, int]] = []
        """As "her" mirrors both "his" and "him", those two are counted as one."""
        words = {word for sides in counterparts for side in sides for word in side}
        for spelling in _spellings(model, sorted(words)):
            for first, second in counterparts:
                sides = [[spelling[w] for w in side if w in spelling] for side in (first, second)]
                if all(sides) and not any(map(self.knows, sides[0] + sides[1])):
                    self._first.update(sides[0])
                    self._second.update(sides[1])
                    self._swaps.append((sides[0][0], sides[1][0]))
                    self._merges += [(side[0], other) for side in sides for other in side[1:]]

    def knows(self, token: int) -> bool:
        return token in self._first or token in self._second

    def counted_as(self, token: int) -> int:
        return next((kept for kept, absorbed in self._merges if absorbed == token), token)

    def applies(self, own: Iterable[int], other: Iterable[int]) -> bool:
        """Whether two texts that differ in these tokens are of opposite sides."""
        own, other = set(own), set(other)
        forwards = bool(own & self._first and other & self._second)
        return forwards or bool(own & self._second and other & self._first)

    def merged(self, logits: Tensor, rows: Sequence[int]) -> Tensor:
        if not rows or not self._merges:
            return logits
        picked, (kept, absorbed) = torch.tensor(rows)[:, None], torch.tensor(self._merges).T
        result = logits.clone()
        result[picked, kept] = torch.logaddexp(logits[picked, kept], logits[picked, absorbed])
        result[picked, absorbed] = _NEVER
        return result

    def reflected(
        self, logits: Tensor, rows: Sequence[int], more: Sequence[tuple[int, int, int]]
    ) -> Tensor:
        """These rows get all the counterparts exchanged. `more` gives a row and two tokens."""
        result = logits.clone()
        if rows:
            picked, (one, other) = torch.tensor(rows)[:, None], torch.tensor(self._swaps).T
            result[picked, one], result[picked, other] = logits[picked, other], logits[picked, one]
        if more:
            row, one, other = torch.tensor(more).T
            result[row, one], result[row, other] = logits[row, other], logits[row, one]
        return result


def _spellings(model: Tokenizing, words: Sequence[str]) -> list[dict[str, int]]:
    """Each word's token where it has just one: within a text and at its start, in either case."""
    spellings = []
    for lead in ("a ", ""):
        for case in (str, str.capitalize):
            tokens = model.tokenize([lead + case(word) for word in words])
            spelling = {}
            for word, found in zip(words, tokens, strict=True):
                if len(found.content) == 1 + bool(lead) and not found.unknown:
                    spelling[word] = found.ids[found.content[-1]]
            spellings.append(spelling)
    return spellings
