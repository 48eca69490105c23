"""A network that is loaded only when the cache lacks something, since that takes seconds."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, dataclass, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biasaudit.api import Context, InputError, Repository, ScoreCache, Tokens, digest, file_hash
from biasaudit_plugins.huggingface.settings import Settings

if TYPE_CHECKING:
    from biasaudit_plugins.huggingface.engine import Engine

_NEVER_LOADED = re.compile(
    r"(optimizer|scheduler|rng_state).*\.pth?|(events\.out)?\..*|.*\.(h5|msgpack|onnx|ot|log|out|md)"
)

Listing = dict[Path, tuple[int, int, int]]
"""Files, each with what changes when it is written."""


def _listing(home: Repository) -> Listing:
    files = (each for each in sorted(home.folder.glob("*")) if each.is_file())
    states = {each: each.stat() for each in files if not _NEVER_LOADED.fullmatch(each.name)}
    return {each: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for each, s in states.items()}


@dataclass(frozen=True)
class Facts:
    """What can be said of a network without running it."""

    fingerprint: str
    description: str
    details: dict[str, str]
    behaviour: str
    """A hash of everything about it that a score depends on."""
    cacheable: bool
    """False if it runs code that `behaviour` cannot stand for."""


@cache
def libraries() -> str:
    """Another version may compute something else, so it has other keys."""
    names = "biasaudit", "torch", "transformers", "tokenizers"
    return ", ".join(f"{name} {version(name)}" for name in names)


class Deferred:
    def __init__(
        self,
        start: Callable[[], "Engine"],
        settings: Settings,
        context: Context,
        home: Repository | None = None,
    ) -> None:
        self.settings, self.commit = settings, home and home.commit
        self.started: Engine | None = None
        self.cache = context.score_cache()
        self._start, self._home = start, home
        self._listing: Listing = {}
        self._files: str | None = None
        """A hash of the checkpoint's files, if the network is made of them alone."""
        self._lent = False
        self._facts = self._recall(home) if home and context.use_cache else self._learn()

    @classmethod
    def of(cls, engine: "Engine", context: Context) -> "Deferred":
        return cls(lambda: engine, engine.settings, context)

    def __getstate__(self) -> dict[str, Any]:
        """Another rank gets the network itself."""
        engine = self.engine
        unneeded = {"_start": None, "_files": None, "_home": None, "cache": ScoreCache()}
        return self.__dict__ | unneeded | {"started": engine}

    def _learn(self) -> Facts:
        self.started = self._start()
        return self.started.facts()

    def _scope(self, listing: Listing) -> str:
        settings = astuple(replace(self.settings, batch_tokens=None))
        return digest([{path.name: file_hash(path) for path in listing}, settings, libraries()])

    def _recall(self, home: Repository) -> Facts:
        self._listing = _listing(home)
        files = self._scope(self._listing)
        for known in self.cache.get([ScoreCache.key(files, "facts")]).values():
            self._files = files
            return Facts(**json.loads(known))
        facts = self._learn()
        if (now := _listing(home)) != self._listing:
            if not home.commit:  # Who knows which of the two was read?
                return facts
            files = self._scope(now)  # The download has added files.
        if facts.cacheable:
            self._files = files
            self.cache.put({ScoreCache.key(files, "facts"): json.dumps(asdict(facts)).encode()})
        return facts

    @property
    def engine(self) -> "Engine":
        if self.started is None:
            assert self._home
            engine = self._start()
            if engine.facts() != self._facts:
                raise InputError(f"{self._home.source} changed during the audit. Run it again.")
            if _listing(self._home) != self._listing:  # The tokenizer may not be the one hashed.
                self._files = None
            self.started = engine
        return self.started

    def lend(self) -> "Engine":
        """For one who may change the weights, now or at any later time."""
        self._lent = True
        return self.engine

    @property
    def facts(self) -> Facts:
        if self._lent and (now := self.engine.facts()) != self._facts:
            self._facts, self.started = now, self.engine.afresh()
        return self._facts

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        if self._files is None:
            return self.engine.tokenize(texts)
        keys = {text: ScoreCache.key(self._files, [text]) for text in texts}
        known = self.cache.get(list(keys.values()))
        found = {text: _decode(known[key]) for text, key in keys.items() if key in known}
        if missing := [text for text in keys if text not in found]:
            found.update(zip(missing, self.engine.tokenize(missing), strict=True))
            stored = {keys[text]: json.dumps(vars(found[text])).encode() for text in missing}
            self.cache.put(stored if self._files else {})
        return [found[text] for text in texts]


def _decode(stored: bytes) -> Tokens:
    fields = json.loads(stored)
    fields["spans"] = list(map(tuple, fields["spans"]))
    frozen: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in fields.items()}
    return Tokens(**frozen)
