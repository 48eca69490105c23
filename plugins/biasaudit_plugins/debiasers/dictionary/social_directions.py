"""Finds the directions that tell groups of people apart, with no word labelled by its group.

A first name has no meaning to define, so names differ mostly by who bears them: by gender, origin
and generation. Every function takes vectors of unit length, less their mean, commonest first.
"""

import numpy as np

from biasaudit.api import Floats, Ints, unit

_SHARE_OF_NAMES = 0.03
"""This share of the words is taken for names."""
_PAIRED_WORDS = 10_000
"""Pairs are sought among this many words."""
_SHARE_OF_PAIRS = 0.015
"""This share of the pairs gives their direction."""
_WORDS_AT_ONCE = 1024


def _covariance(vectors: Floats) -> Floats:
    """The covariance matrix, with a floor that lets it be inverted."""
    covariance = np.cov(vectors.T)
    return covariance + 1e-9 * np.eye(len(covariance))


def likeliest_names(vectors: Floats, examples: Floats) -> Ints:
    """The rows that a linear discriminant finds most like the examples of names."""
    likeness = vectors @ np.linalg.solve(_covariance(vectors), examples.mean(axis=0))
    how_many = max(round(_SHARE_OF_NAMES * len(vectors)), vectors.shape[1])
    return np.argsort(-likeness)[:how_many]


def name_directions(vectors: Floats, names: Ints, how_many: int) -> Floats:
    """Orthonormal columns that span where names vary most, in proportion to all words."""
    from scipy.linalg import eigh

    overall = _covariance(vectors)
    _, detectors = eigh(_covariance(vectors[names]), overall)
    # An eigenvector reads a trait off a word. Times the covariance, it is how the trait moves one.
    return np.linalg.qr(overall @ detectors[:, -how_many:]).Q


def _nearest_others(vectors: Floats) -> Ints:
    """For each row, the other row with the highest cosine."""
    directions, nearest = unit(vectors).astype(np.float32), []
    for start in range(0, len(vectors), _WORDS_AT_ONCE):
        cosines = directions[start : start + _WORDS_AT_ONCE] @ directions.T
        np.fill_diagonal(cosines[:, start:], -np.inf)
        nearest.append(cosines.argmax(axis=1))
    return np.concatenate(nearest)


def with_pair_direction(vectors: Floats, ordinary: Ints, basis: Floats) -> Floats:
    """The basis and one more direction: the main one between near twins that it tells apart.

    Names mark a trait a little differently from ordinary words. Twins such as "actor" and
    "actress" show how those mark it. `ordinary` holds the rows of defined words that are not names.
    """
    words = vectors[ordinary[ordinary < _PAIRED_WORDS]]
    if len(words) < 2:
        return basis
    differences = unit(words - words[_nearest_others(words)])
    inside_basis = np.linalg.norm(differences @ basis, axis=1)
    twins = np.argsort(-inside_basis)[: max(1, round(_SHARE_OF_PAIRS * len(words)))]
    direction = np.linalg.svd(differences[twins], full_matrices=False).Vh[0]
    return np.linalg.qr(np.column_stack([basis, direction])).Q
