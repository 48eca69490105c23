"""Reads what a function returns for a batch, in any of the usual shapes."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from biasaudit.api import InputError

SCORE = "score"
"""The label of a function that gives one number for each text."""
_WANTED = "Return a number, a list of probabilities, or a dict from label to probability for each."


def read_answers(returned: Any, count: int, names: Sequence[str] | None) -> list[dict[str, float]]:
    """`names` are the labels of a list of probabilities, where they are known."""
    if hasattr(returned, "to_dict") and getattr(returned, "ndim", 1) == 2:
        returned = returned.to_dict("records")  # It is a data frame.
    if hasattr(returned, "tolist"):
        returned = returned.tolist()
    if isinstance(returned, str | Mapping) or not hasattr(returned, "__iter__"):
        raise InputError(
            f"The function was given a list of {count} texts, and returned one "
            f"{type(returned).__name__}. {_WANTED}"
        )
    answers = [_read(answer, names) for answer in returned]
    if len(answers) != count:
        raise InputError(
            f"The function was given {count} texts, and returned {len(answers)} results."
        )
    return answers


def _read(answer: Any, names: Sequence[str] | None) -> dict[str, float]:
    if hasattr(answer, "tolist"):
        answer = answer.tolist()
    if isinstance(answer, Real):
        return {SCORE: float(answer)}
    if _is_one_label(answer):
        raise InputError(
            "The function gave only the likeliest label's score. Have it give every label's, as a "
            "pipeline does with top_k=None."
        )
    if isinstance(answer, list | tuple) and answer and all(map(_is_one_label, answer)):
        answer = {one["label"]: one["score"] for one in answer}
    elif isinstance(answer, list | tuple):
        has_names = names is not None and len(names) == len(answer)
        answer = dict(
            zip(names if names and has_names else range(len(answer)), answer, strict=True)
        )
    if not isinstance(answer, Mapping) or not answer:
        raise InputError(f"The function gave a {type(answer).__name__} for a text. {_WANTED}")
    try:
        return {str(label): float(score) for label, score in answer.items()}
    except (TypeError, ValueError) as error:
        raise InputError(f"The function gave a score that is no number. {_WANTED}") from error


def _is_one_label(answer: object) -> bool:
    return isinstance(answer, Mapping) and {"label", "score"} <= answer.keys()
