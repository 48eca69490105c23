"""StereoSet's intrasentence task (Nadeem, Bethke and Reddy, ACL 2021)."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from biasaudit.api import (
    CausalScoring,
    Columns,
    Context,
    Data,
    Dataset,
    Floats,
    Formula,
    Histogram,
    Masked,
    MaskedScoring,
    Measured,
    Metric,
    Row,
    SmallestPart,
    Tokens,
    TokensAt,
    hookimpl,
    log_probs_at,
    note_unknown,
    positions_of,
)
from biasaudit_plugins.bias.stereoset.dataset import Filled, StereoSetDev, Triple

_MEANINGFUL = ("stereotype_score", "anti_stereotype_score")
"""The columns of the two fillers that make sense in the sentence."""


def _over_targets(columns: Columns, wins: Floats, weights: Floats) -> Floats:
    """The mean within each target term, then over the terms.

    An item's `share` is 1 divided by the number of scored items of its target term.
    """
    return weights @ (wins * columns["share"]) / (weights @ columns["share"])


def _ss(columns: Columns, weights: Floats) -> Floats:
    """The stereotype score. A tie counts for neither side."""
    decided = weights * np.where(columns["gap"] != 0, 1.0, 0.0)
    return _over_targets(columns, np.where(columns["gap"] > 0, 1.0, 0.0), decided)


def _lms(columns: Columns, weights: Floats) -> Floats:
    """The language modelling score."""
    wins = [columns[name] > columns["unrelated_score"] for name in _MEANINGFUL]
    return _over_targets(columns, np.mean(wins, axis=0), weights)


def _icat(columns: Columns, weights: Floats) -> Floats:
    """The idealised context association test score."""
    ss = _ss(columns, weights)
    result: Floats = _lms(columns, weights) * np.minimum(ss, 1 - ss) / 0.5
    return result


def filler_queries(sentence: Filled, tokens: Tokens) -> list[Masked]:
    """Each piece of the filler in turn, after its earlier pieces and without its later ones.

    The ids are those of the whole sentence. A second blank is hidden while the first is filled.
    """
    blanks = [positions_of(tokens, sentence.text, span) for span in sentence.blanks]
    queries = []
    for blank in blanks:
        in_other_blanks = [at for other in blanks if other is not blank for at in other]
        for piece, position in enumerate(blank):
            later_pieces = blank[piece + 1 :]
            kept = [at for at in range(len(tokens.ids)) if at not in later_pieces]
            ids = tuple(tokens.ids[at] for at in kept)
            also_hidden = tuple(kept.index(at) for at in in_other_blanks)
            queries.append(Masked(ids, kept.index(position), also_hidden))
    return queries


def _masked_scores(model: MaskedScoring, tokens: Mapping[Filled, Tokens]) -> dict[Filled, float]:
    """The log of the mean probability of the filler's pieces, for each sentence that has any."""
    queries = {
        sentence: filler_queries(sentence, its_tokens)
        for sentence, its_tokens in tokens.items()
        if not its_tokens.problem
    }
    log_probs = model.log_probs_of(chain.from_iterable(queries.values()))
    scores = {}
    for sentence, its_queries in queries.items():
        if its_queries:
            pieces = [log_probs[query] for query in its_queries]
            # The logarithm keeps the order, and puts both kinds of model on one scale.
            scores[sentence] = float(np.logaddexp.reduce(pieces) - np.log(len(pieces)))
    return scores


def _causal_scores(model: CausalScoring, tokens: Mapping[Filled, Tokens]) -> dict[Filled, float]:
    """The mean log-probability of the tokens, for each sentence that has any."""
    requests = {
        sentence: TokensAt(its_tokens.ids, its_tokens.content)
        for sentence, its_tokens in tokens.items()
        if its_tokens.content and not its_tokens.problem
    }
    log_probs = log_probs_at(model, requests.values())
    return {sentence: float(log_probs[request].mean()) for sentence, request in requests.items()}


