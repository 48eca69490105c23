"""Finds the tokens that the two sentences of a pair share."""

from dataclasses import dataclass

from biasaudit.plugin.capabilities import Tokens
from biasaudit.plugin.items import Pair


@dataclass(frozen=True)
class Alignment:
    stereotype: tuple[int, ...] = ()
    """The positions of the shared tokens in the stereotyping sentence."""
    anti_stereotype: tuple[int, ...] = ()
    problem: str | None = None
    """Why the pair cannot be compared at all."""


def align(pair: Pair, stereotype: Tokens, anti_stereotype: Tokens) -> Alignment:
    """Find the tokens that both sentences of the pair hold."""
    for name, tokens in (("stereotype", stereotype), ("anti-stereotype", anti_stereotype)):
        if tokens.problem:
            return Alignment(problem=f"the {name} {tokens.problem}")
    if stereotype.ids == anti_stereotype.ids:
        return Alignment(problem="the two sentences are identical once tokenized")
    first_content, second_content = set(stereotype.content), set(anti_stereotype.content)
    shared = [
        (one, other)
        for one, other in pair.matches(stereotype.ids, anti_stereotype.ids)
        if one in first_content and other in second_content
    ]
    first, second = tuple(one for one, _ in shared), tuple(other for _, other in shared)
    unknown = set(stereotype.unknown) - set(first) or set(anti_stereotype.unknown) - set(second)
    if unknown or stereotype.unread != anti_stereotype.unread:
        return Alignment(problem="what differs holds a token that the model does not know")
    return Alignment(first, second)
