"""Definition vectors by smooth inverse frequency (Arora, Liang and Ma, 2017)."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from biasaudit.api import InputError, Ints, VectorRows, WordVectors, count
from biasaudit_plugins.debiasers.dictionary.definitions import Entry

_FEWEST_WORDS = 10


class _Separators(dict[int, str]):
    """A table for str.translate that turns all but letters, marks and digits into spaces.

    A regular expression's \\w would split words at their combining marks.
    """

    def __missing__(self, code: int) -> str:
        character = chr(code)
        self[code] = character if unicodedata.category(character)[0] in "LMN" else " "
        return self[code]


def _definition_tokens(model: WordVectors, entries: Sequence[Entry]) -> dict[int, list[int]]:
    """For the row of each defined word, the rows of the known words in its definition."""
    find, separators = cache(model.find), _Separators()
    tokens: dict[int, list[int]] = defaultdict(list)
    for entry in entries:
        row = find(entry.word)
        if row is None:
            continue
        for word in entry.definition.translate(separators).split():
            if (token := find(word)) is not None:
                tokens[row].append(token)
    return tokens


def definition_vectors(
    model: WordVectors,
    entries: Sequence[Entry],
    smoothing: float,
    components: int,
    prepare: Callable[[VectorRows], VectorRows] = np.asarray,
) -> tuple[Ints, VectorRows]:
    """The rows of the words that have a usable definition, and each one's SIF vector.

    A token t weighs a / (a + p(t)), with p counted over the definitions. `components` leading
    principal directions, which all definitions share, are then removed. `prepare` changes the
    tokens' vectors before they are averaged.
    """
    from scipy import sparse

    tokens = _definition_tokens(model, entries)
    rows = np.array(sorted(tokens), dtype=np.intp)
    if not len(rows):
        return rows, model.matrix[:0]
    lengths = np.array([len(tokens[row]) for row in rows])
    used, columns, counts = np.unique(
        np.concatenate([tokens[row] for row in rows]), return_inverse=True, return_counts=True
    )
    weights = smoothing / (smoothing + counts / counts.sum())
    # The weighted means are one product, with a sparse matrix of definitions by tokens.
    definition_of_token = np.repeat(np.arange(len(rows)), lengths)
    shares = (weights[columns] / lengths[definition_of_token]).astype(np.float32)
    averaging = sparse.csr_array((shares, (definition_of_token, columns)))
    vectors: VectorRows = averaging @ prepare(model.matrix[used])
    if components:
        shared = np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -components:]
        vectors -= vectors @ shared @ shared.T
    usable = vectors.any(axis=1) & model.matrix[rows].any(axis=1)
    return rows[usable], vectors[usable]


def require_coverage(model: WordVectors, entries: Sequence[Entry], defined_rows: Ints) -> str:
    """Says how many words have a definition, and refuses too few to learn from."""
    usable = (
        f"{len(defined_rows):,} of the {count(len(model.words), 'word')} have a usable definition "
        f"among the dictionary's {len(entries):,}"
    )
    if len(defined_rows) < _FEWEST_WORDS:
        raise InputError(f"Only {usable}. Is it in the language of the vectors?")
    return usable
