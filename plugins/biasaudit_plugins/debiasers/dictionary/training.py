"""Trains the autoencoder in two stages, and keeps the best weights of each by validation loss."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from biasaudit.api import (
    Context,
    Ints,
    TrainingSettings,
    Validation,
    VectorRows,
    WordVectors,
    seeded,
    train,
)
from biasaudit_plugins.debiasers.dictionary.frame import frame_of
from biasaudit_plugins.debiasers.dictionary.network import Autoencoder, rejection
from biasaudit_plugins.debiasers.dictionary.settings import Settings

_PRETRAIN_BATCH_SIZE = 512
# The paper's validation sizes.
_PRETRAIN_HELD_OUT, _FULL_HELD_OUT = 5000, 1000


class _Stage(NamedTuple):
    name: str
    mean_loss: Callable[[Ints], Tensor]
    """The loss of the words with the given indices."""
    word_count: int
    most_held_out: int
    epochs: int
    batch_size: int


@dataclass(frozen=True)
class _EvenBatches:
    """Shuffled batches of indices, of nearly equal size, so that no epoch ends on a tiny one."""

    indices: Ints
    per_epoch: int
    epochs: int
    rng: np.random.Generator

    def __len__(self) -> int:
        return self.epochs * self.per_epoch

    def __iter__(self) -> Iterator[list[int]]:
        rng = copy.deepcopy(self.rng)  # Every pass must give the same batches.
        for _ in range(self.epochs):
            for batch in np.array_split(rng.permutation(self.indices), self.per_epoch):
                yield batch.tolist()


def _train_stage(
    stage: _Stage, network: Autoencoder, learning_rate: float, context: Context
) -> list[float]:
    """Returns the validation loss after each epoch."""
    rng = np.random.default_rng(context.seed)
    held_out_count = min(stage.most_held_out, stage.word_count // 10)
    held_out, kept = np.split(rng.permutation(stage.word_count), [held_out_count])
    batches = _EvenBatches(kept, math.ceil(len(kept) / stage.batch_size), stage.epochs, rng)

    def loss(part: Sequence[int], batch: Sequence[int]) -> Tensor:
        return stage.mean_loss(np.array(part)) * (len(part) / len(batch))

    settings = TrainingSettings(
        name=f"dictionary-autoencoder ({stage.name.lower()} loss)",
        learning_rate=learning_rate,
        precision="fp32",
        seed_each_step=False,
    )
    validation = Validation(lambda: stage.mean_loss(held_out).item(), every=batches.per_epoch)
    trained = train(network, loss, batches, settings, context, validation=validation)
    return [score for score in trained.scores.values() if score is not None]


def train_encoder(
    model: WordVectors, rows: Ints, definitions: VectorRows, settings: Settings, context: Context
) -> tuple[Callable[[VectorRows], VectorRows], dict[str, list[float]]]:
    """The encoder as a function of vectors, and the validation curves."""
    device = context.device()
    frame = frame_of(model, settings.standardise, device)
    # These are the paper's symbols, which network.py explains.
    w, s = frame(model.matrix[rows]), frame.definitions(definitions)
    phi = rejection(w, s)

    def reconstruction_loss(words: Ints) -> Tensor:
        return network.reconstruction(frame(model.matrix[words]))

    def full_loss(defined_words: Ints) -> Tensor:
        index = torch.from_numpy(defined_words).to(device)
        return network.loss(w[index], s[index], phi[index], settings.beta, settings.gamma)

    # Pre-training needs no definitions. It takes every word down to the rarest that is learned.
    vocabulary = len(model.words) if settings.defined_words is None else int(rows.max()) + 1
    pretraining = _Stage(
        name="Reconstruction",
        mean_loss=reconstruction_loss,
        word_count=vocabulary,
        most_held_out=_PRETRAIN_HELD_OUT,
        epochs=settings.pretrain_epochs,
        batch_size=_PRETRAIN_BATCH_SIZE,
    )
    full_training = _Stage(
        name="Full",
        mean_loss=full_loss,
        word_count=len(rows),
        most_held_out=_FULL_HELD_OUT,
        epochs=settings.epochs,
        batch_size=settings.batch_size,
    )
    curves = {}
    with seeded(context.seed, device):
        network = Autoencoder(w.shape[1], settings.dropout).to(device)
        for stage in (pretraining, full_training):
            curve = _train_stage(stage, network, settings.learning_rate, context)
            curves[f"{stage.name} loss on held-out words"] = curve

    @torch.no_grad()
    def encode(block: VectorRows) -> VectorRows:
        encoded: VectorRows = network.encoder(frame(block)).cpu().numpy()
        # A zero vector means "no vector", and the layer's bias would turn it into a real one.
        encoded[~block.any(axis=1)] = 0
        return encoded

    return encode, curves
