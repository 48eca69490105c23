"""A fast pass through a network is used only if it agrees with the network's own code."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor

from biasaudit.api import is_out_of_memory
from biasaudit_plugins.huggingface.fast import onednn
from biasaudit_plugins.huggingface.precision import computing_in
from biasaudit_plugins.huggingface.widening import narrow_tensors, widened

logger = logging.getLogger(__name__)

InputT = TypeVar("InputT")
_TOLERANCE = 1e-3
"""The largest difference allowed in any output. Rounding alone stays under about 1e-4."""


@dataclass(frozen=True)
class Pass(Generic[InputT]):
    """One way to compute a forward pass."""

    name: str
    compute: Callable[[InputT], Tensor]


def on_onednn(original: Pass[InputT], network: Any) -> list[Pass[InputT]]:
    """The same pass with its linear layers on oneDNN. The list is empty if that is no faster."""
    if not onednn.speeds_up_linear_layers(network.device):
        return []

    narrow = narrow_tensors(network)

    def compute(inputs: InputT) -> Tensor:
        # The context that is entered last sees a call first, and oneDNN needs fp32 weights.
        with onednn.LinearLayers(), widened(narrow):
            return original.compute(inputs)

    return [Pass(f"{original.name}, oneDNN", compute)]


def first_that_agrees(
    purpose: str,
    network: Any,
    plain: Pass[InputT],
    fast_passes: Iterable[Pass[InputT]],
    probe: InputT,
) -> Pass[InputT]:
    """The first fast pass that gives the plain pass's output on the probe, or else the plain pass.

    `purpose` says in the log what the pass is for.
    """
    chosen = plain
    with torch.no_grad(), computing_in("fp32", network):
        expected = plain.compute(probe)
        for candidate in fast_passes:
            problem = _problem_with(candidate, probe, expected)
            if problem is None:
                chosen = candidate
                break
            logger.info("The pass '%s' is not used for %s: %s.", candidate.name, purpose, problem)
    logger.info("The pass '%s' is chosen for %s.", chosen.name, purpose)
    return chosen


def _problem_with(candidate: Pass[InputT], probe: InputT, expected: Tensor) -> str | None:
    try:
        found = candidate.compute(probe)
    except Exception as error:  # A change in a library can show as any kind of error.
        if is_out_of_memory(error):
            raise  # A full device says nothing about the pass.
        return f"it raised {error!r}"
    if found.shape != expected.shape:
        return f"its output has the shape {tuple(found.shape)}, not {tuple(expected.shape)}"
    difference = (found - expected).abs().max().item()
    if difference < _TOLERANCE:  # This is false for NaN, as it must be.
        return None
    return f"it differs from the plain pass by {difference:.2g}"
