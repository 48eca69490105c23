"""Fine-tunes a copy of a masked LM on pairs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from biasaudit.api import Context, Debiased, MaskedTraining, Pair, TrainingSettings, count, train
from biasaudit_plugins.debiasers.finetuning.examples import Example, prepare
from biasaudit_plugins.debiasers.finetuning.losses import PairLoss, PairQueries
from biasaudit_plugins.debiasers.finetuning.settings import FineTuning

_CURVE_POINTS = 200
# These keep the random numbers that shuffle the examples apart from those that choose the masks.
_ORDER_STREAM, _MASK_STREAM = 0, 1


@dataclass(frozen=True)
class _QueryBatches:
    """Shuffled batches, in which the positions to ask about are drawn anew for every step."""

    examples: Sequence[Example]
    loss: PairLoss
    options: FineTuning
    seed: int

    def __len__(self) -> int:
        return self.options.epochs * math.ceil(len(self.examples) / self.options.batch_size)

    def __iter__(self) -> Iterator[list[PairQueries]]:
        size, step = self.options.batch_size, 0
        for epoch in range(self.options.epochs):
            order_rng = np.random.default_rng([self.seed, _ORDER_STREAM, epoch])
            shuffled = [self.examples[index] for index in order_rng.permutation(len(self.examples))]
            for start in range(0, len(shuffled), size):
                rng = np.random.default_rng([self.seed, _MASK_STREAM, step])
                yield [self.loss.draw(example, rng) for example in shuffled[start : start + size]]
                step += 1


def _resume_key(model: MaskedTraining, examples: Sequence[Example], options: FineTuning) -> object:
    info = model.info()
    behaviour, libraries = info.details.get("behaviour hash"), info.details.get("libraries")
    return [info.fingerprint, behaviour, libraries, options.options(), repr(examples)]


def _shortened(losses: Sequence[float]) -> list[float]:
    """The means of neighbouring steps, so that a long training does not fill the record."""
    spans = np.array_split(np.array(losses), min(_CURVE_POINTS, len(losses)))
    return [float(span.mean()) for span in spans]


def fine_tune(
    model: MaskedTraining,
    pairs: Sequence[Pair],
    loss: PairLoss,
    options: FineTuning,
    context: Context,
) -> Debiased:
    """Train a copy of `model`."""
    examples, sentences, left_out_notes = prepare(model, pairs)
    student = model.copy()
    settings = TrainingSettings(
        name=options.name,
        learning_rate=options.learning_rate,
        schedule="warm-up-and-decay" if options.schedule == "linear" else "constant",
        precision=options.precision,
        dropout=False,
        share_among_ranks=True,
    )
    trained = train(
        student.module,
        partial(loss.share, student),
        _QueryBatches(examples, loss, options, context.seed),
        settings,
        context,
        resume_key=_resume_key(model, examples, options),
    )
    steps = count(len(trained.losses), "step")
    notes = [f"{steps} on {count(len(examples), 'example')}, in {trained.precision}."]
    if trained.resumed_at:
        notes.append(f"Resumed from a checkpoint at step {trained.resumed_at:,}.")
    curves = {"Loss": _shortened(trained.losses)}
    return Debiased(student, sentences, curves, notes + left_out_notes, trained.scratch)
