"""Applies an adapter through peft, and refuses one that does not fit its base in full."""

import warnings
from typing import Any

import peft
import torch
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils import AuxiliaryTrainingWrapper

from biasaudit.api import InputError, some
from biasaudit_plugins.huggingface.engines.facts import Unmeasured
from biasaudit_plugins.huggingface.fast import internals
from biasaudit_plugins.huggingface.files import ModelFiles
from biasaudit_plugins.huggingface.loading import stored
from biasaudit_plugins.huggingface.widening import narrow_tensors

_PREFIX = "base_model.model."
"""peft puts this before the name of each tensor that it saves."""
_NAME = "default"
_INITIALISED_FROM_BASE = ("pissa", "olora", "corda", "loftq")
"""These change the base's weights as well, and so must do it in fp32."""


def apply(files: ModelFiles, network: Any, must_merge: bool) -> Unmeasured:
    """Change the network in place. Returns the adapter's parts that it has no place for."""
    assert files.adapter
    source, path = files.adapter.source, files.adapter_weights()
    with files.adapter.reading("adapter"):
        config = peft.PeftConfig.from_pretrained(str(path.parent))
        saved = stored.read_tensors([path])
    _check_config(config, source)
    if unknown := {key for key, value in files.adapter_config().items() if value} - {*vars(config)}:
        raise InputError(
            f"The adapter '{source}' has settings that peft {peft.__version__} would ignore: "
            f"{some(sorted(unknown))}. Upgrade peft, or merge the adapter where it was trained."
        )
    if str(getattr(config, "init_lora_weights", "")).startswith(_INITIALISED_FROM_BASE):
        network.float()
    saved = {name.removeprefix(_PREFIX): tensor for name, tensor in saved.items()}
    target, tensors = _aligned(network, saved)
    _make_room_for_new_tokens(target, tensors)
    # A head that the network lacks is not measured. Everything else must find its place.
    layers = dict(target.named_children())
    head = {name: tensor for name, tensor in tensors.items() if name.split(".")[0] not in layers}
    weights = {_PREFIX + name: tensors[name] for name in tensors.keys() - head.keys()}
    try:
        with warnings.catch_warnings(action="ignore"):
            adapted = peft.PeftModel(target, config)
            for name, weight in adapted.named_parameters():
                if _NAME in name.split(".") or name in weights:
                    weight.data = weight.data.float()  # Else what is loaded into it is rounded.
            report = peft.set_peft_model_state_dict(adapted, weights, _NAME)
    except (ValueError, RuntimeError, KeyError, TypeError) as error:
        raise _misfit(source, files, " ".join(str(error).split())[:300]) from error
    if report.unexpected_keys:
        raise _misfit(source, files, f"there is no place for {some(report.unexpected_keys, 3)}")
    if missing := _missing_from(adapted, report.missing_keys):
        raise _misfit(source, files, f"it lacks {some(missing, 3)}")
    _settle(network, must_merge)
    return stored.account_for(head, head, network, source)


def adopt(wrapper: Any, network: Any, must_merge: bool) -> str:
    """Ready a network in memory that holds adapters already. Returns the names of their methods."""
    for name, config in wrapper.peft_config.items():
        _check_config(config, name)
    methods = sorted({config.peft_type.value for config in wrapper.peft_config.values()})
    _settle(network, must_merge)
    return ", ".join(methods)


def _check_config(config: Any, source: str) -> None:
    """Refuse an adapter that works through peft's own forward pass, which is not the one run."""
    changes_the_input = config.is_prompt_learning or config.is_adaption_prompt
    if changes_the_input or config.peft_type in {"XLORA", "POLY"}:
        method = config.peft_type.value
    elif getattr(config, "alora_invocation_tokens", None):
        method = "activated LoRA"
    else:
        return
    raise InputError(
        f"The adapter '{source}' uses {method}, which cannot be audited. Only an adapter that "
        "changes the weights in the same way for every text can be, such as LoRA, DoRA or IA3."
    )


def _settle(network: Any, must_merge: bool) -> None:
    """Merge the adapter into fp32 weights. In 16 bits that would round, so there it stays apart.

    A masked LM must be merged, because its fast passes and its training read the plain layers.
    """
    if must_merge:
        network.float()
    if narrow_tensors(network):
        return
    network.eval()
    ends = [network.get_input_embeddings(), network.get_output_embeddings()]
    if any(isinstance(layer, BaseTunerLayer | AuxiliaryTrainingWrapper) for layer in ends):
        network.config.tie_word_embeddings = False
    _merge_within(network)
    internals.forget_adapters(network)


def _merge_within(parent: torch.nn.Module) -> None:
    """peft's `merge_and_unload` needs a PeftModel, and merges an adapter that is turned off."""
    for name, layer in list(parent.named_children()):
        if isinstance(layer, AuxiliaryTrainingWrapper):
            if layer.disable_adapters or not layer.active_adapters:
                plain = layer.original_module
            else:
                plain = layer.unload_and_optionally_merge_module(True, False, None)
        elif isinstance(layer, BaseTunerLayer):
            plain = layer.get_base_layer()
            # The input and the output layer may share these weights, and only one is to change.
            for weight_name, weight in list(plain.named_parameters(recurse=False)):
                setattr(plain, weight_name, torch.nn.Parameter(weight.detach().clone()))
            _merge_layer(layer)
        else:
            plain = layer
        setattr(parent, name, plain)
        _merge_within(plain)


def _merge_layer(layer: Any) -> None:
    """Adapters for several weights of one layer are wrapped around each other."""
    while isinstance(layer, BaseTunerLayer):
        if layer.disable_adapters and layer.merged:
            layer.unmerge()
        elif not layer.disable_adapters and not layer.merged:
            layer.merge()
        layer = layer.base_layer


def _missing_from(adapted: Any, not_loaded: list[str]) -> list[str]:
    """The adapter's tensors that got no value. One that layers share needs it only once."""
    tensors = adapted.state_dict(keep_vars=True)
    loaded = {id(tensors[name]) for name in tensors.keys() - set(not_loaded)}
    its_own = [name for name in not_loaded if _NAME in name.split(".")]
    return [name for name in its_own if id(tensors[name]) not in loaded]


def _aligned(network: Any, tensors: stored.Tensors) -> tuple[Any, stored.Tensors]:
    """The adapter may have been trained with a head and be used without, or the other way round."""
    prefix = f"{network.base_model_prefix}."
    trained_with_head = any(name.startswith(prefix) for name in tensors)
    if network.base_model is network:
        return network, {name.removeprefix(prefix): tensor for name, tensor in tensors.items()}
    in_encoder = dict(network.base_model.named_children())
    if not trained_with_head and any(name.split(".")[0] in in_encoder for name in tensors):
        return network.base_model, tensors
    return network, tensors


def _make_room_for_new_tokens(network: Any, tensors: stored.Tensors) -> None:
    """An adapter that was trained with more tokens holds the whole table of embeddings."""
    table = network.get_input_embeddings()
    path = next(name for name, layer in network.named_modules() if layer is table)
    for name in (f"{path}.weight", f"{path}.base_layer.weight"):
        if name in tensors and len(tensors[name]) != table.num_embeddings:
            network.resize_token_embeddings(len(tensors[name]), mean_resizing=False)


def _misfit(source: str, files: ModelFiles, cause: str) -> InputError:
    return InputError(
        f"The adapter '{source}' does not fit '{files.base.source}': {cause}. Give the base that "
        "it was trained on as `source` under [model], and the adapter as `adapter`."
    )
