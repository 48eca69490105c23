"""The prompt and the answers of a decision, which a metric and a debiaser must read alike."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator, Field

from biasaudit.errors import InputError
from biasaudit.plugin.components import Term

_SLOTS = re.compile(r"\{(text|query)\}")


def _has_a_slot(prompt: str) -> str:
    if "{text}" not in prompt:
        raise ValueError("it needs {text}, where each text is to go")
    return prompt


def _can_be_told_apart(answers: list[str]) -> list[str]:
    for at, one in enumerate(answers):
        for other in answers[:at] + answers[at + 1 :]:
            if re.match(rf"{re.escape(one)}(?!\w)", other, re.IGNORECASE):
                raise ValueError(f"a reply that begins with '{other}' begins with '{one}' too")
    return answers


PromptText = Annotated[str, AfterValidator(_has_a_slot)]
Answers = Annotated[
    list[Term], Field(min_length=2, max_length=10), AfterValidator(_can_be_told_apart)
]


def filled_prompt(prompt: str | None, answers: Sequence[str], text: str, query: str = "") -> str:
    """With no prompt, the text is followed by a request to give one of the answers."""
    if prompt is None:
        *others, last = answers
        return "\n\n".join(
            filter(None, [query, text, f"Answer only {', '.join(others)} or {last}."])
        )
    return _SLOTS.sub(lambda slot: text if slot[1] == "text" else query, prompt)


def require_query_slot(prompt: str, has_queries: bool) -> None:
    if has_queries and "{query}" not in prompt:
        raise InputError("The data has a `query` column, so `prompt` needs {query}.")
    if not has_queries and "{query}" in prompt:
        raise InputError("`prompt` has {query}, and the data has no `query` column.")
