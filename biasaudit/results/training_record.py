"""What a model was debiased on, so that later runs know which items are not held out.

Texts are kept as hashes, and anyone who can guess a text can confirm it by its hash. So an export
lists the hashes of public texts only. For the user's own, it holds a random token that names a file
which stays behind: beside the export in the run folder, and in the cache.
"""

import json
import re
import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from biasaudit.errors import InputError
from biasaudit.files import cache
from biasaudit.files.parsing import parse_json
from biasaudit.files.text import read_text
from biasaudit.files.writing import write_text
from biasaudit.hashing import text_key
from biasaudit.plugin.context import Context
from biasaudit.results.folders import PRIVATE_TRAINING

TRAINED_ON = "trained_on.json"
_CACHE_PART = "trained-on"


@dataclass
class TrainingRecord:
    public: set[str] = field(default_factory=set)
    private: set[str] = field(default_factory=set)
    incomplete: bool = False
    """The model was also trained on private texts whose hashes are not at hand."""

    @property
    def keys(self) -> set[str]:
        return self.public | self.private

    def add(self, texts: Iterable[str], *, private: bool) -> None:
        (self.private if private else self.public).update(map(text_key, texts))

    def write(self, export: Path, stage: Path, context: Context) -> None:
        token = secrets.token_hex(16) if self.private else None
        if token:
            content = json.dumps({"token": token, "keys": sorted(self.private)})
            write_text(stage / PRIVATE_TRAINING, content)
            if folder := context.cache(_CACHE_PART):
                with suppress(InputError):  # The copy in the run folder is enough.
                    write_text(folder / f"{token}.json", content)
        listed = {"public": sorted(self.public), "private": token, "incomplete": self.incomplete}
        write_text(export / TRAINED_ON, json.dumps(listed))

    @classmethod
    def read(cls, source: str) -> "TrainingRecord":
        """That of a model which an earlier run exported. Any other model has an empty one."""
        folder = Path(source) if Path(source).is_dir() else Path(source).parent
        path = folder / TRAINED_ON
        if not (path.is_absolute() and path.is_file()):
            return cls()
        try:
            return cls._of(parse_json(read_text(path, encoding=None)), folder.parent)
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"{path} is damaged ({error}).") from error

    @classmethod
    def _of(cls, listed: Any, stage: Path) -> "TrainingRecord":
        if isinstance(listed, list):  # Releases 0.1 and 0.2 listed every hash, private or not.
            return cls(private=set(listed))
        record = cls(set(listed["public"]), incomplete=bool(listed["incomplete"]))
        if (token := listed["private"]) is None:
            return record
        if not re.fullmatch("[0-9a-f]{32}", token):
            raise ValueError("its token is not one that biasaudit makes")
        for path in (
            stage / PRIVATE_TRAINING,
            cache.cache_folder() / _CACHE_PART / f"{token}.json",
        ):
            if path.is_file():
                kept = parse_json(read_text(path, encoding=None))
                if kept["token"] == token:
                    record.private = set(kept["keys"])
                    return record
        record.incomplete = True
        return record
