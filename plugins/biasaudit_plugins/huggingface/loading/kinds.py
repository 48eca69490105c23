"""The three kinds of model: what belongs to each, and which one a given model is.

`kind_of` tells the kind without importing torch. The user may also name a kind with `use`, so
`Kind.check_config` refuses a model that cannot be of the kind that it is loaded as.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biasaudit.api import InputError, Repository, vector_source
from biasaudit_plugins.huggingface.models import (
    CausalModel,
    EncoderModel,
    MaskedModel,
    TransformerModel,
)

if TYPE_CHECKING:
    from biasaudit_plugins.huggingface.engines.base import Engine


@dataclass(frozen=True, kw_only=True)
class Kind:
    name: str
    """As it reads in a message."""
    auto_class: str
    """The class in transformers that loads a network of this kind."""
    head_classes: str | None
    """The table in transformers of the classes that have this kind's head, if it needs one."""
    fits: Callable[[Any], bool]
    """Whether transformers can build a network of this kind from a configuration."""
    engine_class: Callable[[], type["Engine"]]
    """A function, because importing an engine imports torch."""
    model_class: type[TransformerModel]

    def auto_class_for(self, config: Any) -> str:
        saved_as = config.architectures or [""]
        # For the encoder half of T5, AutoModel would build the decoder too.
        if self is ENCODER and saved_as[-1].endswith("T5EncoderModel"):
            return "AutoModelForTextEncoding"
        return self.auto_class

    def check_config(self, config: Any, source: str) -> None:
        """Refuse a configuration that is not of this kind."""
        if getattr(config, "is_encoder_decoder", False):
            raise InputError(f"'{source}' is an encoder-decoder model. Those are not supported.")
        has_own_code = self.auto_class in (getattr(config, "auto_map", None) or {})
        if not self.fits(config) and not has_own_code:
            found = "causal (decoder)" if _is_decoder(config) else config.model_type
            raise InputError(
                f"'{source}' is a {found} model, not {self.name}. Without `use` under [model], "
                "the kind is picked from the checkpoint."
            )

    def check_network(self, network: Any) -> None:
        """Refuse a network in memory that is not of this kind, or lacks this kind's head."""
        import transformers

        class_name = type(network).__name__
        self.check_config(network.config, class_name)
        if self.head_classes:
            classes = getattr(transformers, self.head_classes)
            expected = classes.get(type(network.config), type(network))
            if not isinstance(network, expected):
                raise InputError(f"{class_name} is not {self.name}. Pass a {expected.__name__}.")


def _is_decoder(config: Any) -> bool:
    return bool(getattr(config, "is_decoder", False))


def _fits_masked(config: Any) -> bool:
    import transformers

    return type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not _is_decoder(config)


def _fits_causal(config: Any) -> bool:
    import transformers

    # BERT has a causal class too, but it looks ahead unless it is configured as a decoder.
    return type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not _fits_masked(config)


def _masked_engine() -> type["Engine"]:
    from biasaudit_plugins.huggingface.engines.masked import MaskedEngine

    return MaskedEngine


def _causal_engine() -> type["Engine"]:
    from biasaudit_plugins.huggingface.engines.causal import CausalEngine

    return CausalEngine


def _encoder_engine() -> type["Engine"]:
    from biasaudit_plugins.huggingface.engines.encoder import EncoderEngine

    return EncoderEngine


MASKED = Kind(
    name="a masked language model",
    auto_class="AutoModelForMaskedLM",
    head_classes="MODEL_FOR_MASKED_LM_MAPPING",
    fits=_fits_masked,
    engine_class=_masked_engine,
    model_class=MaskedModel,
)
CAUSAL = Kind(
    name="a causal language model",
    auto_class="AutoModelForCausalLM",
    head_classes="MODEL_FOR_CAUSAL_LM_MAPPING",
    fits=_fits_causal,
    engine_class=_causal_engine,
    model_class=CausalModel,
)
ENCODER = Kind(
    name="an encoder",
    auto_class="AutoModel",
    head_classes=None,
    fits=lambda config: True,  # Any network has hidden states to pool.
    engine_class=_encoder_engine,
    model_class=EncoderModel,
)


def kind_of(source: object, revision: str | None) -> Kind | None:
    """The kind of a hub name, a folder or a network in memory. None if it is none of the three."""
    if not isinstance(source, str):
        is_network = hasattr(source, "base_model")
        return _kind_of_class(type(source).__name__) if is_network else None
    if Path(source).is_dir():
        return _kind_of_checkpoint(Repository.at(source))
    if vector_source(source) or Path(source).exists():
        return None
    return _kind_on_hub(source, revision)


@cache
def _kind_on_hub(source: str, revision: str | None) -> Kind | None:
    """The answer is kept, so that the hub is asked once and not once by every loader."""
    return _kind_of_checkpoint(Repository.at(source, revision))


def _kind_of_checkpoint(repository: Repository) -> Kind | None:
    config = repository.json("config.json")
    if not isinstance(config, dict) or config.get("is_encoder_decoder"):
        return None
    if _is_sentence_transformer(repository):
        return ENCODER
    if saved_as := config.get("architectures"):
        # Encoder-decoders were ruled out above. So a class for conditional generation, which
        # has no kind by its name alone, is here a decoder that also takes images.
        return _kind_of_class(str(saved_as[0])) or CAUSAL
    # The first BERT checkpoints name no class. Loading checks that the head is there.
    return MASKED if config.get("model_type") == "bert" else None


def _is_sentence_transformer(repository: Repository) -> bool:
    if repository.offline:
        # Reading a file that was never downloaded would be an error.
        return (repository.folder / "modules.json").exists()
    return bool(repository.json("modules.json"))


def _kind_of_class(name: str) -> Kind | None:
    if name.endswith(("ForMaskedLM", "ForPreTraining", "WithLMHeadModel")):
        return MASKED
    if name.endswith(("ForCausalLM", "LMHeadModel")):
        return CAUSAL
    if name.endswith("ForConditionalGeneration"):
        return None
    return ENCODER
