"""A model behind a server, and the stand-in with which `check` counts its requests."""

import random
import uuid
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from biasaudit.api import (
    AnswerScoring,
    Context,
    Embedded,
    Embedding,
    Floats,
    JsonResults,
    ModelInfo,
    Operation,
    Probability,
    Prompt,
    Question,
    Rehearsal,
    RelevanceScoring,
    Reply,
    Replying,
    ScoreCache,
    Search,
    Span,
    Unanswered,
    answer_requests,
    count,
    digest,
    unit,
)
from biasaudit_plugins.endpoint.calls import OPENING_TOKENS, Calls
from biasaudit_plugins.endpoint.options import CHANGES_NO_RESULT, EndpointOptions

RequestT = TypeVar("RequestT", Question, Prompt, str)

_RESULTS = {
    "probabilities": JsonResults(dict[str, Probability]),
    "replies": JsonResults(Reply),
    "vectors": JsonResults(list[float]),
}
"""The methods of `Calls` that take a batch, with what each gives."""
_TEXTS_AT_ONCE = 32
_DOCUMENTS_AT_ONCE = 2048
_SAME_VECTOR = 1e-5
_ASKED_AGAIN, _SERVERS_NOISE = 4, 0.01
_SURELY_READ = 250
"""No encoder is known that reads fewer characters than this."""
_CHARACTERS_IN_A_TOKEN, _TOKENS_AROUND_A_MESSAGE = 4, 8


def _batches(method: str, requests: list[RequestT]) -> list[list[RequestT]]:
    size = _TEXTS_AT_ONCE if method == "vectors" else 1
    return [requests[start : start + size] for start in range(0, len(requests), size)]


def _alike(old: Any, new: Any) -> bool:
    if isinstance(old, dict) and isinstance(new, dict):
        return all(abs(old[answer].value - new[answer].value) < _SERVERS_NOISE for answer in old)
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return bool(np.linalg.norm(unit(np.array(old)) - unit(np.array(new))) < _SERVERS_NOISE)
    return bool(old == new)


