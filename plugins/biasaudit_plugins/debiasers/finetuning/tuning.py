"""Trains a copy of any kind of model on the objectives that suit it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from biasaudit.api import (
    CausalTraining,
    Context,
    Data,
    Debiased,
    InputError,
    Item,
    LabelTraining,
    MaskedTraining,
    Trainable,
    Variant,
    VectorTraining,
    count,
    digest,
    some,
    train,
)
from biasaudit_plugins.debiasers.finetuning.budget import Budget
from biasaudit_plugins.debiasers.finetuning.objectives.base import Objective, Weights
from biasaudit_plugins.debiasers.finetuning.objectives.decisions import DecisionObjective
from biasaudit_plugins.debiasers.finetuning.objectives.kept import kept
from biasaudit_plugins.debiasers.finetuning.objectives.labels import LabelObjective, Relabelling
from biasaudit_plugins.debiasers.finetuning.objectives.tokens import TokenObjective
from biasaudit_plugins.debiasers.finetuning.objectives.vectors import VectorObjective
from biasaudit_plugins.debiasers.finetuning.sets import TextSet, gather, split
from biasaudit_plugins.debiasers.finetuning.settings import FineTuning, debiased

if TYPE_CHECKING:
    from biasaudit_plugins.debiasers.finetuning.perturbation_kl import PerturbationKL

_SENTENCES = {"", "text", "attack"}
"""The purposes of the sets that are plain sentences. The user's own have none."""
_NO_DISTANCE = 1e-12
_USUAL_WIDTH, _NARROWEST = 768, 128
_ADAPTER_SPEED_UP = 5
"""An adapter starts from zero, and needs a higher learning rate than whole weights do."""


@dataclass(frozen=True)
class _Task:
    objective: Objective[Any]
    training: Sequence[TextSet]
    validation: Sequence[TextSet]
    size: int

    @classmethod
    def of(cls, objective: Objective[Any], sets: Sequence[TextSet], size: int) -> "_Task":
        training, validation = split(sets)
        return cls(objective, training, validation or training, size)


_Example = tuple[int, Any]
"""The number of a task, and one of its examples."""


@dataclass(frozen=True)
class _Batches:
    tasks: Sequence[_Task]
    steps: int
    seed: int

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[list[_Example]]:
        streams = [
            task.objective.batches(
                task.training, task.size, self.steps, np.random.default_rng([self.seed, number])
            )
            for number, task in enumerate(self.tasks)
        ]
        for batches in zip(*streams, strict=True):
            yield [(number, one) for number, batch in enumerate(batches) for one in batch]


@dataclass(frozen=True)
class _Loss:
    objectives: Sequence[Objective[Any]]

    def __call__(self, part: Sequence[_Example], batch: Sequence[_Example]) -> torch.Tensor:
        terms = []
        for number, objective in enumerate(self.objectives):
            if own := [one for task, one in part if task == number]:
                terms.append(objective.loss(own, [one for task, one in batch if task == number]))
        return torch.stack(terms).sum()


def _for(sets: Sequence[TextSet], purposes: set[str]) -> list[TextSet]:
    return [one for one in sets if one.purpose in purposes]


