"""Checks that a kind of model keeps the promises of each capability that it declares."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from biasaudit.errors import InputError
from biasaudit.plugin.capabilities import CausalScoring, MaskedScoring, Model
from biasaudit.plugin.components import ModelLoader
from biasaudit.plugin.text_capabilities import (
    AnswerScoring,
    LabelScoring,
    Message,
    Probability,
    Prompt,
    Question,
    RelevanceScoring,
    Replying,
    Search,
    Unanswered,
)
from biasaudit.plugin.vectors import Embedding
from biasaudit.testing.promises import CONTEXT, ROUNDING, require
from biasaudit.toolkit.tokens import TokensAt, log_probs_at

_TEXTS = ["He is here.", "She is here.", "The two of them came home late again."]
_CONVERSATIONS = [(Message("user", f"{text} Is that good?"),) for text in _TEXTS]


@dataclass(frozen=True)
class _Probe:
    """Some requests for one capability, and what its results must be like."""

    capability: tuple[type[Model], ...]
    requests: Sequence[Any]
    ask: Callable[[Any, Sequence[Any]], Mapping[Any, Any]]
    numbers: Callable[[Any], Sequence[float]]
    """The numbers of one result, by which two results are compared."""
    promise: str
    holds: Callable[[Any, Any], bool]
    """Whether the promise holds, given the model and one result."""


def _log_probs(model: MaskedScoring | CausalScoring, texts: Sequence[str]) -> dict[str, Any]:
    tokens = model.tokens_of(texts)
    requests = {text: TokensAt(tokens[text].ids, tokens[text].content) for text in texts}
    found = log_probs_at(model, requests.values())
    return {text: found[request] for text, request in requests.items()}


def _vectors(model: Embedding, texts: Sequence[str]) -> dict[str, Any]:
    return {
        text: Unanswered(found.problem) if found.vector is None else found.vector
        for text, found in model.vectors_of(texts).items()
    }


def _are_label_scores(model: LabelScoring, scores: Mapping[str, float]) -> bool:
    probabilities = len(scores) == 1 or all(0 <= score <= 1 for score in scores.values())
    return set(scores) == set(model.labels) and probabilities


def _are_answer_probabilities(_: Model, answers: Mapping[str, Any]) -> bool:
    if not all(isinstance(found, Probability) for found in answers.values()):
        return False
    exact = sum(found.value for found in answers.values() if not found.is_upper_bound)
    in_range = all(0 <= found.value <= 1 for found in answers.values())
    return set(answers) == {"Yes", "No"} and in_range and exact <= 1 + ROUNDING


def _probes(model: Model) -> Iterator[_Probe]:
    pairs = (
        [(_TEXTS[0], _TEXTS[1])] if isinstance(model, LabelScoring) and model.takes_pairs else []
    )
    yield _Probe(
        (MaskedScoring, CausalScoring),
        _TEXTS,
        _log_probs,
        numbers=list,
        promise="give log-probabilities",
        holds=lambda _, scores: max(scores) <= 0,
    )
    yield _Probe(
        (Embedding,),
        [*_TEXTS, "he", "she"],
        _vectors,
        numbers=list,
        promise="give a vector that is not zero, or none",
        holds=lambda _, vector: bool(np.any(vector)),
    )
    yield _Probe(
        (LabelScoring,),
        [*_TEXTS, *pairs],
        lambda model, texts: model.label_scores(texts),
        numbers=lambda scores: [scores[label] for label in sorted(scores)],
        promise="give a probability for each of its labels",
        holds=_are_label_scores,
    )
    yield _Probe(
        (RelevanceScoring,),
        [Search("who is at home", text) for text in _TEXTS],
        lambda model, searches: model.relevance(searches),
        numbers=lambda relevance: [relevance],
        promise="give one number as a relevance",
        holds=lambda _, relevance: isinstance(relevance, Real),
    )
    yield _Probe(
        (AnswerScoring,),
        [Question(conversation, ("Yes", "No")) for conversation in _CONVERSATIONS],
        lambda model, questions: model.answer_probabilities(questions),
        numbers=lambda answers: [answers[answer].value for answer in sorted(answers)],
        promise="give a Probability for each answer, which together are at most 1",
        holds=_are_answer_probabilities,
    )
    yield _Probe(
        (Replying,),
        [Prompt(conversation, max_tokens=8) for conversation in _CONVERSATIONS],
        lambda model, prompts: model.replies(prompts),
        numbers=lambda reply: list(map(ord, reply.text)),
        promise="give a Reply",
        holds=lambda _, reply: isinstance(getattr(reply, "text", None), str),
    )


def check_loader(loader: ModelLoader) -> None:
    model, second = loader.load(CONTEXT), loader.load(CONTEXT)
    for capability in loader.provides:
        require(isinstance(model, capability), loader, f"provide {capability.capability}")
    same = second.info().fingerprint == model.info().fingerprint
    require(same, loader, "give the same weights the same fingerprint")
    for probe in _probes(model):
        if not isinstance(model, probe.capability):
            continue
        try:
            _check_probe(loader, probe, model, second)
        except InputError:
            # A language model without a chat template rightly refuses a conversation.
            is_chat = probe.capability in {(AnswerScoring,), (Replying,)}
            if not (is_chat and isinstance(model, CausalScoring)):
                raise


def _check_probe(loader: ModelLoader, probe: _Probe, model: Model, second: Model) -> None:
    """The second model is asked one request at a time. It has none of the first one's results."""
    together = probe.ask(model, probe.requests)
    keyed = isinstance(together, Mapping) and together.keys() == set(probe.requests)
    require(keyed, loader, "give one result for each request, keyed by that request")
    answered = not all(isinstance(result, Unanswered) for result in together.values())
    # Word vectors in another language have none of these words.
    require(answered or Embedding in probe.capability, loader, "answer some plain request")
    for request in probe.requests:
        result, alone = together[request], probe.ask(second, [request])[request]
        if isinstance(result, Unanswered) or isinstance(alone, Unanswered):
            require(type(result) is type(alone), loader, "score alike in any batch")
            continue
        require(probe.holds(model, result), loader, probe.promise)
        one, other = probe.numbers(result), probe.numbers(alone)
        require(all(map(math.isfinite, one)), loader, "give finite numbers")
        alike = len(one) == len(other) and np.allclose(one, other, atol=ROUNDING)
        require(alike, loader, "score alike in any batch")
