"""Runs a network in a given precision, whatever the caller has set."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from biasaudit_plugins.huggingface.settings import Precision
from biasaudit_plugins.huggingface.widening import narrow_tensors, widened

_AUTOCAST_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


@contextmanager
def computing_in(precision: Precision, network: Any) -> Iterator[None]:
    """The caller's own settings of torch are put back afterwards."""
    device = network.device.type
    reduced_type = _AUTOCAST_TYPES.get(precision)

    def back_to_fp32(_layer: Any, inputs: tuple[torch.Tensor, ...]) -> torch.Tensor:
        torch.set_autocast_enabled(device, False)
        return inputs[0].float()

    def reduced_again(*_: object) -> None:
        torch.set_autocast_enabled(device, True)

    with ExitStack() as undo:
        backends: Any = torch.backends
        on_gpu = "tf32" if precision == "tf32" else "ieee"
        for kernels, wanted in [
            (backends.cuda.matmul, on_gpu),
            (backends.cudnn.conv, on_gpu),
            (backends.mkldnn.matmul, "ieee"),
        ]:
            undo.callback(setattr, kernels, "fp32_precision", kernels.fp32_precision)
            kernels.fp32_precision = wanted
        undo.enter_context(torch.autocast(device, reduced_type, enabled=reduced_type is not None))
        # The output layer stays in fp32. bf16 would round a logit near 16 by up to 0.06, which is
        # more than the error of all the other layers together.
        if reduced_type and (output_layer := network.get_output_embeddings()) is not None:
            undo.enter_context(output_layer.register_forward_pre_hook(back_to_fp32))
            undo.enter_context(output_layer.register_forward_hook(reduced_again))
        undo.enter_context(widened(narrow_tensors(network)))
        yield
