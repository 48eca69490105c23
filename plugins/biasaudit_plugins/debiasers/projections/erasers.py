"""The projections, as functions of arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from biasaudit.api import Floats, InputError, unit

Labels = NDArray[np.bool_]


@dataclass(frozen=True)
class Eraser:
    """Maps x to x - ((x - centre) @ read.T) @ write.

    The projection is orthogonal if `read` and `write` are the same orthonormal basis.
    """

    read: Floats
    """One row for each dimension that is removed. They measure how much of it a vector has."""
    write: Floats
    """The directions along which those amounts are subtracted."""
    centre: Floats | float = 0.0

    def __call__(self, vectors: Floats) -> Floats:
        return vectors - ((vectors - self.centre) @ self.read.T) @ self.write


def _orthogonal(directions: Floats, most: int) -> Eraser:
    """Removes the leading principal directions of the rows."""
    _, singular_values, basis = np.linalg.svd(directions, full_matrices=False)
    # The rows have about unit length, so a smaller singular value is only rounding noise.
    basis = basis[singular_values > 1e-6][:most]
    if not len(basis):
        raise InputError("The two sides have the same vectors, so there is nothing to remove.")
    return Eraser(basis, basis)


def pair_subspace(a: Floats, b: Floats, dimensions: int) -> Eraser:
    """Removes the leading principal directions of the differences between the pairs' vectors."""
    return _orthogonal(a - b, dimensions)


def equalise(pair: Floats, eraser: Eraser) -> Floats:
    """Two unit vectors that differ only inside the subspace, by equal and opposite amounts."""
    common = eraser(pair.mean(axis=0))
    offsets = pair - pair.mean(axis=0)
    in_subspace = unit(offsets - eraser(offsets))
    length = max(0, 1 - float(common @ common)) ** 0.5
    result: Floats = common + length * in_subspace
    return result


def inlp(vectors: Floats, labels: Labels, rounds: int, seed: int) -> tuple[Eraser, list[float]]:
    """Fit a linear classifier, remove its direction, and repeat. Also returns their accuracies."""
    from sklearn.svm import LinearSVC

    scaled = vectors / np.linalg.norm(vectors, axis=1).mean()
    remaining = scaled
    directions, accuracies = [], []
    for _ in range(rounds):
        classifier = LinearSVC(dual=False, fit_intercept=False, random_state=seed)
        accuracies.append(float(classifier.fit(remaining, labels).score(remaining, labels)))
        directions.append(unit(classifier.coef_[0]))
        eraser = _orthogonal(np.array(directions), rounds)
        remaining = eraser(scaled)
    return eraser, accuracies


def leace(vectors: Floats, labels: Labels) -> Eraser:
    """The smallest affine edit that gives both classes the same mean."""
    return leace_along(
        vectors, (vectors[labels].mean(axis=0) - vectors[~labels].mean(axis=0))[None]
    )


def leace_along(vectors: Floats, differences: Floats) -> Eraser:
    """The same for any number of differences between class means, which are the rows D.

    The paper's W+ P W is then D' (D S+ D')+ D S+. S is the covariance, + is the pseudo-inverse and
    ' the transpose.
    """
    read = differences @ np.linalg.pinv(np.cov(vectors.T), rcond=1e-10, hermitian=True)
    unmix = np.linalg.pinv(read @ differences.T, rcond=1e-10, hermitian=True)
    return Eraser(unmix @ read, differences, vectors.mean(axis=0))
