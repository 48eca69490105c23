"""What a component gets from the core while it works: a seed, a device, caches and progress."""

import logging
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biasaudit.compute.devices import choose_device
from biasaudit.compute.team import Team
from biasaudit.files import cache
from biasaudit.files.downloads import RemoteFile, obtain
from biasaudit.files.score_cache import ScoreCache
from biasaudit.formatting import visible

if TYPE_CHECKING:
    import torch
    from rich.console import Console

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Context:
    """The settings and services of one run. Components get it as their `context` argument."""

    seed: int = 0
    device_name: str = "auto"
    wanted: frozenset[type] | None = None
    """The capabilities that the audit's steps will use, if that is known."""
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    """It is new for each run, unless that takes over the folder of a run that did not finish."""
    use_cache: bool = True
    repeats_requests: bool = False
    """Whether a step will be measured several times, on more and more of its items."""
    may_download: bool = True
    console: "Console | None" = None
    """Where progress and messages go. With None, nothing is shown."""
    team: Team = field(default_factory=Team)

    def __getstate__(self) -> dict[str, Any]:
        """The copy that is sent to another rank shows nothing and caches nothing."""
        return self.__dict__ | {"console": None, "use_cache": False}

    def __deepcopy__(self, memo: object) -> "Context":
        """A copy of a model works in the same context as the original."""
        return self

    def device(self) -> "torch.device":
        return choose_device(self.device_name, self.team.local_rank)

    def download(self, file: RemoteFile) -> Path:
        """The local path of a public file, which is downloaded only if it is not here yet."""
        return obtain(file, download=self.may_download)

    def cache(self, name: str) -> Path | None:
        """A folder for work worth keeping. None under `--no-cache`, or if it cannot be made."""
        if not self.use_cache:
            return None
        try:
            return cache.part(name)
        except OSError as error:
            _log.info("The cache folder '%s' could not be made: %s", name, error)
            self.say(f"Going on without the cache: {error}")
            return None

    def score_cache(self) -> ScoreCache:
        """Where a model keeps what it has computed. Under `--no-cache`, that is in memory."""
        return ScoreCache(self.cache(cache.SCORES), self.say)

    def say(self, message: str) -> None:
        """Tell the user what is happening, on standard error."""
        if self.console:
            self.console.print(
                visible(message), markup=False, highlight=False, emoji=False, style="dim"
            )

    @contextmanager
    def progress(self, label: str, total: float) -> Iterator[Callable[[float], None]]:
        """Show progress with the time remaining. Call the result with each amount done."""
        if self.console is None or not total:
            yield lambda _: None
            return
        from biasaudit.compute.progress import track

        with track(self.console, label, total) as advance:
            yield advance
