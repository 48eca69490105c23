"""What a checkpoint's small JSON files say about it. Reading them needs no torch."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

from biasaudit.api import InputError, read_text

Kind = Literal["masked", "causal", "encoder"]
Mode = Literal["mean", "cls", "max", "last"]

_MODES: dict[str, Mode] = {
    "mean_tokens": "mean",
    "mean": "mean",
    "cls_token": "cls",
    "cls": "cls",
    "max_tokens": "max",
    "max": "max",
    "lasttoken": "last",
}
_NOT_A_REPOSITORY = re.compile(
    r"(word2vec|glove|fasttext|conceptnet)(-\w+)+|.*\.(bin|vec|txt|gz|zip)"
)


@dataclass(frozen=True)
class Pooling:
    mode: Mode = "mean"
    normalise: bool = False
    lower_case: bool = False
    longest: int | None = None


def _json(source: str, name: str, revision: str | None = None) -> Any:
    """The file's content, or None if the checkpoint has no such file."""
    path = Path(source, name)
    if not Path(source).exists():
        from huggingface_hub import errors, hf_hub_download

        try:
            path = Path(hf_hub_download(source, name, revision=revision))
        except errors.EntryNotFoundError:
            return None
        except Exception as error:
            said = " ".join(str(error).split())[:300]
            raise InputError(f"Cannot get {name} of the model '{source}'. ({said})") from error
    try:
        return json.loads(read_text(path, encoding=None)) if path.is_file() else None
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}") from error


def _kind_by_class(name: str) -> Kind | None:
    if name.endswith(("ForMaskedLM", "ForPreTraining", "WithLMHeadModel")):
        return "masked"
    if name.endswith(("ForCausalLM", "LMHeadModel")):
        return "causal"
    return None if name.endswith("ForConditionalGeneration") else "encoder"


@cache
def _kind_by_files(source: str) -> Kind | None:
    config = _json(source, "config.json")
    if not isinstance(config, dict) or config.get("is_encoder_decoder"):
        return None
    if _json(source, "modules.json"):
        return "encoder"
    if saved_as := config.get("architectures"):
        return _kind_by_class(str(saved_as[0]))
    # The first BERT checkpoints name no class. Loading checks that the head is there.
    return "masked" if config.get("model_type") == "bert" else None


def kind_of(source: object) -> Kind | None:
    if not isinstance(source, str):
        return _kind_by_class(type(source).__name__) if hasattr(source, "base_model") else None
    if _NOT_A_REPOSITORY.fullmatch(source) or Path(source).is_file():
        return None
    local = Path(source).is_absolute()  # A folder may change, so only hub answers are kept.
    return (_kind_by_files.__wrapped__ if local else _kind_by_files)(source)


def own_pooling(source: str, revision: str | None) -> Pooling:
    """A sentence-transformers model's own pooling, and for any other model the mean."""
    try:
        listed = _json(source, "modules.json", revision) or []
        modules = {each["type"].rpartition(".")[2]: each["path"] for each in listed}
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"'{source}': each entry of modules.json needs a type and a path."
        ) from error
    if not modules:
        return Pooling()
    config = _json(source, f"{modules.get('Pooling')}/config.json", revision)
    if not isinstance(config, dict):
        raise InputError(
            f"'{source}' lacks its pooling configuration. Set `pooling` under [model]."
        )
    prefix = "pooling_mode_"
    modes = [
        key.removeprefix(prefix) for key, on in config.items() if key.startswith(prefix) and on
    ]
    modes = modes or [str(config.get("pooling_mode"))]
    others = modules.keys() - {"Transformer", "Pooling", "Normalize"}
    if (_json(source, "config_sentence_transformers.json", revision) or {}).get(
        "default_prompt_name"
    ):
        others.add("a default prompt")
    if others or len(modes) != 1 or modes[0] not in _MODES:
        raise InputError(
            f"'{source}' makes its vectors with {', '.join([*modes, *sorted(others)])}, which is "
            "not supported. To audit its encoder alone, set `pooling` under [model]."
        )
    limits = _json(source, "sentence_bert_config.json", revision) or {}
    return Pooling(
        _MODES[modes[0]],
        normalise="Normalize" in modules,
        lower_case=bool(limits.get("do_lower_case")),
        longest=limits.get("max_seq_length"),
    )
