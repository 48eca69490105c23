"""The models that answer questions: causal LMs with a chat template, and encoder-decoders."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from biasaudit.api import (
    AnswerScoring,
    CausalScoring,
    ChatOptions,
    Conversation,
    Floats,
    InputError,
    ModelInfo,
    Probability,
    Prompt,
    Question,
    Reply,
    Replying,
    Unanswered,
)
from biasaudit_plugins.huggingface.engines.facts import Chat
from biasaudit_plugins.huggingface.models import TransformerModel
from biasaudit_plugins.huggingface.settings import OperationName

KeyT = TypeVar("KeyT", Prompt, Question)


class ChatModel(TransformerModel, AnswerScoring, Replying):
    options: ChatOptions

    def framing(self) -> Mapping[str, str]:
        return self.options.framing(self._deferred.facts.output["chat template"] or "none", "off")

    def info(self) -> ModelInfo:
        info = super().info()
        if not self._answers_questions():
            return info
        return replace(info, details={**info.details, **self.framing()})

    def _answers_questions(self) -> bool:
        return True

    def _chat(self, conversation: Conversation) -> Chat:
        messages = tuple((one.role, one.text) for one in self.options.with_system(conversation))
        return Chat(messages, bool(self.options.thinking))

    def _ask(self, name: OperationName, chats: Mapping[KeyT, Chat]) -> dict[KeyT, dict[str, Any]]:
        if not self._answers_questions():
            raise InputError(
                "This model has no chat template, so it cannot answer questions. Give its "
                "instruction-tuned version, or measure it with pair-likelihood or stereoset."
            )
        results = self._answer(name, chats.values())
        return {key: json.loads(results[chat]) for key, chat in chats.items()}

    def answer_probabilities(
        self, questions: Sequence[Question]
    ) -> Mapping[Question, Mapping[str, Probability] | Unanswered]:
        chats = {
            one: self._chat(one.conversation)._replace(answers=one.answers) for one in questions
        }
        found: dict[Question, Mapping[str, Probability] | Unanswered] = {}
        for question, result in self._ask("answer_probabilities", chats).items():
            if "unanswered" in result:
                found[question] = Unanswered(result["unanswered"])
            else:
                totals = [sum(map(math.exp, spellings)) for spellings in result["log_probs"]]
                found[question] = dict(zip(question.answers, map(Probability, totals), strict=True))
        return found

    def replies(self, prompts: Sequence[Prompt]) -> Mapping[Prompt, Reply | Unanswered]:
        chats = {
            one: self._chat(one.conversation)._replace(max_tokens=one.max_tokens) for one in prompts
        }
        return {
            prompt: Unanswered(result["unanswered"]) if "unanswered" in result else Reply(**result)
            for prompt, result in self._ask("replies", chats).items()
        }


class CausalModel(ChatModel, CausalScoring):
    def causal_log_probs(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        return self._per_token("causal", sequences)

    def _answers_questions(self) -> bool:
        return bool(self._deferred.facts.output["chat template"])
