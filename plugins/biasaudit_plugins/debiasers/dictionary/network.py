"""The autoencoder of Kaneko and Bollegala (EACL 2021), and its three losses.

The symbols are the paper's: w is a word's vector, s is the vector of its definition, and phi is the
part of w that is orthogonal to s.
"""

import torch
from torch import Tensor, nn


def rejection(w: Tensor, s: Tensor) -> Tensor:
    """The part of each word vector that is orthogonal to its definition vector."""
    return w - s * (w * s).sum(-1, keepdim=True) / (s * s).sum(-1, keepdim=True)


def _layer(width: int, dropout: float) -> nn.Sequential:
    return nn.Sequential(nn.Dropout(dropout), nn.Linear(width, width), nn.Tanh())


class Autoencoder(nn.Module):
    """One encoder, with a decoder for the word and another for its definition."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.encoder = _layer(width, dropout)
        self.to_word = _layer(width, dropout)
        self.to_definition = _layer(width, dropout)

    def reconstruction(self, w: Tensor) -> Tensor:
        """Jc alone, averaged over words."""
        error: Tensor = w - self.to_word(self.encoder(w))
        return error.square().sum(-1).mean()

    def loss(self, w: Tensor, s: Tensor, phi: Tensor, beta: float, gamma: float) -> Tensor:
        """J = alpha Jc + beta Jd + gamma Ja, averaged over words, with alpha = 1 - beta - gamma."""
        encoded, rejected = self.encoder(torch.cat([w, phi])).chunk(2)
        word = (w - self.to_word(encoded)).square().sum(-1)
        definition = (s - self.to_definition(encoded)).square().sum(-1)
        leak = (rejected * encoded).sum(-1).square()
        total: Tensor = (1 - beta - gamma) * word + beta * definition + gamma * leak
        return total.mean()
