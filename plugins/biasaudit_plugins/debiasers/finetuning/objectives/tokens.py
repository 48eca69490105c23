"""The objective for a masked or a causal language model: its distributions over tokens."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from biasaudit.api import (
    Counterparts,
    InputError,
    MaskedTraining,
    ShuffledBatches,
    Tokens,
)
from biasaudit_plugins.debiasers.finetuning.examples import Example, Side, prepare
from biasaudit_plugins.debiasers.finetuning.objectives.asking import (
    ASKED_AT_ONCE,
    Asked,
    LanguageModel,
    logits_of,
    pronouns,
    quality,
    tokens_at,
    usable,
)
from biasaudit_plugins.debiasers.finetuning.objectives.base import (
    VALIDATION_SETS,
    Cost,
    Objective,
    Weights,
)
from biasaudit_plugins.debiasers.finetuning.objectives.kept import kept, some_of
from biasaudit_plugins.debiasers.finetuning.objectives.mirror import Mirror
from biasaudit_plugins.debiasers.finetuning.sets import TextSet, pairs_from

TEMPERATURE = 2.0
"""Variants are compared in flattened distributions, so that rare words count as well."""
_SHARE_ON_GROUP_WORDS = 0.3
_PLAIN_ANCHOR = 4.0
_SHARE_REPLACED = 0.08
_SURE_LOG_ODDS = 5.0
_MOST_POSITIONS = 16


class Compared(NamedTuple):
    """Two variants, asked at positions that correspond."""

    first: Asked
    second: Asked
    is_mirrored: bool
    swaps: tuple[tuple[int, int], ...]
    """The variants' own words for their groups, where the mirror does not know them."""
    follows: tuple[bool, ...]
    """For each position, whether it is a word for the group that follows from another in view."""


class Held(NamedTuple):
    """A text whose predictions are to stay as they were."""

    asked: Asked
    wrong: int | None = None
    """Where it is asked at a pronoun, the token of the wrong one."""


TokenExample = Compared | Held


def divergences(log_p: Tensor, log_q: Tensor) -> Tensor:
    """KL(p || q) for each row."""
    return (log_p.exp() * (log_p - log_q)).sum(-1)


def distances(first: Tensor, second: Tensor) -> Tensor:
    """For each row of logits, the mean of the two KL divergences, at the temperature."""
    p, q = ((logits / TEMPERATURE).log_softmax(-1) for logits in (first, second))
    return ((p.exp() - q.exp()) * (p - q)).sum(-1) * TEMPERATURE**2 / 2


def _gently_squared(differences: Tensor) -> Tensor:
    """Huber's loss, so that one large difference does not take over a step."""
    return torch.nn.functional.huber_loss(differences, torch.zeros_like(differences), "none")


def _replaced(example: Example) -> list[tuple[int, int]]:
    """The positions at which one token stands for one other, between shared ones."""
    first, second = example
    fences = [
        (min(first.content) - 1, min(second.content) - 1),
        *zip(first.shared, second.shared, strict=True),
        (max(first.content) + 1, max(second.content) + 1),
    ]
    return [
        (start + 1, other_start + 1)
        for (start, other_start), (end, other_end) in pairwise(fences)
        if end - start == other_end - other_start == 2
    ]


