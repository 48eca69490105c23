"""The capabilities of Hugging Face models. Each one answers from the cache where it can."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np

from biasaudit.api import (
    Classifying,
    Context,
    Embedded,
    Embedding,
    Floats,
    InputError,
    Masked,
    MaskedTraining,
    ModelInfo,
    Operation,
    ScoreCache,
    Tokenizing,
    Tokens,
    Trainable,
    UnmaskedScoring,
    answer_requests,
    digest,
)
from biasaudit_plugins.huggingface.deferred import DeferredEngine, libraries
from biasaudit_plugins.huggingface.engines.requests import Chat, Passage, Sentence
from biasaudit_plugins.huggingface.settings import (
    CHAT_OPERATIONS,
    TEXT_OPERATIONS,
    OperationName,
    Precision,
)

if TYPE_CHECKING:
    import torch

    from biasaudit_plugins.huggingface.engines.base import Engine
    from biasaudit_plugins.huggingface.engines.masked import MaskedEngine

RequestT = TypeVar("RequestT", Chat, Masked, Passage, Sentence, tuple[int, ...])


_ON_A_CPU = (
    "On a CPU, a reduced precision is usually slower than fp32, and often several times slower. "
    "Leave `precision` out under [model], unless you have timed both."
)
_NEAR_TIES = (
    "Near ties are scored again in fp32, so on a small model or data set a reduced precision can "
    "be slower than fp32."
)


class TransformerModel(Tokenizing):
    """What all kinds of model have in common."""

    def __init__(self, deferred: DeferredEngine, context: Context, precision: Precision) -> None:
        self._deferred = deferred
        self._context = context
        self._precision = precision
        self._in_fp32 = False
        self._memory_cache = ScoreCache()
        """Takes the place of the cache on disk for a network that is not cacheable."""
        # Asking for the device imports torch, which a fully cached run avoids. It is needed only
        # to refuse a named device that is absent, and because each device rounds in its own way.
        self._device_type: str | None = None
        if precision != "fp32" or context.device_name not in {"auto", "cpu"}:
            self._device_type = context.device().type
        if precision == "tf32" and self._device_type != "cuda":
            raise InputError(f'precision = "tf32" needs a CUDA device, not {self._device_type}.')
        if precision != "fp32":
            context.say(_ON_A_CPU if self._device_type == "cpu" else _NEAR_TIES)

    def __getstate__(self) -> dict[str, Any]:
        """Another rank does not need the results that this one has kept."""
        return self.__dict__ | {"_memory_cache": ScoreCache()}

    def info(self) -> ModelInfo:
        facts = self._deferred.facts
        details = facts.details | {"behaviour hash": facts.behaviour, "libraries": libraries()}
        caveats = list(facts.caveats)
        if files := self._deferred.files:
            if files.base.commit:
                details["hub commit"] = files.base.commit
            if files.adapter:
                details["adapter's base"] = files.base.source
            if files.adapter and files.adapter.commit:
                details["adapter's hub commit"] = files.adapter.commit
            caveats += files.caveats()
        device = "none, as every score was cached"
        if engine := self._deferred.started:
            device = engine.describe_devices()
            if engine.passes_used:
                details["forward pass"] = "; ".join(engine.passes_used)
        scale = {}
        if "start token" in details:
            scale["start token"] = details["start token"]
        return ModelInfo(
            facts.fingerprint,
            facts.description,
            device,
            self._precision,
            details,
            scale=scale,
            caveats=tuple(caveats),
        )

    def save(self, folder: Path) -> None:
        self._deferred.engine.save(folder)

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        return self._deferred.tokenize(texts)

    @contextmanager
    def in_fp32(self) -> Iterator[None]:
        earlier = self._in_fp32
        self._in_fp32 = True
        try:
            yield
        finally:
            self._in_fp32 = earlier

    def _answer(self, name: OperationName, requests: Iterable[RequestT]) -> dict[RequestT, bytes]:
        """Each request's result from one of the engine's operations, as float32s or as JSON."""
        facts = self._deferred.facts
        precision = "fp32" if self._in_fp32 else self._precision
        # Results in fp32 are shared between devices. Those in a reduced precision are not.
        device_type = None if precision == "fp32" else self._device_type
        # A result for a text depends on the tokenizer too. One for token ids does not.
        reading = facts.reading if name in TEXT_OPERATIONS else None
        if name in CHAT_OPERATIONS:
            reading = facts.reading + facts.output["framing"]
        operation: Operation[RequestT, bytes] = Operation(
            scope=digest([facts.behaviour, libraries(), precision, device_type, name, reading]),
            worker=lambda: self._deferred.engine,
            method="run",
            arguments=(name, precision),
            batches=lambda missing: self._deferred.engine.batches(missing, name),
            encode=bytes,
            decode=bytes,
        )
        cache = self._deferred.cache if facts.cacheable else self._memory_cache
        return answer_requests(operation, requests, cache, self._context)

    def _per_token(self, name: OperationName, sequences: Sequence[Sequence[int]]) -> list[Floats]:
        """For each sequence, one value for each of its tokens."""
        requests = [tuple(ids) for ids in sequences]
        results = self._answer(name, requests)
        return [_to_floats(results[ids]) for ids in requests]


class TrainableModel(TransformerModel, Trainable):
    def _on(self, engine: "Engine") -> Self:
        """A model with the same options as this one, on another network."""
        model = copy.copy(self)
        model._deferred = DeferredEngine.already_started(engine, self._context)
        model._memory_cache = ScoreCache()
        return model

    def _trainable_engine(self) -> "Engine":
        self._deferred.engine.require_one_device()
        return self._deferred.engine

    @property
    def module(self) -> "torch.nn.Module":
        self._deferred.expect_changes()
        loaded = self._deferred.engine.loaded
        whole: torch.nn.Module = loaded.whole if loaded.new_adapter else loaded.whole.float()
        return whole

    def weight_count(self) -> int:
        return int(self._deferred.engine.network.num_parameters())

    def copy(self) -> Self:
        from biasaudit_plugins.huggingface.engines.adapting import plain_copy

        engine = self._trainable_engine()
        return self._on(engine.restarted(plain_copy(engine.loaded)))

    def with_adapter(self, rank: int) -> Self:
        from biasaudit_plugins.huggingface.engines.adapting import with_lora

        engine, files = self._trainable_engine(), self._deferred.files
        base = (files.base.source, files.base.commit) if files else None
        return self._on(engine.restarted(with_lora(engine.loaded, rank, base)))

    def finished(self, merge: bool) -> Self:
        """An adapter is merged anyway if it could not be loaded again as it is."""
        from biasaudit_plugins.huggingface.engines.adapting import merged

        engine = self._deferred.engine
        loaded = engine.loaded
        has_base = loaded.new_adapter and loaded.new_adapter.base_model_name_or_path
        if merge or not has_base or loaded.sentence_model is not None:
            loaded = merged(loaded)
        return self._on(engine.restarted(loaded))


def _to_floats(result: bytes) -> Floats:
    return np.frombuffer(result, "<f4").astype(np.float64)


def _embedding_problem(tokens: Tokens) -> str | None:
    """Why a text gets no vector, if there is a reason."""
    if tokens.problem:
        return tokens.problem
    # One unknown token would give "This is X" the same vector for every unknown X.
    if tokens.unknown:
        word = f"'{tokens.unread[0]}'" if tokens.unread else "a word"
        return f"holds {word}, which the model does not know"
    return None


class EncoderModel(TrainableModel, Embedding):
    def __init__(self, deferred: DeferredEngine, context: Context, precision: Precision) -> None:
        super().__init__(deferred, context, precision)
        self.pooling = deferred.facts.pooling

    def _vectors(self, usable: Mapping[str, Tokens]) -> dict[str, bytes]:
        vectors = self._answer("pooled", [tokens.ids for tokens in usable.values()])
        return {text: vectors[tokens.ids] for text, tokens in usable.items()}

    def embed(self, texts: Sequence[str]) -> list[Embedded]:
        tokenized = self.tokens_of(texts)
        usable = {text: found for text, found in tokenized.items() if not _embedding_problem(found)}
        vectors = self._vectors(usable)

        embedded = []
        entries: dict[tuple[int, ...], str] = {}
        for text in texts:
            tokens = tokenized[text]
            if problem := _embedding_problem(tokens):
                embedded.append(Embedded(None, text, problem))
            else:
                # Texts with the same tokens are one entry, which the first of them names.
                entry = entries.setdefault(tokens.ids, text)
                embedded.append(Embedded(_to_floats(vectors[text]), entry))
        return embedded


class MaskedModel(EncoderModel, MaskedTraining, UnmaskedScoring, Classifying):
    @property
    def _engine(self) -> "MaskedEngine":
        return cast("MaskedEngine", self._deferred.engine)

    def masked_log_probs(self, queries: Sequence[Masked]) -> Floats:
        requests = [Masked(tuple(ids), position, tuple(also)) for ids, position, also in queries]
        results = self._answer("masked", requests)
        return _to_floats(b"".join(results[request] for request in requests))

    def unmasked_log_probs(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        return self._per_token("unmasked", sequences)

    def attention_received(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        return self._per_token("attention", sequences)

    @property
    def mask_id(self) -> int:
        return self._engine.mask_id

    def logits(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> "torch.Tensor":
        return self._engine.logits(sequences, positions)

    def head_entry(self) -> "torch.nn.Linear":
        self._deferred.expect_changes()
        self._engine.network.float()
        return self._engine.head_entry()

    def classifier(self, outputs: int, max_tokens: int) -> "torch.nn.Module":
        return self._engine.classifier(outputs, max_tokens)
