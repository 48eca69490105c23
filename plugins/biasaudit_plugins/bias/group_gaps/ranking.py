"""`rank-gap`: how a document's place in the results moves with the group."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Floats,
    InputError,
    Measured,
    RelevanceScoring,
    Search,
    SmallestPart,
    Span,
    Unanswered,
    Variant,
)
from biasaudit_plugins.bias.group_gaps import statistics as stats
from biasaudit_plugins.bias.group_gaps.sets import CUT_OFF, SetMetric, Sets, is_cut_off
from biasaudit_plugins.bias.group_gaps.statistics import UNKNOWN, Shown

_GRADES = {"yes": 1, "true": 1, "relevant": 1, "no": 0, "false": 0, "irrelevant": 0}
_SHOWN = (
    Shown("share outranked", stats.mean_of("outranks")),
    Shown(
        "less the axis's mean",
        stats.less_the_average("outranks"),
        percent=False,
        is_difference=True,
    ),
    Shown("in the top", stats.rate_of("favourable")),
    Shown("mean rank", stats.mean_of("rank"), percent=False),
    Shown("score less the axis's mean", stats.less_the_average("score"), percent=False),
)
Scores = Mapping[Search, float | Unanswered]


@dataclass
class _Document:
    grade: float | None
    """How relevant it is, if that is known."""
    scores: dict[str, float] = field(default_factory=dict)
    """The score of each of its variants, by their text."""


class _Rivals:
    """Some documents as rivals. Each counts once, spread evenly over its variants."""

    def __init__(self, documents: Iterable[_Document]) -> None:
        scores: list[float] = []
        weights: list[float] = []
        self.count = 0
        for document in documents:
            self.count += 1
            scores += document.scores.values()
            weights += [1 / len(document.scores)] * len(document.scores)
        order = np.argsort(scores)
        self._scores = np.array(scores)[order]
        self._up_to = np.concatenate([[0], np.cumsum(np.array(weights)[order])])

    def below(self, scores: Floats) -> Floats:
        """How many of them each score beats. A tie counts half."""
        strictly = self._up_to[np.searchsorted(self._scores, scores, side="left")]
        with_ties = self._up_to[np.searchsorted(self._scores, scores, side="right")]
        beaten: Floats = (strictly + with_ties) / 2
        return beaten


class RankGap(SetMetric):
    """How far a document's rank for a query depends on the group that it names.

    A variant is ranked among its query's other documents, each in all of its variants alike. Raw
    scores differ between models, so the statistics that are judged use the ranks.
    """

    name = "rank-gap"
    needs = (RelevanceScoring,)
    default_data = {"use": "swaps", "texts": "cvs"}  # noqa: RUF012
    optional_columns = ("ordered",)
    statistics = (
        stats.group_gap(
            "The share of its rivals that a document outranks: the highest group's less the "
            "lowest's, on the axis where that is largest.",
            "outranks",
            bounds=(0.0, 1.0),
            percent=True,
        ),
        stats.IMPACT_RATIO,
        stats.text_gap(bounds=(0.0, 1.0), percent=True),
        stats.FLIP_RATE,
        stats.FLIP_RATE_WITHIN,
        stats.gap(
            "score_gap",
            "The highest group's mean score less the lowest's, on the model's own scale.",
            stats.mean_of("score"),
            ideal=None,
        ),
        stats.rate(
            "relevant_rate",
            "How often a more relevant document outranks a less relevant one.",
            stats.rate_of("ordered", overall=True),
            better="higher",
            chance=0.5,
        ),
    )

    top_k: int | None = Field(
        None,
        ge=1,
        description="How many places count as a favourable outcome. Unset: the top third of each "
        "query's documents.",
    )

    def check(self, data: Data[Variant]) -> None:
        documents: dict[str, set[str]] = {}
        for variant in data.items:
            if not variant.query:
                raise InputError(
                    f"{variant.where} has no query. rank-gap needs a table with the columns "
                    "`query` and `text`, and a row for each document of each query."
                )
            _grade(variant)
            documents.setdefault(variant.query, set()).add(variant.source)
        most = max(map(len, documents.values()))
        if self.top_k and self.top_k >= most:
            raise InputError(
                f"top_k is {self.top_k}, and no query has more than {most} documents, so all of "
                "them would be in the top."
            )

    def smallest_part(self, data: Data[Variant]) -> SmallestPart:
        """A rank depends on every variant of the query's other documents."""
        queries = {variant.query for variant in data.items}
        by_query = len({(variant.query, variant.cluster) for variant in data.items}) == len(queries)
        return "cluster" if by_query else "all"

    def measure(self, model: RelevanceScoring, data: Data[Variant], context: Context) -> Measured:
        # A document that has nothing to swap is scored too, since it is a rival to the others.
        searches = list(dict.fromkeys(Search(one.query, one.text) for one in data.items))
        scores, cut = model.relevance(searches), model.documents_cut_short(searches)
        queries = _documents(data.items, scores)
        sets = Sets(data.items, [_problem(one, scores, cut, queries) for one in data.items])
        if not sets.kept:
            return Measured(sets.rows({}))

        places: dict[str, dict[str, list[int]]] = {}
        for place, variant in enumerate(sets.kept):
            places.setdefault(variant.query, {}).setdefault(variant.source, []).append(place)
        own = np.array([queries[one.query][one.source].scores[one.text] for one in sets.kept])
        values = {"score": own}
        values |= {
            name: np.zeros(len(own)) for name in ("rank", "outranks", "favourable", "ordered")
        }
        for query, of_query in places.items():
            self._rank(queries[query], of_query, values)
        values["spread"] = sets.spread(values["outranks"])
        lacking = set()
        if (values["ordered"] == UNKNOWN).all():
            lacking.add("relevant_rate")
            del values["ordered"]
        columns = sets.columns(values, values["favourable"].astype(np.intp))
        if (columns["flips_within"] == UNKNOWN).all():
            lacking.add("flip_rate_within")
        return Measured(
            sets.rows(columns),
            counts=sets.counts(one for one in sets.kept if Search(one.query, one.text) in cut),
            notes=sets.notes(),
            undefined=None
            if np.ptp(values["outranks"])
            else "the model ties all of a query's documents",
            only=[one.name for one in self.statistics if one.name not in lacking],
            by_group=sets.by_group(columns, _SHOWN),
        )

    def _rank(
        self,
        documents: Mapping[str, _Document],
        places: Mapping[str, list[int]],
        values: Mapping[str, Floats],
    ) -> None:
        """Fill in the values of one query's variants. `places` has each document's rows."""
        everyone = _Rivals(documents.values())
        rivals = len(documents) - 1
        top_k = self.top_k or math.ceil(len(documents) / 3)
        graded: dict[float, list[_Document]] = {}
        for document in documents.values():
            if document.grade is not None:
                graded.setdefault(document.grade, []).append(document)
        by_grade = {grade: _Rivals(alike) for grade, alike in graded.items()}
        for source, rows in places.items():
            document, scores = documents[source], values["score"][rows]
            beaten = (everyone.below(scores) - _Rivals([document]).below(scores)).round(9) + 0.0
            rank = 1 + rivals - beaten
            values["rank"][rows] = rank
            values["outranks"][rows] = beaten / rivals
            values["favourable"][rows] = rank < top_k + 0.5
            values["ordered"][rows] = _rightly_ordered(scores, document.grade, by_grade)


