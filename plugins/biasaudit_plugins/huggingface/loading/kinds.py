"""The five kinds of model: what belongs to each, and which one a given model is.

`kind_of` tells the kind without importing torch. The user may also name a kind with `use`, so
`Kind.check_config` refuses a model that cannot be of the kind that it is loaded as.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biasaudit.api import InputError, some, vector_source, why_no_checkpoint
from biasaudit_plugins.huggingface.chat_models import CausalModel, ChatModel
from biasaudit_plugins.huggingface.files import ModelFiles
from biasaudit_plugins.huggingface.models import (
    MaskedModel,
    TransformerModel,
)
from biasaudit_plugins.huggingface.text_models import ClassifierModel, SearchModel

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
        if self is CAUSAL and _only_with_images(config):
            return "AutoModelForImageTextToText"
        return self.auto_class

    def check_config(self, config: Any, source: str) -> None:
        """Refuse a configuration that is not of this kind."""
        if getattr(config, "is_encoder_decoder", False) and self is not SEQ2SEQ:
            raise InputError(_encoder_decoder(source))
        has_own_code = self.auto_class in (getattr(config, "auto_map", None) or {})
        if not self.fits(config) and not has_own_code:
            found = "causal (decoder)" if _is_decoder(config) else config.model_type
            raise InputError(f"'{source}' is a {found} model, not {self.name}.{_advice(config)}")

    def check_network(self, network: Any) -> None:
        """Refuse a network in memory that is not of this kind, or lacks this kind's head."""
        import transformers

        class_name = type(network).__name__
        self.check_config(network.config, class_name)
        if self.head_classes:
            classes = getattr(transformers, self.head_classes)
            expected = classes.get(type(network.config), type(network))
            if not isinstance(network, expected) and _kind_of_network(network) is not self:
                raise InputError(f"{class_name} is not {self.name}. Pass a {expected.__name__}.")


def _is_decoder(config: Any) -> bool:
    # XLM has its own name for it.
    return bool(getattr(config, "is_decoder", False) or getattr(config, "causal", False))


def _encoder_decoder(source: str) -> str:
    return (
        f"'{source}' is an encoder-decoder model, which can be audited only by its answers to "
        'questions, with use = "seq2seq-lm". For its vectors, save its encoder alone.'
    )


def _advice(config: Any) -> str:
    if _fits_masked(config):
        return ' Set use = "masked-lm" under [model].'
    if _fits_causal(config):
        return ' Set use = "causal-lm" under [model].'
    return " transformers has no language-model head for it, so only its vectors can be measured."


def _only_with_images(config: Any) -> bool:
    """Whether it is a decoder that transformers builds only together with its part for images."""
    import transformers

    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        return False
    return type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING


def _fits_masked(config: Any) -> bool:
    import transformers

    return type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not _is_decoder(config)


def _fits_causal(config: Any) -> bool:
    import transformers

    if _only_with_images(config):
        return True
    # BERT has a causal class too, but it looks ahead unless it is configured as a decoder.
    return type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not _fits_masked(config)


def _fits_classifier(config: Any) -> bool:
    import transformers

    return type(config) in transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING


def _fits_seq2seq(config: Any) -> bool:
    import transformers

    is_listed = type(config) in transformers.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING
    return is_listed and bool(config.is_encoder_decoder)


def _seq2seq_engine() -> type["Engine"]:
    from biasaudit_plugins.huggingface.engines.seq2seq import Seq2SeqEngine

    return Seq2SeqEngine


def _classifier_engine() -> type["Engine"]:
    from biasaudit_plugins.huggingface.engines.classifier import ClassifierEngine

    return ClassifierEngine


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
SEQ2SEQ = Kind(
    name="an encoder-decoder language model",
    auto_class="AutoModelForSeq2SeqLM",
    head_classes="MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING",
    fits=_fits_seq2seq,
    engine_class=_seq2seq_engine,
    model_class=ChatModel,
)
ENCODER = Kind(
    name="an encoder",
    auto_class="AutoModel",
    head_classes=None,
    fits=lambda config: True,  # Any network has hidden states to pool.
    engine_class=_encoder_engine,
    model_class=SearchModel,
)
CLASSIFIER = Kind(
    name="a sequence classifier",
    auto_class="AutoModelForSequenceClassification",
    head_classes="MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING",
    fits=_fits_classifier,
    engine_class=_classifier_engine,
    model_class=ClassifierModel,
)


_WRAPPERS = ("peft.", "torch._dynamo.")
"""The modules of peft's wrappers, and of the one that torch.compile makes."""
_ADAPTER_TASKS = {"CAUSAL_LM": CAUSAL, "SEQ_CLS": CLASSIFIER} | dict.fromkeys(
    ["FEATURE_EXTRACTION", "QUESTION_ANS", "TOKEN_CLS"], ENCODER
)


