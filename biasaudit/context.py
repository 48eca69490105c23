"""What the core lends to a component while it works."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from biasaudit.devices import choose_device
from biasaudit.downloads import RemoteFile, cache_folder, obtain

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

    def device(self) -> "torch.device":
        return choose_device(self.device_name)

    def download(self, file: RemoteFile) -> Path:
        return obtain(file, download=self.may_download)

    def cache(self, name: str) -> Path | None:
        """A folder for work that can be redone, or None under `--no-cache`."""
        if not self.use_cache:
            return None
        folder = cache_folder() / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def say(self, message: str) -> None:
        """Tell the user what is happening, on standard error."""
        if self.console:
            self.console.print(message, markup=False, highlight=False, emoji=False, style="dim")

    @contextmanager
    def progress(self, label: str, total: float) -> Iterator[Callable[[float], None]]:
        """Show progress with the time remaining. Call the result with each amount done."""
        if self.console is None or not total:
            yield lambda _: None
            return
        from biasaudit.progress import track

        with track(self.console, label, total) as advance:
            yield advance
