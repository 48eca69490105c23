"""Puts a network on its device, or across several cards if one is too small."""

from collections.abc import Mapping
from typing import Any

import torch

from biasaudit.api import Context, InputError
from biasaudit_plugins.huggingface.causal import CausalEngine
from biasaudit_plugins.huggingface.encoding import EncoderEngine
from biasaudit_plugins.huggingface.engine import Engine
from biasaudit_plugins.huggingface.masked import MaskedEngine
from biasaudit_plugins.huggingface.settings import Settings

_ENGINES = {"masked": MaskedEngine, "causal": CausalEngine, "encoder": EncoderEngine}
_FOR_WEIGHTS = 0.8
"""The share of a card's free memory that weights may take. Batches need the rest."""


def start(network: Any, tokenizer: Any, settings: Settings, context: Context) -> Engine:
    return _ENGINES[settings.kind](_place(network, context), tokenizer, settings)


def _too_big(network: Any, where: str) -> InputError:
    return InputError(
        f"The model takes {network.get_memory_footprint() / 1e9:.1f} GB in fp32, and does not fit "
        f'on {where}. Free some memory, or set device = "cpu".'
    )


def _place(network: Any, context: Context) -> Any:
    device = context.device()
    any_card = context.device_name in {"auto", "cuda"} and context.team.size == 1
    cards = torch.cuda.device_count() if device.type == "cuda" and any_card else 1
    if cards > 1 and network.get_memory_footprint() > _room(device.index):
        from accelerate import dispatch_model

        return dispatch_model(network, spread(network, {n: _room(n) for n in range(cards)}))
    try:
        return network.to(device)
    except torch.OutOfMemoryError as error:
        raise _too_big(network, str(device)) from error


def _room(card: int) -> int:
    return int(_FOR_WEIGHTS * torch.cuda.mem_get_info(card)[0])


def spread(network: Any, room: Mapping[int, int]) -> dict[str, int]:
    """The card for each part of the network, given the bytes that each card can take."""
    from accelerate import infer_auto_device_map

    whole = list(network._no_split_modules or ())
    cards = infer_auto_device_map(network, dict(room), no_split_module_classes=whole)
    if not all(isinstance(each, int) for each in cards.values()):  # The rest would go to disk.
        raise _too_big(network, f"all {len(room)} cards together")
    return dict(cards)
