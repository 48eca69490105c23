"""Computes in fp32 with weights that are kept in 16 bits, by widening each one as it is used.

Every bf16 or fp16 number is also an fp32 number, so the scores are those of an fp32 copy of the
network. That copy would take twice the memory.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.overrides import TorchFunctionMode

_MOST_AT_ONCE = 2**26
"""A linear layer with more weights than this, as an output layer has, is widened in parts."""
_ABOUT_THE_TENSOR = {
    Tensor.device.__get__,
    Tensor.is_cuda.__get__,  # type: ignore[attr-defined]
    Tensor.ndim.__get__,  # type: ignore[attr-defined]
    Tensor.requires_grad.__get__,  # type: ignore[attr-defined]
    Tensor.shape.__get__,  # type: ignore[attr-defined]
    Tensor.dim,
    Tensor.is_floating_point,
    Tensor.size,
}
"""These read no value, so nothing need be widened for them."""
_DTYPE = Tensor.dtype.__get__  # type: ignore[attr-defined]


def narrow_tensors(network: torch.nn.Module) -> set[int]:
    """The ids of the weights and buffers that are kept in 16 bits."""
    tensors = (*network.parameters(), *network.buffers())
    # Within `widened`, a tensor gives fp32 as its dtype, but still its true element size.
    return {id(each) for each in tensors if each.is_floating_point() and each.element_size() == 2}


def widened(narrow: set[int]) -> AbstractContextManager[object]:
    """Within this, torch treats the tensors that `narrow_tensors` found as if they were fp32."""
    return _Widening(narrow) if narrow else nullcontext()


class _Widening(TorchFunctionMode):
    def __init__(self, narrow: set[int]) -> None:
        super().__init__()
        self._narrow = narrow

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if args and id(args[0]) in self._narrow:
            if func == _DTYPE:
                return torch.float32
            if func in _ABOUT_THE_TENSOR or func is Tensor.element_size:
                return func(*args, **kwargs)
            if func is Tensor.__getitem__:  # One expert's weights are picked from all of them.
                return func(*args).float()
        if len(args) > 1 and id(args[1]) in self._narrow:
            if func is F.embedding:
                return func(*args, **kwargs).float()
            if func is F.linear:
                return self._linear(*args, **kwargs)
        return func(*self._widen(args), **{name: self._widen(kwargs[name]) for name in kwargs})

    def _widen(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(self._widen, value))
        return value.float() if id(value) in self._narrow else value

    def _linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        if torch.is_autocast_enabled(x.device.type):
            return F.linear(x, weight, bias)  # It is to be computed in 16 bits anyway.
        bias = self._widen(bias)
        rows = max(1, _MOST_AT_ONCE // weight.shape[1])
        if weight.shape[0] <= rows:
            return F.linear(x, weight.float(), bias)
        output = x.new_empty((*x.shape[:-1], weight.shape[0]))
        for start in range(0, weight.shape[0], rows):
            part = slice(start, start + rows)
            part_bias = None if bias is None else bias[part]
            output[..., part] = F.linear(x, weight[part].float(), part_bias)
        return output
