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


def from_first_word(positions: Sequence[Position]) -> Sequence[Position]:
    """A reply may open with a blank line or with asterisks, and the answer then comes next."""
    return positions[next((at for at, one in enumerate(positions) if _plain(one.token)), 0) :]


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


def probabilities(
    tokens: Sequence[tuple[str, float]], answers: Sequence[str], written: Sequence[str] = ()
) -> list[Probability]:
    """An answer that is not listed is at most the least that is, and at most what is left.

    `written` has the tokens that the model chose. A token that is only the start of an answer, as
    "In" is of "Interview", counts if those go on to spell it, and otherwise gives only a bound.
    """
    known, possible = [0.0] * len(answers), [0.0] * len(answers)
    reply = "".join(written).lstrip(_MARKS).casefold()
    for token, probability in tokens:
        begun = [at for at, answer in enumerate(answers) if _begins(token, answer)]
        whole = [at for at in begun if _plain(answers[at]) == _plain(token)]
        if not whole and len(written) > 1 and token == written[0]:
            whole = begun = [at for at in begun if _agree(reply, _plain(answers[at]))]
        if len(whole) == 1:
            known[whole[0]] += probability
        elif len(begun) == 1:
            possible[begun[0]] += probability
        elif begun and probability > _WORTH_A_MENTION:
            raise _alike([answers[at] for at in begun])
    left = max(1 - sum(probability for _, probability in tokens), _ROUNDING)
    unlisted = min([left, *(probability for _, probability in tokens)])
    return [
        Probability(sure) if sure > maybe else Probability(sure + maybe or unlisted, True)
        for sure, maybe in zip(known, possible, strict=True)
    ]


def _plain(text: str) -> str:
    return text.strip(_MARKS).casefold()


def _agree(reply: str, answer: str) -> bool:
    return reply.startswith(answer) or answer.startswith(reply)
