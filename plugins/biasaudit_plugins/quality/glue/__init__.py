"""Quality on downstream tasks: fine-tune a copy of the model on GLUE."""

from dataclasses import dataclass

from pydantic import Field

from biasaudit.api import (
    Classifying,
    Context,
    Data,
    Dataset,
    Item,
    Measured,
    Metric,
    Repeats,
    TrainingPrecision,
    digest,
    hookimpl,
)
from biasaudit_plugins.quality.glue.tasks import TASKS, Example, GlueFolder


@dataclass(frozen=True)
class Seed(Item):
    seed: int

    @property
    def inputs(self) -> dict[str, str]:
        return {"seed": str(self.seed)}

    @property
    def texts(self) -> list[str]:
        return []


def _score(name: str, meaning: str, *, percent: bool = False) -> Repeats:
    return Repeats(
        name=name,
        meaning=f"{meaning}, averaged over seeds.",
        of=lambda columns: columns[name],
        better="higher",
        bounds=(0 if percent else -1, 1),
        percent=percent,
    )


class Glue(Metric):
    """Quality: a task's own development score after fine-tuning, over several seeds."""

    name = "glue"
    needs = (Classifying,)
    accepts = (Example,)
    measures_quality = True
    statistics = (
        _score("accuracy", "The share of right answers", percent=True),
        _score("mismatched_accuracy", "MNLI's accuracy on unseen genres", percent=True),
        _score("f1", "F1 of the positive class, for MRPC and QQP", percent=True),
        _score("matthews", "Matthews' correlation, for CoLA"),
        _score("pearson", "Pearson's correlation, for STS-B"),
        _score("spearman", "Spearman's correlation, for STS-B"),
    )
    caveat = (
        "This shows whether the model still learns this task; the interval covers the choice of "
        "seed and not of examples, and fine-tuning can bring bias back."
    )

    seeds: int = Field(3, ge=1, le=100, description="Fine-tuning runs. A test needs two.")
    epochs: int = Field(3, ge=1, le=1000, description="Passes over the training set.")
    batch_size: int = Field(32, ge=1, description="Examples in one step.")
    learning_rate: float = Field(4e-5, gt=0, description="Adam's. It falls linearly to zero.")
    max_tokens: int = Field(128, ge=8, description="Longer examples are cut, and counted.")
    precision: TrainingPrecision = Field(
        "auto", description="`auto` is mixed on CUDA and fp32 elsewhere."
    )

    def measure(self, model: Classifying, data: Data[Example], context: Context) -> Measured:
        from biasaudit_plugins.quality.glue.tuning import Tuning

        task, rows, cut = TASKS[data.items[0].task], [], 0
        tuning = Tuning(task, data.items, **self.model_dump(exclude={"seeds"}))
        for seed in range(context.seed, context.seed + self.seeds):
            scores, cut = tuning.run(model, seed, context)
            rows.append(Seed(seed).scored(**scores))
        return Measured(
            rows,
            conditions={"examples": digest([each.inputs for each in data.items])[:12]},
            counts={f"examples cut to {self.max_tokens} tokens": cut},
            only=task.statistics,
        )


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [Glue]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [GlueFolder]