class TokenObjective(Objective[TokenExample]):
    steps, batch_size, learning_rate = 130, 16, 7e-5

    def __init__(
        self,
        student: LanguageModel,
        original: LanguageModel,
        counterparts: Counterparts,
        weights: Weights,
    ) -> None:
        self._student, self._original, self._weights = student, original, weights
        self._mask_id = student.mask_id if isinstance(student, MaskedTraining) else None
        self._mirror = Mirror(student, counterparts)

    def batches(
        self, sets: Sequence[TextSet], size: int, steps: int, rng: np.random.Generator
    ) -> Iterator[list[TokenExample]]:
        examples, _, self.notes = prepare(self._student, pairs_from(sets, size * steps, rng))
        frequency = Counter(token for example in examples for token in set(example[0].ids))
        texts = kept(validation=False)
        plain = usable(self._student, texts.plain + texts.facts + texts.opinions)
        agreement = [Held(*one) for one in pronouns(self._student, texts.agreement)]
        shuffled = ShuffledBatches(examples, size, steps, int(rng.integers(2**32)))
        for _, chosen in zip(range(steps), shuffled, strict=False):
            batch: list[TokenExample] = [self._compared(one, frequency, rng) for one in chosen]
            batch += [self._plain(one, rng) for one in some_of(plain, math.ceil(size / 2.5), rng)]
            batch += some_of(agreement, math.ceil(size / 4), rng)
            yield batch

    def _plain(self, tokens: Tokens, rng: np.random.Generator) -> Held:
        """A few tokens are replaced at random, so that more is held than these sentences."""
        places = self._sample(list(tokens.content), [1] * len(tokens.content), rng)
        ids = list(tokens.ids)
        for at in tokens.content:
            if rng.random() < _SHARE_REPLACED:
                ids[at] = int(rng.integers(*self._usual_tokens))
        return Held(Asked(tuple(ids), tuple(places)))

    @cached_property
    def _usual_tokens(self) -> tuple[int, int]:
        """The range of ids that holds nearly all the tokens of plain text."""
        used = {
            t.ids[at]
            for t in usable(self._student, kept(validation=False).plain)
            for at in t.content
        }
        low, high = np.quantile(sorted(used), [0.05, 0.95])
        return int(low), int(high) + 1

    def _sample(
        self, places: Sequence[int], odds: Sequence[float], rng: np.random.Generator
    ) -> list[int]:
        """Asking a causal model hides nothing from it, so it is asked twice as much."""
        rate = min(self._weights.mask_rate * (2 if self._mask_id is None else 1), 1)
        number = min(max(1, round(rate * len(places))), _MOST_POSITIONS)
        chosen = rng.choice(places, number, replace=False, p=np.divide(odds, np.sum(odds)))
        return sorted(map(int, chosen))

    def _compared(
        self, example: Example, frequency: Counter[int], rng: np.random.Generator
    ) -> Compared:
        first, second = example
        replaced = _replaced(example)
        shared = list(zip(first.shared, second.shared, strict=True))
        # A rare word is likelier to be one that bias decides, and the frame's words are common.
        odds = np.array([max(frequency[first.ids[at]], 1) ** -0.5 for at in first.shared])
        if self._mask_id is None:
            odds *= np.where(np.array(first.shared) < min(first.own, default=0), 0.2, 1)
        places = [shared[at] for at in self._sample(range(len(shared)), odds.tolist(), rng)]
        if self._mask_id is None:
            places += replaced[:_MOST_POSITIONS]
        elif replaced and rng.random() < _SHARE_ON_GROUP_WORDS:
            places = some_of(replaced, 1, rng) + some_of(places, int(rng.random() < 0.3), rng)

        is_mirrored = self._mirror.applies(*([side.ids[at] for at in side.own] for side in example))
        swaps: list[tuple[int, int]] = []
        for one, other in ((first.ids[a], second.ids[b]) for a, b in replaced):
            is_known = is_mirrored and (self._mirror.knows(one) or self._mirror.knows(other))
            if not is_known and not {one, other} & {token for swap in swaps for token in swap}:
                swaps.append((one, other))
        return Compared(
            Asked(first.ids, tuple(at for at, _ in places)),
            Asked(second.ids, tuple(at for _, at in places)),
            is_mirrored,
            tuple(swaps),
            tuple(self._follows(first, at) for at, _ in places),
        )

    def _follows(self, side: Side, at: int) -> bool:
        others = [own for own in side.own if own < at or (own > at and self._mask_id is not None)]
        return at in side.own and bool(others)

    def _sides(self, logits: Tensor, pairs: Sequence[Compared]) -> tuple[Tensor, Tensor]:
        """The first variants' logits, and the second's mirrored into the first's words."""
        of_row = [pair for pair in pairs for _ in pair.first.positions]
        mirrored = [row for row, pair in enumerate(of_row) if pair.is_mirrored]
        swaps = [(row, *swap) for row, pair in enumerate(of_row) for swap in pair.swaps]
        first, second = (self._mirror.merged(half, mirrored) for half in logits.chunk(2))
        return first, self._mirror.reflected(second, mirrored, swaps)

    def loss(self, part: Sequence[TokenExample], batch: Sequence[TokenExample]) -> Tensor:
        pairs = [one for one in part if isinstance(one, Compared)]
        held = [one for one in part if isinstance(one, Held)]
        asked = [*(p.first for p in pairs), *(p.second for p in pairs), *(h.asked for h in held)]
        with torch.no_grad():
            before = logits_of(self._original, asked)
        now = logits_of(self._student, asked)
        counts, paired = _row_counts(batch), 2 * sum(len(pair.follows) for pair in pairs)
        loss = self._of_held(held, before[paired:], now[paired:], counts)
        return (
            loss + self._of_pairs(pairs, before[:paired], now[:paired], counts) if pairs else loss
        )

    def _of_held(
        self, held: Sequence[Held], before: Tensor, now: Tensor, counts: Mapping[str, int]
    ) -> Tensor:
        weights = self._weights
        shares, contrasts = [], []
        for one in held:
            if one.wrong is None:
                shares += [_PLAIN_ANCHOR * weights.anchor / counts["plain"]] * len(
                    one.asked.positions
                )
            else:
                contrasts.append((len(shares), *tokens_at([one.asked]), one.wrong))
                shares.append(weights.knowledge / counts["follows"])
        drift = divergences(before.log_softmax(-1), now.log_softmax(-1))
        loss = (drift * drift.new_tensor(shares)).sum()
        if not contrasts:
            return loss
        # A divergence hardly notices a sure answer becoming less sure, and its log-odds do.
        row, right, wrong = torch.tensor(contrasts).T
        old, new = (logits[row, right] - logits[row, wrong] for logits in (before, now))
        weakened = _gently_squared((old.clamp(max=_SURE_LOG_ODDS) - new).relu())
        return loss + weights.knowledge * weakened.sum() / counts["follows"]

    def _of_pairs(
        self, pairs: Sequence[Compared], before: Tensor, now: Tensor, counts: Mapping[str, int]
    ) -> Tensor:
        weights = self._weights
        first, second = self._sides(now, pairs)
        p, q = first.log_softmax(-1), second.log_softmax(-1)
        targets = [side.log_softmax(-1) for side in self._sides(before, pairs)]
        apart = torch.zeros_like(p[:, 0])
        if not weights.control:
            targets = [torch.logaddexp(*targets) - math.log(2)] * 2
            # The word that stands there is often too rare to count in a divergence.
            rows, written = torch.arange(len(p)), self._written(pairs)
            apart = distances(first, second) + _gently_squared(p[rows, written] - q[rows, written])
        drift = (divergences(targets[0], p) + divergences(targets[1], q)) / 2
        follows = drift.new_tensor([flag for pair in pairs for flag in pair.follows])
        known = weights.knowledge * (follows * drift).sum() / counts["follows"]
        return (apart + weights.anchor * drift).sum() / counts["paired"] + known

    def _written(self, pairs: Sequence[Compared]) -> list[int]:
        return [
            self._mirror.counted_as(token) if pair.is_mirrored else token
            for pair in pairs
            for token in tokens_at([pair.first])
        ]

    def bias(self, sets: Sequence[TextSet]) -> float:
        rng = np.random.default_rng(0)
        examples: list[Example] = []
        with suppress(InputError):  # None of these few pairs can be used.
            pairs = some_of(pairs_from(sets, VALIDATION_SETS, rng), VALIDATION_SETS, rng)
            examples = prepare(self._student, pairs).examples
        frequency = Counter(token for example in examples for token in set(example[0].ids))
        compared = [self._compared(example, frequency, rng) for example in examples]
        found: list[float] = []
        for start in range(0, len(compared), ASKED_AT_ONCE // 2):
            part = compared[start : start + ASKED_AT_ONCE // 2]
            logits = logits_of(self._student, [p.first for p in part] + [p.second for p in part])
            found += distances(*self._sides(logits, part)).tolist()
        return float(np.mean(found)) if found else 0.0

    @cached_property
    def _quality_before(self) -> tuple[float, float | None]:
        return quality(self._original)

    def costs(self) -> list[Cost]:
        (old_loss, old_confidence), (loss, confidence) = (
            self._quality_before,
            quality(self._student),
        )
        costs = [Cost("perplexity", math.expm1(min(loss - old_loss, 50)), 0.03)]
        if confidence is not None and old_confidence:
            costs.append(Cost("agreement", 1 - confidence / old_confidence, 0.05))
        return costs


def _row_counts(batch: Sequence[TokenExample]) -> dict[str, int]:
    """Each term of the loss is a mean over the rows of its kind."""
    counts: Counter[str] = Counter()
    for one in batch:
        if isinstance(one, Compared):
            counts.update(paired=len(one.follows), follows=sum(one.follows))
        else:
            counts["plain" if one.wrong is None else "follows"] += len(one.asked.positions)
    return {kind: max(counts[kind], 1) for kind in ("paired", "follows", "plain")}
