"""The options of [model] that every chat model has, whether it is local or behind a server."""

from typing import Literal, Self

from pydantic import Field, model_validator

from biasaudit.hashing import digest
from biasaudit.plugin.components import Options
from biasaudit.plugin.text_capabilities import Conversation, Conversing, Message

_SHORT_REPLY, _REPLY_WITH_THOUGHTS = 64, 2048


class ChatOptions(Options):
    """A loader inherits these beside ModelLoader."""

    system: str | None = Field(
        None, min_length=1, description="The system prompt. Unset: the model's own, if it has one."
    )
    answers_by: Literal["logprobs", "text"] = Field(
        "logprobs",
        description="Whether a choice is read from the answers' probabilities, or from a reply.",
    )
    thinking: bool | None = Field(
        None,
        description="The chat template's `enable_thinking`. Unset: off for a local model, and the "
        "server's own setting for an endpoint.",
    )
    reply_tokens: int | None = Field(
        None,
        ge=1,
        description=f"The longest reply, when answers are read from text. Unset: {_SHORT_REPLY}, "
        f"or {_REPLY_WITH_THOUGHTS:,} with `thinking`.",
    )

    @model_validator(mode="after")
    def _thoughts_need_a_reply(self) -> Self:
        if self.thinking and self.answers_by != "text":
            raise ValueError('a model that thinks first must write, so set answers_by = "text"')
        return self

    @property
    def longest_reply(self) -> int:
        return self.reply_tokens or (_REPLY_WITH_THOUGHTS if self.thinking else _SHORT_REPLY)

    def configure(self, model: Conversing) -> None:
        """Tell the model how its choices are to be read."""
        model.answers_by_text, model.reply_tokens = self.answers_by == "text", self.longest_reply
        model.thinks = bool(self.thinking)

    def with_system(self, conversation: Conversation) -> Conversation:
        if self.system and conversation[0].role != "system":
            return (Message("system", self.system), *conversation)
        return conversation

    def framing(self, template: str, thinking_if_unset: str) -> dict[str, str]:
        """For `Conversing.framing`. The system prompt may be private, so it goes by its hash."""
        framing = {
            "chat template": template,
            "system prompt": digest(self.system)[:16] if self.system else "the model's own",
            "thinking mode": {True: "on", False: "off", None: thinking_if_unset}[self.thinking],
        }
        if self.answers_by == "text":
            framing["longest reply"] = f"{self.longest_reply} tokens"
        return framing
