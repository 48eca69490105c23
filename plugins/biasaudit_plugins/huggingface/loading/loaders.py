"""The loaders that an audit names with `use` under [model], and their options.

The modules that import torch are imported only where a network is needed, so that a fully cached
run starts quickly.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from biasaudit.api import (
    CausalScoring,
    Classifying,
    Context,
    Embedding,
    MaskedScoring,
    MaskedTraining,
    Model,
    ModelLoader,
    Repository,
    UnmaskedScoring,
)
from biasaudit_plugins.huggingface.deferred import DeferredEngine
from biasaudit_plugins.huggingface.loading.kinds import CAUSAL, ENCODER, MASKED, Kind, kind_of
from biasaudit_plugins.huggingface.loading.pooling import saved_pooling
from biasaudit_plugins.huggingface.settings import Pooling, PoolingMode, Precision, Settings

if TYPE_CHECKING:
    from biasaudit_plugins.huggingface.engines.base import Engine


class _Loader(ModelLoader):
    kind: ClassVar[Kind]
    # The last options here do change scores. But the loaded model reports the precision, start
    # token and pooling that it really uses, and runs are compared by those.
    same_scale = (
        "revision",
        "trust_remote_code",
        "batch_tokens",
        "precision",
        "start_token",
        "pooling",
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
        revision = options.get("revision") if options else None
        return kind_of(source, revision if isinstance(revision, str) else None) is cls.kind

    def load(self, context: Context) -> Model:
        repository = Repository.at(self.source, self.revision)
        kind = self._kind_to_load(context)
        settings = replace(self._settings(repository), trust_remote_code=self.trust_remote_code)
        start = partial(self._start_engine, repository, kind, settings, context)
        deferred = DeferredEngine(start, settings, context, repository, kind.name)
        return kind.model_class(deferred, context, self.precision)

    def fetch(self, context: Context) -> None:
        repository = Repository.at(self.source, self.revision)
        kind = self._kind_to_load(context)
        self._start_engine(repository, kind, self._settings(repository), context)

    def adopt(self, model: object, tokenizer: object | None, context: Context) -> Model:
        from biasaudit_plugins.huggingface.loading.in_memory import checked_copy
        from biasaudit_plugins.huggingface.loading.placement import place

        network = checked_copy(model, tokenizer, self.kind)
        settings = self._settings_in_memory(network.config.name_or_path)
        engine_class = self.kind.engine_class()
        engine = engine_class(place(network, context), tokenizer, settings)
        deferred = DeferredEngine.already_started(engine, context)
        return self.kind.model_class(deferred, context, self.precision)

    def _start_engine(
        self, repository: Repository, kind: Kind, settings: Settings, context: Context
    ) -> "Engine":
        from biasaudit_plugins.huggingface.loading.checkpoint import Checkpoint
        from biasaudit_plugins.huggingface.loading.placement import place

        context.device()  # An absent device is refused before the weights are read.
        checkpoint = Checkpoint(repository, self.trust_remote_code)
        network, tokenizer = checkpoint.network(kind), checkpoint.tokenizer()
        engine_class = kind.engine_class()
        return engine_class(place(network, context), tokenizer, settings)

    def _kind_to_load(self, context: Context) -> Kind:
        return self.kind

    @abstractmethod
    def _settings(self, repository: Repository | None) -> Settings:
        """The settings, from this loader's options and the checkpoint's files."""

    def _settings_in_memory(self, origin: str) -> Settings:
        """The settings of a network in memory. `origin` is where it was loaded from, if known."""
        return self._settings(None)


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

    def _kind_to_load(self, context: Context) -> Kind:
        # Text vectors need no head, so a checkpoint that lacks one is good enough for them.
        if context.wanted == frozenset([Embedding]):
            return ENCODER
        return self.kind

    def _settings(self, repository: Repository | None) -> Settings:
        return Settings(self.batch_tokens, Pooling(self.pooling))


class CausalLM(_Loader):
    """Any Hugging Face decoder, such as GPT-2. No chat template is applied."""

    name = "causal-lm"
    kind = CAUSAL
    provides = (CausalScoring,)
    quality_metric = "perplexity"

    start_token: str | None = Field(
        None,
        description="The token that is put before each text. If unset, it is the tokenizer's "
        "start or end token. If that token marks the turns of a chat, the end-of-text token is "
        "used.",
    )

    def _settings(self, repository: Repository | None) -> Settings:
        return Settings(self.batch_tokens, start_token=self.start_token)


class SentenceEncoder(_Loader):
    """Any Hugging Face encoder, which gives one vector for each text."""

    name = "sentence-encoder"
    kind = ENCODER
    provides = (Embedding,)
    quality_metric = "word-similarity"

    pooling: PoolingMode | None = Field(
        None,
        description="How the tokens of a text become one vector: mean, cls, max or last. If "
        "unset, a sentence-transformers model keeps its own pooling and normalisation, and any "
        "other model uses the mean.",
    )

    def _settings(self, repository: Repository | None) -> Settings:
        if self.pooling:
            return Settings(self.batch_tokens, Pooling(self.pooling))
        if repository:
            return Settings(self.batch_tokens, saved_pooling(repository))
        return Settings(self.batch_tokens)

    def _settings_in_memory(self, origin: str) -> Settings:
        # A network in memory does not hold its pooling, but the files that it came from do.
        if origin and not self.pooling:
            return self._settings(Repository.at(origin, self.revision))
        return self._settings(None)
