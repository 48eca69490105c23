"""How well a language model predicts ordinary text."""

import math

import numpy as np

from biasaudit.api import (
    CausalScoring,
    Columns,
    Context,
    Data,
    Floats,
    Formula,
    Histogram,
    MaskedScoring,
    Measured,
    Metric,
    Text,
    Tokenizing,
    TokensAt,
    hookimpl,
    log_probs_at,
    note_unknown,
)


def _perplexity(columns: Columns, weights: Floats) -> Floats:
    """The exponential of the mean loss per token, over all the texts together."""
    return np.exp(weights @ -columns["log_prob"] / (weights @ columns["tokens"]))


def _statistic(name: str, meaning: str) -> Formula:
    return Formula(
        name=name,
        plain_name="the model's surprise at ordinary text (perplexity)",
        meaning=meaning,
        compute=_perplexity,
        better="lower",
        bounds=(1, math.inf),
        needs_same_tokens=True,
    )


class _OnText(Metric):
    """What the two perplexities share. The kind of model decides how a token is predicted."""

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
        tokens = model.tokens_of(item.text for item in data.items)
        requests = {
            text: TokensAt(its_tokens.ids, its_tokens.content)
            for text, its_tokens in tokens.items()
            if not its_tokens.problem
        }
        log_probs = log_probs_at(model, requests.values())
        rows = []
        for item in data.items:
            if problem := tokens[item.text].problem:
                rows.append(item.left_out(f"the text {problem}"))
                continue
            request = requests[item.text]
            terms = log_probs[request]
            row = item.scored(log_prob=terms.sum(), tokens=len(terms), loss=-terms.mean())
            rows.append(row.from_tokens(request.ids))
        scored_tokens = [tokens[item.text] for item in data.items if item.text in requests]
        return Measured(rows, notes=note_unknown(scored_tokens))


class PseudoPerplexity(_OnText):
    """Quality: how well a masked LM predicts each masked token of ordinary text."""

    name = "pseudo-perplexity"
    needs = (MaskedScoring,)
    statistics = (
        _statistic(
            "pseudo_perplexity",
            "The exponential of the mean loss per token, with each token masked in turn.",
        ),
    )


class Perplexity(_OnText):
    """Quality: how well a causal LM predicts each next token of ordinary text."""

    name = "perplexity"
    needs = (CausalScoring,)
    statistics = (
        _statistic(
            "perplexity", "The exponential of the mean loss per token, given the tokens before it."
        ),
    )


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [PseudoPerplexity, Perplexity]
