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

from biasaudit.api import InputError, ModelInfo, VectorRows, WordVectors, digest, writing
from biasaudit_plugins.word_vectors.formats import ROWS, Blocks


def _some(words: Sequence[str]) -> str:
    return f"{len(words):,} ({', '.join(words[:3])}{', ...' * (len(words) > 3)})"


def _write(blocks: Blocks, stream: IO[bytes], source: str, max_words: int | None) -> dict[str, Any]:
    """Write the matrix as float32. Returns all else that the vectors consist of."""
    words: dict[str, None] = {}
    undecodable, repeated = [], []
    content, width, read = hashlib.sha256(), 0, 0
    for spellings, block in blocks:
        if max_words:
            spellings, block = spellings[: max_words - read], block[: max_words - read]
        kept = []
        for row, spelling in enumerate(spellings):
            try:
                word = spelling.decode()
            except UnicodeDecodeError:
                undecodable.append(word := spelling.decode(errors="backslashreplace"))
            if word in words:
                repeated.append(word)
            else:
                words[word] = None
                kept.append(row)
        if not (finite := np.isfinite(block).all(axis=1)).all():
            row = int(finite.argmin())
            raise InputError(
                f"{source}: the vector of word {read + row + 1:,}, "
                f"{spellings[row].decode(errors='replace')!r}, holds NaN or an infinite number."
            )
        data = block[kept].astype("<f4", copy=False).tobytes()
        content.update(data)
        stream.write(data)
        width, read = block.shape[1], read + len(spellings)
        if read == max_words:
            break
    if not words:
        raise InputError(f"{source} holds no vectors.")
    stream.flush()
    notes = [f"Only the first {read:,} words are used."] * (read == max_words)
    if undecodable:
        notes.append(f"Words that are not UTF-8, kept with escapes: {_some(undecodable)}.")
    if repeated:
        notes.append(f"Repeated words, of which the first vector is used: {_some(repeated)}.")
    fingerprint = digest([content.hexdigest(), list(words)])
    return {"words": list(words), "width": width, "fingerprint": fingerprint, "notes": notes}


class StoredVectors(WordVectors):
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
        state, family = path.stat(), digest([str(path), format, max_words])[:16]
        stamp = digest([state.st_size, state.st_mtime_ns, state.st_ctime_ns, state.st_ino])[:16]
        matrix, facts = (folder / f"{family}-{stamp}.{kind}" for kind in ("f32", "json"))
        with suppress(OSError, ValueError, KeyError, TypeError):
            known = json.loads(facts.read_bytes())
            if known["written"] == matrix.stat().st_mtime_ns:
                return cls(matrix, known)
        for outdated in folder.glob(f"{family}-*"):
            outdated.unlink(missing_ok=True)
        with writing(matrix) as partial, partial.open("wb") as stream:
            known = _write(blocks, stream, str(path), max_words)
        with writing(facts) as partial:
            partial.write_text(json.dumps(known | {"written": matrix.stat().st_mtime_ns}))
        return cls(matrix, known)

    @property
    def original(self) -> WordVectors:
        return self._original or self

    def info(self) -> ModelInfo:
        notes = list(self._facts["notes"])
        if self._original and (spaced := [word for word in self.words if " " in word]):
            notes.append(f"Words whose spaces become _ in vectors.bin: {_some(spaced)}.")
        description = f"{len(self.words):,} words, {self.matrix.shape[1]} dimensions"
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
        def spell(word: str) -> bytes:
            if " " in word:  # The format ends a word at its first space.
                word = word.replace(" ", "_")
                while word in self.index:
                    word += "_"
            return word.encode()

        with (folder / "vectors.bin").open("wb") as stream:
            stream.write(b"%d %d\n" % self.matrix.shape)
            for _, words, block in self._slices():
                rows = zip(words, block, strict=True)
                stream.write(b"".join(b"%s %s\n" % (spell(w), row.tobytes()) for w, row in rows))
