"""Static word vectors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import Field

from biasaudit.api import Context, InputError, Model, ModelLoader, WordVectors, hookimpl, read_text
from biasaudit_plugins.word_vectors import sources
from biasaudit_plugins.word_vectors.store import StoredVectors


class StaticVectors(ModelLoader):
    """Word vectors: a file, a gensim download name, or a Hugging Face model's input embeddings."""

    name = "word-vectors"
    provides = (WordVectors,)
    quality_metric = "word-similarity"
    same_scale = ("format", "max_words")

    format: Literal["auto", "text", "binary", "fasttext", "gensim"] = Field(
        "auto",
        description="The file's format. `gensim` is a pickle, which can run code, so `auto` "
        "never picks it.",
    )
    max_words: int | None = Field(
        None, ge=1, description="Keep only this many words from the start of the file."
    )

    @classmethod
    def recognises(cls, source: object, options: Mapping[str, object] | None = None) -> bool:
        if isinstance(source, str):
            return sources.names_vectors(source)
        return sources.keyed_vectors(source) is not None

    @classmethod
    def starter(cls, source: str) -> str:
        sources.refuse_absent_file(source)
        if Path(source).suffix.lower() in {".csv", ".xls", ".xlsx", ".parquet", ".json", ".jsonl"}:
            raise InputError(
                f"{source} looks like a table, and not a model. Give --model the model, and name "
                "the table under a step's `data` in the audit."
            )
        return read_text(Path(__file__).with_name("starter.toml"))

    def load(self, context: Context) -> Model:
        return sources.load(self.source, self.format, self.max_words, context)

    def adopt(self, model: object, tokenizer: object | None, context: Context) -> Model:
        vectors = sources.keyed_vectors(model)
        if vectors is None:
            raise InputError(f"'word-vectors' takes gensim vectors, not a {type(model).__name__}.")
        blocks = sources.from_gensim(vectors)
        return StoredVectors.build(blocks, self.source, max_words=self.max_words)


@hookimpl
def biasaudit_models() -> list[type[ModelLoader]]:
    return [StaticVectors]
