"""Opens a checkpoint, and refuses one that would give plausible but meaningless scores."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from transformers.utils import logging

from biasaudit.api import InputError
from biasaudit_plugins.huggingface.repository import Repository, unloadable
from biasaudit_plugins.huggingface.settings import Kind

_AUTO = {"masked": "AutoModelForMaskedLM", "causal": "AutoModelForCausalLM", "encoder": "AutoModel"}
_NAMES = {
    "masked": "a masked language model",
    "causal": "a causal language model",
    "encoder": "an encoder",
}


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back transformers' load report. What matters in it becomes an error here."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@dataclass(frozen=True)
class Checkpoint:
    home: Repository
    trust_remote_code: bool = False

    def _open(self, auto: Any, part: str, **options: object) -> Any:
        try:
            with quiet():
                return auto.from_pretrained(
                    self.home.source,
                    revision=self.home.commit,
                    trust_remote_code=self.trust_remote_code,
                    **options,
                )
        # A damaged file surfaces as whatever its parser raises, down to bare Exception.
        except Exception as error:
            if "trust_remote_code" in str(error):
                raise InputError(
                    f"'{self.home.source}' needs to run Python code of its own. If you trust it, "
                    "set trust_remote_code = true under [model]."
                ) from error
            raise unloadable(self.home.source, part, error) from error

    def tokenizer(self) -> Any:
        tokenizer = self._open(transformers.AutoTokenizer, "tokenizer")
        # With no tokenizer files, transformers builds one that knows only the special tokens.
        if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
            raise InputError(
                f"'{self.home.source}' has no tokenizer files. Add them with save_pretrained."
            )
        return tokenizer

    def network(self, kind: Kind) -> Any:
        config = self._open(transformers.AutoConfig, "configuration")
        _require_kind(config, self.home.source, kind)
        network, report = self._open(
            getattr(transformers, _AUTO[kind]),
            "weights",
            config=config,
            dtype=torch.float32,
            output_loading_info=True,
        )
        # No pooling that is offered uses BERT's pooler, which many checkpoints lack.
        if missing := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            saved_as = ", ".join(config.architectures or ["another kind of model"])
            raise InputError(
                f"'{self.home.source}' lacks weights that {_NAMES[kind]} needs, so they would be "
                f"random and its scores meaningless: {', '.join(missing[:8])}"
                f"{' and more' * (len(missing) > 8)}. It was saved as {saved_as}."
            )
        return network


def _require_kind(config: Any, name: str, kind: Kind) -> None:
    decoder = getattr(config, "is_decoder", False)
    masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    custom = _AUTO[kind] in (getattr(config, "auto_map", None) or {})
    fits = {"masked": masked and not decoder, "causal": causal and (decoder or not masked)}
    if getattr(config, "is_encoder_decoder", False):
        found = "an encoder-decoder"
    elif not fits.get(kind, True) and not custom:
        found = "a causal (decoder)" if decoder else f"a {config.model_type}"
    else:
        return
    raise InputError(
        f"'{name}' is {found} model, not {_NAMES[kind]}. Without `use` under [model], the kind "
        "is picked from the checkpoint."
    )


def adopt(model: Any, tokenizer: Any, kind: Kind) -> Any:
    """An fp32 copy of a caller's model, so that theirs keeps its mode, device and precision."""
    name = type(model).__name__
    if not isinstance(model, transformers.PreTrainedModel):
        raise InputError(f"A transformers model is needed, not a {name}.")
    _require_kind(model.config, name, kind)
    if kind != "encoder":
        classes = getattr(transformers, f"MODEL_FOR_{kind.upper()}_LM_MAPPING")
        if not isinstance(model, expected := classes.get(type(model.config), type(model))):
            raise InputError(f"{name} is not {_NAMES[kind]}. Pass a {expected.__name__}.")
    if tokenizer is None:
        raise InputError("Pass the model's tokenizer too: run(..., model=m, tokenizer=t).")
    return copy.deepcopy(model).float()
