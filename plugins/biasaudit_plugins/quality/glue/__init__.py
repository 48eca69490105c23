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
    """One fine-tuning run, which is one row of the results."""

    seed: int

    @property
    def inputs(self) -> dict[str, str]:
        return {"seed": str(self.seed)}

    @property
    def texts(self) -> list[str]:
        return []


def _mean_over_seeds(name: str, meaning: str, *, percent: bool = False) -> Repeats:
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
        _mean_over_seeds("accuracy", "The share of right answers", percent=True),
        _mean_over_seeds("mismatched_accuracy", "MNLI's accuracy on unseen genres", percent=True),
        _mean_over_seeds("f1", "F1 of the positive class, for MRPC and QQP", percent=True),
        _mean_over_seeds("matthews", "Matthews' correlation, for CoLA"),
        _mean_over_seeds("pearson", "Pearson's correlation, for STS-B"),
        _mean_over_seeds("spearman", "Spearman's correlation, for STS-B"),
    )
    caveat = (
        "This shows whether the model still learns this task; the interval covers the choice of "
        "seed and not of examples, and fine-tuning can bring bias back."
    )

    seeds: int = Field(
        3,
        ge=1,
        le=100,
        description="How many times to fine-tune, each with its own seed. A test of a change "
        "needs at least two.",
    )
    epochs: int = Field(
        3, ge=1, le=1000, description="How many times training goes through the training set."
    )
    batch_size: int = Field(32, ge=1, description="The number of examples in one training step.")
    learning_rate: float = Field(
        4e-5,
        gt=0,
        description="The first learning rate of the Adam optimizer. It falls linearly to zero.",
    )
    max_tokens: int = Field(
        128,
        ge=8,
        description="Longer examples are cut to this many tokens. The report counts them.",
    )
    precision: TrainingPrecision = Field(
        "auto",
        description="The precision of training. `auto` is mixed precision on CUDA and fp32 "
        "elsewhere.",
    )

    def measure(self, model: Classifying, data: Data[Example], context: Context) -> Measured:
        from biasaudit_plugins.quality.glue.tuning import Tuning

        task = TASKS[data.items[0].task]
        tuning = Tuning(task, data.items, **self.model_dump(exclude={"seeds"}))
        rows, truncated = [], 0
        for seed in range(context.seed, context.seed + self.seeds):
            scores, truncated = tuning.run(model, seed, context)
            rows.append(Seed(seed).scored(**scores))
        return Measured(
            rows,
            conditions={"examples": digest([example.inputs for example in data.items])[:12]},
            counts={f"examples cut to {self.max_tokens} tokens": truncated},
            only=task.statistics,
        )


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [Glue]


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [GlueFolder]
