"""Fine-tunes a copy of a language model on pairs, with no budget."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count as count_up
from itertools import islice

import numpy as np

from biasaudit.api import Context, Data, Debiased, Item, count, train
from biasaudit_plugins.debiasers.finetuning.examples import Example, prepare
from biasaudit_plugins.debiasers.finetuning.losses import PairLoss, PairQueries
from biasaudit_plugins.debiasers.finetuning.objectives.asking import LanguageModel
from biasaudit_plugins.debiasers.finetuning.objectives.tokens import TokenObjective
from biasaudit_plugins.debiasers.finetuning.sets import gather, pairs_from
from biasaudit_plugins.debiasers.finetuning.settings import FineTuning, debiased

_LEARNING_RATE = 2e-5
# These keep the random numbers that shuffle the examples apart from those that choose the masks.
_ORDER_STREAM, _MASK_STREAM = 0, 1


@dataclass(frozen=True)
class _QueryBatches:
    """Shuffled batches, in which the positions to ask about are drawn anew for every step."""

    examples: Sequence[Example]
    loss: PairLoss
    size: int
    steps: int
    seed: int

    def __len__(self) -> int:
        return self.steps

    def _examples(self) -> Iterator[list[Example]]:
        for epoch in count_up():
            order_rng = np.random.default_rng([self.seed, _ORDER_STREAM, epoch])
            shuffled = [self.examples[index] for index in order_rng.permutation(len(self.examples))]
            for start in range(0, len(shuffled), self.size):
                yield shuffled[start : start + self.size]

    def __iter__(self) -> Iterator[list[PairQueries]]:
        for step, examples in enumerate(islice(self._examples(), self.steps)):
            rng = np.random.default_rng([self.seed, _MASK_STREAM, step])
            yield [self.loss.draw(example, rng) for example in examples]


def fine_tune(
    model: LanguageModel, data: Data[Item], loss: PairLoss, options: FineTuning, context: Context
) -> Debiased:
    every_set, notes = gather(data.items)
    sets = [one for one in every_set if one.purpose not in {"search", "decision"}]
    size = options.batch_size or TokenObjective.batch_size
    steps = options.steps_for(sets, size, TokenObjective.steps)
    pairs = pairs_from(sets, size * steps, np.random.default_rng(context.seed))
    examples, sentences, left_out_notes = prepare(model, pairs)
    if sets[0].pair:  # An epoch has only the pairs that can be trained on.
        steps = options.steps_for(sets[: len(examples)], size, steps)
    student = options.student_of(model, context)
    trained = train(
        student.module,
        partial(loss.share, student),
        _QueryBatches(examples, loss, size, steps, context.seed),
        options.training_settings(options.learning_rate or _LEARNING_RATE),
        context,
        resume_key=options.resume_key(model, repr(examples)),
    )
    length = f"{count(steps, 'step')} on {count(len(examples), 'example')}, in {trained.precision}."
    finished = student.finished(options.export == "merged")
    return debiased(finished, sentences, trained, [length, *notes, *left_out_notes])
