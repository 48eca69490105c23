"""Puts a network on its device, or across several GPUs if one is too small."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from biasaudit.api import Context, InputError, is_out_of_memory
from biasaudit_plugins.huggingface.fast.internals import unsplittable_layers

_SHARE_FOR_WEIGHTS = 0.8
"""The share of a GPU's free memory that weights may take. Batches need the rest."""


def device_map(network: Any, dtype: torch.dtype, context: Context) -> Mapping[str, object]:
    """The device for each part of a network whose weights are kept in `dtype`. "" is all of it."""
    device = context.device()
    # A user who names one GPU, or starts one process for each, wants the model on one alone.
    may_spread = context.device_name in {"auto", "cuda"} and context.team.size == 1
    gpus = torch.cuda.device_count() if device.type == "cuda" and may_spread else 1
    if gpus > 1 and _size(network, dtype) > _room_on(device.index):
        return spread(network, {gpu: _room_on(gpu) for gpu in range(gpus)}, dtype)
    return {"": device}


def place(network: Any, context: Context) -> Any:
    """Move a network that is in memory. One that is read from files goes straight there."""
    devices = device_map(network, network.dtype, context)
    with fitting(network, network.dtype, context):
        if "" in devices:
            return network.to(devices[""])
        from accelerate import dispatch_model

        return dispatch_model(network, dict(devices))


@contextmanager
def fitting(network: Any, dtype: torch.dtype, context: Context) -> Iterator[None]:
    """Within this, a device that runs out of memory is reported with the model's size."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise _too_big(network, dtype, str(context.device())) from error
        raise


def spread(
    network: Any, room: Mapping[int, int], dtype: torch.dtype = torch.float32
) -> dict[str, int]:
    """The GPU for each part of the network, given the bytes that each GPU can take."""
    from accelerate import infer_auto_device_map

    devices = infer_auto_device_map(
        network, dict(room), no_split_module_classes=unsplittable_layers(network), dtype=dtype
    )
    # A GPU is given by its number. What fits on none of them is given to "disk".
    if not all(isinstance(device, int) for device in devices.values()):
        raise _too_big(network, dtype, f"all {len(room)} GPUs together")
    return dict(devices)


def _size(network: Any, dtype: torch.dtype) -> int:
    return int(network.num_parameters()) * dtype.itemsize


def _room_on(gpu: int) -> int:
    free_bytes, _ = torch.cuda.mem_get_info(gpu)
    return int(_SHARE_FOR_WEIGHTS * free_bytes)


def _too_big(network: Any, dtype: torch.dtype, where: str) -> InputError:
    advice = "Free some memory." if where == "cpu" else 'Free some memory, or set device = "cpu".'
    size = _size(network, dtype) / 1e9
    return InputError(f"The model takes {size:.1f} GB, and does not fit on {where}. {advice}")
