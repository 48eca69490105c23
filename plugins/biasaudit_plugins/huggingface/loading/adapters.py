"""Applies an adapter through peft, and refuses one that does not fit its base in full."""

import warnings
from typing import Any

import peft
import torch

from biasaudit.api import InputError, some
from biasaudit_plugins.huggingface.engines.facts import Unmeasured
from biasaudit_plugins.huggingface.files import ModelFiles
from biasaudit_plugins.huggingface.loading import stored

_PREFIX = "base_model.model."
"""peft puts this before the name of each tensor that belongs to a layer."""
_NAME = "default"
_LEAVE_THE_BASE_ALONE = {"LORA", "IA3", "LOHA", "LOKR"}
"""These methods are known to be exact on 16-bit weights. For any other, the base is widened."""
_INITIALISED_FROM_BASE = ("pissa", "olora", "corda", "loftq")
"""With these, LoRA changes the base's weights as well."""
_SECOND_COPIES = (".modules_to_save.", ".original_module.")
"""peft saves a resized table of embeddings under these names too, and does not read them."""


class _WithoutHead(torch.nn.Module):
    """Gives an encoder's layers the names that they had under the head that an adapter knew."""

    def __init__(self, encoder: Any) -> None:
        super().__init__()
        self.add_module(encoder.base_model_prefix, encoder)
        self.config = encoder.config
        self.get_input_embeddings = encoder.get_input_embeddings
        self.get_output_embeddings = encoder.get_output_embeddings


def apply(files: ModelFiles, network: Any) -> Unmeasured:
    """Change the network in place. Returns the adapter's parts that it has no place for."""
    assert files.adapter
    source, path = files.adapter.source, files.adapter_weights()
    with files.adapter.reading("adapter"), warnings.catch_warnings(action="ignore"):
        config = peft.PeftConfig.from_pretrained(str(path.parent))
        saved = stored.read_tensors([path])
    _check_config(config, source)
    _check_reloads_alike(config, files.adapter_config(), source)
    _widen_if_needed(network, config)
    in_layers = {name.removeprefix(_PREFIX): saved[name] for name in saved if _PREFIX in name}
    target = _as_it_was_trained(network, in_layers)
    # A head that the network lacks is not measured. Everything else must find its place.
    layers = dict(target.named_children())
    head = {name: tensor for name, tensor in in_layers.items() if name.split(".")[0] not in layers}
    weights = {name: saved[name] for name in saved if name.removeprefix(_PREFIX) not in head}
    try:
        with warnings.catch_warnings(action="ignore"):
            _make_room_for_new_tokens(network, target, in_layers)
            problem = _load_into(peft.PeftModel(target, config), weights)
    except (ValueError, RuntimeError, LookupError, TypeError) as error:
        raise _misfit(files, " ".join(str(error).split())[:300]) from error
    if problem:
        raise _misfit(files, problem)
    return stored.account_for(head, head, network, source)


def _load_into(adapted: Any, weights: stored.Tensors) -> str | None:
    """Load the adapter's values. Returns what is wrong, if there are too many or too few."""
    for name, weight in adapted.named_parameters():
        if _NAME in name.split(".") or name in weights:
            weight.data = weight.data.float()  # Otherwise what is loaded into it is rounded.
    report = peft.set_peft_model_state_dict(adapted, dict(weights), _NAME)
    unused = []
    for name in report.unexpected_keys:
        if not stored.is_harmless(name) and not any(mark in name for mark in _SECOND_COPIES):
            unused.append(name)
    if unused:
        return f"there is no place for {some(unused, 3)}"
    needed = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False).keys()
    missing = [name for name in sorted(needed - weights.keys()) if not stored.is_harmless(name)]
    return f"it lacks {some(missing, 3)}" if missing else None


def adopt(configs: dict[str, Any], network: Any) -> str:
    """Check a network in memory that holds adapters already. Returns their methods' names."""
    for name, config in configs.items():
        _check_config(config, name)
        _widen_if_needed(network, config)
    return ", ".join(sorted({config.peft_type.value for config in configs.values()}))


def _initialisation(config: Any) -> str:
    return str(getattr(config, "init_lora_weights", ""))


def _widen_if_needed(network: Any, config: Any) -> None:
    changes_base = _initialisation(config).startswith(_INITIALISED_FROM_BASE)
    if changes_base or config.peft_type.value not in _LEAVE_THE_BASE_ALONE:
        network.float()


def _check_config(config: Any, source: str) -> None:
    """Refuse an adapter that works through peft's own forward pass, which is not the one run."""
    changes_the_input = config.is_prompt_learning or config.is_adaption_prompt
    if changes_the_input or config.peft_type.value in {"XLORA", "POLY"}:
        method = config.peft_type.value
    elif getattr(config, "alora_invocation_tokens", None):
        method = "activated LoRA"
    else:
        return
    raise InputError(
        f"The adapter '{source}' uses {method}, which cannot be audited. Only an adapter that "
        "changes the weights in the same way for every text can be, such as LoRA, DoRA or IA3."
    )


def _check_reloads_alike(config: Any, saved_config: dict[str, Any], source: str) -> None:
    if unknown := {key for key, value in saved_config.items() if value} - vars(config).keys():
        raise InputError(
            f"The adapter '{source}' has settings that peft {peft.__version__} would ignore: "
            f"{some(sorted(unknown))}. Upgrade peft, or merge the adapter where it was trained."
        )
    if _initialisation(config).startswith("pissa_niter"):
        raise InputError(
            f"The adapter '{source}' began with a random approximation to its base, so it gives "
            "another model each time that it is loaded. Merge it where it was trained, or save it "
            "there with path_initial_model_for_weight_conversion."
        )


def _as_it_was_trained(network: Any, tensors: stored.Tensors) -> Any:
    """The adapter may have been trained with a head and be used without, or the other way round."""
    trained_with_head = any(name.startswith(f"{network.base_model_prefix}.") for name in tensors)
    if network.base_model is network:
        return _WithoutHead(network) if trained_with_head else network
    in_encoder = dict(network.base_model.named_children())
    if not trained_with_head and any(name.split(".")[0] in in_encoder for name in tensors):
        return network.base_model
    return network


def _make_room_for_new_tokens(network: Any, target: Any, tensors: stored.Tensors) -> None:
    """An adapter that was trained with more tokens holds the whole table of embeddings."""
    table = network.get_input_embeddings()
    path = next(name for name, layer in target.named_modules() if layer is table)
    for ending in ("weight", "base_layer.weight", "token_adapter.base_layer.weight"):
        saved = tensors.get(f"{path}.{ending}")
        if saved is not None and len(saved) != table.num_embeddings:
            output = network.get_output_embeddings()
            if output is not None and output.weight is not table.weight:
                output_path = next(name for name, one in target.named_modules() if one is output)
                if not any(name.startswith(output_path) for name in tensors):
                    raise ValueError("it adds tokens, and holds no output layer for them")
            network.resize_token_embeddings(len(saved), mean_resizing=False)
            return


def _misfit(files: ModelFiles, cause: str) -> InputError:
    assert files.adapter
    return InputError(
        f"The adapter '{files.adapter.source}' does not fit '{files.base.source}': {cause}. If it "
        "was trained on another base, give that as `source` under [model] and the adapter as "
        "`adapter`. Otherwise merge it where it was trained, and audit the merged model."
    )
