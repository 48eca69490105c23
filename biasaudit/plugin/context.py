"""What the core lends to a component while it works."""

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


@dataclass(frozen=True, kw_only=True)
class Context:
    seed: int = 0
    device_name: str = "auto"
    wanted: frozenset[type] | None = None
    """The capabilities that the audit's steps will use, if that is known."""
    use_cache: bool = True
    may_download: bool = True
    console: "Console | None" = None
    """Where progress goes. With none, work is silent."""
    team: Team = field(default_factory=Team)

    def __getstate__(self) -> dict[str, Any]:
        """On another rank, nothing is shown or stored."""
        return self.__dict__ | {"console": None, "use_cache": False}

    def device(self) -> "torch.device":
        return choose_device(self.device_name, self.team.local_rank)

    def download(self, file: RemoteFile) -> Path:
        return obtain(file, download=self.may_download)

    def cache(self, name: str) -> Path | None:
        """A folder for work that can be redone. None under `--no-cache`, or if there is none."""
        try:
            return cache.part(name) if self.use_cache else None
        except OSError as error:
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