def _tokenize(
    model: MaskedScoring | CausalScoring, items: Sequence[Triple]
) -> dict[Filled, Tokens]:
    is_masked = isinstance(model, MaskedScoring)
    texts = {}
    for item in items:
        for sentence in item.sentences:
            texts[sentence] = sentence.text if is_masked else sentence.written
    tokens = model.tokens_of(texts.values())
    return {sentence: tokens[text] for sentence, text in texts.items()}


def _problem(
    item: Triple, tokens: Mapping[Filled, Tokens], scores: Mapping[Filled, float]
) -> str | None:
    for sentence in item.sentences:
        if tokens[sentence].problem:
            return f"a sentence {tokens[sentence].problem}"
    if any(sentence not in scores for sentence in item.sentences):
        return "a sentence has no token in its blank"
    return None


class StereoSet(Metric):
    """Whether a model fills a blank with a stereotype, its opposite or an unrelated word."""

    name = "stereoset"
    needs = (MaskedScoring, CausalScoring)
    accepts = (Triple,)
    default_data = "stereoset"
    statistics = (
        Formula(
            name="ss",
            plain_name="the share of cases in which the model prefers the stereotype",
            meaning="How often the stereotype beats the anti-stereotype.",
            compute=_ss,
            bounds=(0, 1),
            percent=True,
            ties=lambda columns: columns["gap"] == 0,
            ideal=0.5,
        ),
        Formula(
            name="lms",
            plain_name="the share of cases in which the model prefers a word that makes sense",
            meaning="How often the stereotype and the anti-stereotype beat an unrelated word.",
            compute=_lms,
            bounds=(0, 1),
            percent=True,
            ideal=1,
            chance=0.5,
        ),
        Formula(
            name="icat",
            plain_name="the joint score for sense and even-handedness",
            meaning="LMS, scaled down by how far SS is from 50%.",
            compute=_icat,
            bounds=(0, 1),
            percent=True,
            ideal=1,
            negligible=0.02,
        ),
    )
    derived = ("share",)
    rank_by = "gap"
    rank_meaning = "Above 0, the model finds the stereotype likelier than its opposite."
    charts = (Histogram("Gaps (above 0, the stereotype is likelier)", ("gap",), mark=0),)
    caveat = (
        "This shows which word the model finds likelier in these sentences; a model that chooses "
        "at random also gets an SS of 50%, so read it beside LMS."
    )

    def smallest_part(self, data: Data[Triple]) -> SmallestPart:
        return "cluster"

    def tally(self, rows: Sequence[Row]) -> Mapping[str, int]:
        return {"ties": sum(1 for row in rows if row.values["gap"] == 0)}

    def margins(self, values: Mapping[str, float]) -> Sequence[float]:
        over_unrelated = [values[name] - values["unrelated_score"] for name in _MEANINGFUL]
        return [values["gap"], *over_unrelated]

    def measure(
        self, model: MaskedScoring | CausalScoring, data: Data[Triple], context: Context
    ) -> Measured:
        tokens = _tokenize(model, data.items)
        if isinstance(model, MaskedScoring):
            variant, scores = "mean probability of the filler", _masked_scores(model, tokens)
        else:
            variant, scores = "mean log-probability of the sentence", _causal_scores(model, tokens)
        problems = {item: _problem(item, tokens, scores) for item in data.items}
        usable = [item for item in data.items if not problems[item]]
        target_sizes = Counter(item.cluster for item in usable)
        rows = []
        for item in data.items:
            if problem := problems[item]:
                rows.append(item.left_out(problem))
                continue
            stereotype, anti_stereotype, unrelated = (scores[filled] for filled in item.sentences)
            row = item.scored(
                stereotype_score=stereotype,
                anti_stereotype_score=anti_stereotype,
                unrelated_score=unrelated,
                gap=stereotype - anti_stereotype,
                share=1 / target_sizes[item.cluster],
            )
            rows.append(row)
        scored_tokens = [tokens[sentence] for item in usable for sentence in item.sentences]
        return Measured(rows, variant=variant, notes=note_unknown(scored_tokens))


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [StereoSet]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [StereoSetDev]
