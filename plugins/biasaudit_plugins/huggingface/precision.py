"""Runs a network whose weights are fp32 in a given precision, whatever the caller has set."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from biasaudit_plugins.huggingface.settings import Precision

_REDUCED = {"bf16": torch.bfloat16, "fp16": torch.float16}


@contextmanager
def computing_in(precision: Precision, network: Any) -> Iterator[None]:
    device, reduced = network.device.type, _REDUCED.get(precision)

    def back_to_fp32(_layer: Any, given: tuple[torch.Tensor, ...]) -> torch.Tensor:
        torch.set_autocast_enabled(device, False)
        return given[0].float()

    with ExitStack() as undo:
        backends: Any = torch.backends
        on_cards = "tf32" if precision == "tf32" else "ieee"
        for kernels, wanted in [
            (backends.cuda.matmul, on_cards),
            (backends.cudnn.conv, on_cards),
            (backends.mkldnn.matmul, "ieee"),
        ]:
            undo.callback(setattr, kernels, "fp32_precision", kernels.fp32_precision)
            kernels.fp32_precision = wanted
        undo.enter_context(torch.autocast(device, reduced, enabled=reduced is not None))
        # bf16 would round a logit near 16 by up to 0.06, which is more than all the layers add.
        if reduced and (output := network.get_output_embeddings()) is not None:
            undo.enter_context(output.register_forward_pre_hook(back_to_fp32))
        yield
