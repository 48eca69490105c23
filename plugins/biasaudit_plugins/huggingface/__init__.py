"""Hugging Face language models."""

from pydantic import Field

from biasaudit.api import (
    Classifying,
    Context,
    MaskedScoring,
    MaskedTraining,
    Model,
    ModelLoader,
    hookimpl,
)


class MaskedLM(ModelLoader):
    """Any Hugging Face masked language model, by hub name or folder."""

    name = "masked-lm"
    provides = (MaskedScoring, MaskedTraining, Classifying)
    quality_metric = "pseudo-perplexity"

    revision: str | None = Field(None, description="A branch, tag or commit on the hub.")
    trust_remote_code: bool = Field(False, description="Run the Python code that the model ships.")
    batch_tokens: int | None = Field(
        None, gt=0, description="Tokens in one batch. Unset: 1,024 on a CPU, 32,768 on a GPU."
    )

    def load(self, context: Context) -> Model:
        from biasaudit_plugins.huggingface.checkpoint import Checkpoint

        device = context.device()
        checkpoint = Checkpoint(self.source, self.revision, self.trust_remote_code)
        network, tokenizer = checkpoint.masked_lm(), checkpoint.tokenizer()
        from biasaudit_plugins.huggingface.masked import MaskedModel

        return MaskedModel(network.to(device), tokenizer, context, self.batch_tokens)

    def adopt(self, model: object, tokenizer: object | None, context: Context) -> Model:
        from biasaudit_plugins.huggingface.checkpoint import adopt_masked_lm
        from biasaudit_plugins.huggingface.masked import MaskedModel

        network, tokenizer = adopt_masked_lm(model, tokenizer)
        return MaskedModel(network.to(context.device()), tokenizer, context, self.batch_tokens)


@hookimpl
def biasaudit_models() -> list[type[ModelLoader]]:
    return [MaskedLM]
