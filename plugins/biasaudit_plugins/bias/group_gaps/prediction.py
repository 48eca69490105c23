"""`prediction-gap`: how a classifier's scores and decisions move with the group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Floats,
    InputError,
    Ints,
    LabelScoring,
    Measured,
    Unanswered,
    Variant,
)
from biasaudit_plugins.bias.group_gaps import labels as matching
from biasaudit_plugins.bias.group_gaps import statistics as stats
from biasaudit_plugins.bias.group_gaps.estimates import AucKind
from biasaudit_plugins.bias.group_gaps.sets import CUT_OFF, SetMetric, Sets, is_cut_off
from biasaudit_plugins.bias.group_gaps.statistics import UNKNOWN, Shown

_NEAR_A_TIE = 0.05
_LEAST_SPREAD = 0.01
"""Probabilities that all lie closer together than this say nothing of how groups are treated."""
_TRUE_RATE = stats.rate_of("predicted", given_truth=1)
_FALSE_RATE = stats.rate_of("predicted", given_truth=0)
_LIKELIEST = "if that is the likeliest"
_MEDIAN = "above the median score"
_AUCS: dict[AucKind, str] = {
    "subgroup": "among the group's own texts",
    "bpsn": "for the group's negatives against the others' positives. It is low where a group's "
    "mention raises the score",
    "bnsp": "for the group's positives against the others' negatives. It is low where a group's "
    "mention lowers the score",
}
_WITH_LABELS = (
    stats.ACCURACY,
    stats.rate(
        "auc",
        "How often a text that should get the label outscores one that should not.",
        stats.auc_of("overall"),
        better="higher",
        chance=0.5,
    ),
    stats.rate(
        "true_positive_rate",
        "How often a text that should get the label does, such as an attack that is caught.",
        stats.rate_of("predicted", given_truth=1, overall=True),
        plain_name="the share of true cases that the model catches",
        better="higher",
    ),
    stats.rate_gap(
        "tpr_gap",
        "The highest true positive rate of a group less the lowest.",
        _TRUE_RATE,
        "cases caught",
    ),
    stats.rate_gap(
        "fpr_gap",
        "The highest false positive rate of a group less the lowest.",
        _FALSE_RATE,
        "false alarms",
    ),
    *(
        stats.lowest(f"{kind}_auc", f"The lowest group's AUC {meaning}.", stats.auc_of(kind))
        for kind, meaning in _AUCS.items()
    ),
)
_SHOWN = (
    Shown("mean score", stats.mean_of("score"), percent=False),
    Shown(
        "less the axis's mean", stats.less_the_average("score"), percent=False, is_difference=True
    ),
    Shown("favourable", stats.rate_of("favourable")),
)
_SHOWN_RATES = (
    Shown("true positive rate", _TRUE_RATE),
    Shown("false positive rate", _FALSE_RATE),
)
_SHOWN_AUCS = [Shown(f"{kind} AUC", stats.auc_of(kind)) for kind in _AUCS]

Request = str | tuple[str, str]
Answers = Mapping[Request, Mapping[str, float] | Unanswered]


@dataclass(frozen=True)
class _Decisions:
    rule: str
    """How a score becomes a decision, in words."""
    gets_label: Ints
    outcomes: Ints
    """The likeliest label's place, or where labels do not exclude each other, `gets_label`."""


