"""Results by key, in SQLite. Whatever goes wrong with the file costs time and nothing else."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

FILE = "scores.sqlite"
_KEYS_A_QUERY = 900
_UNAVAILABLE = {
    sqlite3.SQLITE_BUSY,
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_LOCKED,
    sqlite3.SQLITE_PERM,
    sqlite3.SQLITE_READONLY,
}
_TABLE = "CREATE TABLE IF NOT EXISTS scores (key PRIMARY KEY, value, seal) WITHOUT ROWID"


def _seal(key: bytes, value: bytes) -> bytes:
    """SQLite notices a broken structure, but not a changed value or one under another's key."""
    return hashlib.blake2b(key + value, digest_size=8).digest()


class ScoreCache:
    """Bytes by key. With no folder, or one that cannot be used, they are kept in memory."""

    def __init__(self, folder: Path | None = None, say: Callable[[str], object] = len) -> None:
        self._path, self._say = folder and folder / FILE, say
        self._memory: dict[bytes, bytes] = {}

    @staticmethod
    def key(scope: str, given: object) -> bytes:
        """`scope` stands for all that a result depends on besides `given`, read by its repr."""
        return hashlib.blake2b(f"{scope} {given!r}".encode(), digest_size=16).digest()

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found = {key: self._memory[key] for key in keys if key in self._memory}
        if self._path:
            ordered = sorted(set(keys))
            with self._guarded(self._path), closing(_connect(self._path)) as database:
                for start in range(0, len(ordered), _KEYS_A_QUERY):
                    some = ordered[start : start + _KEYS_A_QUERY]
                    query = f"SELECT * FROM scores WHERE key IN ({','.join('?' * len(some))})"
                    rows = database.execute(query, some).fetchall()
                    found |= {key: value for key, value, seal in rows if seal == _seal(key, value)}
        return found

    def put(self, values: Mapping[bytes, bytes]) -> None:
        """They outlive the process as soon as this returns."""
        if self._path:
            rows = [(key, value, _seal(key, value)) for key, value in sorted(values.items())]
            with self._guarded(self._path), closing(_connect(self._path)) as database:
                with database:
                    database.executemany("INSERT OR REPLACE INTO scores VALUES (?, ?, ?)", rows)
                return
        self._memory.update(values)

    @contextmanager
    def _guarded(self, path: Path) -> Iterator[None]:
        try:
            yield
        # Damage can also turn a cell into a number, or a message into bytes that are not text.
        except (sqlite3.Error, TypeError, ValueError) as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _UNAVAILABLE:
                self._say(f"Going on without the cache {path}: {error}.")
                self._path = None
            else:
                self._say(f"The cache {path} is damaged. Starting a new one.")
                with suppress(OSError):
                    path.unlink()


def _connect(path: Path) -> sqlite3.Connection:
    """One for each use, so that no thread, fork or `cache --clear` meets an open file."""
    database = sqlite3.connect(path, timeout=30)
    try:
        # No waiting for the disk: what a power cut might break, the seals and _guarded find.
        database.execute("PRAGMA synchronous = OFF")
        database.execute(_TABLE)
    except BaseException:
        database.close()
        raise
    return database