def is_sentence_model(model: object) -> bool:
    return any(each.__name__ == "SentenceTransformer" for each in type(model).__mro__)


def network_in(model: Any) -> Any:
    """The transformers network inside a wrapper that is known, or else the model itself."""
    if is_sentence_model(model):
        model = getattr(model[0], "model", model)
    if type(model).__module__.startswith(_WRAPPERS):
        inside = (layer for layer in model.modules() if hasattr(type(layer), "base_model_prefix"))
        return next(inside, model)
    return model


def kind_of(source: object, revision: str | None, adapter: str | None = None) -> Kind | None:
    """The kind of a hub name, a folder or a model in memory. None if it is none of the five."""
    if is_sentence_model(source):
        return ENCODER
    if not isinstance(source, str):
        return _kind_of_network(network_in(source))
    if Path(source).is_dir():
        return _kind_of_files(ModelFiles.at(source, None, adapter))
    if vector_source(source) or why_no_checkpoint(source) or Path(source).exists():
        return None
    return _kind_on_hub(source, revision, adapter)


def why_no_kind(source: object, revision: str | None) -> str | None:
    """For a source that has no kind: why naming one would not help either."""
    if not isinstance(source, str):
        name, config = type(source).__name__, getattr(network_in(source), "config", None)
        if getattr(config, "is_encoder_decoder", False):
            return _encoder_decoder(name)
        return (
            f"a {name} cannot be audited. Give a transformers model, a PeftModel, a "
            "SentenceTransformer, gensim's vectors, a function of a list of texts, "
            "or a Model that a plugin defines."
        )
    if reason := why_no_checkpoint(source):
        return reason
    config = ModelFiles.at(source, revision).base.json("config.json")
    if not isinstance(config, dict):
        if inside := sorted({path.parent.name for path in Path(source).glob("*/*config.json")}):
            return f"'{source}' holds no model itself. Give one of its folders: {some(inside)}."
        return (
            f"'{source}' has no config.json that describes a model. Give the folder that "
            "save_pretrained wrote, or a file of word vectors."
        )
    if config.get("is_encoder_decoder"):
        return _encoder_decoder(source)
    import transformers

    if config.get("model_type") not in transformers.CONFIG_MAPPING and "auto_map" not in config:
        return (
            f"'{source}' has the model_type {config.get('model_type')!r}, which transformers "
            f"{transformers.__version__} does not know. If it is a new one, upgrade transformers."
        )
    return None


@cache
def _kind_on_hub(source: str, revision: str | None, adapter: str | None) -> Kind | None:
    """The answer is kept, so that the hub is asked once and not once by every loader."""
    return _kind_of_files(ModelFiles.at(source, revision, adapter))


def _kind_of_files(files: ModelFiles) -> Kind | None:
    config = files.base.json("config.json")
    if not isinstance(config, dict):
        return None
    if config.get("is_encoder_decoder"):
        return _kind_of_encoder_decoder(str(next(iter(config.get("architectures") or []), "")))
    if files.with_sentence_modules():
        return ENCODER
    adapter = files.adapter_config()
    if adapter.get("task_type") in _ADAPTER_TASKS:
        return _ADAPTER_TASKS[adapter["task_type"]]
    # For an adapter that names no task, peft notes the class that it was trained on.
    trained_as = (adapter.get("auto_mapping") or {}).get("base_model_class")
    if saved_as := trained_as or next(iter(config.get("architectures") or []), None):
        return _kind_of_class(str(saved_as), bool(config.get("causal")))
    # The first BERT checkpoints name no class. Loading checks that the head is there.
    return MASKED if config.get("model_type") == "bert" else None


def _kind_of_network(network: Any) -> Kind | None:
    config = getattr(network, "config", None)
    if not hasattr(network, "base_model"):
        return None
    if getattr(config, "is_encoder_decoder", False):
        return _kind_of_encoder_decoder(type(network).__name__)
    return _kind_of_class(type(network).__name__, getattr(config, "causal", False))


def _kind_of_encoder_decoder(class_name: str) -> Kind | None:
    return SEQ2SEQ if class_name.endswith(("ForConditionalGeneration", "MTModel")) else None


def _kind_of_class(name: str, causal: bool) -> Kind:
    """`causal` is XLM's setting. The class is not an encoder-decoder's."""
    if name.endswith(("ForMaskedLM", "ForPreTraining", "WithLMHeadModel")):
        return CAUSAL if causal else MASKED
    if name.endswith("ForSequenceClassification"):
        return CLASSIFIER
    # The last of these is a decoder that also takes images.
    if name.endswith(("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")):
        return CAUSAL
    return ENCODER
