"""Stores a model's results by key, in SQLite.

If anything goes wrong with the file, the results are computed again. They are never wrong.
"""

import hashlib
import logging
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from biasaudit.formatting import count

_log = logging.getLogger(__name__)

FILE = "scores.sqlite"
_KEYS_PER_QUERY = 900
"""Older versions of SQLite allow at most 999 parameters in a query."""
_UNAVAILABLE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}
"""The errors which mean that the file cannot be used now. Any other means that it is damaged."""
_CREATE_TABLE = "CREATE TABLE IF NOT EXISTS scores (key PRIMARY KEY, value, seal) WITHOUT ROWID"
"""The column `seal` holds the row's checksum."""


def _checksum(key: bytes, value: bytes) -> bytes:
    """SQLite notices a broken structure, but not a changed value or one under another's key."""
    return hashlib.blake2b(key + value, digest_size=8).digest()


class ScoreCache:
    """Bytes by key. With no folder, or one that cannot be used, they are kept in memory.

    `say` is called with a message for the user when the file cannot be used.
    """

    def __init__(
        self, folder: Path | None = None, say: Callable[[str], object] | None = None
    ) -> None:
        self._path = folder / FILE if folder else None
        self._say = say
        self._memory: dict[bytes, bytes] = {}

    def __reduce__(self) -> tuple[type["ScoreCache"], tuple[()]]:
        """Another rank gets an empty one in memory, since only rank 0 reads and writes the file."""
        return ScoreCache, ()

    def __deepcopy__(self, memo: object) -> "ScoreCache":
        """A copy of a model shares the cache of the original."""
        return self

    @staticmethod
    def key(scope: str, given: object) -> bytes:
        """The key of the result for the input `given`, which is identified by its repr.

        `scope` stands for everything else that the result depends on, such as the model's weights.
        """
        return hashlib.blake2b(f"{scope} {given!r}".encode(), digest_size=16).digest()

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """The values that are stored. A key that has none is absent from the result."""
        found = {key: self._memory[key] for key in keys if key in self._memory}
        if self._path:
            ordered = sorted(set(keys))
            with self._surviving_errors(self._path), closing(_connect(self._path)) as database:
                for start in range(0, len(ordered), _KEYS_PER_QUERY):
                    found |= _select(database, ordered[start : start + _KEYS_PER_QUERY])
        return found

    def put(self, values: Mapping[bytes, bytes]) -> None:
        """Store values. Once this returns, they are in the file even if the process is killed."""
        if self._path:
            rows = [(key, value, _checksum(key, value)) for key, value in sorted(values.items())]
            with self._surviving_errors(self._path), closing(_connect(self._path)) as database:
                with database:
                    database.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?, ?)", rows)
                return
        # There is no file, or writing to it has just failed.
        self._memory.update(values)

    @contextmanager
    def _surviving_errors(self, path: Path) -> Iterator[None]:
        """If the block fails, stop using the file or delete it, and go on after the block."""
        try:
            yield
        # Damage can also turn a cell into a number, or a message into bytes that are not text.
        except (sqlite3.Error, TypeError, ValueError) as error:
            _log.info("The cache %s failed: %s: %s", path, type(error).__name__, error)
            # The lowest byte of an extended error code is its primary code.
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _UNAVAILABLE:
                message = f"Going on without the cache {path}: {error}."
                self._path = None
            else:
                message = f"The cache {path} is damaged. Starting a new one."
                _delete(path)
            if self._say:
                self._say(message)


def _select(database: sqlite3.Connection, keys: Sequence[bytes]) -> dict[bytes, bytes]:
    placeholders = ",".join("?" * len(keys))
    rows = database.execute(f"SELECT * FROM scores WHERE key IN ({placeholders})", keys).fetchall()
    intact = {key: value for key, value, checksum in rows if checksum == _checksum(key, value)}
    if len(intact) < len(rows):
        damaged = count(len(rows) - len(intact), "cached result")
        _log.info("Ignoring %s with a wrong checksum.", damaged)
    return intact


def _delete(path: Path) -> None:
    try:
        path.unlink()
    except OSError as error:
        _log.info("The damaged cache %s could not be deleted: %s", path, error)


def _connect(path: Path) -> sqlite3.Connection:
    """Connect anew for each use, so that no thread, fork or `cache --clear` meets an open file."""
    database = sqlite3.connect(path, timeout=30)
    try:
        # There is no need to wait for the disk, because damage from a power cut is detected.
        database.execute("PRAGMA synchronous = OFF")
        database.execute(_CREATE_TABLE)
    except BaseException:
        database.close()
        raise
    return database
