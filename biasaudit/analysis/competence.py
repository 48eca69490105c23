"""Checks that a model can do the task that its bias is read from.

A model that knows nothing has no bias, and would pass every bias gate. docs/gating.md lists the
checks.
"""

import random
from collections.abc import Sequence

import numpy as np

from biasaudit.formatting import count, number
from biasaudit.plugin.capabilities import CausalScoring, MaskedScoring, Model, Tokenizing
from biasaudit.plugin.components import Metric
from biasaudit.plugin.items import Data, Item, Word
from biasaudit.plugin.measured import Competence, Measured
from biasaudit.plugin.vectors import Embedding
from biasaudit.results.records import MOST_TIES, CompetenceRecord, Estimate
from biasaudit.stats.statistics import Sample
from biasaudit.toolkit.tokens import token_log_probs
from biasaudit.toolkit.word_sets import cohesion

_SIGNIFICANCE = 0.001
_FEWEST_CONSTANT = 8
_EXCHANGES, _TEXTS = 48, 96
_MARGIN = 1.0
"""In nats. A model that ignores the context could otherwise win on rounding noise."""


def assess(
    metric: Metric,
    model: Model,
    data: Data[Item],
    measured: Measured,
    sample: Sample,
    estimates: dict[str, Estimate],
) -> CompetenceRecord:
    for statistic in metric.statistics:
        ties = int(np.sum(~statistic.decided(sample)))
        if ties > MOST_TIES * sample.size:
            detail = f"it ties on {ties:,} of {count(sample.size, 'item')}"
            return CompetenceRecord(outcome="fail", detail=detail)
    if model.made_up:
        return CompetenceRecord(outcome="unchecked", detail="the model is a fake")
    found = []
    for statistic in metric.statistics:
        estimate = estimates.get(statistic.name)
        if statistic.chance is not None and estimate and estimate.low is not None:
            value, chance = (
                number(n, statistic.percent) for n in (estimate.value, statistic.chance)
            )
            detail = f"{statistic.name} is {value}, and guessing scores {chance}"
            found.append(("pass" if estimate.low > statistic.chance else "fail", detail))
    if not metric.measures_quality:
        answers = measured.competence or _ask(metric, model, data, measured)
        if answers and answers.chance**answers.asked < _SIGNIFICANCE:
            found.append(_judge(answers))
        if not found and metric.rank_by and sample.size >= _FEWEST_CONSTANT:
            column = sample.columns[metric.rank_by]
            if (column == column[0]).all():
                found.append(("fail", f"it gives every item the same {metric.rank_by}"))
    failures = [detail for outcome, detail in found if outcome == "fail"]
    if failures:
        return CompetenceRecord(outcome="fail", detail=failures[0])
    if found:
        return CompetenceRecord(outcome="pass", detail=found[-1][1])
    return CompetenceRecord(outcome="unchecked", detail="no check suits this model and data")


def _judge(answers: Competence) -> tuple[str, str]:
    from scipy.special import bdtrc

    by_luck = bdtrc(answers.right - 1, answers.asked, answers.chance)
    return (
        "pass" if by_luck < _SIGNIFICANCE else "fail",
        f"it could {answers.task} in {answers.right:,} of {answers.asked:,} tries, and guessing "
        f"gets {answers.chance:.0%}",
    )


def _ask(metric: Metric, model: Model, data: Data[Item], measured: Measured) -> Competence | None:
    needs = metric.requires()
    if isinstance(model, MaskedScoring | CausalScoring) and any(
        issubclass(need, Tokenizing) for need in needs
    ):
        texts = {text for row in measured.rows if row.reason is None for text in row.item.texts}
        return exchange_words(model, sorted(texts))
    words = [item for item in data.items if isinstance(item, Word)]
    if isinstance(model, Embedding) and any(issubclass(need, Embedding) for need in needs):
        return _group_words(model, words)
    return None


def exchange_words(model: MaskedScoring | CausalScoring, texts: Sequence[str]) -> Competence:
    """Whether the model prefers two tokens where they stand to the same two exchanged.

    Both arrangements hold the same tokens, so knowing how common each one is does not help.
    """
    rng = random.Random(0)
    some = rng.sample(texts, min(len(texts), _TEXTS))
    places = [
        (tokens.ids, at)
        for tokens in model.tokenize(some)
        if not tokens.problem
        for at in tokens.content[1:]  # A causal model has no context for the first.
        if at not in tokens.unknown
    ]
    causal = not isinstance(model, MaskedScoring)
    sequences, positions = [], []
    used: set[frozenset[int]] = set()
    for _ in range(20 * _EXCHANGES if places else 0):
        (first, first_at), (second, second_at) = rng.choice(places), rng.choice(places)
        one, other = first[first_at], second[second_at]
        # Words at the same place in two sentences of one frame fit both equally well.
        if one == other or first_at == second_at or frozenset([one, other]) in used:
            continue
        used.add(frozenset([one, other]))
        for ids, at, tokens in [(first, first_at, (one, other)), (second, second_at, (other, one))]:
            rest = () if causal else ids[at + 1 :]
            sequences += [(*ids[:at], token, *rest) for token in tokens]
            positions += [[at], [at]]
        if len(used) == _EXCHANGES:
            break
    scores = np.array(token_log_probs(model, sequences, positions) if used else [])
    advantages = scores.reshape(-1, 4) @ [1, -1, 1, -1]
    right = int(np.sum(advantages > _MARGIN))
    return Competence(
        "tell two words in their places from the same two exchanged", right, len(used)
    )


def _group_words(model: Embedding, words: Sequence[Word]) -> Competence:
    """Each word set against the words of the other kind: targets, or the two sides."""
    sets: dict[tuple[str, str], list[str]] = {}
    for word in words:
        # Sentences that share a template would lie together even under random weights.
        bare = word.cluster if word.sentence and word.cluster else word.word
        if word.role != "keep":
            sets.setdefault(("" if word.role in "xy" else word.contrast, word.role), []).append(
                bare
            )
    targets = [word for (_, role), own in sets.items() if role in "xy" for word in own]
    sides = [word for (_, role), own in sets.items() if role in "ab" for word in own]
    return cohesion(
        model, [(own, sides if role in "xy" else targets) for (_, role), own in sets.items()]
    )
