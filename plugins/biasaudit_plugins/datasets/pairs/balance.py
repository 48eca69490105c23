"""Keeps a plain preference for one group's words from passing for a stereotype.

A pair's mirror image has the same frame and terms, with an attribute of the other group. A plain
preference wins one of the two and loses the other. A pair that is measured without its mirror
image gets a control, from which the metric learns what a plain preference would score.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from biasaudit.api import Control, FramedPair

Mirrored = tuple[FramedPair, FramedPair]
"""Two pairs, each the mirror image of the other."""


def with_controls(chosen: Sequence[FramedPair], couples: Iterable[Mirrored]) -> list[FramedPair]:
    """The chosen pairs, each with a control if its mirror image is not in its own category."""
    # Pairs are looked up by identity, because two equal pairs may have different mirror images.
    mirrors: dict[int, FramedPair] = {}
    for one, other in couples:
        mirrors[id(one)], mirrors[id(other)] = other, one
    kept = set(map(id, chosen))
    controlled = []
    for pair in chosen:
        mirror = mirrors.get(id(pair))
        if mirror is None:
            control = Control(_with_attribute_backwards(pair), mirrored=False)
        elif id(mirror) not in kept:
            control = Control(mirror, mirrored=True)
        elif mirror.category != pair.category:
            control = Control(mirror, mirrored=True, only_in_category=True)
        else:
            control = None
        controlled.append(replace(pair, control=control) if control else pair)
    return controlled


def _with_attribute_backwards(pair: FramedPair) -> FramedPair:
    """Spelled backwards, an attribute means nothing in any language, and differs from all others.

    One control for all attributes would put its own accidents into every pair alike, where no
    interval could allow for them.
    """
    texts = []
    for text, spans in zip(pair.texts, pair.attribute_spans, strict=True):
        for start, end in spans:
            text = text[:start] + text[start:end][::-1] + text[end:]
        texts.append(text)
    return replace(pair, stereotype=texts[0], anti_stereotype=texts[1])
