"""The one reader of users' text."""

import os
import unicodedata
from pathlib import Path

from biasaudit.errors import InputError

MAX_BYTES = 512 * 2**20
MAX_CHARACTERS = 100_000
"""In one line or cell, which is far more than any model reads at once."""


def user_path(given: str | Path) -> Path:
    """With ~ expanded. Path.expanduser would raise on a file whose name merely starts with one."""
    return Path(os.path.expanduser(given))  # noqa: PTH111


def read_text(path: Path, encoding: str | None = "utf-8") -> str:
    """A file's text, with plain newlines and no byte-order mark.

    Pass None for a format that is always UTF-8, so that the error offers no `encoding` option.
    """
    option = ', or name its encoding, as in encoding = "cp1252" or "utf-16"' if encoding else ""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MB.")
        text = path.read_text(encoding=encoding or "utf-8")
    except LookupError as error:
        raise InputError(f"{path}: '{encoding}' is not the name of an encoding.") from error
    except UnicodeError as error:
        raise InputError(
            f"{path} is not {encoding or 'utf-8'} text ({error}). Save it as UTF-8{option}."
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if (at := text.find("\0")) >= 0:
        line = text.count("\n", 0, at) + 1
        raise InputError(
            f"{path} line {line} holds a NUL character, as UTF-16 or a binary file does. "
            f"Save it as UTF-8 text{option}."
        )
    return text.removeprefix("\ufeff")


def clean(text: str) -> str:
    """Text without the differences that nobody can see: outer spaces and Unicode composition."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ").strip()


def bounded(text: str, place: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"{place} has a text of {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}."
        )
    return clean(text)


def read_lines(path: Path, encoding: str = "utf-8") -> dict[str, str]:
    """Each line that is not blank, by its place in the file."""
    lines = enumerate(read_text(path, encoding).split("\n"), 1)
    placed = ((f"{path.name} line {number}", line) for number, line in lines)
    return {place: text for place, line in placed if (text := bounded(line, place))}
