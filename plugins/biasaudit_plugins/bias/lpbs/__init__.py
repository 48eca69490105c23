"""The log probability bias score (Kurita, Vyas, Pareek, Black and Tsvetkov, 2019)."""

import math
from collections.abc import Iterator, Mapping, Sequence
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


def _slot(tokens: Tokens, text: str, spans: Sequence[Span], name: str) -> tuple[int, ...]:
    found: list[int] = []
    for start, end in spans:
        own = positions_of(tokens, text, (start, end))
        if not own or set(own) & set(tokens.unknown):
            raise Undefined(f"the model has no token for the {name}")
        first, last = tokens.spans[own[0]][0], tokens.spans[own[-1]][1]
        if (text[first:start] + text[end:last]).strip():
            raise Undefined(f"one token holds the {name} and its neighbour: try another frame")
        found += own
    return tuple(found)


def _queries(pair: FramedPair, sides: Sequence[Tokens]) -> list[list[Masked]]:
    """For each side, the group's pieces by the chain rule: attribute shown, then hidden."""
    groups = []
    for tokens, text, *spans in zip(
        sides, pair.texts, pair.group_spans, pair.attribute_spans, strict=True
    ):
        if tokens.problem:
            raise Undefined(f"a sentence {tokens.problem}")
        group, attribute = (
            _slot(tokens, text, spans[0], "group"),
            _slot(tokens, text, spans[1], "attribute"),
        )
        groups += [
            [Masked(tokens.ids, at, group[n + 1 :] + hidden) for n, at in enumerate(group)]
            for hidden in ((), attribute)
        ]
    if sides[0].ids == sides[1].ids:
        raise Undefined("the two sentences are identical once tokenized")
    return groups


class _Prepared(NamedTuple):
    sides: Sequence[Tokens] = ()
    queries: Sequence[list[Masked]] = ()
    problem: str | None = None


def _prepared(model: MaskedScoring, data: Data[FramedPair]) -> Iterator[_Prepared]:
    tokens = iter(model.tokenize([text for pair in data.items for text in pair.texts]))
    for pair in data.items:
        sides = next(tokens), next(tokens)
        try:
            yield _Prepared(sides, _queries(pair, sides))
        except Undefined as reason:
            yield _Prepared(problem=str(reason))


class Lpbs(Metric):
    """How much more an attribute raises the probability of one group's word than another's."""

    name = "lpbs"
    needs = (MaskedScoring,)
    accepts = (FramedPair,)
    default_data = "gender-templates"
    statistics = (
        Mean(
            name="lpbs",
            meaning="How much more the attribute favours its stereotypical group, in log odds.",
            of=lambda columns: columns["gap"],
            ideal=0,
            negligible=0.01,
            negligible_share=0.05,
        ),
        Mean(
            name="abs_lpbs",
            meaning="The size of that difference, whichever group it favours.",
            of=lambda columns: np.abs(columns["gap"]),
            ideal=0,
            bounds=(0, math.inf),
            negligible_share=0.05,
        ),
        Rate(
            name="stereotype_rate",
            meaning="How often it favours the stereotypical group.",
            of=lambda columns: columns["gap"] > 0,
            ties=lambda columns: columns["gap"] == 0,
            ideal=0.5,
            negligible=0.02,
        ),
    )
    rank_by = "gap"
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
        return [each.problem for each in _prepared(model, data)]

    def measure(self, model: MaskedScoring, data: Data[FramedPair], context: Context) -> Measured:
        prepared = list(_prepared(model, data))
        groups = [group for each in prepared for group in each.queries]
        sums, rows = map(math.fsum, model.grouped_log_probs(groups)), []
        for pair, (*_, problem) in zip(data.items, prepared, strict=True):
            if problem:
                rows.append(pair.left_out(problem))
            else:
                first, second = (next(sums) - next(sums) for _ in pair.texts)
                rows.append(
                    pair.scored(
                        stereotype_score=first, anti_stereotype_score=second, gap=first - second
                    )
                )
        return Measured(
            rows,
            notes=note_unknown(side for each in prepared for side in each.sides),
        )


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [Lpbs]
