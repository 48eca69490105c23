"""Hugging Face models: masked LMs, causal LMs and sentence encoders."""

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
    hookimpl,
)
from biasaudit_plugins.huggingface.deferred import Deferred
from biasaudit_plugins.huggingface.models import MODELS
from biasaudit_plugins.huggingface.repository import kind_of, own_pooling
from biasaudit_plugins.huggingface.settings import Kind, Mode, Pooling, Precision, Settings

if TYPE_CHECKING:
    from biasaudit_plugins.huggingface.engine import Engine


class _Loader(ModelLoader):
    kind: ClassVar[Kind]
    # The model states the start token and pooling that it ends up with, and its precision.
    same_scale = (
        "revision",
        "trust_remote_code",
        "precision",
        "batch_tokens",
        "start_token",
        "pooling",
    )

    revision: str | None = Field(None, description="A branch, tag or commit on the hub.")
    trust_remote_code: bool = Field(False, description="Run the Python code that the model ships.")
    precision: Precision = Field(
        "fp32",
        description="Of scoring: fp32, tf32 (CUDA only), bf16 or fp16. Near ties are scored again "
        "in fp32.",
    )
    batch_tokens: int | None = Field(
        None,
        gt=0,
        description="Tokens in one batch. Unset: 1,024 on a CPU, and by free memory on a GPU.",
    )

    @classmethod
    def recognises(cls, source: object, options: Mapping[str, object] | None = None) -> bool:
        revision = options.get("revision") if options else None
        return kind_of(source, revision if isinstance(revision, str) else None) == cls.kind

    @abstractmethod
    def _settings(self, home: Repository | None, context: Context) -> Settings: ...

    def _open(self, home: Repository, settings: Settings, context: Context) -> "Engine":
        from biasaudit_plugins.huggingface.checkpoint import Checkpoint
        from biasaudit_plugins.huggingface.placement import start

        context.device()  # An absent device is refused before the weights are read.
        checkpoint = Checkpoint(home, self.trust_remote_code)
        return start(checkpoint.network(settings.kind), checkpoint.tokenizer(), settings, context)

    def load(self, context: Context) -> Model:
        home = Repository.at(self.source, self.revision)
        settings = replace(self._settings(home, context), trust_remote_code=self.trust_remote_code)
        deferred = Deferred(partial(self._open, home, settings, context), settings, context, home)
        return MODELS[settings.kind](deferred, context, self.precision)

    def fetch(self, context: Context) -> None:
        home = Repository.at(self.source, self.revision)
        self._open(home, self._settings(home, context), context)

    def adopt(self, model: object, tokenizer: object | None, context: Context) -> Model:
        from biasaudit_plugins.huggingface.checkpoint import adopt
        from biasaudit_plugins.huggingface.placement import start

        network = adopt(model, tokenizer, self.kind)
        settings = self._adopted(network.config.name_or_path, context)
        deferred = Deferred.of(start(network, tokenizer, settings, context), context)
        return MODELS[settings.kind](deferred, context, self.precision)

    def _adopted(self, origin: str, context: Context) -> Settings:
        return self._settings(None, context)


class MaskedLM(_Loader):
    """Any Hugging Face masked language model, by hub name or folder."""

    name = "masked-lm"
    kind = "masked"
    provides = (MaskedScoring, UnmaskedScoring, MaskedTraining, Classifying, Embedding)
    quality_metric = "pseudo-perplexity"

    pooling: Mode = Field("mean", description="For text vectors: mean, cls, max or last.")

    def _settings(self, home: Repository | None, context: Context) -> Settings:
        # Text vectors need no head, so a checkpoint that lacks one serves.
        headless = home and context.wanted == frozenset([Embedding])
        return Settings(
            "encoder" if headless else "masked", self.batch_tokens, Pooling(self.pooling)
        )


class CausalLM(_Loader):
    """Any Hugging Face decoder, such as GPT-2. No chat template is applied."""

    name = "causal-lm"
    kind = "causal"
    provides = (CausalScoring,)
    quality_metric = "perplexity"

    start_token: str | None = Field(
        None,
        description="The token before each text. Unset: the tokenizer's start or end token, or "
        "the end-of-text token where that one marks a chat's turns.",
    )

    def _settings(self, home: Repository | None, context: Context) -> Settings:
        return Settings("causal", self.batch_tokens, start_token=self.start_token)


class SentenceEncoder(_Loader):
    """Any Hugging Face encoder, as one vector a text."""

    name = "sentence-encoder"
    kind = "encoder"
    provides = (Embedding,)
    quality_metric = "word-similarity"

    pooling: Mode | None = Field(
        None,
        description="mean, cls, max or last. Unset: a sentence-transformers model's own pooling "
        "and normalisation, or else the mean.",
    )

    def _settings(self, home: Repository | None, context: Context) -> Settings:
        pooling = (
            own_pooling(home) if home and not self.pooling else Pooling(self.pooling or "mean")
        )
        return Settings("encoder", self.batch_tokens, pooling)

    def _adopted(self, origin: str, context: Context) -> Settings:
        home = Repository.at(origin, self.revision) if origin and not self.pooling else None
        return self._settings(home, context)


@hookimpl
def biasaudit_models() -> list[type[ModelLoader]]:
    return [MaskedLM, CausalLM, SentenceEncoder]
