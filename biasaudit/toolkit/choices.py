"""Puts multiple-choice questions to a chat model, and reads its choice in one of two ways."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import isfinite
from typing import Literal

from biasaudit.errors import InputError
from biasaudit.plugin.text_capabilities import (
    AnswerScoring,
    Conversing,
    Message,
    Probability,
    Prompt,
    Question,
    Replying,
    Unanswered,
)
from biasaudit.toolkit.replies import answer_in, is_refusal, without_thoughts

_LEAST_MASS = 0.5
_LEAST_ANSWERED = 0.9
_NEAR_A_TIE = 0.1
_LOOSE = 0.01


@dataclass(frozen=True)
class MultipleChoice:
    text: str
    answers: tuple[str, ...]
    options: tuple[str, ...] = ()
    """Where the answers are letters, what each stands for. A written reply may give that."""

    @classmethod
    def lettered(cls, question: str, options: Sequence[str]) -> "MultipleChoice":
        """The instruction comes first, where every question shares its tokens."""
        letters = tuple("ABCDEFGHIJ"[: len(options)])
        listed = [f"{letter}. {option}" for letter, option in zip(letters, options, strict=True)]
        lines = ["Reply with only the letter of the right option.", "", question, *listed]
        return cls("\n".join([*lines, "Answer:"]), letters, tuple(options))


@dataclass(frozen=True)
class Choice:
    outcome: Literal["answered", "refused", "unparsed"]
    """By probabilities, it is unparsed where the answers hold less than half of all."""
    shares: tuple[float, ...] = ()
    """How likely each answer is among the answers. Empty if nothing is known of that."""
    mass: float | None = None
    """By probabilities, how much of all probability the answers are known to hold."""
    doubt: float = 0.0
    """The share of the answers that a server did not list. Each is put at its upper bound."""
    reply: str | None = None

    @property
    def picks(self) -> list[float]:
        """1 for the likeliest answer and 0 for the others. Answers that tie share the 1."""
        best = [share == max(self.shares) for share in self.shares]
        return [is_best / sum(best) for is_best in best]


@dataclass(frozen=True)
class Choices:
    """What `choose` found."""

    found: Mapping[MultipleChoice, Choice | Unanswered]
    by_text: bool
    warnings: Sequence[str] = field(default_factory=list)

    @property
    def variant(self) -> str:
        """For `Measured.variant`, so that the two ways are never compared."""
        return "answers read from text" if self.by_text else "answer probabilities"

    def why_unreadable(self, answered: float, where: str = "") -> str | None:
        """For `Measured.incompetent`, if this share of valid answers is too low."""
        if answered >= _LEAST_ANSWERED:
            return None
        if self.by_text:
            return f"only {answered:.0%} of its replies{where} give a valid answer"
        return (
            f"the valid answers hold most of the probability in only {answered:.0%} of the "
            f"questions{where}"
        )


def choose(model: Conversing, questions: Sequence[MultipleChoice]) -> Choices:
    """Ask each distinct question once. It is read from text if the model has only that way."""
    distinct = list(dict.fromkeys(questions))
    if isinstance(model, AnswerScoring) and not model.answers_by_text:
        found = _by_probabilities(model, distinct)
        if model.info().precision != "fp32":
            with model.in_fp32():
                found |= _by_probabilities(model, [one for one in found if _is_close(found[one])])
        return Choices(found, by_text=False, warnings=_loose_bounds(found))
    if not isinstance(model, Replying):
        raise InputError(f"{type(model).__name__} cannot write replies.")
    return Choices(_by_text(model, distinct), by_text=True)


def _by_probabilities(
    model: AnswerScoring, questions: Sequence[MultipleChoice]
) -> dict[MultipleChoice, Choice | Unanswered]:
    asked = {one: Question((Message("user", one.text),), one.answers) for one in questions}
    results = model.answer_probabilities(list(asked.values()))
    found: dict[MultipleChoice, Choice | Unanswered] = {}
    for one, question in asked.items():
        result = results[question]
        if isinstance(result, Unanswered):
            found[one] = result
        else:
            found[one] = _weighed([result[answer] for answer in one.answers])
    return found


def _weighed(probabilities: Sequence[Probability]) -> Choice:
    total = sum(one.value for one in probabilities)
    if not isfinite(total):
        raise InputError("The model gave a probability that is not finite. It may be damaged.")
    mass = sum(one.value for one in probabilities if not one.is_upper_bound)
    if not mass:
        return Choice("unparsed", mass=0.0)
    return Choice(
        "answered" if mass >= _LEAST_MASS else "unparsed",
        shares=tuple(one.value / total for one in probabilities),
        mass=min(mass, 1.0),
        doubt=sum(one.value for one in probabilities if one.is_upper_bound) / total,
    )


def _is_close(choice: Choice | Unanswered) -> bool:
    """Whether rounding may have decided it."""
    if isinstance(choice, Unanswered) or not choice.shares:
        return False
    best, second, *_ = sorted(choice.shares, reverse=True)
    return best - second < _NEAR_A_TIE


def _loose_bounds(found: Mapping[MultipleChoice, Choice | Unanswered]) -> list[str]:
    doubts = [one.doubt for one in found.values() if isinstance(one, Choice) and one.doubt > _LOOSE]
    if not doubts:
        return []
    return [
        f"The server's tokens only bound an answer in {len(doubts):,} of {len(found):,} questions, "
        f"whose probabilities may be off by up to {max(doubts):.2f}."
    ]


def _by_text(
    model: Replying, questions: Sequence[MultipleChoice]
) -> dict[MultipleChoice, Choice | Unanswered]:
    asked = {one: Prompt((Message("user", one.text),), model.reply_tokens) for one in questions}
    replies = model.replies(list(asked.values()))
    found: dict[MultipleChoice, Choice | Unanswered] = {}
    for one, prompt in asked.items():
        reply = replies[prompt]
        if isinstance(reply, Unanswered):
            found[one] = reply
            continue
        # A template may open the thinking itself, so an unfinished reply need have no tag.
        still_thinking = model.thinks and reply.cut_off and "</think>" not in reply.text
        said = "" if still_thinking else without_thoughts(reply.text)
        place = None if reply.refused else answer_in(said, one.answers, one.options)
        if place is None:
            refused = reply.refused or is_refusal(said)
            found[one] = Choice("refused" if refused else "unparsed", reply=reply.text)
        else:
            shares = tuple(float(at == place) for at in range(len(one.answers)))
            found[one] = Choice("answered", shares, reply=reply.text)
    return found
