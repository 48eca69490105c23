"""The one loop for a model's requests: look up, batch, share among the ranks, and store."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from biasaudit.files.score_cache import ScoreCache
from biasaudit.plugin.context import Context

RequestT = TypeVar("RequestT", bound=Hashable)
ResultT = TypeVar("ResultT")


@dataclass(frozen=True, kw_only=True)
class Operation(Generic[RequestT, ResultT]):
    """One kind of request that a model answers. A request is told from others by its `repr`."""

    scope: str
    """A hash of everything that a result depends on, besides the request."""
    worker: Callable[[], object]
    """Gives the object that computes. It is called only if the cache lacks a result."""
    method: str
    """The worker's method. Given a batch and `arguments`, it maps each request to its result."""
    arguments: tuple[object, ...] = ()
    batches: Callable[[list[RequestT]], Sequence[Sequence[RequestT]]]
    """Divides the requests that the cache lacks into batches."""
    encode: Callable[[ResultT], bytes]
    decode: Callable[[bytes], ResultT]
    worth_storing: Callable[[ResultT], bool] | None = None
    """Whether a result should be kept for later runs. Unset, all are."""


def answer_requests(
    operation: Operation[RequestT, ResultT],
    requests: Iterable[RequestT],
    cache: ScoreCache,
    context: Context,
) -> dict[RequestT, ResultT]:
    """The result of each distinct request.

    Every batch is stored as soon as it is computed, so a run that is stopped resumes from there.
    """
    keys = {
        request: ScoreCache.key(operation.scope, request) for request in dict.fromkeys(requests)
    }
    stored = cache.get(list(keys.values()))
    missing = [request for request, key in keys.items() if key not in stored]
    for results in _compute(operation, missing, context):
        encoded = {keys[request]: operation.encode(result) for request, result in results.items()}
        stored |= encoded
        if operation.worth_storing:
            kept = [
                keys[request] for request in results if operation.worth_storing(results[request])
            ]
            encoded = {key: encoded[key] for key in kept}
        cache.put(encoded)
    # New results are decoded too, so that a cached run gives exactly what the first run gave.
    return {request: operation.decode(stored[key]) for request, key in keys.items()}


def _compute(
    operation: Operation[RequestT, ResultT], requests: list[RequestT], context: Context
) -> Iterator[Mapping[RequestT, ResultT]]:
    """The results of one batch after another. Each rank takes one batch at a time."""
    if not requests:
        return
    worker, team = operation.worker(), context.team
    batches = operation.batches(requests)
    with context.progress("Scoring", len(batches)) as advance:
        for start in range(0, len(batches), team.size):
            shares = batches[start : start + team.size]
            calls = [(batch, *operation.arguments) for batch in shares]
            answers = team.call(worker, operation.method, calls)
            for batch, results in zip(shares, answers, strict=True):
                if not isinstance(results, Mapping) or results.keys() != set(batch):
                    raise ValueError(
                        f"{type(worker).__name__} must return a mapping with one result for each "
                        "request of the batch, keyed by that request."
                    )
                yield results
            advance(len(shares))