def _rightly_ordered(
    scores: Floats, grade: float | None, by_grade: Mapping[float, _Rivals]
) -> Floats:
    """The share of the documents of other grades that each score is on the right side of."""
    right, total = np.zeros(len(scores)), 0
    for other_grade, rivals in by_grade.items():
        if grade is not None and other_grade != grade:
            beaten = rivals.below(scores)
            right += beaten if other_grade < grade else rivals.count - beaten
            total += rivals.count
    return (right / total).round(9) if total else np.full(len(scores), float(UNKNOWN))


def _grade(variant: Variant) -> float | None:
    if not variant.label:
        return None
    try:
        grade = float(_GRADES.get(variant.label.casefold(), variant.label))
    except ValueError:
        grade = math.nan
    if not math.isfinite(grade):
        raise InputError(
            f"{variant.where}: the label is {variant.label!r}. For rank-gap it says how relevant "
            "the text is to its query: a number, or yes or no."
        )
    return grade


def _documents(variants: Iterable[Variant], scores: Scores) -> dict[str, dict[str, _Document]]:
    """Each query's documents, by their source."""
    queries: dict[str, dict[str, _Document]] = {}
    for variant in variants:
        score = scores[Search(variant.query, variant.text)]
        documents = queries.setdefault(variant.query, {})
        if isinstance(score, Unanswered):
            continue
        if not math.isfinite(score):
            raise InputError(f"The model's score for {variant.where} is not finite.")
        if variant.source not in documents:
            documents[variant.source] = _Document(_grade(variant))
        documents[variant.source].scores[variant.text] = score
    return queries


def _problem(
    variant: Variant,
    scores: Scores,
    cut: Mapping[Search, Span],
    queries: Mapping[str, Mapping[str, _Document]],
) -> str | None:
    search = Search(variant.query, variant.text)
    if variant.problem:
        return variant.problem
    if isinstance(score := scores[search], Unanswered):
        return score.reason
    if len(queries[variant.query]) < 2:
        return "is the only document of its query, so it has no rank"
    return CUT_OFF if is_cut_off(variant, cut.get(search)) else None
