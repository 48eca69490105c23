"""Spreads gender from the anchor words over a graph of word associations."""

from collections.abc import Mapping, Sequence

import numpy as np

from biasaudit.api import InputError, count

Edges = Mapping[tuple[str, str], float]
"""How often each cue drew each response."""


def propagate(edges: Edges, anchors: Sequence[tuple[str, str]], alpha: float) -> dict[str, float]:
    """Each word's score, ln(male / female), where P solves (I - alpha T) P = (1 - alpha) P0.

    P has a male and a female column. P0 is 1 at the anchors of that gender, and 0 elsewhere.
    T is the symmetric, degree-normalised count matrix of the largest strongly connected component,
    whose words are the ones returned. Anchors outside it are not used, with their partners.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components
    from scipy.sparse.linalg import cg

    words = sorted({word for edge in edges for word in edge})
    index = {word: row for row, word in enumerate(words)}
    cues = [index[cue] for cue, _ in edges]
    responses = [index[response] for _, response in edges]
    counts = sparse.csr_array((list(edges.values()), (cues, responses)), shape=(len(words),) * 2)
    _, labels = connected_components(counts, connection="strong")
    kept = np.flatnonzero(labels == np.bincount(labels).argmax())
    kept_index = {words[row]: place for place, row in enumerate(kept)}
    present = [pair for pair in anchors if set(pair) <= kept_index.keys()]
    if not present:
        raise InputError(
            "No anchor pair is in the graph's largest strongly connected part, which has "
            f"{count(len(kept), 'word')}. Words there must be both cues and responses: for an "
            "undirected list, set directed = false; for another language, set anchors."
        )
    counts = counts[kept][:, kept]
    counts = counts + counts.T
    scale = sparse.diags_array(np.asarray(counts.sum(axis=1)) ** -0.5)
    system = sparse.csr_array(sparse.eye_array(len(kept)) - alpha * (scale @ counts @ scale))
    solutions = []
    for side in zip(*present, strict=True):
        seeds = np.zeros(len(kept))
        seeds[[kept_index[word] for word in side]] = 1 - alpha
        # The matrix is symmetric and positive definite, so conjugate gradients solve it. A direct
        # solver would need far more memory, because the factors of this matrix are dense.
        solution, unfinished = cg(system, seeds, rtol=1e-13, maxiter=20_000)
        if unfinished or solution.min() <= 0:
            raise InputError(f"Gender does not reach every word of the graph at alpha = {alpha}.")
        solutions.append(solution)
    male, female = solutions
    return dict(zip(kept_index, np.log(male / female).tolist(), strict=True))