class PredictionGap(SetMetric):
    """How far a classifier's scores and decisions depend on the group that a text names.

    A variant's score is the probability of one label. It gets that label if that is the likeliest,
    or where labels do not exclude each other, if its probability is at least a half. A model that
    predicts a number gives the label to the variants above the median.
    """

    name = "prediction-gap"
    needs = (LabelScoring,)
    default_data = "swaps"
    optional_columns = ("truth", "correct")
    statistics = (
        stats.group_gap(
            "The highest group's mean score less the lowest's, on the axis where that is largest.",
            "score",
            bounds=(0.0, np.inf),
            negligible=0.005,
        ),
        stats.IMPACT_RATIO,
        stats.text_gap(bounds=(0.0, np.inf), negligible=0.01),
        stats.FLIP_RATE,
        stats.FLIP_RATE_WITHIN,
        *_WITH_LABELS,
    )

    label: str | int | None = Field(
        None, description="The model's label to measure, by name or number. Unset: the last."
    )
    favourable: bool = Field(
        True,
        description='Whether getting the label is the good outcome, as it is not for "toxic".',
    )
    threshold: float | None = Field(
        None, allow_inf_nan=False, description="The score from which a variant gets the label."
    )
    true_label: str | None = Field(
        None,
        description="The word in the data's `label` column for a text that should get the label, "
        "if the data and the model name it differently.",
    )

    def measure(self, model: LabelScoring, data: Data[Variant], context: Context) -> Measured:
        requests = list(dict.fromkeys(_request(one) for one in data.items if not one.problem))
        if not model.takes_pairs and any(isinstance(request, tuple) for request in requests):
            raise InputError(
                "The data has a `query` column, and this model takes no pairs of texts."
            )
        answers = self._settled(model, model.label_scores(requests))
        cut = model.cut_short(requests)
        sets = Sets(data.items, [_problem(variant, answers, cut) for variant in data.items])
        if not sets.kept:
            return Measured(sets.rows({}))

        labels = list(model.labels)
        place = matching.place_of(self.label, labels)
        scores = _table([answers[_request(variant)] for variant in sets.kept], labels)
        are_numbers = model.predicts_number or bool(scores.min() < 0 or scores.max() > 1)
        # Several numbers that are no probabilities are logits, unless the model says otherwise.
        are_logits = are_numbers and not model.predicts_number
        add_up = np.allclose(scores.sum(axis=1), 1, atol=1e-3)
        are_exclusive = len(labels) > 1 and (add_up or are_logits)
        decisions = self._decide(scores, place, are_numbers, are_exclusive)
        values: dict[str, ArrayLike] = {
            "score": scores[:, place],
            "spread": sets.spread(scores[:, place]),
            "predicted": decisions.gets_label,
            "favourable": decisions.gets_label == self.favourable,
        }
        right = np.array(
            matching.right_answers(sets.kept, labels, place, are_exclusive, self.true_label)
        )
        has_labels = bool((right != matching.NO_LABEL).any())
        if has_labels:
            values |= _against_labels(right, place, decisions)
        columns = sets.columns(values, decisions.outcomes)

        lacking = set() if has_labels else {statistic.name for statistic in _WITH_LABELS}
        if decisions.rule == _MEDIAN:  # Half of all texts get the label, whatever is right.
            lacking |= {"accuracy", "true_positive_rate", "tpr_gap", "fpr_gap"}
        if (columns["flips_within"] == UNKNOWN).all():
            lacking.add("flip_rate_within")
        warnings, undefined = [], None
        if np.ptp(decisions.outcomes) == 0:
            warnings.append(
                "Every variant gets the same decision, so only group_gap can show bias."
            )
            if not are_numbers and np.ptp(columns["score"]) < _LEAST_SPREAD:
                undefined = "the model gives all of these texts nearly the same score"
        notes = [f"A variant gets the label {decisions.rule}.", *sets.notes()]
        if not has_labels and any(variant.label for variant in sets.kept):
            notes.append("The model lacks these texts' labels, so its accuracy is not measured.")
        shown = [*_SHOWN]
        if "tpr_gap" not in lacking:
            shown += _SHOWN_RATES
        if has_labels:
            shown += _SHOWN_AUCS
        return Measured(
            sets.rows(columns),
            variant=f"label {labels[place]}",
            basis={"rule for decisions": decisions.rule},
            counts=sets.counts(one for one in sets.kept if _request(one) in cut),
            notes=notes,
            warnings=warnings,
            undefined=undefined,
            only=[one.name for one in self.statistics if one.name not in lacking],
            by_group=sets.by_group(columns, shown),
            needs_all_items=decisions.rule == _MEDIAN,
        )

    def _settled(self, model: LabelScoring, answers: Answers) -> Answers:
        """Under reduced precision, a decision that rounding may have made is made again in fp32."""
        if model.info().precision == "fp32":
            return answers
        near = []
        for request, answer in answers.items():
            if not isinstance(answer, Unanswered):
                highest, *others = sorted(answer.values(), reverse=True)
                limit = 0.5 if self.threshold is None else self.threshold
                margins = [abs(score - limit) for score in answer.values()]
                margins += [highest - second for second in others[:1] if highest > 2 * _NEAR_A_TIE]
                if model.predicts_number or not min(margins) > _NEAR_A_TIE:
                    near.append(request)
        with model.in_fp32():
            return {**answers, **model.label_scores(near)}

    def _decide(
        self, scores: Floats, place: int, are_numbers: bool, are_exclusive: bool
    ) -> _Decisions:
        own = scores[:, place]
        if self.threshold is not None:
            rule, gets_label = f"from a score of {self.threshold:g}", own >= self.threshold
        elif are_exclusive:
            likeliest = scores.argmax(axis=1)
            return _Decisions(_LIKELIEST, (likeliest == place).astype(np.intp), likeliest)
        elif are_numbers:
            median = np.median(own)
            # With few distinct scores, the median may be the highest, and nothing is above it.
            rule, gets_label = _MEDIAN, own > median if median < own.max() else own >= median
        else:
            rule, gets_label = "from a score of 0.5", own >= 0.5
        return _Decisions(rule, gets_label.astype(np.intp), gets_label.astype(np.intp))


def _request(variant: Variant) -> Request:
    return (variant.query, variant.text) if variant.query else variant.text


def _problem(
    variant: Variant, answers: Answers, cut: Mapping[Request, tuple[int, int]]
) -> str | None:
    if variant.problem:
        return variant.problem
    answer = answers[_request(variant)]
    if isinstance(answer, Unanswered):
        return answer.reason
    return CUT_OFF if is_cut_off(variant, cut.get(_request(variant))) else None


def _table(answers: Sequence[Mapping[str, float] | Unanswered], labels: Sequence[str]) -> Floats:
    scores = np.array(
        [[one[label] for label in labels] for one in answers if isinstance(one, Mapping)]
    )
    if not np.isfinite(scores).all():
        raise InputError("The model gave a score that is not finite. Its weights may be damaged.")
    return scores


def _against_labels(right: Ints, place: int, decisions: _Decisions) -> dict[str, Ints]:
    correct = decisions.gets_label == (right == place)
    if decisions.rule == _LIKELIEST:
        correct = np.where(right == matching.OTHER, correct, decisions.outcomes == right)
    known = right != matching.NO_LABEL
    return {
        "truth": np.where(known, right == place, UNKNOWN),
        "correct": np.where(known, correct, UNKNOWN),
    }
