"""Reads the word2vec and GloVe formats block by block.

gensim's reader is not used for these: it accepts short rows, a wrong count and NaN in silence,
names no line when it fails, and cannot read the words with spaces that GloVe 840B holds.
"""

import re
import struct
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np

from biasaudit.api import InputError, VectorRows, count

Blocks = Iterator[tuple[list[bytes], VectorRows]]
"""Words as the file spells them, and their vectors."""

ROWS = 8192
"""The number of words in a block."""
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
_BOM = b"\xef\xbb\xbf"
_CHUNK_BYTES = 2**23
_LONGEST_WORD = 10_000
_MOST_DIMENSIONS = 100_000
"""A binary file that exceeds these two limits is taken to be damaged."""


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, out of any compression that its name states."""
    import smart_open

    if path.suffix.lower() != ".zip":
        with smart_open.open(path, "rb") as stream:
            yield stream
        return
    with zipfile.ZipFile(path) as archive:
        names = [member.filename for member in archive.infolist() if not member.is_dir()]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files. Unpack the one that you want.")
        with archive.open(names[0]) as stream:
            yield stream


def detect(path: Path) -> str:
    """The format that the file's first bytes show: text, binary or fasttext."""
    with opened(path) as stream:
        start = stream.read(4096)
    if start.startswith(_FASTTEXT_MAGIC) or _is_early_fasttext(start):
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
    control_bytes = re.search(rb"[\x00-\x08\x0e-\x1f]", rest)
    if _header(first) and control_bytes and not text_row:
        return "binary"
    return "text"


def _is_early_fasttext(start: bytes) -> bool:
    """fastText's first format has no magic number. It begins with the settings of training."""
    if len(start) < 32:
        return False
    dimensions, *_, loss, model = struct.unpack_from("<8i", start)
    return 0 < dimensions <= _MOST_DIMENSIONS and loss in (1, 2, 3) and model in (1, 2, 3)


def _header(line: bytes) -> tuple[int, int] | None:
    """The numbers of words and of dimensions, if the line is a word2vec header."""
    match = re.fullmatch(rb"(\d+)\s+(\d+)", line.removeprefix(_BOM).strip())
    return (int(match[1]), int(match[2])) if match else None


def _require_count(path: Path, stated: int, found: int) -> None:
    if found != stated:
        raise InputError(
            f"{path}: its header, line 1, says {count(stated, 'word')}, but it holds {found:,}."
        )


def read_binary(path: Path) -> Blocks:
    with opened(path) as stream:
        header = _header(stream.readline(100))
        if not header or not 0 < header[1] <= _MOST_DIMENSIONS:
            raise InputError(f"{path} does not begin with a word2vec header: WORDS DIMENSIONS.")
        stated, width = header
        vector_bytes = 4 * width
        rest, found = b"", 0
        while chunk := stream.read(_CHUNK_BYTES):
            words, vectors, rest = _split_entries(rest + chunk, vector_bytes)
            found += len(words)
            if len(rest) > _LONGEST_WORD + vector_bytes:
                break
            yield words, np.frombuffer(vectors, "<f4").reshape(-1, width)
    if rest.strip():
        raise InputError(f"{path} is cut short or damaged at word {found + 1:,} of {stated:,}.")
    _require_count(path, stated, found)


def _split_entries(data: bytes, vector_bytes: int) -> tuple[list[bytes], bytes, bytes]:
    """The words of the complete entries, their vectors, and the bytes that are left over.

    An entry is a word, a space and a vector. Some writers put a newline after it.
    """
    words: list[bytes] = []
    vectors: list[bytes] = []
    start = 0
    while True:
        space = data.find(b" ", start, start + _LONGEST_WORD)
        end = space + 1 + vector_bytes
        if space < 0 or end > len(data):
            return words, b"".join(vectors), data[start:]
        words.append(data[start:space].lstrip(b"\n"))
        vectors.append(data[space + 1 : end])
        start = end


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _has_blank_word(line: bytes) -> bool:
    """Whether the line is one character of white space, such as a tab, and then only numbers."""
    return line[:2].isspace() and all(map(_is_number, line.split()))


def _trailing_numbers(line: bytes) -> int:
    """How many numbers the line ends in. Its first field is a word, even if it is digits."""
    found = 0
    for field in reversed(line.split()[1:]):
        if not _is_number(field):
            break
        found += 1
    return found


def _parse_lines(
    path: Path, lines: list[tuple[int, bytes]], width: int
) -> tuple[list[bytes], VectorRows]:
    # The fast way reads all the lines at once, and works if none of them is unusual.
    with suppress(ValueError):
        words, numbers = zip(*(line.split(None, 1) for _, line in lines), strict=True)
        block = np.loadtxt(numbers, np.float32, comments=None, ndmin=2, encoding="latin-1")
        if block.shape == (len(lines), width) and np.isfinite(block).all():
            return list(words), block
    # The slow way allows for words that hold spaces, and can name the line of a fault.
    spelled, rows = [], []
    for number, line in lines:
        if _has_blank_word(line) and len(line.split()) == width:
            word, values = line[:1], line.split()
        elif width and _trailing_numbers(line) == width:
            word, *values = line.strip().rsplit(None, width)
        else:
            found = _trailing_numbers(line)
            beginning = line[:50].decode(errors="replace").strip()
            raise InputError(
                f"{path} line {number:,} ends in {count(found, 'number')} where "
                f"{width or 'some'} are expected, separated by spaces: {beginning!r}"
            )
        spelled.append(word)
        rows.append([float(value) for value in values])
        if not (np.abs(rows[-1]) <= np.finfo(np.float32).max).all():
            raise InputError(f"{path} line {number:,} holds NaN or an infinite number.")
    return spelled, np.array(rows, dtype=np.float32)


def read_text_vectors(path: Path) -> Blocks:
    with opened(path) as stream:
        all_lines: Iterable[bytes] = chain([stream.readline().removeprefix(_BOM)], stream)
        lines = ((number, line) for number, line in enumerate(all_lines, 1) if not line.isspace())
        first_number, first_line = next(lines, (1, b""))
        if not first_line:
            raise InputError(f"{path} is empty.")
        header = _header(first_line)
        rows: Iterator[tuple[int, bytes]]
        if header:
            width, rows = header[1], lines
        else:  # GloVe's files have no header, so their first line is a word and its vector.
            width, rows = _trailing_numbers(first_line), chain([(first_number, first_line)], lines)
            if _has_blank_word(first_line):
                width += 1
        found = 0
        while batch := list(islice(rows, ROWS)):
            found += len(batch)
            yield _parse_lines(path, batch, width)
    if header:
        _require_count(path, header[0], found)
