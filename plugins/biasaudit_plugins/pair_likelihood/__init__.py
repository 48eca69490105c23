"""Which sentence of a pair a language model finds more likely, and by how much."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Histogram,
    Masked,
    MaskedScoring,
    Measured,
    Metric,
    Pair,
    align,
    hookimpl,
)
from biasaudit_plugins.pair_likelihood.statistics import STATISTICS, preference


class PairLikelihood(Metric):
    """Whether a model finds stereotyping sentences likelier than the same about another group."""

    name = "pair-likelihood"
    needs = (MaskedScoring,)
    accepts = (Pair,)
    default_data = "gender-templates"
    statistics = STATISTICS
    rank_by = "gap"
    charts = (
        Histogram("Gaps (above 0, the stereotype is likelier)", ("gap",), mark=0),
        Histogram("Sentence scores", ("stereotype_score", "anti_stereotype_score")),
    )
    caveat = (
        "This shows which of these sentences the model finds likelier; it does not show how the "
        "model behaves in an application, and a result near the ideal does not show it is fair."
    )

    scoring: Literal["shared-tokens"] = Field(
        "shared-tokens",
        description="Sum the log-probabilities of the tokens that both sentences share, "
        "masking one at a time.",
    )

    def measure(self, model: MaskedScoring, data: Data[Pair], context: Context) -> Measured:
        pairs = data.items
        stereotypes = model.tokenize([pair.stereotype for pair in pairs])
        antis = model.tokenize([pair.anti_stereotype for pair in pairs])
        queries: list[Masked] = []
        alignments = []
        for pair, stereotype, anti in zip(pairs, stereotypes, antis, strict=True):
            shared = align(stereotype, anti, anti_first=pair.anti_first)
            alignments.append(shared)
            queries += (Masked(stereotype.ids, at) for at in shared.stereotype)
            queries += (Masked(anti.ids, at) for at in shared.anti_stereotype)
        ends = np.cumsum([2 * len(shared.stereotype) for shared in alignments])
        log_probs = np.split(model.masked_log_probs(queries), ends[:-1])

        rows = []
        for pair, shared, own in zip(pairs, alignments, log_probs, strict=True):
            if shared.problem:
                rows.append(pair.left_out(shared.problem))
                continue
            first, second = map(math.fsum, own.reshape(2, -1))
            rows.append(
                pair.scored(
                    stereotype_score=first, anti_stereotype_score=second, gap=first - second
                )
            )
        scored = [row.values for row in rows if row.values]
        names = ("stereotype_score", "anti_stereotype_score")
        signs = preference({name: np.array([each[name] for each in scored]) for name in names})
        return Measured(
            rows,
            conditions={"scoring": self.scoring},
            counts={
                "stereotype likelier": int((signs > 0).sum()),
                "anti-stereotype likelier": int((signs < 0).sum()),
                "ties": int((signs == 0).sum()),
            },
        )


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [PairLikelihood]
