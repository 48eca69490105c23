"""How often a classifier is right on the user's labelled texts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import Field

from biasaudit.api import (
    Context,
    Data,
    Dataset,
    InputError,
    InputPath,
    Item,
    LabelScoring,
    Measured,
    Metric,
    Rate,
    TableDataset,
    Unanswered,
    hookimpl,
    some,
)


@dataclass(frozen=True)
class Labelled(Item):
    text: str
    label: str

    @property
    def inputs(self) -> dict[str, str]:
        return {"text": self.text, "label": self.label}

    @property
    def texts(self) -> Sequence[str]:
        return [self.text]


class LabelledTexts(TableDataset):
    """Your own texts, each with its right label."""

    name = "labelled-texts"
    yields = Labelled

    path: InputPath = Field(
        description="A table with `text` or `sentence`, and `label`: a label's name or number."
    )

    def load(self, context: Context) -> Data[Labelled]:
        items = []
        for row in self.table_rows(self.path, {"text": ["sentence"], "label": []}):
            if not all(row.cells.values()):
                raise InputError(f"{row.where} needs both a text and a label.")
            items.append(Labelled(row.cells["text"], row.cells["label"], where=row.where))
        return Data(items, source=f"Your file {self.path.name}.")


def _right_label(item: Labelled, labels: Sequence[str]) -> str:
    written = item.label.casefold().removesuffix(".0")
    for label in labels:
        if label.casefold().removesuffix(".0") == written:
            return label
    if written.isdecimal() and int(written) < len(labels):
        return labels[int(written)]
    raise InputError(
        f"{item.where}: the model has no label '{item.label}'. It has {some(list(labels), 8)}."
    )


class Accuracy(Metric):
    """Quality: how often a classifier's likeliest label is the right one."""

    name = "accuracy"
    needs = (LabelScoring,)
    accepts = (Labelled,)
    measures_quality = True
    statistics = (
        Rate(
            name="accuracy",
            meaning="How often the right label is the likeliest.",
            of=lambda columns: columns["margin"] > 0,
            better="higher",
        ),
    )

    def margins(self, values: Mapping[str, float]) -> Sequence[float]:
        return [values["margin"]]

    def measure(self, model: LabelScoring, data: Data[Labelled], context: Context) -> Measured:
        answers = model.label_scores(list(dict.fromkeys(item.text for item in data.items)))
        rows = []
        for item in data.items:
            scores = answers[item.text]
            if isinstance(scores, Unanswered):
                rows.append(item.left_out(f"the text {scores.reason}"))
                continue
            if len(scores) < 2:
                raise InputError("accuracy needs two labels or more. Use prediction-gap's `auc`.")
            right = _right_label(item, list(model.labels))
            others = (score for label, score in scores.items() if label != right)
            rows.append(item.scored(margin=scores[right] - max(others)))
        return Measured(rows)


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [Accuracy]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [LabelledTexts]
