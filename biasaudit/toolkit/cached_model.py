"""Gives a plugin's model batching, caching, resuming and work under torchrun."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from biasaudit.files.score_cache import ScoreCache
from biasaudit.hashing import digest, file_hash
from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.components import ModelLoader
from biasaudit.plugin.context import Context
from biasaudit.plugin.text_capabilities import Unanswered
from biasaudit.toolkit.requests import Operation, answer_requests

MethodT = TypeVar("MethodT", bound=Callable[..., Mapping[Any, Any]])


class CachedModel(Model):
    """A model whose methods can be marked with `@cached`.

    A stored result is used again only for the same fingerprint, scale and loader options, and while
    the files that define the model's class are unchanged.
    """

    def __init__(self, loader: ModelLoader, context: Context) -> None:
        self._loader_options = loader.options()
        self._context, self._cache = context, context.score_cache()

    def __getstate__(self) -> dict[str, Any]:
        """Only rank 0 reads and writes the cache."""
        return self.__dict__ | {"_cache": ScoreCache()}

    @cached_property
    def _scope(self) -> str:
        info = self.info()
        # The fingerprint stands for the source, so a model that is moved keeps its results.
        options = {name: value for name, value in self._loader_options.items() if name != "source"}
        code = [(kind.__qualname__, _code_hash(kind)) for kind in type(self).__mro__]
        return digest([info.fingerprint, dict(info.scale), info.precision, options, code])

    def _compute_batch(self, batch: Sequence[Any], owner: str, name: str) -> Any:
        """Call a marked method as it was written. `owner` names the class that defines it."""
        kind = next(kind for kind in type(self).__mro__ if kind.__qualname__ == owner)
        return vars(kind)[name].__wrapped__(self, batch)


@cache
def _code_hash(kind: type) -> str | None:
    """Once for each class, since a file that is edited later is not the code that runs."""
    path = Path(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")
    return file_hash(path) if path.is_file() else None


def cached(result: Any, *, batch_size: int = 32) -> Callable[[MethodT], MethodT]:
    """Mark a method of a CachedModel that maps one batch of requests to their results.

    `result` is the type of one result, such as `float` or `dict[str, float]`; any result may also
    be `Unanswered`. The marked method then takes any number of requests.
    """

    @cache
    def adapter() -> TypeAdapter[Any]:
        return TypeAdapter(result)

    def encode(found: object) -> bytes:
        if isinstance(found, Unanswered):
            return json.dumps({"unanswered": found.reason}).encode()
        plain = adapter().dump_python(adapter().validate_python(found))
        return json.dumps({"result": plain}).encode()

    def decode(stored: bytes) -> object:
        content = json.loads(stored)
        if "unanswered" in content:
            return Unanswered(content["unanswered"])
        return adapter().validate_python(content["result"])

    def batches(requests: list[Any]) -> list[list[Any]]:
        return [requests[at : at + batch_size] for at in range(0, len(requests), batch_size)]

    def mark(method: Any) -> Any:
        @wraps(method)
        def answer(model: CachedModel, requests: Sequence[Any]) -> Mapping[Any, Any]:
            operation = Operation(
                scope=digest([model._scope, method.__qualname__]),
                worker=lambda: model,
                method="_compute_batch",
                arguments=tuple(method.__qualname__.rsplit(".", 1)),
                batches=batches,
                encode=encode,
                decode=decode,
            )
            return answer_requests(operation, requests, model._cache, model._context)

        return answer

    return mark
