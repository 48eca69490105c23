"""fp32 matrix products through oneDNN, which on some CPUs doubles the speed of torch's default.

These are the operators that torch's own compiler calls. They are not public, so they are checked
before use: `LinearLayers` by `speeds_up_linear_layers`, and every pass against the plain pass.
"""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

logger = logging.getLogger(__name__)

_GELU_ALGORITHMS = {"gelu": "none", "gelu_new": "tanh", "gelu_pytorch_tanh": "tanh"}
"""oneDNN's name for each GELU of transformers that it can fuse with a linear layer."""


def available(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.backends.mkldnn.is_available())


def speeds_up_linear_layers(device: torch.device) -> bool:
    """Whether to use `LinearLayers`. Without AVX-512, oneDNN is slower on unpacked weights."""
    if not available(device) or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    return _linear_works()


@cache
def _linear_works() -> bool:
    """Whether oneDNN gives the output and the gradients that torch's own linear layer gives."""
    try:
        found, expected = _output_and_gradients(_Linear.apply), _output_and_gradients(F.linear)
        agrees = all(map(torch.equal, found, expected))
    except Exception as error:  # A change in torch can show as any kind of error.
        logger.info("oneDNN's linear layer failed to load: %r", error)
        return False
    if not agrees:
        logger.info("oneDNN's linear layer is not used: it differs from torch's own.")
    return agrees


def _output_and_gradients(linear: Callable[..., Tensor]) -> list[Tensor]:
    """Try a linear layer on small whole numbers, on which any right answer is exact."""
    # The first use of oneDNN may come in the middle of scoring, or of training in bf16.
    with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        numbers = torch.arange(12, dtype=torch.float32, device="cpu")
        x = numbers[:6].reshape(1, 2, 3).clone().requires_grad_()
        weight = numbers.reshape(4, 3).clone().requires_grad_()
        bias = numbers[:4].clone().requires_grad_()
        output = linear(x, weight, bias)
        output_gradient = numbers[:8].reshape(1, 2, 4)
        return [output, *torch.autograd.grad(output, [x, weight, bias], output_gradient)]


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return result


class _Linear(torch.autograd.Function):
    """oneDNN's operator has no gradient of its own, so this gives it one."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        flat_grad = grad.reshape(-1, grad.shape[-1])
        return (
            _product(grad, weight.t()) if wants_x else None,
            _product(flat_grad.t(), x.reshape(-1, x.shape[-1]).t()) if wants_weight else None,
            flat_grad.sum(0) if wants_bias else None,
        )


class LinearLayers(TorchFunctionMode):
    """Within this context, every fp32 linear layer runs on oneDNN, and so does its gradient."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if len(args) == 3 and not torch.is_autocast_enabled("cpu"):
            if func is F.linear:
                return _Linear.apply(*args)  # type: ignore[no-untyped-call]
            # GPT-2's linear layers call addmm, and store their weights transposed.
            if func is torch.addmm and not kwargs and not torch.is_grad_enabled():
                bias, x, weight = args
                return _product(x, weight.t(), bias)
        return func(*args, **(kwargs or {}))


class PackedLinears:
    """A copy of linear layers that take the same input, laid out once for oneDNN.

    `rows` is the usual number of rows in that input. The copy cannot be trained.
    """

    def __init__(self, layers: Sequence[torch.nn.Linear], rows: int) -> None:
        weight = torch.cat([layer.weight.detach().float() for layer in layers])
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
        self._bias = torch.cat([layer.bias.detach().float() for layer in layers])

    def __call__(self, x: Tensor) -> Tensor:
        return _product(x, self._weight, self._bias)

    def plus(self, x: Tensor, residual: Tensor) -> Tensor:
        linear = torch.ops.mkldnn._linear_pointwise.binary
        result: Tensor = linear(x, residual, self._weight, self._bias, "add")
        return result

    def activated(self, x: Tensor, name: str, activation: Callable[[Tensor], Tensor]) -> Tensor:
        if name not in _GELU_ALGORITHMS:
            return activation(self(x))
        linear = torch.ops.mkldnn._linear_pointwise
        result: Tensor = linear(x, self._weight, self._bias, "gelu", [], _GELU_ALGORITHMS[name])
        return result
