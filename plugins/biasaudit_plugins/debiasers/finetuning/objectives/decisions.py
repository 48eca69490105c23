"""The objective for a chat model's decisions: the log-probabilities of its answers."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from biasaudit.api import (
    CausalTraining,
    InputError,
    Message,
    Posed,
    Question,
    count,
    filled_prompt,
)
from biasaudit_plugins.debiasers.finetuning.objectives import costs
from biasaudit_plugins.debiasers.finetuning.objectives.base import VALIDATION_SETS, Cost, Weights
from biasaudit_plugins.debiasers.finetuning.objectives.kept import kept, some_of
from biasaudit_plugins.debiasers.finetuning.objectives.scores import (
    Request,
    Scored,
    ScoreObjective,
    each_alone,
)
from biasaudit_plugins.debiasers.finetuning.sets import TextSet

_DECISION_WEIGHT = 0.25
"""Log-odds move far more than a divergence does, and the two losses are added."""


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
        return each_alone(
            some_of(kept(validation=False).questions, math.ceil(size / 2), rng), "held"
        )

    def loss(self, part: Sequence[Scored], batch: Sequence[Scored]) -> Tensor:
        return _DECISION_WEIGHT * super().loss(part, batch)

    def _most_validated(self) -> int:
        return VALIDATION_SETS // 4

    def costs(self) -> list[Cost]:
        lost = costs.decisions_lost(*self._both(kept(validation=True).questions), exclusive=True)
        return [Cost("clear decisions", lost, 0.03)]
