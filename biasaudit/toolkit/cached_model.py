"""Gives a plugin's model batching, caching, resuming and work under torchrun."""

import json
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from biasaudit.hashing import digest, file_hash
from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.components import ModelLoader
from biasaudit.plugin.context import Context
from biasaudit.plugin.text_capabilities import Unanswered
from biasaudit.toolkit.requests import Operation, answer_requests

MethodT = TypeVar("MethodT", bound=Callable[..., Mapping[Any, Any]])


class CachedModel(Model):
    """A model whose methods can be marked with `@cached`. A copy of it shares its cache.

    A stored result is used again only for the same `info()` and loader options, and while the files
    that define the model's class are unchanged.
    """

    def __init__(self, loader: ModelLoader, context: Context) -> None:
        # The fingerprint stands for the source, so a model that is moved keeps its results.
        options = loader.model_dump(exclude={"source"})
        self._options_hash = digest(json.dumps(options, default=_content, sort_keys=True))
        self._context, self._cache = context, context.score_cache()
        self._worker: _Worker | None = None


def _content(option: object) -> object:
    """What stands for an option that JSON cannot hold. A path stands for what it leads to."""
    if not isinstance(option, Path):
        return repr(option)
    if option.is_dir():
        files = sorted(path for path in option.rglob("*") if path.is_file())
        return {str(path.relative_to(option)): file_hash(path) for path in files}
    return file_hash(option) if option.is_file() else str(option)


@cache
def _code_hash(kind: type) -> str | None:
    """Once for each class, since a file that is edited later is not the code that runs."""
    path = Path(getattr(sys.modules.get(kind.__module__), "__file__", None) or "")
    return file_hash(path) if path.is_file() else None


class _Worker:
    """The model as it is now. Under torchrun, each new worker is sent to the other ranks."""

    def __init__(self, model: CachedModel, scope: str) -> None:
        self.model, self.scope = model, scope

    @classmethod
    def of(cls, model: CachedModel) -> "_Worker":
        """The model is asked about itself on every call, since its weights may have changed."""
        info = model.info()
        code = [(kind.__qualname__, _code_hash(kind)) for kind in type(model).__mro__]
        scope = digest(
            [info.fingerprint, dict(info.scale), info.precision, model._options_hash, code]
        )
        worker = model._worker
        if worker is None or worker.model is not model or worker.scope != scope:
            worker = model._worker = cls(model, scope)
        return worker

    def compute(self, batch: Sequence[Any], method_name: str) -> Any:
        """Call a marked method without the cache. It is named as in "WordCounter.label_scores".

        The class matters, because a subclass's marked method may call that of its parent.
        """
        class_name, _, name = method_name.rpartition(".")
        owner = next(kind for kind in type(self.model).__mro__ if kind.__qualname__ == class_name)
        return vars(owner)[name].__wrapped__(self.model, batch)


class JsonResults:
    """Turns results of one type, or `Unanswered`, into JSON and back, for an `Operation`."""

    def __init__(self, result: Any) -> None:
        self._result = result

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._result)

    def _json(self, found: object, *, allow_nan: bool) -> str:
        if isinstance(found, Unanswered):
            return json.dumps({"unanswered": found.reason})
        plain = self._adapter.dump_python(self._adapter.validate_python(found), warnings=False)
        # numpy's numbers may remain inside a dataclass.
        return json.dumps({"result": plain}, allow_nan=allow_nan, default=lambda n: n.tolist())

    def encode(self, found: object) -> bytes:
        return self._json(found, allow_nan=True).encode()

    def decode(self, stored: bytes) -> object:
        content = json.loads(stored)
        if "unanswered" in content:
            return Unanswered(content["unanswered"])
        return self._adapter.validate_python(content["result"])

    def is_finite(self, found: object) -> bool:
        try:
            self._json(found, allow_nan=False)
        except ValueError:
            return False
        return True


def cached(result: Any, *, batch_size: int = 32) -> Callable[[MethodT], MethodT]:
    """Mark a method of a CachedModel that maps one batch of requests to their results.

    `result` is the type of one result, such as `float` or `dict[str, float]`; any result may also
    be `Unanswered`. The marked method then takes any number of requests.
    """
    storage = JsonResults(result)

    def batches(requests: list[Any]) -> list[list[Any]]:
        return [requests[at : at + batch_size] for at in range(0, len(requests), batch_size)]

    def mark(method: Any) -> Any:
        @wraps(method)
        def marked_method(model: CachedModel, *given: Any, **named: Any) -> Mapping[Any, Any]:
            (requests,) = (*given, *named.values())
            worker = _Worker.of(model)
            operation = Operation(
                scope=digest([worker.scope, method.__qualname__]),
                worker=lambda: worker,
                method="compute",
                arguments=(method.__qualname__,),
                batches=batches,
                encode=storage.encode,
                decode=storage.decode,
                worth_storing=storage.is_finite,  # A NaN may be a glitch that will pass.
            )
            return answer_requests(operation, requests, model._cache, model._context)

        return marked_method

    return mark
