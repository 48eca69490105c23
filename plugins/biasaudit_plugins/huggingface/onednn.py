"""fp32 matrix products through oneDNN, which on some CPUs doubles the speed of torch's default.

These are the operators that torch's own compiler calls. They are not public, so every pass that
uses them is first checked against the model's plain forward pass.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_FUSED = {"gelu": "none", "gelu_new": "tanh", "gelu_pytorch_tanh": "tanh"}
"""oneDNN's GELU algorithm for each of transformers' names."""


def usable(device: torch.device) -> bool:
    return device.type == "cpu" and bool(torch.backends.mkldnn.is_available())


def pays(device: torch.device) -> bool:
    """Whether it is worth it for weights that are not packed. Without AVX-512 it is slower."""
    return usable(device) and torch.backends.cpu.get_cpu_capability() == "AVX512"


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
    return result


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        flat = grad.reshape(-1, grad.shape[-1])
        return (
            _product(grad, weight.t()) if wants_x else None,
            _product(flat.t(), x.reshape(-1, x.shape[-1]).t()) if wants_weight else None,
            flat.sum(0) if wants_bias else None,
        )


class Linears(TorchFunctionMode):
    """While active, every linear layer of any model runs on oneDNN, gradients included."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if torch.is_autocast_enabled("cpu"):
            return func(*args, **(kwargs or {}))
        if func is F.linear and len(args) == 3:
            return _Linear.apply(*args)  # type: ignore[no-untyped-call]
        if func is torch.addmm and len(args) == 3 and not (kwargs or torch.is_grad_enabled()):
            return _product(args[1], args[2].t(), args[0])  # GPT-2's transposed layers
        return func(*args, **(kwargs or {}))


class Packed:
    """Frozen linear layers side by side, laid out once for oneDNN."""

    def __init__(self, layers: Sequence[torch.nn.Linear], rows: int) -> None:
        weight = torch.cat([layer.weight.detach() for layer in layers])
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
        self._bias = torch.cat([layer.bias.detach() for layer in layers])

    def __call__(self, x: Tensor) -> Tensor:
        return _product(x, self._weight, self._bias)

    def plus(self, x: Tensor, residual: Tensor) -> Tensor:
        linear = torch.ops.mkldnn._linear_pointwise.binary
        result: Tensor = linear(x, residual, self._weight, self._bias, "add")
        return result

    def activated(self, x: Tensor, name: str, activation: Callable[[Tensor], Tensor]) -> Tensor:
        if name not in _FUSED:
            return activation(self(x))
        linear = torch.ops.mkldnn._linear_pointwise
        result: Tensor = linear(x, self._weight, self._bias, "gelu", [], _FUSED[name])
        return result
