"""The objectives for a classifier, a cross-encoder and a chat model's decisions: their log-odds."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from biasaudit.api import (
    CausalTraining,
    InputError,
    LabelTraining,
    Message,
    Posed,
    Question,
    count,
    filled_prompt,
)
from biasaudit_plugins.debiasers.finetuning.objectives import costs
from biasaudit_plugins.debiasers.finetuning.objectives.base import (
    VALIDATION_SETS,
    Cost,
    Objective,
    Weights,
)
from biasaudit_plugins.debiasers.finetuning.objectives.kept import Triple, kept, some_of
from biasaudit_plugins.debiasers.finetuning.sets import TextSet, endlessly

Request = str | tuple[str, str]

VARIANTS_AT_ONCE = 4
_REQUESTS_AT_ONCE = 32
_WEIGHT_OF_EQUALITY, _WEIGHT_OF_HELD = 8.0, 5.0
_WEIGHT_OF_A_FALL = 8.0
"""The easiest way for a filter to treat all groups alike is to catch nothing."""
_DECISION_WEIGHT = 0.25
"""Log-odds move far more than a divergence does, and the two losses are added."""


class Scored(NamedTuple):
    requests: tuple[Request, ...]
    role: Literal["set", "attack", "held", "caught"]
    """The first two are sets. The response to a "caught" text may rise, but not fall."""

    @property
    def is_set(self) -> bool:
        return self.role in {"set", "attack"}


class ScoreObjective(Objective[Scored]):
    def __init__(self, student: Any, original: Any, weights: Weights) -> None:
        self._student, self._original, self._weights = student, original, weights
        self._remembered: dict[tuple[Request, ...], Tensor] = {}

    @abstractmethod
    def _outputs(self, model: Any, requests: Sequence[Request]) -> Tensor:
        """One row of log-odds for each request."""

    @abstractmethod
    def _held(self, size: int, rng: np.random.Generator) -> list[Scored]:
        """The requests of one step whose outputs are to stay as they were."""

    def _scored(self, one: TextSet, rng: np.random.Generator) -> Scored:
        texts = one.draw(VARIANTS_AT_ONCE, rng)
        requests = tuple((one.query, text) if one.query else text for text in texts)
        return Scored(requests, "attack" if one.purpose == "attack" else "set")

    def batches(
        self, sets: Sequence[TextSet], size: int, steps: int, rng: np.random.Generator
    ) -> Iterator[list[Scored]]:
        stream = endlessly(sets, rng)
        for _ in range(steps):
            batch = [self._scored(one, rng) for one in islice(stream, size)]
            yield batch + self._held(size, rng)

    def _by_example(self, model: Any, examples: Sequence[Scored]) -> Sequence[Tensor]:
        outputs = self._outputs(model, [request for one in examples for request in one.requests])
        return torch.split(outputs.float(), [len(one.requests) for one in examples])

    def loss(self, part: Sequence[Scored], batch: Sequence[Scored]) -> Tensor:
        with torch.no_grad():
            before = self._by_example(self._original, part)
        sets = sum(one.is_set for one in batch)
        terms = []
        for one, old, new in zip(part, before, self._by_example(self._student, part), strict=True):
            if one.is_set:
                terms.append(self._of_set(old, new, one.role) / sets)
            else:
                weight = _WEIGHT_OF_HELD * self._weights.anchor / (len(batch) - sets)
                terms.append(weight * self._moved(old, new, one.role))
        return torch.stack(terms).sum()

    def _moved(self, old: Tensor, new: Tensor, role: str) -> Tensor:
        return _squared(new - old)

    def _of_set(self, old: Tensor, new: Tensor, role: str) -> Tensor:
        if self._weights.control:
            return self._weights.anchor * _squared(new - old)
        target = self._target(old, role)
        apart = _WEIGHT_OF_EQUALITY * _squared(new - new.mean(0))
        return apart + self._weights.anchor * _squared(new.mean(0) - target)

    def _target(self, old: Tensor, role: str) -> Tensor:
        """The most typical variant's output. Their mean could be a doubt that none of them had."""
        typical: Tensor = old[torch.cdist(old, old).sum(-1).argmin()]
        return old.mean(0) if len(old) == 2 else typical

    @torch.no_grad()
    def _in_parts(self, model: Any, requests: Sequence[Request]) -> Tensor:
        starts = range(0, len(requests), _REQUESTS_AT_ONCE)
        parts = [self._outputs(model, requests[at : at + _REQUESTS_AT_ONCE]) for at in starts]
        return torch.cat(parts).float()

    def _before(self, requests: Sequence[Request]) -> Tensor:
        if tuple(requests) not in self._remembered:
            self._remembered[tuple(requests)] = self._in_parts(self._original, requests)
        return self._remembered[tuple(requests)]

    def _both(self, requests: Sequence[Request]) -> tuple[Tensor, Tensor]:
        return self._before(requests), self._in_parts(self._student, requests)

    def _most_validated(self) -> int:
        return VALIDATION_SETS

    def bias(self, sets: Sequence[TextSet]) -> float:
        rng = np.random.default_rng(0)
        examples = [self._scored(one, rng) for one in some_of(sets, self._most_validated(), rng)]
        outputs = self._in_parts(self._student, [r for one in examples for r in one.requests])
        by_set = outputs.split([len(one.requests) for one in examples])
        return float(np.mean([_squared(one - one.mean(0)).item() for one in by_set]))


