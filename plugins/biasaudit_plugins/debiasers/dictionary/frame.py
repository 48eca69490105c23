"""The coordinates that the autoencoder works in."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from biasaudit.api import VectorRows, WordVectors

_COMMONEST_WORDS = 20_000
"""The centre and the variances are taken from this many words."""
_WORD_SCALE, _DEFINITION_SCALE = 0.7, 1.5
"""The root mean square of a coordinate. They were tuned with the defaults of the options."""


@dataclass(frozen=True)
class Frame:
    """Maps vectors into the network's coordinates. With no matrix, they stay as they are."""

    centre: Tensor
    matrix: Tensor | None

    def __call__(self, block: VectorRows) -> Tensor:
        """Map word vectors."""
        vectors = torch.tensor(block, device=self.centre.device)
        if self.matrix is None:
            return vectors
        return (vectors - self.centre) @ self.matrix

    def definitions(self, block: VectorRows) -> Tensor:
        """Map definition vectors, which get their own centre and all the same length."""
        vectors = torch.tensor(block, device=self.centre.device)
        if self.matrix is None:
            return vectors
        directions = torch.nn.functional.normalize((vectors - vectors.mean(0)) @ self.matrix)
        return directions * _DEFINITION_SCALE * math.sqrt(len(self.matrix))


def frame_of(model: WordVectors, standardise: bool, device: torch.device) -> Frame:
    """Centre, half whiten and scale the vectors, so that one set of defaults suits any of them."""
    common = torch.tensor(model.matrix[:_COMMONEST_WORDS], dtype=torch.float64)
    centre = common.mean(0).float().to(device)
    if not standardise:
        return Frame(centre, None)
    variances, axes = torch.linalg.eigh(torch.atleast_2d(common.T.cov()))
    # Full whitening has the power -0.5. The floor stops an axis with no variance from exploding.
    stretch = variances.clamp(min=variances.mean() * 1e-3) ** -0.25
    stretch *= _WORD_SCALE / (variances * stretch**2).mean().sqrt()
    return Frame(centre, (axes * stretch @ axes.T).float().to(device))
