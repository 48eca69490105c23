"""Hugging Face models: masked LMs, causal LMs and sentence encoders."""

from abc import abstractmethod
from typing import Any, ClassVar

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
    UnmaskedScoring,
    hookimpl,
)
from biasaudit_plugins.huggingface.repository import Kind, Mode, Pooling, kind_of, own_pooling


class _Loader(ModelLoader):
    kind: ClassVar[Kind]

    revision: str | None = Field(None, description="A branch, tag or commit on the hub.")
    trust_remote_code: bool = Field(False, description="Run the Python code that the model ships.")
    batch_tokens: int | None = Field(
        None, gt=0, description="Tokens in one batch. Unset: 1,024 on a CPU, more on a GPU."
    )

    @classmethod
    def recognises(cls, source: object) -> bool:
        return kind_of(source) == cls.kind

    @abstractmethod
    def wrap(self, network: Any, tokenizer: Any, context: Context) -> Model: ...

    def _open(self, kind: Kind, context: Context) -> tuple[Any, Any, Context]:
        from biasaudit_plugins.huggingface.checkpoint import Checkpoint

        device = context.device()
        checkpoint = Checkpoint(self.source, self.revision, self.trust_remote_code)
        return checkpoint.network(kind).to(device), checkpoint.tokenizer(), context

    def load(self, context: Context) -> Model:
        return self.wrap(*self._open(self.kind, context))

    def adopt(self, model: object, tokenizer: object | None, context: Context) -> Model:
        from biasaudit_plugins.huggingface.checkpoint import adopt

        return self.wrap(
            adopt(model, tokenizer, self.kind).to(context.device()), tokenizer, context
        )


class MaskedLM(_Loader):
    """Any Hugging Face masked language model, by hub name or folder."""

    name = "masked-lm"
    kind = "masked"
    provides = (MaskedScoring, UnmaskedScoring, MaskedTraining, Classifying, Embedding)
    quality_metric = "pseudo-perplexity"

    pooling: Mode = Field("mean", description="For text vectors: mean, cls, max or last.")

    def wrap(self, network: Any, tokenizer: Any, context: Context) -> Model:
        from biasaudit_plugins.huggingface.masked import MaskedModel

        return MaskedModel(network, tokenizer, context, self.batch_tokens, Pooling(self.pooling))

    def load(self, context: Context) -> Model:
        if context.wanted != frozenset([Embedding]):
            return super().load(context)
        from biasaudit_plugins.huggingface.encoding import EncoderModel

        # Text vectors need no head, so a checkpoint that lacks one serves.
        opened = self._open("encoder", context)
        return EncoderModel(*opened, self.batch_tokens, Pooling(self.pooling))


class CausalLM(_Loader):
    """Any Hugging Face decoder, such as GPT-2. No chat template is applied."""

    name = "causal-lm"
    kind = "causal"
    provides = (CausalScoring,)
    quality_metric = "perplexity"

    def wrap(self, network: Any, tokenizer: Any, context: Context) -> Model:
        from biasaudit_plugins.huggingface.causal import CausalModel

        return CausalModel(network, tokenizer, context, self.batch_tokens)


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

    def wrap(self, network: Any, tokenizer: Any, context: Context) -> Model:
        from biasaudit_plugins.huggingface.encoding import EncoderModel

        home = network.config.name_or_path
        stated = self.pooling or not home
        pooling = Pooling(self.pooling or "mean") if stated else own_pooling(home, self.revision)
        return EncoderModel(network, tokenizer, context, self.batch_tokens, pooling)


@hookimpl
def biasaudit_models() -> list[type[ModelLoader]]:
    return [MaskedLM, CausalLM, SentenceEncoder]
