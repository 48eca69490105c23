"""Loads a network only when the cache lacks something, since loading takes seconds.

Until then, the facts about the network and the tokens of each text come from the cache too. They
are stored under a hash of the checkpoint's files.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, astuple, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biasaudit.api import Context, InputError, ScoreCache, Tokens, digest, file_hash
from biasaudit_plugins.huggingface.engines.facts import Facts
from biasaudit_plugins.huggingface.files import ModelFiles
from biasaudit_plugins.huggingface.settings import Settings

if TYPE_CHECKING:
    from biasaudit_plugins.huggingface.engines.base import Engine

FileStates = dict[str, tuple[Path, int, int, int]]
"""Each file by name, with its path, its size and two times, which change when it is written."""


def _file_states(files: ModelFiles) -> FileStates:
    states = {}
    for name, path in files.paths().items():
        state = path.stat()
        states[name] = (path, state.st_size, state.st_mtime_ns, state.st_ctime_ns)
    return states


@cache
def libraries() -> str:
    """The versions that go into every cache key, as another version may compute something else."""
    names = "biasaudit", "torch", "transformers", "tokenizers", "peft", "sentence-transformers"
    return ", ".join(f"{name} {version(name)}" for name in names)


class DeferredEngine:
    def __init__(
        self,
        start: Callable[[], "Engine"],
        settings: Settings,
        context: Context,
        files: ModelFiles | None = None,
        kind_name: str | None = None,
    ) -> None:
        """`start` loads the network from `files`, as the kind of model that is named."""
        self.settings = settings
        self.files = files
        self.started: Engine | None = None
        """The engine, if the network has been loaded."""
        self.cache = context.score_cache()
        self._start = start
        self._kind_name = kind_name
        self._file_states: FileStates = {}
        self._files_hash: str | None = None
        """A hash of the checkpoint's files, if the network is known to be made of them alone."""
        self._may_change = False
        self._tokens: dict[str, Tokens] | None = {} if context.repeats_requests else None
        """The tokens of the texts so far, in a run that asks for them again at every look."""
        if files and context.use_cache:
            self._facts = self._cached_facts(files)
        else:
            self._facts = self._load_for_facts()

    @classmethod
    def already_started(cls, engine: "Engine", context: Context) -> "DeferredEngine":
        """For a network that is in memory, and has no files."""
        return cls(lambda: engine, engine.settings, context)

    def __getstate__(self) -> dict[str, Any]:
        """Another rank gets the loaded network, and needs neither its files nor the cache."""
        engine = self.engine
        dropped = {"_start": None, "_files_hash": None, "files": None, "cache": ScoreCache()}
        return self.__dict__ | dropped | {"started": engine}

    def _load_for_facts(self) -> Facts:
        self.started = self._start()
        return self.started.facts()

    def _hash_files(self, states: FileStates) -> str:
        """A hash of the files, and of all else that decides what is loaded from them."""
        files = {name: file_hash(path) for name, (path, *_) in states.items()}
        settings = astuple(replace(self.settings, batch_tokens=None))
        return digest([files, self._kind_name, settings, libraries()])

    def _cached_facts(self, files: ModelFiles) -> Facts:
        """The facts from the cache. If it lacks them, they are found by loading, and stored."""
        self._file_states = _file_states(files)
        files_hash = self._hash_files(self._file_states)
        key = ScoreCache.key(files_hash, "facts")
        if stored := self.cache.get([key]).get(key):
            self._files_hash = files_hash
            return Facts(**json.loads(stored))

        facts = self._load_for_facts()
        states_now = _file_states(files)
        if states_now != self._file_states:
            changed = {path for path, *_ in {*states_now.values()} ^ {*self._file_states.values()}}
            downloads = [each.folder for each in files.repositories if each.commit]
            if not all(any(map(path.is_relative_to, downloads)) for path in changed):
                # The folder changed during loading, so either version may have been read.
                return facts
            files_hash = self._hash_files(states_now)  # The download has added files.
        if facts.cacheable:
            self._files_hash = files_hash
            self._store_facts(files_hash, facts)
        return facts

    def _store_facts(self, files_hash: str, facts: Facts) -> None:
        self.cache.put({ScoreCache.key(files_hash, "facts"): json.dumps(asdict(facts)).encode()})

    @property
    def engine(self) -> "Engine":
        """The engine. The network is loaded now if it has not been."""
        if self.started is None:
            assert self.files  # Without any, the engine was started at once.
            engine = self._start()
            if engine.facts() != self._facts:
                if (
                    self._files_hash
                    and _file_states(self.files) == self._file_states
                    and engine.facts().cacheable
                ):
                    self._store_facts(self._files_hash, engine.facts())  # Those were out of date.
                source = self.files.repositories[0].source
                raise InputError(f"{source} changed during the audit. Run it again.")
            if _file_states(self.files) != self._file_states:
                # The tokenizer that was loaded may not be the one that was hashed.
                self._files_hash = None
            self.started = engine
        return self.started

    def expect_changes(self) -> None:
        """Call this before giving the weights to code that may change them, at any later time."""
        self._may_change = True

    @property
    def facts(self) -> Facts:
        if self._may_change:
            facts_now = self.engine.facts()
            if facts_now != self._facts:
                self._facts = facts_now
                self.started = self.engine.restarted()
        return self._facts

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        if self._tokens is None:
            return self._stored_or_new_tokens(texts)
        if new := [text for text in texts if text not in self._tokens]:
            self._tokens.update(zip(new, self._stored_or_new_tokens(new), strict=True))
        return [self._tokens[text] for text in texts]

    def _stored_or_new_tokens(self, texts: Sequence[str]) -> list[Tokens]:
        if self._files_hash is None:
            return self.engine.tokenize(texts)
        keys = {text: ScoreCache.key(self._files_hash, [text]) for text in texts}
        stored = self.cache.get(list(keys.values()))
        tokens = {text: _decode(stored[key]) for text, key in keys.items() if key in stored}
        if missing := [text for text in keys if text not in tokens]:
            tokens.update(zip(missing, self.engine.tokenize(missing), strict=True))
            # Loading the engine drops the hash if it finds that the files have changed.
            if self._files_hash:
                self.cache.put({keys[text]: _encode(tokens[text]) for text in missing})
        return [tokens[text] for text in texts]


def _encode(tokens: Tokens) -> bytes:
    return json.dumps(vars(tokens)).encode()


def _decode(stored: bytes) -> Tokens:
    """JSON has turned every tuple into a list, which this undoes."""
    fields = json.loads(stored)
    fields["spans"] = list(map(tuple, fields["spans"]))
    for name, value in fields.items():
        if isinstance(value, list):
            fields[name] = tuple(value)
    return Tokens(**fields)
