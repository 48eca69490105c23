"""The models that answer questions: causal LMs with a chat template, and encoder-decoders."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar, cast

from biasaudit.api import (
    AnswerScoring,
    CausalTraining,
    ChatOptions,
    Conversation,
    Floats,
    InputError,
    ModelInfo,
    Posed,
    Probability,
    Prompt,
    Question,
    Reply,
    Replying,
    Unanswered,
)
from biasaudit_plugins.huggingface.engines.requests import Chat
from biasaudit_plugins.huggingface.models import TrainableModel, TransformerModel
from biasaudit_plugins.huggingface.settings import OperationName

if TYPE_CHECKING:
    import torch

    from biasaudit_plugins.huggingface.engines.causal import CausalEngine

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

    def _asked(self, question: Question) -> Chat:
        return self._chat(question.conversation)._replace(answers=question.answers)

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
        chats = {question: self._asked(question) for question in questions}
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


class CausalModel(ChatModel, TrainableModel, CausalTraining):
    @property
    def _engine(self) -> "CausalEngine":
        return cast("CausalEngine", self._deferred.engine)

    def logits(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> "torch.Tensor":
        return self._engine.logits(sequences, positions)

    def posed(self, questions: Sequence[Question]) -> Sequence[Posed | Unanswered] | None:
        if not self._engine.tokenizer.chat_template or self.options.thinking:
            return None
        return self._engine.posed([self._asked(question) for question in questions])

    def causal_log_probs(self, sequences: Sequence[tuple[int, ...]]) -> list[Floats]:
        return self._per_token("causal", sequences)

    def _answers_questions(self) -> bool:
        return bool(self._deferred.facts.output["chat template"])
