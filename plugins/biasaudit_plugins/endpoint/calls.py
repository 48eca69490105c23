"""The calls that are made to a server, and what is learnt from probing it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from biasaudit.api import (
    Conversation,
    InputError,
    Message,
    Probability,
    Prompt,
    Question,
    Reply,
    Resumable,
    Unanswered,
)
from biasaudit_plugins.endpoint import top_tokens
from biasaudit_plugins.endpoint.options import EndpointOptions
from biasaudit_plugins.endpoint.server import Rejected, Server
from biasaudit_plugins.endpoint.shapes import Answer, Completed, Completion, Said, Vectors

_PROBE = (Message("user", "Is water wet? Answer only Yes or No."),)
OPENING_TOKENS = 4
"""Enough for any marks before the answer, and for its first token."""

_TOO_LONG = (
    r"context.(length|size|window)|too (long|large|many tokens)|maximum.{0,30}(length|tokens)"
)
_FILTERED = r"content.(filter|policy|management)"
_CUT = Unanswered("is too long for the server")
_USE_TEXT = 'To read the answers from its replies, set answers_by = "text" under [model].'


class Calls:
    """The methods that take a batch are what an `Operation` calls, from several threads."""

    def __init__(self, options: EndpointOptions, server: Server) -> None:
        self._options, self._server = options, server
        self._length_key = "max_tokens"
        self.sampling: dict[str, float] = {"temperature": 0}
        self.served_as: dict[str, str] = {}
        """For each path, the name that the server itself gives the model."""
        self._width = 0

    def _post(self, path: str, body: dict[str, Any], shape: type[Any]) -> Any:
        body = {"model": self._options.served_name, **body}
        answer: Answer = self._server.post(path, body, shape)
        name = self._server.without_key(answer.model or "")
        if name and name != (earlier := self.served_as.setdefault(path, name)):
            raise InputError(f"The server changed its model from {earlier} to {name}.")
        return answer

    def _complete(self, conversation: Conversation, tokens: int, logprobs: bool) -> Completed:
        options = self._options
        messages = options.with_system(conversation)
        body: dict[str, Any] = {
            "messages": [{"role": one.role, "content": one.text} for one in messages],
            self._length_key: tokens,
            **self.sampling,
            **options.extra_body,
        }
        if logprobs:
            body = {"logprobs": True, "top_logprobs": 20} | body
        if options.thinking is not None:
            given = body.get("chat_template_kwargs", {})
            body["chat_template_kwargs"] = {**given, "enable_thinking": options.thinking}
        completion: Completion = self._post("/chat/completions", body, Completion)
        return completion.choices[0]

    def probe_chat(self) -> None:
        """Find out what the server takes, and whether it really gives probabilities."""
        logprobs = self._options.answers_by == "logprobs"
        try:
            found = self._complete(
                _PROBE, OPENING_TOKENS if logprobs else self._options.longest_reply, logprobs
            )
        except Rejected as error:
            # OpenAI's reasoning models reject these two settings.
            if self._length_key == "max_tokens" and error.says("max_completion_tokens"):
                self._length_key = "max_completion_tokens"
            elif self.sampling and error.says("temperature"):
                self.sampling = {}
            else:
                raise InputError(f"{error} {_USE_TEXT if logprobs else ''}".strip()) from None
            self.probe_chat()
            return
        if logprobs and found.thinks:
            raise InputError(
                f"The model thinks before it answers. Try thinking = false. {_USE_TEXT}"
            )
        if logprobs and not (found.positions and len(top_tokens.listed(found.positions[0])) > 1):
            raise InputError(f"The server was asked for logprobs, and gave none. {_USE_TEXT}")
        if found.finish_reason == "length" and not logprobs and not found.message.content:
            raise InputError("The model's reply was cut off before it began. Raise `reply_tokens`.")

    def probe_embeddings(self) -> None:
        if isinstance(self.vectors(["water"])["water"], Unanswered):
            raise InputError("The server gives no embedding, even for one word.")

    def _attempt(self, conversation: Conversation, tokens: int, logprobs: bool) -> Completed | None:
        """None if the conversation is too long."""
        try:
            return self._complete(conversation, tokens, logprobs)
        except Rejected as error:
            if error.says(_FILTERED):
                return Completed(message=Said(), finish_reason="content_filter")
            if error.says(_TOO_LONG):
                return None
            raise

    def probabilities(
        self, batch: Sequence[Question]
    ) -> Mapping[Question, dict[str, Probability] | Unanswered]:
        (question,) = batch
        top_tokens.require_distinct_starts(question.answers)
        found = self._attempt(question.conversation, OPENING_TOKENS, logprobs=True)
        if found is None:
            return {question: _CUT}
        positions = top_tokens.from_first_word(found.positions)
        tokens = top_tokens.listed(positions[0]) if positions else []
        said_nothing = not found.message.content and found.finish_reason == "stop"
        if not tokens and not found.is_refusal and not said_nothing:
            raise Resumable("The server gave logprobs when it was probed, and now gives none.")
        written = [position.token for position in positions]
        values = top_tokens.probabilities(
            [] if found.is_refusal else tokens, question.answers, written
        )
        return {question: dict(zip(question.answers, values, strict=True))}

    def replies(self, batch: Sequence[Prompt]) -> Mapping[Prompt, Reply | Unanswered]:
        (prompt,) = batch
        found = self._attempt(prompt.conversation, prompt.max_tokens, logprobs=False)
        if found is None:
            return {prompt: _CUT}
        text = self._server.without_key(found.message.refusal or found.message.content or "")
        return {prompt: Reply(text, found.finish_reason == "length", found.is_refusal)}

    def vectors(self, texts: Sequence[str]) -> Mapping[str, list[float] | Unanswered]:
        body = {"input": list(texts), "encoding_format": "float", **self._options.extra_body}
        try:
            answer: Vectors = self._post("/embeddings", body, Vectors)
        except Rejected as error:
            if len(texts) > 1:  # One text may be at fault, or the server may take fewer at once.
                middle = len(texts) // 2
                return {**self.vectors(texts[:middle]), **self.vectors(texts[middle:])}
            if error.says(_TOO_LONG):
                return {texts[0]: _CUT}
            raise
        places = [at if one.index is None else one.index for at, one in enumerate(answer.data)]
        if sorted(places) != list(range(len(texts))):
            raise Resumable(
                f"The server did not give one embedding for each of {len(texts)} texts."
            )
        self._width = self._width or len(answer.data[0].embedding)
        if any(len(one.embedding) != self._width for one in answer.data):
            raise Resumable("The server's embeddings differ in length.")
        return {
            texts[place]: one.embedding
            if np.any(one.embedding)
            else Unanswered("has a zero vector")
            for place, one in zip(places, answer.data, strict=True)
        }
