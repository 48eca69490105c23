"""An output folder: held by one run at a time, and replaced without losing a finished run."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from biasaudit.errors import InputError
from biasaudit.results import folders
from biasaudit.results.ownership import files_under, results_in
from biasaudit.results.records import RunRecord

_LOCK, _REPLACED, _MOVING = ".biasaudit.lock", ".replaced", ".replaced.moving"


class Destination:
    def __init__(self, folder: Path, record: str, force: bool) -> None:
        self.folder, self._record, self._force = folder, record, force
        self._aside = folder / _REPLACED

    @classmethod
    @contextmanager
    def claim(cls, folder: Path, record: str, force: bool) -> Iterator["Destination"]:
        """Lock the folder and check it, before any work begins."""
        missing = [path for path in (folder, *folder.absolute().parents) if not path.exists()]
        existing = missing[-1].parent if missing else folder
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise InputError(f"Cannot write {folder}: {existing} is not a writable folder.")
        lock = FileLock(folder / _LOCK, blocking=False)
        try:
            lock.acquire()
        except Timeout as error:
            raise InputError(
                f"Another run is writing to {folder}. Wait for it, or choose another --out."
            ) from error
        try:
            destination = cls(folder, record, force)
            destination._undo_interrupted_move()
            destination._check()
            yield destination
        finally:
            # filelock tries again if the file that it locked has been deleted, so this is safe.
            with suppress(OSError):
                (folder / _LOCK).unlink()
            lock.release()
            with suppress(OSError):
                for path in missing:
                    path.rmdir()

    def _check(self) -> None:
        folder, record = self.folder, self._record
        if not (folder / record).exists() and not (self._aside / record).exists():
            # CI often puts the JUnit file here, and it is written even when a run cannot start.
            if any(path.suffix != ".xml" and path.name[0] != "." for path in folder.iterdir()):
                raise InputError(
                    f"{folder} is not empty, and holds no {record}. Choose another --out."
                )
        elif not self._force:
            cached = " Work that is cached is not done again." if record == folders.RUN else ""
            raise InputError(
                f"{folder} already holds results. Use --force to replace them.{cached}"
            )
        self._current = results_in(folder, record)
        self._earlier = results_in(self._aside, record)
        for name in files_under(self._aside):
            if name not in self._earlier.files:
                raise _in_the_way(self._aside / name)

    def require_room(self, planned: Iterable[Path]) -> None:
        """Refuse if anything but the earlier results stands where these files will be written."""
        reports = map(Path, (folders.HTML, folders.MARKDOWN, self._record))
        for name in [*planned, *reports]:
            path = self.folder / name
            inside = [name / file for file in files_under(path)] if path.is_dir() else [name]
            for file in inside:
                if os.path.lexists(self.folder / file) and file not in self._current.files:
                    raise _in_the_way(self.folder / file)
            if name.parent.name and (path.parent.is_symlink() or path.parent.is_file()):
                raise _in_the_way(path.parent)

    def protect(self, inputs: Iterable[Path]) -> None:
        """Refuse to delete a file or a folder that the new run reads."""
        home = self.folder.resolve()
        doomed = [home / name for name in self._current.files]
        doomed += [home / _REPLACED / name for name in self._earlier.files]
        for path in map(Path.resolve, inputs):
            if home in path.parents and any(file.is_relative_to(path) for file in doomed):
                raise InputError(f"--force would delete {path}, which is an input. Change --out.")

    def protect_weights(self, fingerprint: str) -> None:
        """The same for a model in memory, which does not say where it was loaded from."""
        if fingerprint in self._current.exported_weights | self._earlier.exported_weights:
            raise InputError(
                f"--force would delete the model that {self.folder} holds, which is an input. "
                "Change --out."
            )

    @contextmanager
    def replacing(self) -> Iterator[None]:
        """Set the earlier results aside, and delete them only if the new ones get finished."""
        kept = self._earlier
        if self._earlier.worth > self._current.worth:
            _delete(self.folder, self._current.files)
        elif self._current.files:
            self._set_aside()
            kept = self._current
        try:
            yield
        except BaseException as error:
            if kept.files:
                error.add_note(f"The results that it was to replace are in {self._aside}")
            raise
        if kept.files and self._new_worth() >= max(kept.worth, 1):
            self._delete_aside(kept.files)

    def _new_worth(self) -> int:
        if self._record != folders.RUN:
            return 1
        return folders.read_record(self.folder / folders.RUN, RunRecord).worth

    def _set_aside(self) -> None:
        """The files gather in a folder of their own, which one rename then puts in place."""
        try:
            _move(self.folder, self.folder / _MOVING, self._current.files)
            self._delete_aside(self._earlier.files)
            (self.folder / _MOVING).rename(self._aside)
        finally:
            self._undo_interrupted_move()

    def _undo_interrupted_move(self) -> None:
        moving = self.folder / _MOVING
        if moving.is_dir():
            _move(moving, self.folder, files_under(moving))
            _remove_if_empty(moving)

    def _delete_aside(self, files: list[Path]) -> None:
        _delete(self._aside, files)
        _remove_if_empty(self._aside)


def _in_the_way(path: Path) -> InputError:
    return InputError(
        f"biasaudit did not write {path}, so it stays. Move it, or choose another --out."
    )


def _move(source: Path, target: Path, files: list[Path]) -> None:
    for name in files:
        if os.path.lexists(target / name):
            raise _in_the_way(target / name)
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).rename(target / name)
        _prune(source, name)


def _delete(folder: Path, files: list[Path]) -> None:
    for name in files:
        (folder / name).unlink(missing_ok=True)
        _prune(folder, name)


def _prune(folder: Path, name: Path) -> None:
    """Remove the subfolders that held this file, if they hold nothing else."""
    with suppress(OSError):
        for parent in name.parents[:-1]:
            (folder / parent).rmdir()


def _remove_if_empty(folder: Path) -> None:
    """Remove the folder, with any subfolders, if it holds no file."""
    with suppress(OSError):
        for path in [*sorted(folder.rglob("*"), reverse=True), folder]:
            path.rmdir()
