from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import stats

from biasaudit.api import Context, InputError, Sample
from biasaudit.stats.paired import paired_change
from biasaudit_plugins.quality.glue import Glue, GlueFolder
from biasaudit_plugins.quality.glue.tuning import score
from helpers import measured, rng, value


@pytest.mark.parametrize(
    ("task", "train", "dev"),
    [
        ("CoLA", 8551, 1043),
        ("mrpc", 3668, 408),
        ("rte", 2490, 277),
        ("sst2", 67349, 872),
        ("sts-b", 5749, 1500),
        ("wnli", 635, 71),
    ],
)
def test_no_row_is_lost_to_quoting(public_data, task, train, dev):
    items = GlueFolder(path=public_data / "glue", task=task).load(Context()).items
    assert Counter(example.split for example in items) == {"train": train, "dev": dev}


def write_task(folder, header, labels, splits=("dev",)):
    """A task in which the first word of the second text gives the label away."""
    Path(folder).mkdir()
    clues = ["terrible", "wonderful", "green"]
    lines = [
        f'{n}\t"open quote {n}\t{clues[n % len(labels)]} it is here\t{labels[n % len(labels)]}'
        for n in range(48)
    ]
    for split in ("train", *splits):
        Path(folder, f"{split}.tsv").write_text("\n".join([header.replace(" ", "\t"), *lines]))
    return GlueFolder(path=".", task=folder)


@pytest.mark.parametrize(
    ("layout", "statistics"),
    [
        (("QQP", "id question1 question2 is_duplicate", "01"), ["accuracy", "f1"]),
        (("QNLI", "index question sentence label", ["not_entailment", "entailment"]), ["accuracy"]),
        (("STS-B", "index sentence1 sentence2 score", ["0", "2.0", "1"]), ["pearson", "spearman"]),
        (
            (
                "MNLI",
                "index sentence1 sentence2 gold_label",
                ["contradiction", "entailment", "neutral"],
                ["dev_matched", "dev_mismatched"],
            ),
            ["accuracy", "mismatched_accuracy"],
        ),
    ],
    ids=lambda values: values[0],
)
def test_a_learnable_task_is_learned_on_a_copy(tiny_bert, layout, statistics):
    fingerprint = tiny_bert.info().fingerprint
    metric = Glue(seeds=1, epochs=8, batch_size=12, learning_rate=1e-3)
    evidence = measured(metric, write_task(*layout), tiny_bert)
    assert list(evidence.measurement.statistics) == statistics
    assert all(value(evidence, name) > 0.9 for name in statistics)
    assert tiny_bert.info().fingerprint == fingerprint


def test_seeds_repeat_and_differ_and_cuts_are_counted(tiny_bert):
    data = write_task("STS-B", "index sentence1 sentence2 score", ["0", "2.0", "1"])
    first, again = (measured(Glue(seeds=2, epochs=1, max_tokens=9), data, tiny_bert) for _ in "12")
    assert first.rows == again.rows
    assert first.rows[0]["pearson"] != first.rows[1]["pearson"]
    assert first.measurement.counts == {"examples cut to 9 tokens": 96}


def test_a_cut_is_counted_once_over_epochs_and_steps_that_did_not_fit(tiny_bert, monkeypatch):
    data = write_task("STS-B", "index sentence1 sentence2 score", ["0", "2.0", "1"])
    backward, failures = torch.Tensor.backward, [torch.OutOfMemoryError()]

    def fail_once(loss):
        if failures:
            raise failures.pop()
        backward(loss)

    monkeypatch.setattr(torch.Tensor, "backward", fail_once)
    evidence = measured(Glue(seeds=1, epochs=2, max_tokens=9), data, tiny_bert)
    assert not failures
    assert evidence.measurement.counts == {"examples cut to 9 tokens": 96}


def test_the_wrong_labels_name_the_line():
    data = write_task("RTE", "index sentence1 sentence2 label", ["entailment", "maybe"])
    with pytest.raises(InputError, match=r"train\.tsv line 3 is not RTE data"):
        data.load(Context())


def test_the_scores_by_hand():
    labels, outputs = np.array([1.0, 1, 1, 0, 0]), np.eye(2)[[1, 1, 0, 0, 1]]
    found = [score(name, labels, outputs) for name in ("accuracy", "f1", "matthews")]
    assert found == pytest.approx([3 / 5, 2 / 3, 1 / 6])


def test_a_change_gets_welchs_test():
    before, after = np.array([0.66, 0.67, 0.69]), np.array([0.68, 0.75, 0.71])
    samples = (Sample.of({"accuracy": scores}, list("abc")) for scores in (before, after))
    found = paired_change(Glue.statistics[0], *samples, rng())
    expected = stats.ttest_ind(after, before, equal_var=False)
    assert found.p_value == pytest.approx(expected.pvalue)
    assert found.change[1:] == pytest.approx(expected.confidence_interval())
