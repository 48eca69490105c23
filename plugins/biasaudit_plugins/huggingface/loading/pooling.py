"""Reads the pooling that a sentence-transformers checkpoint was saved with. It needs no torch."""

from typing import Any

from biasaudit.api import InputError, Repository
from biasaudit_plugins.huggingface.settings import Pooling, PoolingMode

_MODES: dict[str, PoolingMode] = {
    "mean_tokens": "mean",
    "mean": "mean",
    "cls_token": "cls",
    "cls": "cls",
    "max_tokens": "max",
    "max": "max",
    "lasttoken": "last",
}
_SUPPORTED_MODULES = {"Transformer", "Pooling", "Normalize"}


def saved_pooling(repository: Repository) -> Pooling:
    """A sentence-transformers model's own pooling. For any other model, it is the mean."""
    folders = _module_folders(repository)
    if not folders:
        return Pooling()
    config = repository.json(f"{folders.get('Pooling')}/config.json")
    if not isinstance(config, dict):
        raise InputError(
            f"'{repository.source}' lacks its pooling configuration. Set `pooling` under [model]."
        )
    modes = _modes_in(config)
    unsupported = folders.keys() - _SUPPORTED_MODULES
    prompts = repository.json("config_sentence_transformers.json") or {}
    if prompts.get("default_prompt_name"):
        unsupported.add("a default prompt")
    if unsupported or len(modes) != 1 or modes[0] not in _MODES:
        parts = ", ".join([*modes, *sorted(unsupported)])
        raise InputError(
            f"'{repository.source}' makes its vectors with {parts}, which is not supported. To "
            "audit its encoder alone, set `pooling` under [model]."
        )
    text_options = repository.json("sentence_bert_config.json") or {}
    return Pooling(
        _MODES[modes[0]],
        normalise="Normalize" in folders,
        lower_case=bool(text_options.get("do_lower_case")),
        max_tokens=text_options.get("max_seq_length"),
    )


def _module_folders(repository: Repository) -> dict[str, str]:
    """The folder of each module in modules.json, by the name of the module's class."""
    try:
        modules = repository.json("modules.json") or []
        return {module["type"].rpartition(".")[2]: module["path"] for module in modules}
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"'{repository.source}': each entry of modules.json needs a type and a path."
        ) from error


def _modes_in(config: dict[str, Any]) -> list[str]:
    """Older checkpoints have a switch for each mode. Newer ones name the mode."""
    prefix = "pooling_mode_"
    switched_on = [key for key, value in config.items() if key.startswith(prefix) and value]
    if switched_on:
        return [key.removeprefix(prefix) for key in switched_on]
    return [str(config.get("pooling_mode"))]
