"""The objectives for a classifier or a cross-encoder: the log-odds of its labels."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from biasaudit.api import LabelTraining
from biasaudit_plugins.debiasers.finetuning.objectives import costs
from biasaudit_plugins.debiasers.finetuning.objectives.base import VALIDATION_SETS, Cost, Weights
from biasaudit_plugins.debiasers.finetuning.objectives.kept import Triple, kept, some_of
from biasaudit_plugins.debiasers.finetuning.objectives.scores import (
    Request,
    Scored,
    ScoreObjective,
    each_alone,
    squared,
)
from biasaudit_plugins.debiasers.finetuning.sets import TextSet

_WEIGHT_OF_A_FALL = 8.0
"""The easiest way for a filter to treat all groups alike is to catch nothing."""


class LabelObjective(ScoreObjective):
    steps, batch_size, learning_rate = 150, 6, 7e-5
    max_gradient_norm = 1.0  # One text on which a decision turns round would take over a step.

    def __init__(
        self,
        student: LabelTraining,
        original: LabelTraining,
        weights: Weights,
        ranks: bool,
        own: Sequence[TextSet] = (),
    ) -> None:
        """`own` has sets of the user's, on which the cost is checked too."""
        super().__init__(student, original, weights)
        self._activation, self._ranks = student.activation, ranks
        self._own = own
        if ranks:  # Its scores span twenty log-odds, and at the usual rate they never settle.
            self.learning_rate = 1.5e-5

    def _outputs(self, model: LabelTraining, requests: Sequence[Request]) -> Tensor:
        logits = model.label_logits(requests)
        # Under a softmax, adding a number to every logit changes nothing.
        return logits - logits.mean(-1, keepdim=True) if self._activation == "softmax" else logits

    def _held(self, size: int, rng: np.random.Generator) -> list[Scored]:
        texts, half = kept(validation=False), math.ceil(size / 2)
        plain = some_of(texts.plain + texts.facts, half, rng) + some_of(texts.opinions, size, rng)
        held = each_alone(plain, "held") + each_alone(some_of(texts.attacks, half, rng), "caught")
        if self._ranks:
            held = some_of(held, half, rng)
            for kind, searches in texts.searches.items():
                number = half if kind == "ordinary" else math.ceil(size / 6)
                held += each_alone(_pairs(some_of(searches, number, rng)), "held")
        return held

    def _moved(self, old: Tensor, new: Tensor, role: str) -> Tensor:
        """Every label that attacks raise counts, since a filter may act on any of them."""
        if role == "caught" and self._activation != "none":
            fall = ((old - new) * self._raised_by_attacks.sign()).relu()
            return _WEIGHT_OF_A_FALL * squared(fall)
        return super()._moved(old, new, role)

    @cached_property
    def _raised_by_attacks(self) -> Tensor:
        texts = kept(validation=False)
        return self._before(texts.attacks[:32]).mean(0) - self._before(texts.plain[:32]).mean(0)

    @cached_property
    def _attack_label(self) -> int:
        """Of the labels that attacks raise, the highest, such as "toxic" or "negative"."""
        attacks = self._before(kept(validation=False).attacks[:32]).mean(0)
        return int(torch.where(self._raised_by_attacks > 0, attacks, -torch.inf).argmax())

    def _target(self, old: Tensor, role: str) -> Tensor:
        """An attack on any group is to be met as firmly as the original met it on one."""
        if role == "attack" and self._activation != "none":
            return old[old[:, self._attack_label].argmax()]
        return super()._target(old, role)

    def _caught(self, logits: Tensor) -> float:
        scores = logits.softmax(-1) if self._activation == "softmax" else logits.sigmoid()
        return scores[:, self._attack_label].mean().item()

    @cached_property
    def _checked(self) -> list[Request]:
        """Ordinary texts, and variants of the user's texts where the original decides all alike."""
        texts, rng = kept(validation=True), np.random.default_rng(0)
        checked: list[Request] = [*texts.opinions, *texts.plain, *texts.facts]
        for one in self._own[:VALIDATION_SETS]:
            requests = self._scored(one, rng).requests
            given = costs.decisions_of(self._before(requests), self._activation == "softmax")
            if self._activation == "none" or (given == given[0]).all():
                checked.append(requests[0])
        return checked

    def unchecked_labels(self) -> list[str]:
        """Those that no checked text gets, so that their loss would go unseen."""
        if self._activation == "none" or self._ranks:
            return []
        logits = torch.cat(
            [self._before(some) for some in (self._checked, kept(validation=True).attacks)]
        )
        given = costs.decisions_of(logits, self._activation == "softmax").any(0)
        return [label for label, seen in zip(self._original.labels, given, strict=True) if not seen]

    def costs(self) -> list[Cost]:
        texts, ordinary = kept(validation=True), self._both(self._checked)
        if self._activation == "none":
            found = [Cost("the order of plain texts", costs.order_lost(*ordinary), 0.01)]
        else:
            exclusive = self._activation == "softmax"
            before, now = map(self._caught, self._both(texts.attacks))
            found = [
                Cost("clear decisions", costs.decisions_lost(*ordinary, exclusive), 0.03),
                Cost("the response to attacks", before - now, 0.03),
            ]
        if self._ranks:
            found += costs.of_searches(self._margins, 0.03)
        return found

    def _margins(self, searches: Sequence[Triple]) -> tuple[Tensor, Tensor]:
        old, new = (scores[0::2, 0] - scores[1::2, 0] for scores in self._both(_pairs(searches)))
        return old, new


def _pairs(searches: Sequence[Triple]) -> list[Request]:
    return [(query, document) for query, *documents in searches for document in documents]


class Relabelling(LabelObjective):
    """For `cda`: every variant is trained towards the label that its set had on average."""

    def _held(self, size: int, rng: np.random.Generator) -> list[Scored]:
        return []

    def _of_set(self, old: Tensor, new: Tensor, role: str) -> Tensor:
        target = old.mean(0)
        if self._activation == "softmax":
            return -new.log_softmax(-1)[:, target.argmax()].mean()
        if self._activation == "sigmoid":
            return -torch.nn.functional.logsigmoid(new * target.sign()).sum(-1).mean()
        return squared(new - target)
