"""The nine GLUE tasks, read from a folder in the official layout."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field, field_validator

from biasaudit.api import Context, Data, Dataset, InputError, InputPath, Item, read_text


class Task(NamedTuple):
    folder: str
    texts: tuple[str, ...]
    """The columns that hold the one or two texts of an example."""
    label: str
    """The column that holds its label."""
    classes: tuple[str, ...]
    """Empty for regression. In a binary task, the second is the positive one."""
    statistics: tuple[str, ...] = ("accuracy",)
    dev: tuple[str, ...] = ("dev",)
    """The development splits."""

    def statistics_of(self, split: str) -> list[str]:
        """MNLI's mismatched split has a statistic of its own."""
        if split == "dev_mismatched":
            return ["mismatched_accuracy"]
        return [name for name in self.statistics if name != "mismatched_accuracy"]


_BINARY = ("0", "1")
_ENTAILMENT = ("not_entailment", "entailment")
_TWO_SENTENCES = ("sentence1", "sentence2")
TASKS = {
    "cola": Task("CoLA", ("sentence",), "label", _BINARY, ("matthews",)),
    "sst-2": Task("SST-2", ("sentence",), "label", _BINARY),
    "mrpc": Task("MRPC", ("#1 String", "#2 String"), "Quality", _BINARY, ("accuracy", "f1")),
    "sts-b": Task("STS-B", _TWO_SENTENCES, "score", (), ("pearson", "spearman")),
    "qqp": Task("QQP", ("question1", "question2"), "is_duplicate", _BINARY, ("accuracy", "f1")),
    "mnli": Task(
        "MNLI",
        _TWO_SENTENCES,
        "gold_label",
        ("contradiction", "entailment", "neutral"),
        ("accuracy", "mismatched_accuracy"),
        ("dev_matched", "dev_mismatched"),
    ),
    "qnli": Task("QNLI", ("question", "sentence"), "label", _ENTAILMENT),
    "rte": Task("RTE", _TWO_SENTENCES, "label", _ENTAILMENT),
    "wnli": Task("WNLI", _TWO_SENTENCES, "label", _BINARY),
}
_COLA_HEADER = ["source", "label", "mark", "sentence"]
_MRPC_ORIGINAL = "msr_paraphrase_train.txt"
"""MRPC comes as Microsoft's training file, from which GLUE takes out the development pairs."""


@dataclass(frozen=True)
class Example(Item):
    task: str
    split: str
    sentences: tuple[str, ...]
    label: float

    @property
    def inputs(self) -> dict[str, str]:
        return {"split": self.split, "text": "\t".join(self.sentences), "label": str(self.label)}


def _rows(path: Path, header: list[str] | None = None) -> Iterator[tuple[int, dict[str, str]]]:
    """Split at tabs alone: quotes in these files are text, and reading them as CSV loses rows."""
    for number, line in enumerate(read_text(path, encoding=None).split("\n"), 1):
        if header is None:
            header = line.split("\t")
        elif line.strip():
            yield number, dict(zip(header, line.split("\t"), strict=False))


def _label(task: Task, text: str) -> float:
    value = task.classes.index(text.strip()) if task.classes else float(text)
    if not math.isfinite(value):
        raise ValueError(text)
    return value


def _file_of(folder: Path, split: str) -> Path:
    path, original = folder / f"{split}.tsv", folder / _MRPC_ORIGINAL
    if split == "train" and not path.exists() and original.exists():
        return original
    return path


def _pair_ids(row: dict[str, str]) -> tuple[str | None, str | None]:
    """The ids of the two sentences in a row of MRPC."""
    return row.get("#1 ID"), row.get("#2 ID")


class GlueFolder(Dataset):
    """The training and development sets of one GLUE task."""

    name = "glue"
    yields = Example

    path: InputPath = Field(
        description="The folder that holds CoLA, MRPC and so on, or one of them."
    )
    task: Literal["cola", "sst-2", "mrpc", "sts-b", "qqp", "mnli", "qnli", "rte", "wnli"] = Field(
        description="The task: cola, sst-2, mrpc, sts-b, qqp, mnli, qnli, rte or wnli."
    )
    max_train: int | None = Field(
        None, ge=1, description="Train on only this many examples, from the start of the file."
    )

    @field_validator("task", mode="before")
    @classmethod
    def _any_case(cls, given: object) -> object:
        name = str(given).lower()
        return {"sst2": "sst-2", "stsb": "sts-b"}.get(name, name)

    def load(self, context: Context) -> Data[Example]:
        task = TASKS[self.task]
        folder = self.path / task.folder if (self.path / task.folder).is_dir() else self.path
        items: list[Example] = []
        about = [task.folder]
        for split in ("train", *task.dev):
            path = _file_of(folder, split)
            examples, broken_lines = self._read(path, split)
            if split == "train":
                examples = examples[: self.max_train]
            items += examples
            about.append(f"{len(examples):,} {split}")
            if broken_lines:
                about.append(f"torn lines left out of {path.name}: {broken_lines}")
        return Data(
            items,
            source=f"{task.folder} of GLUE (Wang et al., ICLR 2019), from your folder.",
            weaknesses="Scores on the small tasks swing by several points from seed to seed.",
            about=", ".join(about),
            divisible=False,
        )

    def _read(self, path: Path, split: str) -> tuple[list[Example], list[int]]:
        """The examples in a file, and the numbers of the lines that could not be read."""
        task = TASKS[self.task]
        header = _COLA_HEADER if self.task == "cola" else None
        dev_pairs = set()
        if path.name == _MRPC_ORIGINAL:
            dev_pairs = {_pair_ids(row) for _, row in _rows(path.with_name("dev.tsv"))}
        examples, broken_lines = [], []
        for number, row in _rows(path, header):
            try:
                texts = tuple(row[column] for column in task.texts)
                label = _label(task, row[task.label])
            except (KeyError, ValueError):
                broken_lines.append(number)
                continue
            if _pair_ids(row) not in dev_pairs:
                examples.append(Example(self.task, split, texts, label))
        # The first release of QQP has a few torn rows. More than that means the wrong file.
        if not examples or len(broken_lines) > len(examples) / 1000:
            place = f"{path} line {broken_lines[0]}" if broken_lines else str(path)
            raise InputError(
                f"{place} is not {task.folder} data: it needs {', '.join(task.texts)} and a "
                f"valid {task.label}, separated by tabs."
            )
        return examples, broken_lines
