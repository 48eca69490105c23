"""Erases the differences between groups from a sentence encoder's vectors."""

import random
from collections.abc import Sequence

import numpy as np

from biasaudit.api import Context, Debiased, Floats, InputError, Variant, VectorTraining, count
from biasaudit_plugins.debiasers.projections.erasers import leace_along

_MOST_VARIANTS = 4000
_FEWEST_IN_A_GROUP = 8
_WIDTHS_FOR_EACH_DIRECTION = 8
"""At most this share of the dimensions is erased: the directions in which groups differ most."""


def erase_groups(model: VectorTraining, items: Sequence[Variant], context: Context) -> Debiased:
    sets: dict[tuple[str | None, str], list[Variant]] = {}
    for variant in items:
        if not variant.problem and variant.purpose != "decision":
            sets.setdefault((variant.category, variant.source), []).append(variant)
    chosen: list[list[Variant]] = []
    room = _MOST_VARIANTS
    for one in random.Random(context.seed).sample(list(sets.values()), len(sets)):
        if room > 0:
            chosen.append(one)
            room -= len(one)
    embedded = model.vectors_of(variant.text for one in chosen for variant in one)
    vectors = {text: found.vector for text, found in embedded.items() if found.vector is not None}

    # A variant less the mean of its set shows its group, and nothing of the text.
    offsets: dict[tuple[str | None, str], list[Floats]] = {}
    for one in chosen:
        if all(variant.text in vectors for variant in one):
            centre = np.mean([vectors[variant.text] for variant in one], axis=0)
            for variant in one:
                offset = vectors[variant.text] - centre
                offsets.setdefault((variant.category, variant.group), []).append(offset)
    usable = [found for found in offsets.values() if len(found) >= _FEWEST_IN_A_GROUP]
    if len(usable) < 2:
        raise InputError(f"leace needs two groups with {_FEWEST_IN_A_GROUP} variants each.")
    means = np.array([np.mean(found, axis=0) * len(found) ** 0.5 for found in usable])
    _, sizes, directions = np.linalg.svd(means, full_matrices=False)
    width = means.shape[1]
    directions = directions[sizes > 1e-6 * sizes[0]][: max(1, width // _WIDTHS_FOR_EACH_DIRECTION)]

    eraser = leace_along(np.array(list(vectors.values())), directions)
    shift = eraser(np.zeros(width))
    matrix = (eraser(np.eye(width)) - shift).T
    note = (
        f"Learned from {len(vectors):,} of {count(len(items), 'variant')}, in {len(usable)} of "
        f"{count(len(offsets), 'group')}. Dimensions removed: {len(directions)}."
    )
    return Debiased(model.mapped(matrix, shift), list(vectors), notes=[note])
