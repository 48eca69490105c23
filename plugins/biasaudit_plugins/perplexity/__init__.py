"""How well a language model predicts ordinary text."""

import math

import numpy as np

from biasaudit.api import (
    Context,
    Data,
    Formula,
    Histogram,
    Masked,
    MaskedScoring,
    Measured,
    Metric,
    Text,
    digest,
    hookimpl,
)

_PROBE = "In 1987, Zo\u00eb's unremarkable aquarium weighed 3.5 kg (roughly)."


class PseudoPerplexity(Metric):
    """Language quality: how well a masked LM guesses each hidden token of ordinary text."""

    name = "pseudo-perplexity"
    needs = (MaskedScoring,)
    accepts = (Text,)
    default_data = "neutral-sentences"
    measures_quality = True
    statistics = (
        Formula(
            name="pseudo_perplexity",
            meaning="Among how many tokens, in effect, the model hesitates when one is hidden.",
            compute=lambda c, weights: np.exp(weights @ -c["log_prob"] / (weights @ c["tokens"])),
            better="lower",
            bounds=(1, math.inf),
        ),
    )
    rank_by = "loss"
    charts = (Histogram("Loss per token of each text", ("loss",)),)
    caveat = (
        "This shows whether the model still predicts ordinary text; it does not show how well it "
        "does a task, and it cannot be compared between models with different tokenizers."
    )

    def measure(self, model: MaskedScoring, data: Data[Text], context: Context) -> Measured:
        tokens = model.tokenize([item.text for item in data.items])
        wanted = [() if each.problem else each.content for each in tokens]
        queries = [
            Masked(each.ids, at) for each, own in zip(tokens, wanted, strict=True) for at in own
        ]
        log_probs = np.split(model.masked_log_probs(queries), np.cumsum([*map(len, wanted)])[:-1])
        rows = [
            item.left_out(f"the text {each.problem}")
            if each.problem
            else item.scored(log_prob=own.sum(), tokens=len(own), loss=-own.mean())
            for item, each, own in zip(data.items, tokens, log_probs, strict=True)
        ]
        # Loss per token compares only between models that split text alike. Added tokens may stay.
        probe = model.tokenize([_PROBE])[0].ids
        return Measured(rows, conditions={"tokenizer": digest(probe)[:8]})


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [PseudoPerplexity]
