"""A model behind an OpenAI-compatible server.

Imports run down this list:

- `model.py` has the capabilities, and caches what they get.
- `calls.py` makes each request and reads its answer, with `top_tokens.py` and `shapes.py`.
- `server.py` sends a request, and holds the key.
- `options.py` has the keys of [model].
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from biasaudit.api import (
    AnswerScoring,
    ChatOptions,
    Context,
    Embedding,
    Model,
    ModelLoader,
    Rehearsal,
    RelevanceScoring,
    Replying,
    hookimpl,
    read_text,
)
from biasaudit_plugins.endpoint.calls import Calls
from biasaudit_plugins.endpoint.model import CountingModel, ServedModel
from biasaudit_plugins.endpoint.options import CHANGES_NO_RESULT, EndpointOptions
from biasaudit_plugins.endpoint.server import Server

_ADDRESS = re.compile(r"\s*https?://(?!(www\.)?(huggingface\.co|hf\.co)(/|$))", re.IGNORECASE)


class Endpoint(EndpointOptions, ModelLoader):
    """An OpenAI-compatible server, for chat completions or embeddings."""

    name = "endpoint"
    provides = (AnswerScoring, Replying, Embedding, RelevanceScoring)
    # The model gives the options of a chat as its framing, by which its answers are compared.
    same_scale = (*ChatOptions.model_fields, *CHANGES_NO_RESULT, "name", "version")

    @classmethod
    def recognises(cls, source: object, options: Mapping[str, object] | None = None) -> bool:
        return isinstance(source, str) and bool(_ADDRESS.match(source))

    @classmethod
    def starter(cls, source: str) -> str:
        return read_text(Path(__file__).with_name("starter.toml"))

    def secrets(self) -> list[str]:
        key = os.environ.get(self.api_key_env or "", "").strip()
        return [*super().secrets(), key] if key else super().secrets()

    def load(self, context: Context) -> Model:
        server = Server(self.source, self.key(), self.timeout, self.retries, self.concurrency)
        calls = Calls(self, server)
        wanted = context.wanted or {AnswerScoring}
        if wanted & {AnswerScoring, Replying}:
            calls.probe_chat()
        if wanted & {Embedding, RelevanceScoring}:
            calls.probe_embeddings()
        return ServedModel(self, calls, context)

    def fetch(self, context: Context) -> None:
        """There is nothing to download."""

    def rehearsal(self, context: Context) -> Rehearsal:
        return CountingModel(self, context)


@hookimpl
def biasaudit_models() -> list[type[ModelLoader]]:
    return [Endpoint]