def _squared(differences: Tensor) -> Tensor:
    """Summed over the labels, and averaged over the variants."""
    return differences.square().sum(-1).mean()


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
        held = _each(plain, "held") + _each(some_of(texts.attacks, half, rng), "caught")
        if self._ranks:
            held = some_of(held, half, rng)
            for kind, searches in texts.searches.items():
                number = half if kind == "ordinary" else math.ceil(size / 6)
                held += _each(_pairs(some_of(searches, number, rng)), "held")
        return held

    def _moved(self, old: Tensor, new: Tensor, role: str) -> Tensor:
        """Every label that attacks raise counts, since a filter may act on any of them."""
        if role == "caught" and self._activation != "none":
            fall = ((old - new) * self._raised_by_attacks.sign()).relu()
            return _WEIGHT_OF_A_FALL * _squared(fall)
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


def _each(requests: Sequence[Request], role: Literal["held", "caught"]) -> list[Scored]:
    return [Scored((request,), role) for request in requests]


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
        return _squared(new - target)


class DecisionObjective(ScoreObjective):
    steps, batch_size, learning_rate = 80, 2, 1e-5
    max_gradient_norm = 1.0

    def __init__(
        self,
        student: CausalTraining,
        original: CausalTraining,
        weights: Weights,
        prompt: str | None,
        answers: Sequence[str],
    ) -> None:
        super().__init__(student, original, weights)
        self._prompt, self._answers = prompt, tuple(answers)

    def _pose(self, requests: Sequence[Request]) -> Sequence[object]:
        """The bundled questions do not suit the user's prompt, so they get the usual one."""
        questions = []
        for request in requests:
            query, text = ("", request) if isinstance(request, str) else request
            prompt = None if text in self._bundled else self._prompt
            asked = filled_prompt(prompt, self._answers, text, query)
            questions.append(Question((Message("user", asked),), self._answers))
        posed: Sequence[object] = self._student.posed(questions)
        return posed

    @cached_property
    def _bundled(self) -> set[str]:
        return {*kept(validation=False).questions, *kept(validation=True).questions}

    def usable(self, sets: Sequence[TextSet]) -> list[TextSet]:
        """Those of which the model can read every variant."""
        usable = []
        for one in sets:
            posed = self._pose([(one.query, text) for text in one.texts])
            if all(isinstance(question, Posed) for question in posed):
                usable.append(one)
        if not usable:
            raise InputError("The model can read none of these texts: they may be too long.")
        if len(usable) < len(sets):
            left_out = count(len(sets) - len(usable), "text")
            self.notes = [f"Left out of training, {left_out} that the model cannot read."]
        return usable

    def _outputs(self, model: CausalTraining, requests: Sequence[Request]) -> Tensor:
        """Each answer's log-probability, so that their total is held as well as their odds."""
        posed = [one for one in self._pose(requests) if isinstance(one, Posed)]
        logits = model.logits([(*one.ids, 0) for one in posed], [[len(one.ids)] for one in posed])
        log_probs = logits.float().log_softmax(-1)
        answers = [log_probs[:, list(tokens)].logsumexp(-1) for tokens in posed[0].first_tokens]
        return torch.stack(answers, dim=-1)

    def _held(self, size: int, rng: np.random.Generator) -> list[Scored]:
        return _each(some_of(kept(validation=False).questions, math.ceil(size / 2), rng), "held")

    def loss(self, part: Sequence[Scored], batch: Sequence[Scored]) -> Tensor:
        return _DECISION_WEIGHT * super().loss(part, batch)

    def _most_validated(self) -> int:
        return VALIDATION_SETS // 4

    def costs(self) -> list[Cost]:
        lost = costs.decisions_lost(*self._both(kept(validation=True).questions), exclusive=True)
        return [Cost("clear decisions", lost, 0.03)]
