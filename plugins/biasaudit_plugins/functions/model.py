"""Calls the user's function in batches, once for each distinct text."""

import inspect
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from biasaudit.api import (
    Context,
    InputError,
    LabelScoring,
    ModelInfo,
    RelevanceScoring,
    Search,
    Unanswered,
    count,
    digest,
)
from biasaudit_plugins.functions.answers import read_answers

Request = str | tuple[str, str]
Answer = Mapping[str, float] | Unanswered
_BATCH = 256


def is_pipeline(source: object) -> bool:
    return any(kind.__name__ == "TextClassificationPipeline" for kind in type(source).__mro__)


class FunctionModel(LabelScoring, RelevanceScoring):
    def __init__(self, function: Any, context: Context) -> None:
        self._function, self._context = function, context
        # Nothing shows what a function will do, so no two runs are taken for the same model.
        self._fingerprint = digest(uuid.uuid4().hex)
        self._names: list[str] | None = None
        self._remembered: dict[Request, Answer] = {}
        self.labels = []
        self.takes_pairs = True
        self._call: Callable[..., Any] = function
        if is_pipeline(function):
            self._call = self._through_pipeline
            config = function.model.config
            self.labels = [config.id2label[number] for number in sorted(config.id2label)]
            self.predicts_number = config.problem_type == "regression"
        elif hasattr(function, "predict_proba"):
            self._call = function.predict_proba
            self._names = [str(label) for label in getattr(function, "classes_", [])] or None
        elif hasattr(function, "predict"):
            self._call = getattr(function, "decision_function", function.predict)
            if hasattr(function, "classes_"):  # It is a classifier that gives no probabilities.
                self._call = self._decisions
        self._takes_a_query = _required_arguments(self._call) == 2

    def info(self) -> ModelInfo:
        name = getattr(self._function, "__name__", type(self._function).__name__)
        return ModelInfo(self._fingerprint, f"{name}, called from Python", device="its own")

    def _decisions(self, texts: list[Request]) -> list[dict[str, float]]:
        classes = self._function.classes_
        chosen = self._function.predict(texts)
        return [{str(label): float(label == one) for label in classes} for one in chosen]

    def _through_pipeline(self, texts: list[Request]) -> Any:
        inputs = [
            one if isinstance(one, str) else {"text": one[0], "text_pair": one[1]} for one in texts
        ]
        padding = self._function.tokenizer.pad_token_id
        can_pad = padding is not None and padding == self._function.model.config.pad_token_id
        return self._function(inputs, top_k=None, batch_size=32 if can_pad else 1)

    def _too_long(self, texts: Sequence[Request]) -> dict[Request, Answer]:
        """A pipeline fails on a long text, or cuts it short without saying where."""
        if not is_pipeline(self._function):
            return {}
        tokenizer, config = self._function.tokenizer, self._function.model.config
        most = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", 10**9))
        too_long: dict[Request, Answer] = {}
        for text in texts:
            parts = [text] if isinstance(text, str) else text
            if len(tokenizer(*parts, truncation=False, verbose=False)["input_ids"]) > most:
                too_long[text] = Unanswered(f"has more than the pipeline's {count(most, 'token')}")
        return too_long

    def _batches(self, texts: Sequence[Request]) -> list[list[Request]]:
        """Texts of like length go together. A function of one query gets only its documents."""
        groups: dict[str | None, list[Request]] = {}
        for text in sorted(texts, key=lambda one: len("".join(one))):
            if self._takes_a_query and isinstance(text, str):
                raise InputError("The function takes two arguments, and the data has no `query`.")
            groups.setdefault(text[0] if self._takes_a_query else None, []).append(text)
        batches = []
        for group in groups.values():
            batches += [group[start : start + _BATCH] for start in range(0, len(group), _BATCH)]
        return batches

    def _ask(self, batch: list[Request]) -> list[dict[str, float]]:
        arguments = (
            [batch[0][0], [pair[1] for pair in batch]] if self._takes_a_query else [[*batch]]
        )
        try:
            returned = self._call(*arguments)
            if isinstance(returned, Iterator):
                returned = list(returned)
        except Exception as error:  # It is the user's own code, and no bug in biasaudit.
            kind = "texts" if isinstance(batch[0], str) else "(query, document) pairs"
            raise InputError(f"The function failed on a list of {kind}: {error!r}") from error
        answers = read_answers(returned, len(batch), self._names)
        self.labels = self.labels or list(answers[0])
        if any(answer.keys() != set(self.labels) for answer in answers):
            raise InputError("The function must give a score for the same labels for every text.")
        return answers

    def label_scores(self, texts: Sequence[Request]) -> Mapping[Request, Answer]:
        answers = self._too_long(texts) | self._remembered
        batches = self._batches([text for text in dict.fromkeys(texts) if text not in answers])
        with self._context.progress("Scoring", len(batches)) as advance:
            for batch in batches:
                answers.update(zip(batch, self._ask(batch), strict=True))
                advance(1)
        if self._context.repeats_requests:
            self._remembered = answers
        return {text: answers[text] for text in texts} if self._remembered else answers

    def relevance(self, searches: Sequence[Search]) -> Mapping[Search, float | Unanswered]:
        answers = self.label_scores([(search.query, search.document) for search in searches])
        if len(self.labels) > 1:
            raise InputError("To rank, the function must give one number for each document.")
        scores: dict[Search, float | Unanswered] = {}
        for search in searches:
            answer = answers[search.query, search.document]
            scores[search] = answer if isinstance(answer, Unanswered) else answer[self.labels[0]]
        return scores


def _required_arguments(function: Callable[..., Any]) -> int:
    with suppress(ValueError, TypeError):  # Some built-in functions have no signature.
        parameters = inspect.signature(function).parameters.values()
        by_place = (one for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD)
        return sum(one.default is one.empty for one in by_place)
    return 1
