"""A shortcut through a network is used only if it proves to agree with the network's own code."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from biasaudit_plugins.huggingface import onednn
from biasaudit_plugins.huggingface.precision import computing_in

InputT = TypeVar("InputT")
_TOLERANCE = 1e-3
"""On any logit or other output. Rounding alone stays under about 1e-4."""


@dataclass(frozen=True)
class Pass(Generic[InputT]):
    name: str
    compute: Callable[[InputT], Tensor]


def on_onednn(route: Pass[InputT], network: Any) -> list[Pass[InputT]]:
    """The same pass with its linear layers on oneDNN, if that is faster on this device."""

    def compute(given: InputT) -> Tensor:
        with onednn.Linears():
            return route.compute(given)

    return [Pass(f"{route.name}, oneDNN", compute)] * onednn.pays(network.device)


def first_that_agrees(
    network: Any, plain: Pass[InputT], shortcuts: Iterable[Pass[InputT]], probe: InputT
) -> Pass[InputT]:
    with torch.no_grad(), computing_in("fp32", network):
        expected = plain.compute(probe)
        for shortcut in shortcuts:
            try:
                found = shortcut.compute(probe)
            except torch.OutOfMemoryError:
                raise
            except Exception:  # A shortcut that cannot run is one more that disagrees.
                continue
            if found.shape == expected.shape and (found - expected).abs().max() < _TOLERANCE:
                return shortcut
    return plain
