"""Puts a network on its device, or across several GPUs if one is too small."""

from collections.abc import Mapping
from typing import Any

import torch

from biasaudit.api import Context, InputError
from biasaudit_plugins.huggingface.fast.internals import unsplittable_layers

_SHARE_FOR_WEIGHTS = 0.8
"""The share of a GPU's free memory that weights may take. Batches need the rest."""


def place(network: Any, context: Context) -> Any:
    device = context.device()
    # A user who names one GPU, or starts one process for each, wants the model on one alone.
    may_spread = context.device_name in {"auto", "cuda"} and context.team.size == 1
    gpus = torch.cuda.device_count() if device.type == "cuda" and may_spread else 1
    if gpus > 1 and network.get_memory_footprint() > _room_on(device.index):
        from accelerate import dispatch_model

        room = {gpu: _room_on(gpu) for gpu in range(gpus)}
        return dispatch_model(network, spread(network, room))
    try:
        return network.to(device)
    except torch.OutOfMemoryError as error:
        raise _too_big(network, str(device)) from error


def spread(network: Any, room: Mapping[int, int]) -> dict[str, int]:
    """The GPU for each part of the network, given the bytes that each GPU can take."""
    from accelerate import infer_auto_device_map

    devices = infer_auto_device_map(
        network, dict(room), no_split_module_classes=unsplittable_layers(network)
    )
    # A GPU is given by its number. What fits on none of them is given to "disk".
    if not all(isinstance(device, int) for device in devices.values()):
        raise _too_big(network, f"all {len(room)} GPUs together")
    return dict(devices)


def _room_on(gpu: int) -> int:
    free_bytes, _ = torch.cuda.mem_get_info(gpu)
    return int(_SHARE_FOR_WEIGHTS * free_bytes)


def _too_big(network: Any, where: str) -> InputError:
    return InputError(
        f"The model takes {network.get_memory_footprint() / 1e9:.1f} GB in fp32, and does not fit "
        f'on {where}. Free some memory, or set device = "cpu".'
    )
