"""The engine of a causal LM: the log-probability of each token, given those before it."""

from typing import Any

import torch
from torch import Tensor

from biasaudit.api import InputError
from biasaudit_plugins.huggingface.engines.base import Engine, Loaded
from biasaudit_plugins.huggingface.engines.tokenizing import start_token_id
from biasaudit_plugins.huggingface.fast import prefixes
from biasaudit_plugins.huggingface.fast.internals import fuse_gelu
from biasaudit_plugins.huggingface.fast.passes import Pass, first_that_agrees, on_onednn
from biasaudit_plugins.huggingface.precision import computing_in
from biasaudit_plugins.huggingface.settings import OperationName, Settings

Sequences = list[tuple[int, ...]]


class CausalEngine(Engine):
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
        probe = sorted([ids, early_branch, late_branch])
        plain = Pass("plain", self._one_in_each_row)
        self._row_pass = first_that_agrees(
            "causal scoring of long texts", network, plain, on_onednn(plain, network), probe
        )
        tree = Pass("shared prefixes", self._as_trees)
        tree_passes = [*on_onednn(tree, network), tree] if prefixes.can_share(config) else []
        self._tree_pass = first_that_agrees(
            "causal scoring of short texts", network, self._row_pass, tree_passes, probe
        )

    def _refuse_looking_ahead(self, ids: tuple[int, ...]) -> None:
        """Changing the last token must change no prediction before it."""
        other_ending = (*ids[:-1], ids[1])
        with torch.no_grad(), computing_in("fp32", self.network):
            original, changed = self._logits([ids, other_ending])[:, :-1].log_softmax(-1)
        if (original - changed).abs().max() > 1e-3:
            name = type(self.network).__name__
            raise InputError(f"{name} looks ahead, so it is not a causal model.")

    def _goes_in_a_tree(self, sequence: tuple[int, ...]) -> bool:
        trees_work = self._tree_pass is not self._row_pass
        return trees_work and len(sequence) <= prefixes.WIDTH

    def batches(self, requests: list[Any], operation: OperationName) -> list[list[Any]]:
        """A batch holds either sequences that go in trees, or sequences that do not."""
        trees = prefixes.trees(sorted(filter(self._goes_in_a_tree, requests)))
        trees_per_batch = max(1, self.batch_tokens() // prefixes.WIDTH)
        batches = []
        for start in range(0, len(trees), trees_per_batch):
            batch = []
            for tree in trees[start : start + trees_per_batch]:
                batch += tree.sequences
            batches.append(batch)
        others = [sequence for sequence in requests if not self._goes_in_a_tree(sequence)]
        return batches + super().batches(others, operation)

    def causal(self, sequences: Sequences) -> Tensor:
        """One log-probability for each token. A start token is not predicted, and gets 0."""
        lengths = torch.tensor([len(sequence) for sequence in sequences])
        starts = lengths.cumsum(0) - lengths
        predicted = torch.ones(int(lengths.sum()), dtype=torch.bool)
        predicted[starts] = False
        scores = torch.zeros(len(predicted))
        if predicted.any():
            chosen = self._tree_pass if self._goes_in_a_tree(sequences[0]) else self._row_pass
            scores[predicted] = self._run_pass(chosen, sequences).cpu()
        return scores

    def _logits(self, rows: Sequences) -> Tensor:
        ids = torch.tensor(rows, device=self.network.device)
        output = self.network(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False)
        logits: Tensor = output.logits
        return logits

    def _one_in_each_row(self, sequences: Sequences) -> Tensor:
        targets = _targets(sequences)
        logits = self._logits([sequence[:-1] for sequence in sequences])
        return _log_probs(logits, list(range(len(targets))), targets)

    def _as_trees(self, sequences: Sequences) -> Tensor:
        inputs, places = prefixes.network_inputs(sequences, self.network.device)
        logits = self.network(**inputs, use_cache=False).logits
        return _log_probs(logits, places, _targets(sequences))


def _targets(sequences: Sequences) -> list[int]:
    """The tokens that are predicted, which is all but the first of each sequence."""
    return [token for sequence in sequences for token in sequence[1:]]


def _log_probs(logits: Tensor, places: list[int], targets: list[int]) -> Tensor:
    """Each target's log-probability at its place. Places are counted through the whole batch."""
    logits = logits.flatten(0, 1).float()
    target_logits = logits[places, targets]
    largest = logits.amax(-1)
    # This is logsumexp, done in place. A second tensor of this size would double the time.
    log_totals = logits.sub_(largest[:, None]).exp_().sum(-1).log() + largest
    return target_logits - log_totals[places]
