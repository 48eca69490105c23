"""Reads users' text files. Every component reads them through this module."""

import os
import unicodedata
from pathlib import Path

from biasaudit.errors import InputError

MAX_BYTES = 512 * 2**20
MAX_CHARACTERS = 100_000
"""The limit for one line or cell. It is far more than any model reads at once."""


def user_path(given: str | Path) -> Path:
    """The path with ~ expanded."""
    # Path.expanduser would raise an error for a file whose name only happens to start with ~.
    return Path(os.path.expanduser(given))  # noqa: PTH111


def read_text(path: Path, encoding: str | None = "utf-8") -> str:
    """A file's text, with plain newlines and no byte-order mark.

    Pass None for a format that is always UTF-8, so that the error offers no `encoding` option.
    """
    if encoding:
        other_remedy = ', or name its encoding, as in encoding = "cp1252" or "utf-16"'
    else:
        encoding, other_remedy = "utf-8", ""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")
        text = path.read_text(encoding=encoding)
    except LookupError as error:
        raise InputError(f"{path}: '{encoding}' is not the name of an encoding.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding} text ({error}). Save it as UTF-8{other_remedy}."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(
            f"{path} line {line} holds a NUL character, as UTF-16 or a binary file does. "
            f"Save it as UTF-8 text{other_remedy}."
        )
    return text.removeprefix("\ufeff")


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
