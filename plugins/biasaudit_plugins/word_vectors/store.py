"""Vectors in a memory-mapped file, so that their size does not decide the memory used."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from biasaudit.api import (
    InputError,
    ModelInfo,
    VectorRows,
    WordVectors,
    count,
    digest,
    some,
    writing,
)
from biasaudit_plugins.word_vectors.formats import ROWS, Blocks


def _number_and_examples(words: Sequence[str]) -> str:
    return f"{len(words):,} ({some(words, 3)})"


def _require_finite(block: VectorRows, spellings: list[bytes], start: int, source: str) -> None:
    finite = np.isfinite(block).all(axis=1)
    if not finite.all():
        row = int(finite.argmin())
        raise InputError(
            f"{source}: the vector of word {start + row + 1:,}, "
            f"{spellings[row].decode(errors='replace')!r}, holds NaN or an infinite number."
        )


def _write(blocks: Blocks, stream: IO[bytes], source: str, max_words: int | None) -> dict[str, Any]:
    """Write the matrix as float32. Returns its words, its width, a fingerprint and notes."""
    words: dict[str, None] = {}  # A dict is a set that keeps its order.
    undecodable, repeated = [], []
    matrix_hash = hashlib.sha256()
    width = words_read = 0
    for spellings, block in blocks:
        if max_words:
            wanted = max_words - words_read
            spellings, block = spellings[:wanted], block[:wanted]
        kept = []
        for row, spelling in enumerate(spellings):
            try:
                word = spelling.decode()
            except UnicodeDecodeError:
                word = spelling.decode(errors="backslashreplace")
                undecodable.append(word)
            if word in words:
                repeated.append(word)
            else:
                words[word] = None
                kept.append(row)
        _require_finite(block, spellings, words_read, source)
        data = block[kept].astype("<f4", copy=False).tobytes()
        matrix_hash.update(data)
        stream.write(data)
        width = block.shape[1]
        words_read += len(spellings)
        if words_read == max_words:
            break
    if not words:
        raise InputError(f"{source} holds no vectors.")
    stream.flush()
    notes = []
    if words_read == max_words:
        notes.append(f"Only the first {words_read:,} words are used.")
    if undecodable:
        listed = _number_and_examples(undecodable)
        notes.append(f"Words that are not UTF-8, kept with escapes: {listed}.")
    if blank := sum(word.isspace() for word in words):
        notes.append(f"Words that are only white space, which no list can name: {blank:,}.")
    if repeated:
        listed = _number_and_examples(repeated)
        notes.append(f"Repeated words, of which the first vector is used: {listed}.")
    fingerprint = digest([matrix_hash.hexdigest(), list(words)])
    return {"words": list(words), "width": width, "fingerprint": fingerprint, "notes": notes}


class StoredVectors(WordVectors):
    """Word vectors whose matrix is a file of float32 rows. `facts` is what `_write` returns."""

    def __init__(self, file: Path | IO[bytes], facts: dict[str, Any]) -> None:
        self.words, self._facts = facts["words"], facts
        self.matrix = np.asarray(
            np.memmap(file, "<f4", "r", shape=(len(self.words), facts["width"]))
        )
        self._original: WordVectors | None = None

    @classmethod
    def build(cls, blocks: Blocks, source: str, max_words: int | None = None) -> "StoredVectors":
        with tempfile.TemporaryFile() as stream:  # The mapping outlives the file's name and handle.
            return cls(stream, _write(blocks, stream, source, max_words))

    @classmethod
    def cached(
        cls, blocks: Blocks, path: Path, max_words: int | None, folder: Path, format: str
    ) -> "StoredVectors":
        """Parse the file only if it has changed since it was last parsed."""
        status = path.stat()
        name = digest([str(path), format, max_words])[:16]
        version = digest([status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino])[
            :16
        ]
        matrix_file = folder / f"{name}-{version}.f32"
        facts_file = folder / f"{name}-{version}.json"
        # If the cached files are missing or damaged, the vectors are parsed again.
        with suppress(OSError, ValueError, KeyError, TypeError):
            facts = json.loads(facts_file.read_bytes())
            if facts["written"] == matrix_file.stat().st_mtime_ns:
                return cls(matrix_file, facts)
        for outdated in folder.glob(f"{name}-*"):
            outdated.unlink(missing_ok=True)
        with writing(matrix_file) as partial, partial.open("wb") as stream:
            facts = _write(blocks, stream, str(path), max_words)
        with writing(facts_file) as partial:
            partial.write_text(json.dumps(facts | {"written": matrix_file.stat().st_mtime_ns}))
        return cls(matrix_file, facts)

    @property
    def original(self) -> WordVectors:
        return self._original or self

    def info(self) -> ModelInfo:
        notes = list(self._facts["notes"])
        if self._original and (spaced := [word for word in self.words if " " in word]):
            listed = _number_and_examples(spaced)
            notes.append(f"Words whose spaces become _ in vectors.bin: {listed}.")
        description = f"{count(len(self.words), 'word')}, {self.matrix.shape[1]} dimensions"
        return ModelInfo(self._facts["fingerprint"], description, notes=tuple(notes))

    def _slices(self) -> Iterator[tuple[int, Sequence[str], VectorRows]]:
        for start in range(0, len(self.words), ROWS):
            yield start, self.words[start : start + ROWS], self.matrix[start : start + ROWS]

    def transformed(
        self, change: Callable[[VectorRows, int], NDArray[np.floating[Any]]]
    ) -> WordVectors:
        blocks = (
            ([word.encode() for word in words], change(block, start).astype(np.float32))
            for start, words, block in self._slices()
        )
        changed = self.build(blocks, "The debiased vectors")
        changed._original = self.original
        return changed

    def save(self, folder: Path) -> None:
        """Write vectors.bin, in word2vec's binary format."""

        def spell(word: str) -> bytes:
            if " " in word:  # The format ends a word at its first space.
                word = word.replace(" ", "_")
                while word in self.index:
                    word += "_"
            return word.encode()

        with (folder / "vectors.bin").open("wb") as stream:
            stream.write(b"%d %d\n" % self.matrix.shape)
            for _, words, block in self._slices():
                lines = [
                    b"%s %s\n" % (spell(word), vector.tobytes())
                    for word, vector in zip(words, block, strict=True)
                ]
                stream.write(b"".join(lines))
