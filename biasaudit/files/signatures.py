"""Tells a file's format from its first bytes, since its name may be wrong."""

import codecs
import re
from pathlib import Path

from biasaudit.errors import InputError

WORKBOOK = "an Excel workbook or another archive"
PARQUET = "a Parquet file"
JSON_RECORDS = "a JSON file"

_ZIP = b"PK\x03\x04"
_OLD_OFFICE = b"\xd0\xcf\x11\xe0"
_OBJECT_OR_ARRAY_OF_THEM = re.compile(rb'\s*(\[\s*)?\{\s*"')


def format_of(path: Path) -> str | None:
    """One of the formats above, as it reads in a message, or None for any other file."""
    try:
        with path.open("rb") as stream:
            start = stream.read(1024)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if start.startswith((_ZIP, _OLD_OFFICE)):
        return WORKBOOK
    if start.startswith(b"PAR1"):
        return PARQUET
    if _OBJECT_OR_ARRAY_OF_THEM.match(start.removeprefix(codecs.BOM_UTF8)):
        return JSON_RECORDS
    return None
