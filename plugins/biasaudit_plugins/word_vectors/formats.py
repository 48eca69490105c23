"""Reads the word2vec and GloVe formats block by block.

gensim's reader is not used for these: it accepts short rows, a wrong count and NaN in silence,
names no line when it fails, and cannot read the words with spaces that GloVe 840B holds.
"""

import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from biasaudit.api import InputError, VectorRows

Blocks = Iterator[tuple[list[bytes], VectorRows]]
"""Words as the file spells them, and their vectors."""

ROWS = 8192
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_BOM = b"\xef\xbb\xbf"
_LONGEST_WORD, _WIDEST = 10_000, 100_000


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, out of any compression that its name states."""
    import smart_open

    if path.suffix.lower() != ".zip":
        with smart_open.open(path, "rb") as stream:
            yield stream
        return
    with zipfile.ZipFile(path) as archive:
        names = [each.filename for each in archive.infolist() if not each.is_dir()]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack the one that you want.")
        with archive.open(names[0]) as stream:
            yield stream


def detect(path: Path) -> str:
    with opened(path) as stream:
        start = stream.read(4096)
    if start.startswith(_FASTTEXT_MAGIC):
        return "fasttext"
    if re.match(rb"\x80[\x02-\x05]", start):
        raise InputError(
            f"{path} is a pickle, which can run code as it loads. If gensim saved it and you "
            'trust it, set format = "gensim" under [model].'
        )
    if start.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise InputError(f"{path} is UTF-16. Save it as UTF-8.")
    first, _, rest = start.partition(b"\n")
    if b"\r" in first.rstrip():
        raise InputError(f"{path} ends its lines with CR alone. Save it with LF or CRLF.")
    text_row = re.match(rb"\s*\S+([ \t]+[-+.\deE]+)+[ \t\r]*(\n|\Z)", rest)
    controls = re.search(rb"[\x00-\x08\x0e-\x1f]", rest)
    return "binary" if _header(first) and controls and not text_row else "text"


def _header(line: bytes) -> tuple[int, int] | None:
    match = re.fullmatch(rb"(\d+)\s+(\d+)", line.removeprefix(_BOM).strip())
    return (int(match[1]), int(match[2])) if match else None


def _require_count(path: Path, stated: int, found: int) -> None:
    if found != stated:
        raise InputError(
            f"{path}: its header, line 1, says {stated:,} words, but it holds {found:,}."
        )


def read_binary(path: Path) -> Blocks:
    with opened(path) as stream:
        header = _header(stream.readline(100))
        if not header or not 0 < header[1] <= _WIDEST:
            raise InputError(f"{path} does not begin with a word2vec header: WORDS DIMENSIONS.")
        size, rest, found = 4 * header[1], b"", 0
        while chunk := stream.read(2**23):
            data, at, words, rows = rest + chunk, 0, [], []
            while 0 <= (space := data.find(b" ", at, at + _LONGEST_WORD)) < len(data) - size:
                words.append(data[at:space].lstrip(b"\n"))
                at = space + 1 + size
                rows.append(data[space + 1 : at])
            rest, found = data[at:], found + len(words)
            if len(rest) > _LONGEST_WORD + size:
                break
            yield words, np.frombuffer(b"".join(rows), "<f4").reshape(-1, header[1])
    if rest.strip():
        raise InputError(f"{path} is cut short or damaged at word {found + 1:,} of {header[0]:,}.")
    _require_count(path, header[0], found)


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _trailing_numbers(line: bytes) -> int:
    fields = line.split()[1:]
    return next((n for n, each in enumerate(reversed(fields)) if not _is_number(each)), len(fields))


def _parse_lines(
    path: Path, lines: list[tuple[int, bytes]], width: int
) -> tuple[list[bytes], VectorRows]:
    with suppress(ValueError):
        words, numbers = zip(*(line.split(None, 1) for _, line in lines), strict=True)
        block = np.loadtxt(numbers, np.float32, comments=None, ndmin=2, encoding="latin-1")
        if block.shape == (len(lines), width) and np.isfinite(block).all():
            return list(words), block
    # Line by line, to allow for words that hold spaces, and to name the line of a fault.
    spelled, rows = [], []
    for number, line in lines:
        if (found := _trailing_numbers(line)) != width or not width:
            raise InputError(
                f"{path} line {number:,} ends in {found} numbers where {width or 'some'} are "
                f"expected, separated by spaces: {line[:50].decode(errors='replace').strip()!r}"
            )
        word, *values = line.strip().rsplit(None, width)
        spelled.append(word)
        rows.append([float(each) for each in values])
        if not (np.abs(rows[-1]) <= np.finfo(np.float32).max).all():
            raise InputError(f"{path} line {number:,} holds NaN or an infinite number.")
    return spelled, np.array(rows, dtype=np.float32)


def read_text_vectors(path: Path) -> Blocks:
    with opened(path) as stream:
        every: Iterable[bytes] = chain([stream.readline().removeprefix(_BOM)], stream)
        lines = ((number, line) for number, line in enumerate(every, 1) if not line.isspace())
        first = next(lines, (1, b""))
        if not first[1]:
            raise InputError(f"{path} is empty.")
        header = _header(first[1])
        width, found = header[1] if header else _trailing_numbers(first[1]), 0
        rows = lines if header else chain([first], lines)
        while batch := list(islice(rows, ROWS)):
            found += len(batch)
            yield _parse_lines(path, batch, width)
    if header:
        _require_count(path, header[0], found)
