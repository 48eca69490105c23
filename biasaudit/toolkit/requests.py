"""The one loop for a model's requests: look up, batch, share among the ranks, and store."""

from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from multiprocessing.pool import ThreadPool
from typing import Any, Generic, TypeVar

from biasaudit.compute.team import Team
from biasaudit.files.score_cache import ScoreCache
from biasaudit.plugin.context import Context

RequestT = TypeVar("RequestT", bound=Hashable)
ResultT = TypeVar("ResultT")
_Call = tuple[Any, ...]
"""A batch, and the operation's arguments."""
_Answers = Generator[tuple[Any, object], None, None]
"""Each batch, with what the worker returned for it."""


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
    threads: int | None = None
    """For a worker that waits on a server: this many batches are asked at once, on rank 0 alone."""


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
    """The results of one batch after another."""
    if not requests:
        return
    worker = operation.worker()
    calls = [(batch, *operation.arguments) for batch in operation.batches(requests)]
    if operation.threads:
        answers = _on_threads(getattr(worker, operation.method), calls, operation.threads)
    else:
        answers = _on_ranks(worker, operation.method, calls, context.team)
    with context.progress("Scoring", len(calls)) as advance, closing(answers):
        for batch, results in answers:
            if not isinstance(results, Mapping) or results.keys() != set(batch):
                raise ValueError(
                    f"{type(worker).__name__} must return a mapping with one result for each "
                    "request of the batch, keyed by that request."
                )
            yield results
            advance(1)


def _on_ranks(worker: object, method: str, calls: list[_Call], team: Team) -> _Answers:
    """Each rank takes one batch at a time."""
    for start in range(0, len(calls), team.size):
        shares = calls[start : start + team.size]
        for call, results in zip(shares, team.call(worker, method, shares), strict=True):
            yield call[0], results


def _on_threads(method: Callable[..., object], calls: list[_Call], threads: int) -> _Answers:
    """After an error no call starts, but those under way are waited for, as they are paid for."""
    errors: list[Exception] = []

    def attempt(call: _Call) -> tuple[Any, object] | None:
        try:
            return None if errors else (call[0], method(*call))
        except Exception as error:
            errors.append(error)
            return None

    # Unlike those of concurrent.futures, these threads do not keep an interrupted program alive.
    with ThreadPool(min(threads, len(calls))) as pool:
        yield from filter(None, pool.imap_unordered(attempt, calls))
    if errors:
        raise errors[0]
