"""Trains the autoencoder in two stages, keeping the best weights of each by validation loss."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from biasaudit.api import Context, InputError, Ints, VectorRows, WordVectors
from biasaudit_plugins.debiasers.dictionary.network import Autoencoder, rejection
from biasaudit_plugins.debiasers.dictionary.settings import Settings

_PRETRAIN_BATCH = 512
_HELD_OUT = {"Reconstruction": 5000, "Full": 1000}
"""The paper's validation sizes. A small set gives up a tenth at most."""
_STANDARD_FROM = 20_000
_WORD_SCALE, _DEFINITION_SCALE = 0.7, 1.5
"""Root mean square coordinates, chosen with the other defaults: see docs/debiasing.md."""


@dataclass(frozen=True)
class Frame:
    """The coordinates that the network works in."""

    centre: Tensor
    matrix: Tensor | None

    def __call__(self, block: VectorRows) -> Tensor:
        vectors = torch.tensor(block, device=self.centre.device)
        return vectors if self.matrix is None else (vectors - self.centre) @ self.matrix

    def definitions(self, block: VectorRows) -> Tensor:
        vectors = torch.tensor(block, device=self.centre.device)
        if self.matrix is None:
            return vectors
        directions = torch.nn.functional.normalize((vectors - vectors.mean(0)) @ self.matrix)
        return directions * _DEFINITION_SCALE * math.sqrt(len(self.matrix))


def frame_of(model: WordVectors, standardise: bool, device: torch.device) -> Frame:
    """Centred, half whitened and at a set scale, so that one default suits vectors of any size."""
    common = torch.tensor(model.matrix[:_STANDARD_FROM], dtype=torch.float64)
    centre = common.mean(0)
    if not standardise:
        return Frame(centre.float().to(device), None)
    variances, axes = torch.linalg.eigh(torch.atleast_2d(common.T.cov()))
    stretch = variances.clamp(min=variances.mean() * 1e-3) ** -0.25
    stretch *= _WORD_SCALE / (variances * stretch**2).mean().sqrt()
    return Frame(centre.float().to(device), (axes * stretch @ axes.T).float().to(device))


def _stage(
    name: str,
    network: Autoencoder,
    loss_of: Callable[[Ints], Tensor],
    shape: tuple[int, int, int],
    settings: Settings,
    context: Context,
) -> list[float]:
    """Returns the validation loss after each epoch. `shape` is items, epochs and batch size."""
    items, epochs, batch_size = shape
    rng = np.random.default_rng(context.seed)
    held_out, kept = np.split(rng.permutation(items), [min(_HELD_OUT[name], items // 10)])
    fused = next(network.parameters()).device.type != "mps"
    optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=fused)
    curve: list[float] = []
    best = network.state_dict()
    with context.progress(f"{name} loss", epochs * len(kept)) as advance:
        for _ in range(epochs):
            network.train()
            for batch in np.array_split(rng.permutation(kept), math.ceil(len(kept) / batch_size)):
                loss_of(batch).backward()
                optimizer.step()
                optimizer.zero_grad()
                advance(len(batch))
            network.eval()
            with torch.no_grad():
                curve.append(loss_of(held_out).item())
            if not math.isfinite(curve[-1]):
                raise InputError("The autoencoder's loss is not finite. Lower learning_rate.")
            if curve[-1] == min(curve):
                best = copy.deepcopy(network.state_dict())
    network.load_state_dict(best)
    return curve


def train(
    model: WordVectors, rows: Ints, definitions: VectorRows, settings: Settings, context: Context
) -> tuple[Callable[[VectorRows], VectorRows], dict[str, list[float]]]:
    """The encoder as a function of vectors, and the validation curves."""
    device = context.device()
    frame = frame_of(model, settings.standardise, device)
    w, s = frame(model.matrix[rows]), frame.definitions(definitions)
    phi = rejection(w, s)
    vocabulary = len(model.words) if settings.defined_words is None else int(rows.max()) + 1

    def reconstruction(batch: Ints) -> Tensor:
        return network.reconstruction(frame(model.matrix[batch]))

    def full(batch: Ints) -> Tensor:
        at = torch.from_numpy(batch).to(device)
        return network.loss(w[at], s[at], phi[at], settings.beta, settings.gamma)

    stages = {
        "Reconstruction": (reconstruction, (vocabulary, settings.pretrain_epochs, _PRETRAIN_BATCH)),
        "Full": (full, (len(rows), settings.epochs, settings.batch_size)),
    }
    cards = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(cards), torch.enable_grad():
        torch.manual_seed(context.seed)
        network = Autoencoder(w.shape[1], settings.dropout).to(device)
        curves = {
            f"{name} loss on held-out words": _stage(name, network, loss, shape, settings, context)
            for name, (loss, shape) in stages.items()
        }

    @torch.no_grad()
    def encode(block: VectorRows) -> VectorRows:
        # A zero vector means "no vector", and the layer's bias would turn it into one.
        encoded: VectorRows = network.encoder(frame(block)).cpu().numpy()
        encoded[~block.any(axis=1)] = 0
        return encoded

    return encode, curves
