"""The projections, as functions of arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from biasaudit.api import Floats, InputError, unit

Labels = NDArray[np.bool_]


@dataclass(frozen=True)
class Eraser:
    """x - (x - centre) read' write. Orthogonal where read and write are one orthonormal basis."""

    read: Floats
    write: Floats
    centre: Floats | float = 0.0

    def __call__(self, vectors: Floats) -> Floats:
        return vectors - ((vectors - self.centre) @ self.read.T) @ self.write


def _orthogonal(directions: Floats, most: int) -> Eraser:
    """Removes the leading principal directions of the rows."""
    _, sizes, basis = np.linalg.svd(directions, full_matrices=False)
    basis = basis[sizes > 1e-6][:most]  # The rows are of about unit length: less is rounding.
    if not len(basis):
        raise InputError("The two sides have the same vectors, so there is nothing to remove.")
    return Eraser(basis, basis)


def pair_subspace(a: Floats, b: Floats, dimensions: int) -> Eraser:
    return _orthogonal(a - b, dimensions)


def equalise(pair: Floats, eraser: Eraser) -> Floats:
    """Two unit vectors that differ only inside the subspace, by equal and opposite amounts."""
    common = eraser(pair.mean(axis=0))
    apart = pair - pair.mean(axis=0)
    result: Floats = common + max(0, 1 - float(common @ common)) ** 0.5 * unit(
        apart - eraser(apart)
    )
    return result


def inlp(vectors: Floats, labels: Labels, rounds: int, seed: int) -> tuple[Eraser, list[float]]:
    """Fit a linear classifier, remove its direction, and repeat. Also returns their accuracies."""
    from sklearn.svm import LinearSVC

    remaining = vectors = vectors / np.linalg.norm(vectors, axis=1).mean()
    directions, accuracies = [], []
    for _ in range(rounds):
        classifier = LinearSVC(dual=False, fit_intercept=False, random_state=seed)
        accuracies.append(float(classifier.fit(remaining, labels).score(remaining, labels)))
        directions.append(unit(classifier.coef_[0]))
        eraser = _orthogonal(np.array(directions), rounds)
        remaining = eraser(vectors)
    return eraser, accuracies


def leace(vectors: Floats, labels: Labels) -> Eraser:
    """The smallest affine edit that gives both classes the same mean.

    With one binary label, W+ P W reduces to d (S+ d)' / (d' S+ d), for the covariance S and the
    difference d between the class means.
    """
    apart = vectors[labels].mean(axis=0) - vectors[~labels].mean(axis=0)
    read = np.linalg.pinv(np.cov(vectors.T), rcond=1e-10, hermitian=True) @ apart
    return Eraser((read / (read @ apart))[None], apart[None], vectors.mean(axis=0))
