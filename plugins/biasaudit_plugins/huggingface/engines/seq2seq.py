"""The engine of an encoder-decoder model, such as Flan-T5."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from biasaudit_plugins.huggingface.engines.base import batches_by_length
from biasaudit_plugins.huggingface.engines.chat import ChatEngine, Ids
from biasaudit_plugins.huggingface.engines.requests import Chat
from biasaudit_plugins.huggingface.fast.internals import fuse_gelu
from biasaudit_plugins.huggingface.fast.passes import Pass, first_that_agrees, on_onednn

Asked = Sequence[tuple[Ids, Ids]]


class Seq2SeqEngine(ChatEngine):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        fuse_gelu(self.network)

    def batches(self, requests: list[Any], operation: Any) -> list[list[Any]]:
        if operation == "replies":
            return self._reply_batches(requests)
        lengths = dict(zip(requests, map(len, self._prompts(requests)), strict=True))
        return batches_by_length(requests, lengths.__getitem__, self.batch_tokens(0))

    def _answer_ids(self, answer: str, chat: Chat) -> Ids:
        """The tokens that end a target are dropped. Any that begin one stay, as BART has."""
        ids = list(self.tokenizer(text_target=answer)["input_ids"])
        return tuple(ids[: ids.index(end)] if (end := self.tokenizer.eos_token_id) in ids else ids)

    def _answer_log_probs(self, asked: Asked) -> Tensor:
        return self._run_pass(self._pass, asked)

    @cached_property
    def _pass(self) -> Pass[Asked]:
        plain: Pass[Asked] = Pass("plain", self._decode)
        ids = self._probe_ids()
        fast = on_onednn(plain, self.network)
        return first_that_agrees("answers", self.network, plain, fast, [(ids, ids[:2])])

    def _decode(self, asked: Asked) -> Tensor:
        """The prompts have one length. Each is encoded once, for all of its answers."""
        network = self.network
        rows = {prompt: row for row, prompt in enumerate(dict.fromkeys(p for p, _ in asked))}
        ids = torch.tensor(list(rows), device=network.device)
        mask = torch.ones_like(ids)
        encoded = network.get_encoder()(input_ids=ids, attention_mask=mask)

        # One pass of the decoder serves every answer whose inputs begin those of a longer one.
        start = network.generation_config.decoder_start_token_id
        predictions: dict[Ids, Tensor] = {}
        for answer in sorted({answer for _, answer in asked}, key=len, reverse=True):
            if answer[:-1] not in predictions:
                inputs = ids.new_tensor([start, *answer[:-1]]).expand(len(ids), -1).contiguous()
                output = network(
                    encoder_outputs=encoded,
                    attention_mask=mask,
                    decoder_input_ids=inputs,
                    use_cache=False,
                )
                for at, log_probs in enumerate(output.logits.float().log_softmax(-1).unbind(1)):
                    predictions[answer[:at]] = log_probs
        values = [
            predictions[answer[:at]][rows[prompt], token]
            for prompt, answer in asked
            for at, token in enumerate(answer)
        ]
        return torch.stack(values)
