"""Opens a checkpoint, and refuses one that would give plausible but meaningless scores."""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import logging

from biasaudit.api import InputError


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
    source: str
    revision: str | None = None
    trust_remote_code: bool = False

    def _open(self, auto: Any, part: str, **options: object) -> Any:
        try:
            with quiet():
                return auto.from_pretrained(
                    self.source,
                    revision=self.revision,
                    trust_remote_code=self.trust_remote_code,
                    **options,
                )
        # A damaged file surfaces as whatever its parser raises, down to bare Exception.
        except Exception as error:
            said = " ".join(str(error).split())
            if "trust_remote_code" in said:
                raise InputError(
                    f"'{self.source}' needs to run Python code of its own. If you trust it, set "
                    "trust_remote_code = true under [model]."
                ) from error
            advice = (
                "Check that the folder holds a whole model and its tokenizer, as save_pretrained "
                "writes them."
                if Path(self.source).exists()
                else "It is not a local folder, so check the hub name, your access to it and the "
                "network. To work offline, run `biasaudit fetch` first."
            )
            raise InputError(
                f"Cannot load the {part} of the model '{self.source}'. {advice} ({said[:300]})"
            ) from error

    def tokenizer(self) -> Any:
        tokenizer = self._open(transformers.AutoTokenizer, "tokenizer")
        # With no tokenizer files, transformers builds one that knows only the special tokens.
        if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
            raise InputError(
                f"'{self.source}' has no tokenizer files. Add them with tokenizer.save_pretrained."
            )
        return tokenizer

    def masked_lm(self) -> Any:
        config = self._open(transformers.AutoConfig, "configuration")
        _require_masked(config, self.source)
        network, report = self._open(
            transformers.AutoModelForMaskedLM,
            "weights",
            config=config,
            dtype=torch.float32,
            output_loading_info=True,
        )
        if missing := sorted(report["missing_keys"]):
            saved_as = ", ".join(config.architectures or ["another kind of model"])
            raise InputError(
                f"'{self.source}' lacks weights that a masked LM needs, so they would be random "
                f"and its scores meaningless: {', '.join(missing[:8])}"
                f"{' and more' * (len(missing) > 8)}. It was saved as {saved_as}. "
                "Use a checkpoint that has its language-model head."
            )
        return network


def _require_masked(config: Any, name: str) -> None:
    known = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    custom = "AutoModelForMaskedLM" in (getattr(config, "auto_map", None) or {})
    if getattr(config, "is_encoder_decoder", False):
        kind = "an encoder-decoder"
    elif getattr(config, "is_decoder", False):
        kind = "a causal (decoder)"
    elif not (known or custom):
        kind = f"a {config.model_type}"
    else:
        return
    raise InputError(f"'{name}' is {kind} model, not a masked language model.")


def adopt_masked_lm(model: Any, tokenizer: Any) -> tuple[Any, Any]:
    """An fp32 copy of a caller's model, so that theirs keeps its mode, device and precision."""
    name = type(model).__name__
    if not isinstance(model, transformers.PreTrainedModel):
        raise InputError(f"'masked-lm' takes a transformers model, not a {name}.")
    _require_masked(model.config, name)
    expected = transformers.MODEL_FOR_MASKED_LM_MAPPING.get(type(model.config), type(model))
    if not isinstance(model, expected):
        raise InputError(f"{name} is not a masked language model. Pass a {expected.__name__}.")
    if tokenizer is None:
        raise InputError("Pass the model's tokenizer too: run(..., model=m, tokenizer=t).")
    return copy.deepcopy(model).float(), tokenizer


def weights_hash(network: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(network.state_dict().items()):
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
