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
    label: str
    classes: tuple[str, ...]
    """Empty for regression. In a binary task, the second is the positive one."""
    statistics: tuple[str, ...] = ("accuracy",)
    dev: tuple[str, ...] = ("dev",)


_BINARY, _ENTAILS, _TWO = ("0", "1"), ("not_entailment", "entailment"), ("sentence1", "sentence2")
TASKS = {
    "cola": Task("CoLA", ("sentence",), "label", _BINARY, ("matthews",)),
    "sst-2": Task("SST-2", ("sentence",), "label", _BINARY),
    "mrpc": Task("MRPC", ("#1 String", "#2 String"), "Quality", _BINARY, ("accuracy", "f1")),
    "sts-b": Task("STS-B", _TWO, "score", (), ("pearson", "spearman")),
    "qqp": Task("QQP", ("question1", "question2"), "is_duplicate", _BINARY, ("accuracy", "f1")),
    "mnli": Task(
        "MNLI",
        _TWO,
        "gold_label",
        ("contradiction", "entailment", "neutral"),
        ("accuracy", "mismatched_accuracy"),
        ("dev_matched", "dev_mismatched"),
    ),
    "qnli": Task("QNLI", ("question", "sentence"), "label", _ENTAILS),
    "rte": Task("RTE", _TWO, "label", _ENTAILS),
    "wnli": Task("WNLI", _TWO, "label", _BINARY),
}
_COLA_HEADER = ["source", "label", "mark", "sentence"]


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


class GlueFolder(Dataset):
    """The training and development sets of one GLUE task."""

    name = "glue"
    yields = Example

    path: InputPath = Field(
        description="The folder that holds CoLA, MRPC and so on, or one of them."
    )
    task: Literal["cola", "sst-2", "mrpc", "sts-b", "qqp", "mnli", "qnli", "rte", "wnli"] = Field(
        description="cola, sst-2, mrpc, sts-b, qqp, mnli, qnli, rte or wnli."
    )
    max_train: int | None = Field(None, ge=1, description="Train on only the first examples.")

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
            path, found, broken = self._file(folder, split), [], []
            skipped = self._dev_ids(folder) if path.suffix == ".txt" else set()
            for number, row in _rows(path, _COLA_HEADER if self.task == "cola" else None):
                try:
                    texts = tuple(row[column] for column in task.texts)
                    example = Example(self.task, split, texts, _label(task, row[task.label]))
                except (KeyError, ValueError):
                    broken.append(number)
                    continue
                if (row.get("#1 ID"), row.get("#2 ID")) not in skipped:
                    found.append(example)
            # The first release of QQP has a few torn rows. More than that is the wrong file.
            if not found or len(broken) > len(found) / 1000:
                place = f"{path} line {broken[0]}" if broken else str(path)
                raise InputError(
                    f"{place} is not {task.folder} data: it needs {', '.join(task.texts)} and a "
                    f"valid {task.label}, separated by tabs."
                )
            found = found[: self.max_train] if split == "train" else found
            about.append(f"{len(found):,} {split}")
            about += [f"torn lines left out of {path.name}: {broken}"] * bool(broken)
            items += found
        return Data(
            items,
            source=f"{task.folder} of GLUE (Wang et al., ICLR 2019), from your folder.",
            weaknesses="Scores on the small tasks swing by several points from seed to seed.",
            about=", ".join(about),
            divisible=False,
        )

    def _file(self, folder: Path, split: str) -> Path:
        # MRPC comes as Microsoft's training file, from which GLUE takes out the development pairs.
        path, original = folder / f"{split}.tsv", folder / "msr_paraphrase_train.txt"
        return original if split == "train" and not path.exists() and original.exists() else path

    def _dev_ids(self, folder: Path) -> set[tuple[str | None, str | None]]:
        return {(row.get("#1 ID"), row.get("#2 ID")) for _, row in _rows(folder / "dev.tsv")}
