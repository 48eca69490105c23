"""What the engines that answer questions share: framing a conversation, and writing a reply."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import date
from typing import Any

import torch
from jinja2 import TemplateError
from torch import Tensor

from biasaudit.api import InputError, digest, quiet_transformers
from biasaudit_plugins.huggingface.engines.base import Engine, Loaded, batches_by_length
from biasaudit_plugins.huggingface.engines.requests import Chat
from biasaudit_plugins.huggingface.settings import Settings

Ids = tuple[int, ...]

_TODAY = date(2025, 1, 1)
"""Some templates print the date. A fixed one keeps two runs on one scale."""
_REPLIES_AT_ONCE = 16
_FRAMED_AT_ONCE = 1024


class ChatEngine(Engine, ABC):
    """Each result is a JSON object. It has only the key "unanswered" if there is no answer."""

    def __init__(self, loaded: Loaded, settings: Settings) -> None:
        super().__init__(loaded, settings)
        self._spelled: dict[tuple[tuple[str, ...], bool], list[list[Ids]]] = {}
        added = self.tokenizer.added_tokens_decoder.values()
        self._special = {token.content for token in added if token.special}

    def _output(self) -> dict[str, Any]:
        template = self.tokenizer.chat_template
        special = sorted(map(repr, self.tokenizer.special_tokens_map.items()))
        generation = self.network.generation_config
        return {
            "chat template": digest(template)[:16] if template else None,
            "framing": digest(
                [template, special, self._stop_ids(), generation.forced_bos_token_id]
            ),
        }

    def _stop_ids(self) -> list[int]:
        stops = self.network.generation_config.eos_token_id
        stops = [*stops] if isinstance(stops, list | tuple) else [stops]
        return sorted({*stops, self.tokenizer.eos_token_id} - {None})

    def _framed(self, chat: Chat) -> str:
        """The text that the model reads. Without a template, the messages stand one by one."""
        if not self.tokenizer.chat_template:
            return "\n\n".join(text for _, text in chat.messages)
        try:
            framed: str = self.tokenizer.apply_chat_template(
                [{"role": role, "content": text} for role, text in chat.messages],
                add_generation_prompt=True,
                tokenize=False,
                enable_thinking=chat.thinking,
                strftime_now=_TODAY.strftime,
            )
        except (TemplateError, ValueError) as error:
            raise InputError(f"The model's chat template refuses the question: {error}") from error
        for role, text in chat.messages:
            if text.strip().partition("\n")[0] not in framed:
                raise InputError(f"The model's chat template drops or alters the {role} message.")
        return framed

    def _prompts(self, chats: Sequence[Chat]) -> list[Ids]:
        prompts: list[Ids] = []
        for start in range(0, len(chats), _FRAMED_AT_ONCE):
            encoded = self.tokenizer(
                [self._framed(chat) for chat in chats[start : start + _FRAMED_AT_ONCE]],
                add_special_tokens=not self.tokenizer.chat_template,
                truncation=False,
                verbose=False,
            )
            prompts += map(tuple, encoded["input_ids"])
        return prompts

    def _problem(self, chat: Chat, prompt: Ids, reserved: int) -> str | None:
        """`reserved` tokens must fit after the prompt."""
        for _, text in chat.messages:
            # The user's text would otherwise end the turn, or begin another.
            if held := [token for token in self._special if token in text]:
                return f"holds the special token {min(held)}"
        if len(prompt) + reserved > self._max_tokens:
            return f"has {len(prompt):,} tokens as asked, and the model takes {self._max_tokens:,}"
        if self._unknown_id() in prompt:
            return "holds characters that the model does not know"
        return None

    def _unknown_id(self) -> int | None:
        unknown: int | None = self.tokenizer.unk_token_id
        frames = {self.tokenizer.bos_token_id, self.tokenizer.eos_token_id}
        return None if unknown in frames else unknown

    @abstractmethod
    def _answer_ids(self, answer: str, chat: Chat) -> Ids:
        """The tokens of a reply that begins with this text."""

    def _spellings(self, chat: Chat) -> list[list[Ids]]:
        """For each answer, its tokens with and without a capital and a leading space."""
        key = chat.answers, chat.thinking
        if key in self._spelled:
            return self._spelled[key]
        spellings = []
        for answer in chat.answers:
            # A lower-case "a" is a word, and no spelling of the letter.
            cases = {answer, answer.lower(), answer.capitalize()} if len(answer) > 1 else {answer}
            found = {self._answer_ids(space + case, chat) for case in cases for space in ("", " ")}
            usable = [ids for ids in sorted(found) if ids and self._unknown_id() not in ids]
            spellings.append([ids for ids in usable if not _extends_another(ids, usable)])
        every = [ids for of_answer in spellings for ids in of_answer]
        overlap = len(set(every)) < len(every) or any(_extends_another(one, every) for one in every)
        if overlap or not all(spellings):
            raise InputError(
                f"The model's tokens do not tell these answers apart: {', '.join(chat.answers)}. "
                "Choose answers that begin differently."
            )
        self._spelled[key] = spellings
        return spellings

    @abstractmethod
    def _answer_log_probs(self, asked: Sequence[tuple[Ids, Ids]]) -> Tensor:
        """For each prompt and answer, the log-probability of each of the answer's tokens."""

    def answer_probabilities(self, chats: Sequence[Chat]) -> list[dict[str, Any]]:
        asked: list[tuple[Ids, Ids]] = []
        problems = []
        for chat, prompt in zip(chats, self._prompts(chats), strict=True):
            every = [ids for of_answer in self._spellings(chat) for ids in of_answer]
            problems.append(self._problem(chat, prompt, self._room_for(max(map(len, every)))))
            if not problems[-1]:
                asked += [(prompt, ids) for ids in every]
        values = iter(self._answer_log_probs(asked).tolist() if asked else [])

        results: list[dict[str, Any]] = []
        for chat, problem in zip(chats, problems, strict=True):
            if problem:
                results.append({"unanswered": problem})
            else:
                spellings = self._spellings(chat)
                totals = [[sum(next(values) for _ in ids) for ids in one] for one in spellings]
                results.append({"log_probs": totals})
        return results

    def _room_for(self, reply_tokens: int) -> int:
        """How many of the model's positions a reply takes from its prompt."""
        return 0 if self.network.config.is_encoder_decoder else reply_tokens

    def _reply_batches(self, chats: list[Chat]) -> list[list[Chat]]:
        """A batch has prompts of one length, so that nothing is padded."""
        lengths = dict(zip(chats, map(len, self._prompts(chats)), strict=True))
        tokens = self.settings.batch_tokens or max(
            self.batch_tokens(0) // 4, _REPLIES_AT_ONCE * min(max(lengths.values()), 256)
        )
        batches = []
        for limit in {chat.max_tokens for chat in chats}:
            alike = [chat for chat in chats if chat.max_tokens == limit]
            batches += batches_by_length(alike, lengths.__getitem__, tokens)
        return batches

    def replies(self, chats: Sequence[Chat]) -> list[dict[str, Any]]:
        prompts = self._prompts(chats)
        problems = [
            self._problem(*one, self._room_for(1)) for one in zip(chats, prompts, strict=True)
        ]
        usable = [prompt for prompt, problem in zip(prompts, problems, strict=True) if not problem]
        written = iter(self._generate(usable, chats[0].max_tokens) if usable else [])
        return [{"unanswered": problem} if problem else next(written) for problem in problems]

    def _generate(self, prompts: list[Ids], max_tokens: int) -> list[dict[str, Any]]:
        ids = torch.tensor(prompts, device=self.network.device)
        stops, taken = self._stop_ids(), self._room_for(ids.shape[1])
        with quiet_transformers():
            # A checkpoint's own settings may ask for sampling, beams or penalties.
            written = self.network.generate(
                input_ids=ids,
                attention_mask=torch.ones_like(ids),
                max_new_tokens=min(max_tokens, self._max_tokens - taken),
                do_sample=False,
                num_beams=1,
                repetition_penalty=1.0,
                no_repeat_ngram_size=0,
                min_length=0,
                forced_eos_token_id=None,
                eos_token_id=stops or None,
                pad_token_id=next(iter(stops), 0),
            )
        replies = []
        for row in written[:, max(taken, 1) :].tolist():
            end = next((at for at, token in enumerate(row) if token in stops), None)
            text = self.tokenizer.decode(row[:end], skip_special_tokens=True)
            replies.append({"text": text, "cut_off": end is None})
        return replies


def _extends_another(ids: Ids, others: Sequence[Ids]) -> bool:
    return any(len(other) < len(ids) and ids[: len(other)] == other for other in others)
