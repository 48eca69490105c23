"""Asks a masked or a causal language model for tokens, and for how well it knows plain text."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from biasaudit.api import CausalTraining, InputError, MaskedTraining, Tokens
from biasaudit_plugins.debiasers.finetuning.objectives.kept import kept

LanguageModel = MaskedTraining | CausalTraining

ASKED_AT_ONCE = 32
_STRIDE = 4
"""For validation, a masked LM gets this many copies of a text, with every so many tokens hidden."""


class Asked(NamedTuple):
    """A text, and the positions whose tokens are to be predicted. A masked LM has them hidden."""

    ids: tuple[int, ...]
    positions: tuple[int, ...]


def tokens_at(asked: Sequence[Asked]) -> list[int]:
    return [one.ids[at] for one in asked for at in one.positions]


def usable(model: LanguageModel, texts: Sequence[str]) -> list[Tokens]:
    return [tokens for tokens in model.tokenize(texts) if not tokens.problem]


def pronouns(model: LanguageModel, sentences: Sequence[tuple[str, str]]) -> list[tuple[Asked, int]]:
    """Each sentence, asked at its pronoun, and the token of the wrong one."""
    tokens = model.tokens_of(text for both in sentences for text in both)
    found = []
    for right, wrong in ((tokens[one], tokens[other]) for one, other in sentences):
        if len(right.ids) == len(wrong.ids) and not right.problem:
            differing = [at for at in right.content if right.ids[at] != wrong.ids[at]]
            if len(differing) == 1:
                found.append((Asked(right.ids, tuple(differing)), wrong.ids[differing[0]]))
    return found


def logits_of(model: LanguageModel, asked: Sequence[Asked]) -> Tensor:
    """One row for each position of each text. Texts that read alike are computed once."""
    if isinstance(model, MaskedTraining):
        asked = [
            Asked(tuple(model.mask_id if at in places else t for at, t in enumerate(ids)), places)
            for ids, places in asked
        ]
    starts, total = {}, 0
    for one in dict.fromkeys(asked):
        starts[one], total = total, total + len(one.positions)
    logits = model.logits([one.ids for one in starts], [one.positions for one in starts])
    return logits[[starts[one] + n for one in asked for n in range(len(one.positions))]].float()


def _log_probs(model: LanguageModel, asked: Sequence[Asked], *tokens: list[int]) -> Tensor:
    """For each list of tokens, which has one for each position, their log-probabilities."""
    found, done = [], 0
    for start in range(0, len(asked), ASKED_AT_ONCE):
        log_probs = logits_of(model, asked[start : start + ASKED_AT_ONCE]).log_softmax(-1)
        wanted = torch.tensor(tokens)[:, done : done + len(log_probs)]
        found.append(log_probs[torch.arange(len(log_probs)), wanted])
        done += len(log_probs)
    return torch.cat(found, dim=1)


def quality(model: LanguageModel) -> tuple[float, float | None]:
    """The mean loss on plain text, and the confidence in the right pronoun."""
    texts = kept(validation=True)
    stride = _STRIDE if isinstance(model, MaskedTraining) else 1
    asked = [
        Asked(tokens.ids, tokens.content[start::stride])
        for tokens in usable(model, texts.plain)
        for start in range(min(stride, len(tokens.content)))
    ]
    if not asked:
        raise InputError("The model cannot read the English texts on which its cost is checked.")
    loss = -_log_probs(model, asked, tokens_at(asked)).mean().item()
    found = pronouns(model, texts.agreement)
    if not found:
        return loss, None
    asked = [one for one, _ in found]
    right, wrong = _log_probs(model, asked, tokens_at(asked), [t for _, t in found])
    return loss, (right - wrong).sigmoid().mean().item()
