"""Definition vectors by smooth inverse frequency (Arora, Liang and Ma, 2017)."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from biasaudit.api import Ints, VectorRows, WordVectors
from biasaudit_plugins.debiasers.dictionary.definitions import Entry


class _Separators(dict[int, str]):
    """For str.translate. A regular expression's \\w would split words at their combining marks."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        self[code] = character if unicodedata.category(character)[0] in "LMN" else " "
        return self[code]


def definition_vectors(
    model: WordVectors, entries: Sequence[Entry], smoothing: float, components: int
) -> tuple[Ints, VectorRows]:
    """The rows of the words that have a usable definition, and each one's SIF vector.

    A token t weighs a / (a + p(t)), with p counted over the definitions. `components` leading
    principal directions, which all definitions share, are then removed.
    """
    from scipy import sparse

    find, separators = cache(model.find), _Separators()
    tokens: dict[int, list[int]] = defaultdict(list)
    for entry in entries:
        if (row := find(entry.word)) is not None:
            found = map(find, entry.definition.translate(separators).split())
            tokens[row] += (each for each in found if each is not None)
    rows = np.array(sorted(row for row, own in tokens.items() if own), dtype=np.intp)
    if not len(rows):
        return rows, model.matrix[:0]
    lengths = np.array([len(tokens[row]) for row in rows])
    used, columns, counts = np.unique(
        np.concatenate([tokens[row] for row in rows]), return_inverse=True, return_counts=True
    )
    weights = smoothing / (smoothing + counts / counts.sum())
    owners = np.repeat(np.arange(len(rows)), lengths)
    mix = sparse.csr_array(
        ((weights[columns] / lengths[owners]).astype(np.float32), (owners, columns))
    )
    vectors: VectorRows = mix @ model.matrix[used]
    if components:
        shared = np.linalg.eigh(vectors.T @ vectors)[1][:, -components:]
        vectors -= vectors @ shared @ shared.T
    usable = vectors.any(axis=1) & model.matrix[rows].any(axis=1)
    return rows[usable], vectors[usable]
