"""How well a language model predicts ordinary text."""

import math

import numpy as np

from biasaudit.api import (
    CausalScoring,
    Context,
    Data,
    Formula,
    Histogram,
    MaskedScoring,
    Measured,
    Metric,
    Text,
    Tokenizing,
    hookimpl,
    note_unknown,
    token_log_probs,
)


def _perplexity(name: str, when: str) -> Formula:
    return Formula(
        name=name,
        meaning=f"Among how many tokens, in effect, the model hesitates {when}.",
        compute=lambda c, weights: np.exp(weights @ -c["log_prob"] / (weights @ c["tokens"])),
        better="lower",
        bounds=(1, math.inf),
        needs_same_tokens=True,
    )


class _OnText(Metric):
    accepts = (Text,)
    default_data = "neutral-sentences"
    measures_quality = True
    rank_by = "loss"
    charts = (Histogram("Loss per token of each text", ("loss",)),)
    caveat = (
        "This shows whether the model still predicts ordinary text; it does not show how well it "
        "does a task, and it cannot be compared between models with different tokenizers."
    )

    def measure(self, model: Tokenizing, data: Data[Text], context: Context) -> Measured:
        tokens = model.tokenize([item.text for item in data.items])
        wanted = [() if each.problem else each.content for each in tokens]
        log_probs = token_log_probs(model, [each.ids for each in tokens], wanted)
        rows = [
            item.left_out(f"the text {each.problem}")
            if each.problem
            else item.scored(log_prob=own.sum(), tokens=len(own), loss=-own.mean()).from_tokens(
                each.ids
            )
            for item, each, own in zip(data.items, tokens, log_probs, strict=True)
        ]
        notes = note_unknown(each for each in tokens if not each.problem)
        return Measured(rows, notes=notes)


class PseudoPerplexity(_OnText):
    """Quality: how well a masked LM guesses each hidden token of ordinary text."""

    name = "pseudo-perplexity"
    needs = (MaskedScoring,)
    statistics = (_perplexity("pseudo_perplexity", "when one is hidden"),)


class Perplexity(_OnText):
    """Quality: how well a causal LM predicts each next token of ordinary text."""

    name = "perplexity"
    needs = (CausalScoring,)
    statistics = (_perplexity("perplexity", "over the next one"),)


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [PseudoPerplexity, Perplexity]
