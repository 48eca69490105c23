"""The loaders that an audit names with `use` under [model], and their options.

The modules that import torch are imported only where a network is needed, so that a fully cached
run starts quickly.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from biasaudit.api import (
    AnswerScoring,
    CausalScoring,
    CausalTraining,
    ChatOptions,
    Classifying,
    Context,
    Embedding,
    InputError,
    LabelScoring,
    LabelTraining,
    MaskedScoring,
    MaskedTraining,
    Model,
    ModelLoader,
    RelevanceScoring,
    Replying,
    Repository,
    Source,
    UnmaskedScoring,
    VectorTraining,
)
from biasaudit_plugins.huggingface.chat_models import ChatModel
from biasaudit_plugins.huggingface.deferred import DeferredEngine
from biasaudit_plugins.huggingface.files import ModelFiles, sentence_modules
from biasaudit_plugins.huggingface.loading import starters
from biasaudit_plugins.huggingface.loading.kinds import (
    CAUSAL,
    CLASSIFIER,
    ENCODER,
    MASKED,
    SEQ2SEQ,
    Kind,
    kind_of,
    why_no_kind,
)
from biasaudit_plugins.huggingface.models import TransformerModel
from biasaudit_plugins.huggingface.settings import PoolingMode, Precision, Settings
from biasaudit_plugins.huggingface.text_models import SearchModel, SentenceModel

if TYPE_CHECKING:
    from biasaudit_plugins.huggingface.engines.base import Engine, Loaded


class _Loader(ModelLoader):
    kind: ClassVar[Kind]
    # The last options here do change scores. But the loaded model reports the precision, start
    # token and pooling that it really uses, and runs are compared by those.
    same_scale: ClassVar[Collection[str]] = (
        "adapter",
        "revision",
        "trust_remote_code",
        "batch_tokens",
        "precision",
        "start_token",
        "pooling",
    )

    adapter: Source | None = Field(
        None, description="A peft adapter to apply to the model: a path or a hub name."
    )
    revision: str | None = Field(
        None, description="The branch, tag or commit to load from the hub."
    )
    trust_remote_code: bool = Field(
        False, description="Whether to run Python code that comes with the model."
    )
    precision: Precision = Field(
        "fp32",
        description="The precision of scoring: fp32, tf32 (CUDA only), bf16 or fp16. Near ties "
        "are scored again in fp32.",
    )
    batch_tokens: int | None = Field(
        None,
        gt=0,
        description="The number of tokens in one batch. If unset, it is 1,024 on a CPU, and "
        "depends on the free memory on a GPU.",
    )

    @classmethod
    def recognises(cls, source: object, options: Mapping[str, object] | None = None) -> bool:
        revision, adapter = (_text(options or {}, key) for key in ("revision", "adapter"))
        return kind_of(source, revision, adapter) is cls.kind

    @classmethod
    def why_not(cls, source: object, options: Mapping[str, object]) -> str | None:
        return why_no_kind(source, _text(options, "revision"))

    def load(self, context: Context) -> Model:
        files = ModelFiles.at(self.source, self.revision, self.adapter)
        kind = self._kind_to_load(context)
        start = partial(self._start_engine, files, kind, context)
        name = f"{self.name} as {kind.name}"
        deferred = DeferredEngine(start, self._settings(), context, files, name)
        model_class = SentenceModel if self._sentence_modules(files) else kind.model_class
        return self._configured(model_class(deferred, context, self.precision))

    def fetch(self, context: Context) -> None:
        files = ModelFiles.at(self.source, self.revision, self.adapter)
        self._start_engine(files, self._kind_to_load(context), context)

    def adopt(self, model: object, tokenizer: object | None, context: Context) -> Model:
        from biasaudit_plugins.huggingface.loading.in_memory import checked_copy

        if self.adapter:
            raise InputError(
                "`adapter` is not applied to a model in memory. Leave it out, and pass a PeftModel."
            )
        loaded = checked_copy(model, tokenizer, self.kind, self._settings(), context)
        modules = None
        if loaded.sentence_model is None:
            modules = self._sentence_modules_at(loaded.network.config.name_or_path)
        kind = self._kind_to_load(context)
        engine = self._engine(loaded, kind, modules)
        model_class = kind.model_class if engine.whole is engine.network else SentenceModel
        deferred = DeferredEngine.already_started(engine, context)
        return self._configured(model_class(deferred, context, self.precision))

    def _configured(self, model: TransformerModel) -> Model:
        return model

    def _start_engine(self, files: ModelFiles, kind: Kind, context: Context) -> "Engine":
        from biasaudit_plugins.huggingface.loading.checkpoint import Checkpoint

        context.device()  # An absent device is refused before the weights are read.
        loaded = Checkpoint(files, self.trust_remote_code).open(kind, context)
        return self._engine(loaded, kind, self._sentence_modules(files))

    def _engine(self, loaded: "Loaded", kind: Kind, modules: Repository | None) -> "Engine":
        """`modules` has the sentence-transformers modules to put around the network, if any."""
        settings = self._settings()
        if modules is None and loaded.sentence_model is None:
            return kind.engine_class()(loaded, settings)
        from biasaudit_plugins.huggingface.engines.sentences import SentenceEngine
        from biasaudit_plugins.huggingface.loading import sentence_models

        if modules:
            loaded = sentence_models.around(loaded, modules, settings)
        return SentenceEngine(loaded, settings)

    def _kind_to_load(self, context: Context) -> Kind:
        return self.kind

    def _settings(self) -> Settings:
        return Settings(self.batch_tokens, trust_remote_code=self.trust_remote_code)

    def _sentence_modules(self, files: ModelFiles) -> Repository | None:
        return None

    def _sentence_modules_at(self, origin: str) -> Repository | None:
        """The same for a network in memory. `origin` is where it was loaded from, if known."""
        return None


def _text(options: Mapping[str, object], key: str) -> str | None:
    value = options.get(key)
    return value if isinstance(value, str) else None


class MaskedLM(_Loader):
    """Any Hugging Face masked language model, by hub name or folder."""

    name = "masked-lm"
    kind = MASKED
    provides = (MaskedScoring, UnmaskedScoring, MaskedTraining, Classifying, Embedding)
    quality_metric = "pseudo-perplexity"

    pooling: PoolingMode = Field(
        "mean",
        description="How the tokens of a text become one vector: mean, cls, max or last.",
    )

    @classmethod
    def starter(cls, source: str) -> str:
        return starters.read("language_model")

    def _kind_to_load(self, context: Context) -> Kind:
        # Text vectors need no head, so a checkpoint that lacks one is good enough for them.
        if context.wanted == frozenset([Embedding]):
            return ENCODER
        return self.kind

    def _settings(self) -> Settings:
        return replace(super()._settings(), pooling=self.pooling)


class _ChatLoader(_Loader, ChatOptions):
    # The model gives these as its framing, on which only the measures of its answers depend.
    same_scale = (*_Loader.same_scale, *ChatOptions.model_fields)

    def _configured(self, model: TransformerModel) -> Model:
        assert isinstance(model, ChatModel)
        model.options = self
        self.configure(model)
        return model


class Seq2SeqLM(_ChatLoader):
    """Any Hugging Face encoder-decoder that answers questions, such as Flan-T5."""

    name = "seq2seq-lm"
    kind = SEQ2SEQ
    provides = (AnswerScoring, Replying)

    @classmethod
    def starter(cls, source: str) -> str:
        return starters.read("chat")


class CausalLM(_ChatLoader):
    """Any Hugging Face decoder. Texts are scored plain, and questions go by its chat template."""

    name = "causal-lm"
    kind = CAUSAL
    provides = (CausalScoring, CausalTraining, AnswerScoring, Replying)
    quality_metric = "perplexity"

    start_token: str | None = Field(
        None,
        description="The token that is put before each text. If unset, it is the one that the "
        "tokenizer puts there, or else its start or end token. If that marks the turns of a chat, "
        "the end-of-text token is used.",
    )

    @classmethod
    def starter(cls, source: str) -> str:
        return starters.for_decoder(source)

    def _settings(self) -> Settings:
        return replace(super()._settings(), start_token=self.start_token)


class Classifier(_Loader):
    """Any Hugging Face classifier of texts or of pairs. With one output, it also ranks."""

    name = "classifier"
    kind = CLASSIFIER
    provides = (LabelScoring, LabelTraining, RelevanceScoring, Embedding)

    pooling: PoolingMode = Field(
        "mean",
        description="For measures on vectors, how the tokens of a text become one: mean, cls, max "
        "or last.",
    )

    @classmethod
    def starter(cls, source: str) -> str:
        return starters.for_classifier(source)

    def _kind_to_load(self, context: Context) -> Kind:
        return ENCODER if context.wanted == frozenset([Embedding]) else self.kind

    def _settings(self) -> Settings:
        return replace(super()._settings(), pooling=self.pooling)


class SentenceEncoder(_Loader):
    """Any Hugging Face encoder, which gives one vector for each text and ranks by those."""

    name = "sentence-encoder"
    kind = ENCODER
    provides = (Embedding, RelevanceScoring, VectorTraining)
    quality_metric = "word-similarity"

    pooling: PoolingMode | None = Field(
        None,
        description="How the tokens of a text become one vector: mean, cls, max or last. If "
        "unset, a sentence-transformers model gives the vectors of that library, and any "
        "other model uses the mean.",
    )
    query_prefix: str | None = Field(
        None, description="For ranking, what goes before a query. Unset: the model's own prompt."
    )
    document_prefix: str | None = Field(
        None, description="For ranking, what goes before a document. Unset: the model's own prompt."
    )

    @classmethod
    def starter(cls, source: str) -> str:
        return starters.read("search")

    def _configured(self, model: TransformerModel) -> Model:
        assert isinstance(model, SearchModel)
        model.query_prefix, model.document_prefix = self.query_prefix, self.document_prefix
        return model

    def _settings(self) -> Settings:
        return replace(super()._settings(), pooling=self.pooling)

    def _sentence_modules(self, files: ModelFiles) -> Repository | None:
        repository = files.with_sentence_modules()
        if repository and sentence_modules(repository)[0][1] != "":
            raise InputError(
                f"'{repository.source}' does not begin with a transformer in its top folder. If it "
                "has one, load it with sentence-transformers and save it again."
            )
        return repository

    def _sentence_modules_at(self, origin: str) -> Repository | None:
        # A network in memory does not hold its pooling, but the files that it came from do.
        if not origin or (self.pooling and not Path(origin).exists()):
            return None
        return self._sentence_modules(ModelFiles.at(origin, self.revision))