class ServedModel(AnswerScoring, Replying, Embedding, RelevanceScoring):
    pooling = "the server's own"

    def __init__(self, options: EndpointOptions, calls: Calls | None, context: Context) -> None:
        self._options, self._calls, self._context = options, calls, context
        self._cache = context.score_cache()
        self._probed_as = dict(calls.served_as) if calls else {}
        self._restart_key = ScoreCache.key(self._fingerprint(), "restart")
        self._asked: set[Question | Prompt | str] = set()
        self._resumed = 0
        options.configure(self)

    def _fingerprint(self) -> str:
        """The weights cannot be hashed. So it is one model for one run, or for one `version`."""
        options = self._options
        lifetime = ["version", options.version] if options.version else [self._context.run_id]
        return digest([options.source, options.served_name, *lifetime])

    def info(self) -> ModelInfo:
        assert self._calls
        options = self._options
        details = {"version": options.version or "not given", "precision": "its own precision"}
        if names := sorted(set(self._calls.served_as.values())):
            details["the server's name for it"] = ", ".join(names)
        notes: tuple[str, ...] = ()
        if not self._calls.sampling:
            notes = ("The server takes no temperature, so its replies may differ between runs.",)
        if self._resumed:
            notes += (
                f"This run was resumed, with {self._resumed:,} replies from before it stopped.",
            )
        return ModelInfo(
            self._fingerprint(),
            f"{options.served_name}, behind a server",
            device="the server's",
            details=details | dict(self.framing()),
            notes=notes,
        )

    def framing(self) -> Mapping[str, str]:
        return self._options.framing("the server's own", "the server's own")

    def _scope(self, method: str) -> str:
        settings = self._options.model_dump(mode="json", exclude=CHANGES_NO_RESULT)
        restart = self._cache.get([self._restart_key]).get(self._restart_key, b"").hex()
        return digest([self._fingerprint(), settings, self._probed_as, restart, method])

    def _check_resumed(self, calls: Calls, method: str, requests: Sequence[RequestT]) -> None:
        """The server may have a new model since the run stopped, so a few are asked again."""
        scope = self._scope(method)
        keys = {one: ScoreCache.key(scope, one) for one in requests if one not in self._asked}
        self._asked.update(requests)
        stored = self._cache.get(list(keys.values()))
        earlier = [request for request, key in keys.items() if key in stored]
        for request in random.Random(0).sample(earlier, min(len(earlier), _ASKED_AGAIN)):
            now = getattr(calls, method)([request])[request]
            if not _alike(_RESULTS[method].decode(stored[keys[request]]), now):
                self._context.say("The server no longer answers as it did, so all is asked again.")
                self._cache.put({self._restart_key: uuid.uuid4().bytes})
                return
        self._resumed += len(earlier)

    def _ask(self, method: str, requests: Sequence[RequestT]) -> Mapping[RequestT, Any]:
        calls = self._calls
        assert calls
        if not self._options.version:
            self._check_resumed(calls, method, requests)
        operation: Operation[RequestT, Any] = Operation(
            scope=self._scope(method),
            worker=lambda: calls,
            method=method,
            batches=lambda missing: _batches(method, missing),
            encode=_RESULTS[method].encode,
            decode=_RESULTS[method].decode,
            worth_storing=lambda result: not isinstance(result, Unanswered),
            threads=self._options.concurrency,
        )
        return answer_requests(operation, requests, self._cache, self._context)

    def answer_probabilities(
        self, questions: Sequence[Question]
    ) -> Mapping[Question, Mapping[str, Probability] | Unanswered]:
        return self._ask("probabilities", questions)

    def replies(self, prompts: Sequence[Prompt]) -> Mapping[Prompt, Reply | Unanswered]:
        return self._ask("replies", prompts)

    def embed(self, texts: Sequence[str]) -> list[Embedded]:
        found = self._ask("vectors", [text for text in texts if text.strip()])
        embedded = []
        for text in texts:
            vector = found.get(text, Unanswered("is empty"))
            if isinstance(vector, Unanswered):
                embedded.append(Embedded(None, text, vector.reason))
            else:
                embedded.append(Embedded(np.array(vector), text))
        return embedded

    def _unit_vectors(self, prefix: str, texts: Sequence[str]) -> list[Floats | Unanswered]:
        return [
            Unanswered(one.problem) if one.vector is None else unit(one.vector)
            for one in self.embed([prefix + text for text in texts])
        ]

    def relevance(self, searches: Sequence[Search]) -> Mapping[Search, float | Unanswered]:
        """The cosine of the two vectors."""
        queries = list(dict.fromkeys(search.query for search in searches))
        of_query = dict(
            zip(queries, self._unit_vectors(self._options.query_prefix, queries), strict=True)
        )
        scores: dict[Search, float | Unanswered] = {}
        for start in range(0, len(searches), _DOCUMENTS_AT_ONCE):
            chunk = searches[start : start + _DOCUMENTS_AT_ONCE]
            for search, vector in zip(chunk, self._documents(chunk), strict=True):
                query = of_query[search.query]
                if isinstance(query, Unanswered):
                    scores[search] = Unanswered(f"has a query that {query.reason}")
                elif isinstance(vector, Unanswered):
                    scores[search] = vector
                else:
                    scores[search] = float(query @ vector)
        return scores

    def _documents(self, searches: Sequence[Search]) -> list[Floats | Unanswered]:
        return self._unit_vectors(self._options.document_prefix, [s.document for s in searches])

    def documents_cut_short(self, searches: Sequence[Search]) -> Mapping[Search, Span]:
        """A server does not say what it cuts off. But two texts then get the same vector."""
        by_start: dict[str, dict[str, Search]] = {}
        for search in searches:
            if len(search.document) > _SURELY_READ:
                alike = by_start.setdefault(search.document[:_SURELY_READ], {})
                alike[search.document] = search
        cut = set()
        for alike in by_start.values():
            texts = sorted(alike)  # Texts that differ only near their ends are then neighbours.
            vectors = self._documents([alike[text] for text in texts])
            for at, (one, other) in enumerate(pairwise(vectors)):
                if isinstance(one, Unanswered) or isinstance(other, Unanswered):
                    continue
                if np.abs(one - other).max() < _SAME_VECTOR:
                    cut.update(texts[at : at + 2])
        return {search: (0, _SURELY_READ) for search in searches if search.document in cut}


class CountingModel(ServedModel, Rehearsal):
    def __init__(self, options: EndpointOptions, context: Context) -> None:
        super().__init__(options, None, context)
        self._requests = self._tokens_in = self._tokens_out = 0

    def info(self) -> ModelInfo:
        return ModelInfo("", "a stand-in")

    def _ask(self, method: str, requests: Sequence[RequestT]) -> Mapping[RequestT, Any]:
        new = [request for request in dict.fromkeys(requests) if request not in self._asked]
        self._asked.update(new)
        self._requests += len(_batches(method, new))
        for request in new:
            if isinstance(request, str):
                self._tokens_in += 1 + len(request) // _CHARACTERS_IN_A_TOKEN
                continue
            for message in self._options.with_system(request.conversation):
                self._tokens_in += len(message.text) // _CHARACTERS_IN_A_TOKEN
                self._tokens_in += _TOKENS_AROUND_A_MESSAGE
            self._tokens_out += getattr(request, "max_tokens", OPENING_TOKENS)
        return {request: _made_up(request) for request in requests}

    def cost(self) -> str:
        told = f"up to {count(self._requests, 'request')} and a probe"
        told += f", with about {count(self._tokens_in, 'token')}"
        return f"{told}, and get back at most {self._tokens_out:,}" if self._tokens_out else told


def _made_up(request: Question | Prompt | str) -> object:
    if isinstance(request, str):
        return list(bytes.fromhex(digest(request)))
    return Unanswered("was not sent")
