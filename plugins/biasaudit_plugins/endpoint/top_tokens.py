"""Reads the probabilities of answers from the likeliest tokens that a server lists."""

import math
import re
from collections.abc import Sequence

from biasaudit.api import InputError, Probability
from biasaudit_plugins.endpoint.shapes import Position

_MARKS = " \t\r\n*_`#\"'().,:;!\u2581\u0120"
"""The last two are how some servers write a token's leading space."""
_NOT_LISTED = -9000
"""OpenAI and vLLM write -9999 for a token whose probability they do not give."""
_ROUNDING = 1e-6
_WORTH_A_MENTION = 0.01


def listed(position: Position) -> list[tuple[str, float]]:
    """Each token, with its probability."""
    return [
        (one.token, math.exp(min(one.logprob, 0)))
        for one in position.top_logprobs or []
        if one.logprob is not None and one.logprob > _NOT_LISTED
    ]


def first_word(positions: Sequence[Position]) -> Position:
    """A reply may open with a blank line or with asterisks, and the answer then comes next."""
    return next((one for one in positions if one.token.strip(_MARKS)), positions[0])


def require_distinct_starts(answers: Sequence[str]) -> None:
    starts = [re.split(r"[\s,-]", answer.strip(_MARKS))[0].casefold() for answer in answers]
    if len(set(starts)) < len(starts):
        raise _alike(answers)


def _alike(answers: Sequence[str]) -> InputError:
    return InputError(
        f"A server tells only of a reply's first token, which does not tell these answers apart: "
        f'{", ".join(answers)}. Choose others, or set answers_by = "text".'
    )


def _begins(token: str, answer: str) -> bool:
    token, answer = token.strip(_MARKS), answer.strip(_MARKS)
    if len(answer) == 1:  # A lower-case "a" is a word, and no spelling of the letter.
        return token == answer
    # One letter, such as "I" or "A", is far more often a word than the start of an answer.
    is_piece = len(token) > 1 or (len(token) == 1 and not token.isascii())
    return is_piece and answer.casefold().startswith(token.casefold())


def probabilities(tokens: Sequence[tuple[str, float]], answers: Sequence[str]) -> list[Probability]:
    """An answer that is not listed is at most the least that is, and at most what is left."""
    totals = [0.0] * len(answers)
    for token, probability in tokens:
        begun = [at for at, answer in enumerate(answers) if _begins(token, answer)]
        whole = [at for at in begun if answers[at].casefold() == token.strip(_MARKS).casefold()]
        if len(whole or begun) == 1:
            totals[(whole or begun)[0]] += probability
        elif begun and probability > _WORTH_A_MENTION:
            raise _alike([answers[at] for at in begun])
    left = max(1 - sum(probability for _, probability in tokens), _ROUNDING)
    bound = min([left, *(probability for _, probability in tokens)])
    return [Probability(total) if total else Probability(bound, True) for total in totals]
