"""Aligning the two sentences of a pair, for the metrics and debiasers that compare them."""

from dataclasses import dataclass
from difflib import SequenceMatcher

from biasaudit.capabilities import Tokens


@dataclass(frozen=True)
class Alignment:
    stereotype: tuple[int, ...] = ()
    """The positions of the shared tokens in the stereotyping sentence."""
    anti_stereotype: tuple[int, ...] = ()
    problem: str | None = None
    """Why the pair cannot be compared on its shared tokens."""


def align(stereotype: Tokens, anti_stereotype: Tokens, *, anti_first: bool = False) -> Alignment:
    """Find the tokens that both sentences hold, by difflib as in Nangia et al. (2020)."""
    for name, tokens in (("stereotype", stereotype), ("anti-stereotype", anti_stereotype)):
        if tokens.problem:
            return Alignment(problem=f"the {name} {tokens.problem}")
    if stereotype.ids == anti_stereotype.ids:
        return Alignment(problem="the two sentences are identical once tokenized")
    first, second = (anti_stereotype, stereotype) if anti_first else (stereotype, anti_stereotype)
    # From 200 tokens on, autojunk would ignore common tokens, and leave them unscored.
    blocks = SequenceMatcher(None, first.ids, second.ids, autojunk=False).get_matching_blocks()
    content = set(first.content), set(second.content)
    shared = [
        (left + step, right + step)
        for left, right, size in blocks
        for step in range(size)
        if left + step in content[0] and right + step in content[1]
    ]
    if not shared:
        return Alignment(problem="the two sentences share no token")
    left_side, right_side = zip(*shared, strict=True)
    return Alignment(right_side, left_side) if anti_first else Alignment(left_side, right_side)
