"""Saves an unfinished training in the cache, so that the next run can resume it."""

import time
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import torch

from biasaudit.files.writing import writing
from biasaudit.plugin.context import Context

_SECONDS_BETWEEN_SAVES = 180.0


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


class Checkpoint:
    """One file that holds the state of the given parts."""

    def __init__(self, path: Path, parts: Mapping[str, Stateful]) -> None:
        self.path, self._parts = path, parts
        self._saved_at = time.monotonic()

    def restore(self, context: Context) -> None:
        """Load the file into the parts, if it exists and is whole."""
        if not self.path.exists():
            return
        try:
            with zipfile.ZipFile(self.path) as archive:  # torch itself skips the checksums.
                if damaged := archive.testzip():
                    raise ValueError(damaged)
            state = torch.load(self.path, map_location="cpu", weights_only=True)
        except Exception:  # Whatever is wrong with the file, losing it only costs time.
            context.say(f"The checkpoint {self.path} is damaged. Starting again.")
            return
        for name, part in self._parts.items():
            part.load_state_dict(state[name])

    def save(self) -> None:
        with writing(self.path) as partial, partial.open("wb") as stream:
            torch.save({name: part.state_dict() for name, part in self._parts.items()}, stream)
        self._saved_at = time.monotonic()

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save()