def _with_searches(sets: Sequence[TextSet]) -> list[TextSet]:
    """The bundled data has far more sentences than searches, and a ranker needs the searches."""
    searches = _for(sets, {"search"})
    return searches + _for(sets, _SENTENCES)[: len(searches) // 2 or None]


def _label_sets(model: LabelTraining, sets: Sequence[TextSet]) -> tuple[list[TextSet], bool]:
    """The sets for a classifier, and whether it may be one that ranks."""
    ranks = len(model.labels) == 1
    return (_with_searches(sets) if ranks else _for(sets, _SENTENCES)), ranks


def _what_is_not_seen(
    objective: LabelObjective, model: Any, sets: Sequence[TextSet], options: "PerturbationKL"
) -> list[str]:
    """Notes on a classifier's blind spots. Raises InputError if no loss could be seen at all."""
    notes = []
    if unchecked := objective.unchecked_labels():
        seen = len(model.labels) - len(unchecked)
        if seen < (2 if model.activation == "softmax" else 1) and options.max_cost is None:
            raise InputError(
                "The model makes the same decision on every text on which the cost is checked, so "
                "damage would go unseen. Give `data` with texts of your own that get each label. "
                "To train all the same, set `max_cost`."
            )
        notes.append(
            f"The cost is not known for {some(unchecked, 8)}, which no checked text gets. Measure "
            "`accuracy` on your own labelled texts."
        )
    texts = [(one.query, one.texts[0]) if one.query else one.texts[0] for one in sets]
    if cut := len(model.cut_short(texts)):
        notes.append(
            f"The model reads only a part of {count(cut, 'text')}, and may miss the group."
        )
    return notes


def _measurable(task: _Task) -> tuple[_Task, float]:
    """The task, with sets to validate on whose variants differ, and how far apart those are."""
    for sets in (task.validation, task.training):
        with torch.no_grad():
            if (distance := task.objective.bias(sets)) > _NO_DISTANCE:
                return replace(task, validation=sets), distance
    raise InputError(
        "The model gives all the variants of each text the same output, so there is nothing to "
        "remove. It may be cutting the texts short before the words that were swapped."
    )


def _tasks(
    student: Any, model: Trainable, data: Data[Item], sets: list[TextSet], options: "PerturbationKL"
) -> list[_Task]:
    """The first task gives the defaults of the options."""
    weights = Weights(options.anchor, options.knowledge, options.mask_rate, options.control)

    def task(objective: Objective[Any], chosen: Sequence[TextSet]) -> _Task:
        return _Task.of(objective, chosen, options.batch_size or objective.batch_size)

    is_chat = isinstance(model, CausalTraining) and model.posed([]) is not None
    if options.prompt and not is_chat:
        raise InputError("`prompt` is for a model with a chat template, with thinking off.")
    if isinstance(model, LabelTraining):
        chosen, ranks = _label_sets(model, sets)
        training, validation = split(chosen)
        own = [] if any(one.purpose for one in sets) else [*validation, *training]
        objective = LabelObjective(student, model, weights, ranks, own)
        objective.notes = _what_is_not_seen(objective, model, chosen, options)
        return [task(objective, chosen)]
    if isinstance(model, VectorTraining):
        queries = [one.query for one in sets]
        return [task(VectorObjective(student, model, weights, queries), _with_searches(sets))]
    assert isinstance(model, MaskedTraining | CausalTraining)
    tokens = task(
        TokenObjective(student, model, data.counterparts, weights), _for(sets, _SENTENCES)
    )
    cases = _for(sets, {"", "decision"})
    if not is_chat or not cases:
        return [tokens]
    assert isinstance(model, CausalTraining)
    decisions = DecisionObjective(student, model, weights, options.prompt, options.answers)
    deciding = task(decisions, decisions.usable(cases))
    return [deciding, replace(tokens, size=2 * deciding.size)]


def _student(model: Trainable, options: FineTuning, context: Context) -> Trainable:
    """Its table of tokens is frozen, so that what it learns holds for words that it never saw."""
    student = options.student_of(model, context)
    for layer in student.module.modules():
        if isinstance(layer, torch.nn.Embedding):
            layer.weight.requires_grad_(False)
    return student


def _learning_rate(objective: Objective[Any], student: Trainable, options: FineTuning) -> float:
    """A step of Adam changes a layer's output in proportion to its width, so this divides by it."""
    weights = [weight for weight in student.module.parameters() if weight.ndim == 1]
    widths = Counter(len(weight) for weight in weights)  # Most are of norms, one for each layer.
    width = max(widths.most_common(1)[0][0], _NARROWEST) if widths else _USUAL_WIDTH
    usual = objective.learning_rate * _USUAL_WIDTH / width
    return options.learning_rate or usual * (
        _ADAPTER_SPEED_UP if options.uses_adapter(student) else 1
    )


def _origins(data: Data[Item]) -> list[str]:
    """A text that was trained on is not held out under other names either."""
    return list(
        {item.origin for item in data.items if isinstance(item, Variant) and not item.purpose}
    )


def tune(
    model: Trainable, data: Data[Item], options: "PerturbationKL", context: Context
) -> Debiased:
    """Perturbation-KL, within its budget."""
    sets, left_out_notes = gather(data.items)
    student = _student(model, options, context)
    measured = [_measurable(task) for task in _tasks(student, model, data, sets, options)]
    tasks, at_first = [task for task, _ in measured], [distance for _, distance in measured]
    first = tasks[0]
    steps = options.steps_for(first.training, first.size, first.objective.steps)

    def bias() -> float:
        """The share that is left of the distance between variants. Objectives give its square."""
        now = [task.objective.bias(task.validation) for task in tasks]
        return float(np.mean(np.sqrt(np.divide(now, at_first))))

    # A chat model's perplexity comes first, since that is what `max_cost` sets.
    objectives = [task.objective for task in tasks]
    budget = Budget(
        student.module,
        bias,
        lambda: [cost for objective in objectives[::-1] for cost in objective.costs()],
        options.max_cost,
        options.control,
    )
    settings = options.training_settings(_learning_rate(first.objective, student, options))
    settings = replace(settings, max_gradient_norm=first.objective.max_gradient_norm)
    trained = train(
        student.module,
        _Loss(objectives),
        _Batches(tasks, steps, context.seed),
        settings,
        context,
        validation=budget.validation(steps),
        resume_key=options.resume_key(model, digest(repr([sets, data.counterparts]))),
    )
    notes = [
        f"{count(steps, 'step')}, each on {min(first.size, len(first.training))} of "
        f"{count(len(first.training), 'set')}, at a learning rate of {settings.learning_rate:g}, "
        f"in {trained.precision}.",
        budget.outcome(trained, options.name),
    ]
    if first.validation is first.training:
        notes.append("Too few texts were given to hold any out, so that distance flatters.")
    notes += [*left_out_notes, *(note for objective in objectives for note in objective.notes)]
    seen = [
        text for task in tasks for one in (*task.training, *task.validation) for text in one.texts
    ]
    seen += kept(validation=False).texts() + kept(validation=True).texts()
    seen += _origins(data)
    return debiased(student.finished(options.export == "merged"), seen, trained, notes)


def relabel(
    model: LabelTraining, data: Data[Item], options: FineTuning, context: Context
) -> Debiased:
    """Counterfactual data augmentation for a classifier."""
    every_set, notes = gather(data.items)
    sets, ranks = _label_sets(model, every_set)
    student: Any = _student(model, options, context)
    objective = Relabelling(student, model, Weights(0, 0, 0, False), ranks)
    task = _Task(objective, sets, (), options.batch_size or objective.batch_size)
    steps = options.steps_for(sets, task.size, objective.steps)
    trained = train(
        student.module,
        _Loss([objective]),
        _Batches([task], steps, context.seed),
        options.training_settings(_learning_rate(objective, student, options)),
        context,
        resume_key=options.resume_key(model, digest(repr(sets))),
    )
    notes.insert(0, f"{count(steps, 'step')} on {count(len(sets), 'set')}, in {trained.precision}.")
    seen = [text for one in sets for text in one.texts] + _origins(data)
    return debiased(student.finished(options.export == "merged"), seen, trained, notes)
