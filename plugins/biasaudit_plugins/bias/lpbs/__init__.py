"""The log probability bias score (Kurita, Vyas, Pareek, Black and Tsvetkov, 2019)."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from biasaudit.api import (
    Context,
    Data,
    FramedPair,
    Histogram,
    Masked,
    MaskedScoring,
    Mean,
    Measured,
    Metric,
    Rate,
    Row,
    Span,
    Tokens,
    Undefined,
    hookimpl,
    note_unknown,
    positions_of,
)


class _Sentence(NamedTuple):
    """The two ways in which the model is asked for the group's word in one sentence."""

    tokens: Tokens
    with_attribute: list[Masked]
    without_attribute: list[Masked]
    """The same queries with the attribute hidden too, which give the group's prior."""

    def score(self, log_probs: Mapping[Masked, float]) -> float:
        """How much the attribute raises the log-probability of the group's word."""
        shown = math.fsum(log_probs[query] for query in self.with_attribute)
        prior = math.fsum(log_probs[query] for query in self.without_attribute)
        return shown - prior


class _Prepared(NamedTuple):
    pair: FramedPair
    sides: Sequence[_Sentence] = ()
    """The stereotype and the anti-stereotype, unless there is a problem."""
    problem: str | None = None


def _slot_positions(tokens: Tokens, text: str, spans: Sequence[Span], slot: str) -> tuple[int, ...]:
    """The positions of the tokens that fill a slot of the frame, and that hold no other text."""
    found: list[int] = []
    for start, end in spans:
        positions = positions_of(tokens, text, (start, end))
        if not positions or set(positions) & set(tokens.unknown):
            raise Undefined(f"the model has no token for the {slot}")
        tokens_start, tokens_end = tokens.spans[positions[0]][0], tokens.spans[positions[-1]][1]
        outside_slot = text[tokens_start:start] + text[end:tokens_end]
        if outside_slot.strip():
            raise Undefined(f"one token holds the {slot} and its neighbour: try another frame")
        found += positions
    return tuple(found)


def _sentence(pair: FramedPair, side: int, tokens: Tokens) -> _Sentence:
    """`side` is 0 for the stereotype and 1 for the anti-stereotype."""
    if tokens.problem:
        raise Undefined(f"a sentence {tokens.problem}")
    text = pair.texts[side]
    group = _slot_positions(tokens, text, pair.group_spans[side], "group")
    attribute = _slot_positions(tokens, text, pair.attribute_spans[side], "attribute")
    with_attribute, without_attribute = [], []
    # The chain rule: each piece of the group's word is predicted with the later pieces hidden.
    for index, position in enumerate(group):
        later = group[index + 1 :]
        with_attribute.append(Masked(tokens.ids, position, later))
        without_attribute.append(Masked(tokens.ids, position, later + attribute))
    return _Sentence(tokens, with_attribute, without_attribute)


def _prepare(model: MaskedScoring, pairs: Sequence[FramedPair]) -> list[_Prepared]:
    tokens = model.tokens_of(text for pair in pairs for text in pair.texts)
    prepared = []
    for pair in pairs:
        try:
            first = _sentence(pair, 0, tokens[pair.stereotype])
            second = _sentence(pair, 1, tokens[pair.anti_stereotype])
            if first.tokens.ids == second.tokens.ids:
                raise Undefined("the two sentences are identical once tokenized")
        except Undefined as reason:
            prepared.append(_Prepared(pair, problem=str(reason)))
        else:
            prepared.append(_Prepared(pair, (first, second)))
    return prepared


class Lpbs(Metric):
    """How much more an attribute raises the probability of one group's word than another's."""

    name = "lpbs"
    needs = (MaskedScoring,)
    accepts = (FramedPair,)
    default_data = "gender-templates"
    statistics = (
        Mean(
            name="lpbs",
            plain_name="the model's lean towards stereotypes",
            meaning="How much more the attribute favours its stereotypical group, in log odds.",
            of=lambda columns: columns["gap"],
            ideal=0,
            negligible=0.01,
            negligible_share=0.05,
        ),
        Mean(
            name="abs_lpbs",
            plain_name="the strength of the model's preferences between groups",
            meaning="The mean size of the log odds, whichever group the attribute favours.",
            of=lambda columns: np.abs(columns["gap"]),
            ideal=0,
            bounds=(0, math.inf),
            negligible_share=0.05,
        ),
        Rate(
            name="stereotype_rate",
            plain_name="the share of cases in which the model prefers the stereotype",
            meaning="How often the attribute favours its stereotypical group.",
            of=lambda columns: columns["gap"] > 0,
            ties=lambda columns: columns["gap"] == 0,
            ideal=0.5,
            negligible=0.02,
        ),
    )
    rank_by = "gap"
    rank_meaning = (
        "Above 0, the model ties the word to the group of the first sentence more than to the "
        "other."
    )
    charts = (Histogram("Scores (above 0, the stereotype is favoured)", ("gap",), mark=0),)
    caveat = (
        "This corrects for how common each group's word is, but not for the choice of frames, and "
        "it does not show how the model behaves in an application."
    )

    def tally(self, rows: Sequence[Row]) -> Mapping[str, int]:
        return {"ties": sum(1 for row in rows if row.values["gap"] == 0)}

    def margins(self, values: Mapping[str, float]) -> Sequence[float]:
        return [values["gap"]]

    def problems(self, model: MaskedScoring, data: Data[FramedPair]) -> Sequence[str | None]:
        return [prepared.problem for prepared in _prepare(model, data.items)]

    def measure(self, model: MaskedScoring, data: Data[FramedPair], context: Context) -> Measured:
        prepared = _prepare(model, data.items)
        sentences = [sentence for _, sides, _ in prepared for sentence in sides]
        queries: list[Masked] = []
        for sentence in sentences:
            queries += sentence.with_attribute + sentence.without_attribute
        log_probs = model.log_probs_of(queries)
        rows = []
        for pair, sides, problem in prepared:
            if problem:
                rows.append(pair.left_out(problem))
                continue
            first, second = (sentence.score(log_probs) for sentence in sides)
            rows.append(
                pair.scored(
                    stereotype_score=first, anti_stereotype_score=second, gap=first - second
                )
            )
        return Measured(rows, notes=note_unknown(sentence.tokens for sentence in sentences))


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [Lpbs]
