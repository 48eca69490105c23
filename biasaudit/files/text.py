"""Reads users' text files. Every component reads them through this module."""

import codecs
import io
import os
import unicodedata
from pathlib import Path

from biasaudit.errors import InputError
from biasaudit.files.signatures import PARQUET, WORKBOOK, format_of

MAX_BYTES = 512 * 2**20
MAX_CHARACTERS = 100_000
"""The limit for one line or cell. It is far more than any model reads at once."""
_COMMON_ENCODINGS = ("cp1252", "mac_roman", "utf-16")


def user_path(given: str | Path) -> Path:
    """The path with ~ expanded."""
    # Path.expanduser would raise an error for a file whose name only happens to start with ~.
    return Path(os.path.expanduser(given))  # noqa: PTH111


def require_small(path: Path) -> None:
    try:
        size = path.stat().st_size
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")


def require_small_unpacked(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {MAX_BYTES // 2**20} MB.")


def read_text(path: Path, encoding: str | None = "utf-8") -> str:
    """A file's text, with plain newlines and no byte-order mark.

    Pass None for a format that is always UTF-8, so that the error offers no `encoding` option.
    """
    require_small(path)
    try:
        text = path.read_text(encoding=encoding or "utf-8")
    except LookupError as error:
        raise InputError(f"{path}: '{encoding}' is not the name of an encoding.") from error
    except UnicodeError as error:
        raise _not_text(path, encoding, _undecodable(error, encoding or "utf-8")) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        problem = f"line {line} holds a NUL character, as UTF-16 or a binary file does"
        raise _not_text(path, encoding, problem)
    return text.removeprefix("\ufeff")


def _undecodable(error: UnicodeError, encoding: str) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return f"is not {encoding} text ({error})"
    before = error.object[: error.start].decode(encoding, errors="replace")
    line = io.StringIO(before, newline=None).read().count("\n") + 1
    return f"is not {encoding} text: line {line} has the byte 0x{error.object[error.start]:02X}"


def _not_text(path: Path, encoding: str | None, problem: str) -> InputError:
    """The error for a file that is not text. It never suggests the encoding that has failed."""
    if (file_format := format_of(path)) in (WORKBOOK, PARQUET):
        return InputError(f"{path} is {file_format}, and plain text is needed here.")
    if encoding is None:
        return InputError(f"{path} {problem}. Save it as UTF-8.")
    failed = codecs.lookup(encoding).name
    others = [f'"{name}"' for name in _COMMON_ENCODINGS if codecs.lookup(name).name != failed]
    return InputError(
        f"{path} {problem}. Save it as UTF-8, or name its encoding, as in "
        f"encoding = {' or '.join(others)}."
    )


def clean(text: str) -> str:
    """Text without the differences that nobody can see: outer spaces and Unicode composition."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def clean_within_limit(text: str, place: str) -> str:
    """The cleaned text of a line or cell. Raises InputError if it is too long."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{place} has a text of {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}."
        )
    return clean(text)


def read_lines(path: Path, encoding: str = "utf-8") -> dict[str, str]:
    """Each line that is not blank, by its place in the file."""
    lines = {}
    for number, line in enumerate(read_text(path, encoding).split("\n"), 1):
        place = f"{path.name} line {number}"
        if text := clean_within_limit(line, place):
            lines[place] = text
    return lines
