"""The engine of a causal LM: the log-probability of each token, given those before it."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from biasaudit.api import InputError, Posed, Unanswered
from biasaudit_plugins.huggingface.engines.base import Loaded, batches_by_length
from biasaudit_plugins.huggingface.engines.chat import ChatEngine, Ids
from biasaudit_plugins.huggingface.engines.requests import Chat
from biasaudit_plugins.huggingface.engines.tokenizing import start_token_id
from biasaudit_plugins.huggingface.fast import prefixes
from biasaudit_plugins.huggingface.fast.internals import fuse_gelu
from biasaudit_plugins.huggingface.fast.passes import Pass, first_that_agrees, on_onednn
from biasaudit_plugins.huggingface.fast.prefixes import Reading
from biasaudit_plugins.huggingface.precision import computing_in
from biasaudit_plugins.huggingface.settings import OperationName, Settings

Readings = Sequence[Reading]

_PROBE_WIDTH = 6
"""With steps this narrow, the probe has several of them."""
_ROOM_FOR_THE_PAST = 3
"""A token of a tree takes this many times the memory of one in a row, as keys are kept."""


class CausalEngine(ChatEngine):
    def __init__(self, loaded: Loaded, settings: Settings) -> None:
        super().__init__(loaded, settings)
        network, tokenizer = self.network, self.tokenizer
        config = network.config.get_text_config()
        self._start_id = start_token_id(tokenizer, settings.start_token, config.vocab_size)
        fuse_gelu(network)
        ids = self._probe_ids()
        self._refuse_looking_ahead(ids)

        # The probe's tree has one branch near the root and one near a leaf. Neither may see the
        # other's tokens.
        early_branch = (*ids[:2], *reversed(ids[2:]))
        late_branch = (*ids[:-3], *ids[1:4])
        probe = [Reading(ids), Reading(early_branch), Reading(late_branch, len(ids) - 2)]
        plain: Pass[Readings] = Pass("plain", self._one_in_each_row)
        self._row_pass = first_that_agrees(
            "causal scoring in rows", network, plain, on_onednn(plain, network), probe
        )
        self._longest_shared = prefixes.longest_shared(config)
        self._width = _PROBE_WIDTH
        tree: Pass[Readings] = Pass("shared prefixes", self._as_trees)
        tree_passes = [*on_onednn(tree, network), tree] if self._longest_shared >= len(ids) else []
        self._tree_pass = first_that_agrees(
            "causal scoring in trees", network, self._row_pass, tree_passes, probe
        )
        self._width = min(prefixes.WIDTH, settings.batch_tokens or prefixes.WIDTH)

    def _refuse_looking_ahead(self, ids: Ids) -> None:
        """Changing the last token must change no prediction before it."""
        other_ending = (*ids[:-1], ids[1])
        with torch.no_grad(), computing_in("fp32", self.network):
            original, changed = self._logits([ids, other_ending])[:, :-1].log_softmax(-1)
        if (original - changed).abs().max() > 1e-3:
            name = type(self.network).__name__
            raise InputError(f"{name} looks ahead, so it is not a causal model.")

    def _goes_in_a_tree(self, sequence: Ids) -> bool:
        return self._tree_pass is not self._row_pass and len(sequence) <= self._longest_shared

    def batches(self, requests: list[Any], operation: OperationName) -> list[list[Any]]:
        if operation == "replies":
            return self._reply_batches(requests)
        sequences = requests if operation == "causal" else self._prompts(requests)
        ids = dict(zip(requests, sequences, strict=True))
        shared = sorted(
            (one for one in requests if self._goes_in_a_tree(ids[one])), key=ids.__getitem__
        )
        others = [one for one in requests if not self._goes_in_a_tree(ids[one])]
        batches = batches_by_length(others, lambda one: len(ids[one]), self.batch_tokens())
        if not shared:
            return batches
        # On a CPU, a second lane would gain nothing, and the shorter of the two would be padded.
        lanes_at_once = 1
        if self.network.device.type != "cpu":
            tokens = self.batch_tokens(float(operation == "causal")) // _ROOM_FOR_THE_PAST
            lanes_at_once = max(1, tokens // self._width)
        starts = prefixes.lanes(map(ids.__getitem__, shared), self._width)[::lanes_at_once]
        return [shared[a:b] for a, b in zip(starts, [*starts[1:], None], strict=True)] + batches

    def causal(self, sequences: Sequence[Ids]) -> Tensor:
        """One log-probability for each token. A start token is not predicted, and gets 0."""
        lengths = torch.tensor([len(sequence) for sequence in sequences])
        starts = lengths.cumsum(0) - lengths
        predicted = torch.ones(int(lengths.sum()), dtype=torch.bool)
        predicted[starts] = False
        scores = torch.zeros(len(predicted))
        if predicted.any():
            scores[predicted] = self._read(
                [Reading(ids) for ids in sequences if len(ids) > 1]
            ).cpu()
        return scores

    def _answer_ids(self, answer: str, chat: Chat) -> Ids:
        """Some tokenizers split a text that stands alone in another way than after the template."""
        encode = partial(self.tokenizer.encode, add_special_tokens=False)
        framed = self._framed(chat._replace(messages=(("user", "Well?"),)))
        before, whole = encode(framed), encode(framed + answer)
        return tuple(whole[len(before) :] if whole[: len(before)] == before else encode(answer))

    def _answer_log_probs(self, asked: Sequence[tuple[Ids, Ids]]) -> Tensor:
        return self._read([Reading(prompt + answer, len(prompt)) for prompt, answer in asked])

    def logits(
        self, sequences: Sequence[Sequence[int]], positions: Sequence[Sequence[int]]
    ) -> Tensor:
        """For training. Nothing is computed beyond the last position that is wanted."""
        asked = zip(sequences, positions, strict=True)
        wanted = [(tuple(ids[: max(places) + 1]), places) for ids, places in asked if places]
        plain: Pass[Any] = Pass("plain", self._logits_at)
        return self._train_pass([*on_onednn(plain, self.network), plain][0], wanted)

    def _logits_at(self, wanted: Sequence[tuple[Ids, Sequence[int]]]) -> Tensor:
        if not all(self._goes_in_a_tree(ids) for ids, _ in wanted):
            logits = self._logits(_filled_up([ids[:-1] for ids, _ in wanted]))
            return torch.cat([logits[row, [at - 1 for at in w[1]]] for row, w in enumerate(wanted)])
        among, start = [], 0
        for ids, places in wanted:
            among += [start + at - 1 for at in places]
            start += len(ids) - 1
        readings = [Reading(ids) for ids, _ in wanted]
        steps = list(prefixes.predictions(self.network, readings, self._width, torch.tensor(among)))
        order = torch.cat([served for served, _, _ in steps]).argsort()
        return torch.cat([logits[rows] for _, logits, rows in steps])[order]

    def posed(self, chats: Sequence[Chat]) -> list[Posed | Unanswered]:
        posed: list[Posed | Unanswered] = []
        for chat, prompt in zip(chats, self._prompts(chats), strict=True):
            starts = [{ids[0] for ids in of_answer} for of_answer in self._spellings(chat)]
            every = [token for of_answer in starts for token in of_answer]
            own = [tuple(sorted(t for t in tokens if every.count(t) == 1)) for tokens in starts]
            if not all(own):
                raise InputError(
                    f"To train on, each answer must begin differently: {chat.answers}."
                )
            problem = self._problem(chat, prompt, 1)
            posed.append(Unanswered(problem) if problem else Posed(prompt, tuple(own)))
        return posed

    def _read(self, readings: Readings) -> Tensor:
        in_trees = all(self._goes_in_a_tree(reading.ids) for reading in readings)
        return self._run_pass(self._tree_pass if in_trees else self._row_pass, readings)

    def _logits(self, rows: Sequence[Ids]) -> Tensor:
        ids = torch.tensor(rows, device=self.network.device)
        output = self.network(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False)
        logits: Tensor = output.logits
        return logits

    def _one_in_each_row(self, readings: Readings) -> Tensor:
        rows = {ids: row for row, ids in enumerate(dict.fromkeys(r.ids[:-1] for r in readings))}
        width = max(map(len, rows))
        logits = self._logits(_filled_up(list(rows)))
        places: list[int] = []
        targets: list[int] = []
        for ids, first in readings:
            places += [rows[ids[:-1]] * width + at for at in range(first - 1, len(ids) - 1)]
            targets += ids[first:]
        return prefixes.at_targets(
            logits.flatten(0, 1), torch.tensor(places), torch.tensor(targets)
        )

    def _as_trees(self, readings: Readings) -> Tensor:
        return prefixes.log_probs(self.network, readings, self._width)


def _filled_up(rows: Sequence[Ids]) -> list[Ids]:
    """A shorter row is filled up at its end, where no token that is read can see it."""
    width = max(map(len, rows))
    return [ids + ids[-1:] * (width - len(ids)) for ids in rows]
