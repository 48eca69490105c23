"""The capabilities. Each takes what the cache has, and shares the rest out among the ranks."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from biasaudit.api import (
    CausalScoring,
    Classifying,
    Context,
    Embedded,
    Embedding,
    Floats,
    InputError,
    Masked,
    MaskedTraining,
    ModelInfo,
    ScoreCache,
    Tokenizing,
    Tokens,
    UnmaskedScoring,
    digest,
)
from biasaudit_plugins.huggingface.deferred import Deferred, libraries
from biasaudit_plugins.huggingface.settings import Kind, Precision

if TYPE_CHECKING:
    import torch

    from biasaudit_plugins.huggingface.masked import MaskedEngine


class TransformerModel(Tokenizing):
    def __init__(self, network: Deferred, context: Context, precision: Precision) -> None:
        self._network, self._context, self._precision = network, context, precision
        self._unshared = ScoreCache()
        """For a network whose scores must not outlive it."""
        self._exact: dict[bytes, bytes] = {}
        """fp32 results, under the keys of the reduced ones that they replace."""
        self._in_fp32 = False
        named = precision != "fp32" or context.device_name not in {"auto", "cpu"}
        self._rounds_on = context.device().type if named else None
        if precision == "tf32" and self._rounds_on != "cuda":
            raise InputError(f'precision = "tf32" needs a CUDA device, not {self._rounds_on}.')

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_unshared": ScoreCache(), "_exact": {}}

    def info(self) -> ModelInfo:
        facts, engine = self._network.facts, self._network.started
        details = facts.details | {"behaviour hash": facts.behaviour, "libraries": libraries()}
        if self._network.commit:
            details["hub commit"] = self._network.commit
        if engine and engine.passes:
            details["forward pass"] = "; ".join(engine.passes)
        device = engine.where() if engine else "none, as every score was cached"
        scale = {key: value for key, value in details.items() if key == "start token"}
        return ModelInfo(
            facts.fingerprint, facts.description, device, self._precision, details, scale=scale
        )

    def save(self, folder: Path) -> None:
        self._network.engine.save(folder)

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        return self._network.tokenize(texts)

    @contextmanager
    def in_fp32(self) -> Iterator[None]:
        self._in_fp32, earlier = True, self._in_fp32
        try:
            yield
        finally:
            self._in_fp32 = earlier

    def _results(self, operation: str, inputs: Sequence[Any]) -> list[bytes]:
        """The float32 result of one of the engine's operations on each input."""
        facts = self._network.facts
        store = self._network.cache if facts.cacheable else self._unshared

        def keys_at(precision: Precision) -> list[bytes]:
            rounding = precision != "fp32" and self._rounds_on
            scope = digest([facts.behaviour, libraries(), precision, rounding, operation])
            return [ScoreCache.key(scope, each) for each in inputs]

        precision = "fp32" if self._in_fp32 else self._precision
        keys = keys_at(precision)
        known = store.get(keys) | self._exact
        missing = {each: key for each, key in zip(inputs, keys, strict=True) if key not in known}
        for results in self._compute(operation, list(missing), precision):
            keyed = {missing[each]: result for each, result in results.items()}
            store.put(keyed)
            known |= keyed
        found = [known[key] for key in keys]
        if precision != self._precision:
            self._exact.update(zip(keys_at(self._precision), found, strict=True))
        return found

    def _compute(
        self, operation: str, inputs: list[Any], precision: Precision
    ) -> Iterator[Mapping[Any, bytes]]:
        """One batch for each rank at a time."""
        if not inputs:
            return
        engine, team = self._network.engine, self._context.team
        batches = engine.batches(operation, inputs)
        with self._context.progress("Scoring", len(batches)) as advance:
            for start in range(0, len(batches), team.size):
                shares = batches[start : start + team.size]
                found = team.call(engine, "run", [(operation, each, precision) for each in shares])
                yield {
                    each: result
                    for share, results in zip(shares, found, strict=True)
                    for each, result in zip(share, results, strict=True)
                }
                advance(len(shares))

    def _for_each(self, operation: str, sequences: Sequence[Sequence[int]]) -> list[Floats]:
        return list(map(_floats, self._results(operation, list(map(tuple, sequences)))))


def _floats(stored: bytes) -> Floats:
    return np.frombuffer(stored, "<f4").astype(np.float64)


class CausalModel(TransformerModel, CausalScoring):
    def causal_log_probs(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        return self._for_each("causal", sequences)


def _unknown_in(tokens: Tokens) -> str | None:
    if not tokens.unknown:
        return None
    named = f"'{tokens.unread[0]}'" if tokens.unread else "a word"
    return f"holds {named}, which the model does not know"


class EncoderModel(TransformerModel, Embedding):
    def __init__(self, network: Deferred, context: Context, precision: Precision) -> None:
        super().__init__(network, context, precision)
        pooling = network.settings.pooling
        self.pooling = f"{pooling.mode} pooling" + ", normalised" * pooling.normalise

    def embed(self, texts: Sequence[str]) -> list[Embedded]:
        lower = self._network.settings.pooling.lower_case
        tokens = self.tokenize([each.lower() if lower else each for each in texts])
        # One unknown token would give "This is X" the same vector for every unknown X.
        problems = [each.problem or _unknown_in(each) for each in tokens]
        usable = [each.ids for each, problem in zip(tokens, problems, strict=True) if not problem]
        vectors = iter(self._for_each("pooled", usable))
        entries: dict[tuple[int, ...], str] = {}  # Texts with the same tokens are one entry.
        return [
            Embedded(None, text, problem)
            if problem
            else Embedded(next(vectors), entries.setdefault(own.ids, text))
            for text, own, problem in zip(texts, tokens, problems, strict=True)
        ]


class MaskedModel(EncoderModel, MaskedTraining, UnmaskedScoring, Classifying):
    @property
    def _engine(self) -> "MaskedEngine":
        return cast("MaskedEngine", self._network.engine)

    def masked_log_probs(self, queries: Sequence[Masked]) -> Floats:
        asked = [Masked(tuple(ids), position, tuple(also)) for ids, position, also in queries]
        return _floats(b"".join(self._results("masked", asked)))

    def unmasked_log_probs(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        return self._for_each("unmasked", sequences)

    def attention_received(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        return self._for_each("attention", sequences)

    @property
    def module(self) -> "torch.nn.Module":
        network: torch.nn.Module = self._network.lend().network
        return network

    @property
    def mask_id(self) -> int:
        return self._engine.mask_id

    def copy(self) -> "MaskedModel":
        network = Deferred.of(self._engine.copy(), self._context)
        return MaskedModel(network, self._context, self._precision)

    def logits(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> "torch.Tensor":
        return self._engine.logits(sequences, positions)

    def head_entry(self) -> "torch.nn.Linear":
        self._network.lend()
        return self._engine.head_entry()

    def classifier(self, outputs: int, max_tokens: int) -> "torch.nn.Module":
        return self._engine.classifier(outputs, max_tokens)


MODELS: dict[Kind, type[TransformerModel]] = {
    "masked": MaskedModel,
    "causal": CausalModel,
    "encoder": EncoderModel,
}
