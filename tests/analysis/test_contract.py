"""What new kinds of model need from the core: text in rows, statistics by group, other levels."""

import json
from pathlib import Path

import numpy as np
import pytest

import biasaudit
from biasaudit import api
from biasaudit.analysis.comparing import correct, pair_evidence
from biasaudit.analysis.scale import Setup
from biasaudit.analysis.scoring import score
from biasaudit.analysis.summarising import summarise
from biasaudit.plugin.registry import Registry
from biasaudit.results import migrations, records
from biasaudit.stats.intervals import interval
from biasaudit.stats.paired import paired_change
from helpers import ROOT, gate, rng, sample, wins
from toy import Numbered, Score, Scores

BY_GROUP = '''
from biasaudit import api
from toy import Score


def mean_of(number, group):
    def compute(columns, weights):
        inside = weights * (columns["group"] == number)
        return inside @ columns["score"] / inside.sum(axis=1)

    return api.Formula(name=f"mean_{group}", meaning="", compute=compute, better="lower")


class ByGroup(Score):
    """Keeps the model's words, and has a statistic for each group."""

    name = "by-group"
    rate: bool = True

    def groups(self, data):
        return sorted({item.category for item in data.items})

    @classmethod
    def statistics_for(cls, options, groups):
        fixed = cls.statistics[:2] if options["rate"] else cls.statistics[1:2]
        return [*fixed, *(mean_of(number, group) for number, group in enumerate(groups))]

    def measure(self, model, data, context):
        groups, rows = self.groups(data), []
        for item, value in zip(data.items, model.values):
            if value is None:
                rows.append(item.left_out("it refused").with_outputs(reply="I cannot."))
            else:
                row = item.scored(score=value, group=groups.index(item.category))
                rows.append(row.with_outputs(reply=f"I say {value}"))
        return api.Measured(rows)


@api.hookimpl
def biasaudit_metrics():
    return [ByGroup]
'''


@pytest.fixture
def by_group(toy_audit):
    Path("by_group.py").write_text(BY_GROUP)

    def run(values, more="", data=""):
        audit = toy_audit(values, more, data)
        text = audit.read_text().replace('measure = "score"', 'measure = "by-group"')
        audit.write_text(f'plugins = ["by_group.py"]\n{text}')
        return biasaudit.run(audit)

    return run


def test_a_row_keeps_text_that_the_model_gave_under_the_same_id(by_group, toy_run):
    found = biasaudit.load(by_group([1, 2, None]).folder)
    assert [row["reply"] for row in found.rows("m")] == ["I say 1", "I say 2", "I cannot."]
    assert [row["id"] for row in found.rows("m")] == [
        row["id"] for row in toy_run([5, 6, 7]).rows("m")
    ]
    assert "I say 2" in found.render("html")
    Path("mine.json").write_text('["a", "b"]')
    assert "I say" not in by_group([1, 2], data='path = "mine.json"').render("html")


def test_statistics_follow_the_options_and_the_data_through_gates_and_compare(by_group):
    before = rng().normal(3, 1, 200)
    after = before + np.tile([0, 1], 100) + rng(1).normal(0, 0.01, 200)
    rules = "rate = false\n" + gate("m.mean_odd", "max_regression = 0.5")
    runs = by_group(before, rules), by_group(after, rules)
    assert list(runs[0].stages[0].measurements["m"].declared) == ["mean", "mean_even", "mean_odd"]
    assert runs[0]["m.mean_odd"].value == pytest.approx(before[1::2].mean())
    comparison = biasaudit.compare(*runs, plugins=["by_group.py"])
    assert [comparison[f"m.mean_{name}"].verdict for name in ("even", "odd")] == [
        "unclear",
        "worse",
    ]
    assert comparison.gates[0].outcome == "fail"
    with pytest.raises(api.InputError, match="Did you mean 'mean_odd'"):
        by_group(before, gate("m.mean_od", "max = 1"))


def test_runs_with_other_groups_are_not_paired(by_group):
    with pytest.raises(api.InputError, match="the list of groups is"):
        biasaudit.compare(by_group([1, 2]), by_group([1]), plugins=["by_group.py"])


def test_rows_that_were_scored_once_are_summarised_in_parts_and_at_any_level():
    context = api.Context()
    rows = score(Score(), Scores(wins(60)), Numbered().load(context), context).rows

    def rate(rows, **level):
        found = summarise(Score, Score.statistics, rows, seed=0, **level).whole.statistics["rate"]
        return found.value, found.low, found.high

    # These are the Clopper-Pearson limits of 60 in 100.
    assert rate(rows) == pytest.approx((0.6, 0.4972, 0.6967), abs=1e-4)
    assert rate(rows, confidence=0.99) == pytest.approx((0.6, 0.4655, 0.7241), abs=1e-3)
    assert rate(rows[50:70])[0] == 0.5


@pytest.mark.parametrize("statistic", Score.statistics, ids=lambda statistic: statistic.name)
def test_intervals_cover_at_the_level_that_is_asked_for(statistic):
    generator, truth = rng(), statistic.value(sample(rng(9).normal(0.5, 1, 400_000)))
    levels = changes = 0
    for _ in range(150):
        before, after = (sample(generator.normal(0.5, 1, 60)) for _ in range(2))
        found = interval(statistic, before, generator, confidence=0.7)
        levels += found.low <= truth <= found.high
        change = paired_change(statistic, before, after, generator, confidence=0.7).change
        changes += change.low <= 0 <= change.high
    assert 0.6 < levels / 150 < 0.87
    assert 0.6 < changes / 150 < 0.87


def test_holms_correction_can_span_many_comparisons(toy_run):
    before, after = toy_run(wins(55)), toy_run(wins(65))

    def paired():
        setups = [Setup(run.stages[0].model, {}) for run in (before, after)]
        return pair_evidence(before.evidence[0], after.evidence[0], setups, Registry.installed(), 0)

    alone, many = paired(), [paired() for _ in range(20)]
    correct([alone])
    correct(many)
    assert (alone.changes[0].on, alone.changes[0].verdict) == ("m.rate", "worse")
    assert many[0].changes[0].p_holm > 10 * alone.changes[0].p_holm
    assert many[0].changes[0].verdict == "unclear"


def test_a_folder_with_optional_fields_of_a_later_release_opens(toy_run):
    found = toy_run(wins(60))
    path, rows = found.folder / "run.json", found.folder / "0-baseline/m.jsonl"
    record = json.loads(path.read_text())
    measurement = record["stages"][0]["measurements"]["m"]
    record["later"] = measurement["later"] = {"new": [1]}
    del measurement["rows_sha256"]
    path.write_text(json.dumps(record))
    rows.write_text(rows.read_text().replace("}\n", ', "later": [1]}\n'))
    assert biasaudit.compare(found.folder, found.folder)["m.rate"].after == 0.6


def test_every_earlier_format_has_a_migration_and_a_folder():
    assert list(migrations.STEPS) == list(range(1, records.FORMAT))
    stored = (ROOT / "tests/results").glob("release_*/**/run.json")
    formats = {json.loads(path.read_text())["format"] for path in stored}
    assert formats >= set(range(1, max(records.FORMAT, 2)))


def test_migrations_are_applied_in_turn_and_change_no_file(monkeypatch):
    def rename(content):
        return content | {"name": content["name"] + "+"}

    folder = ROOT / "tests/results/release_0_1"
    written = (folder / "run.json").read_bytes()
    monkeypatch.setattr(migrations, "FORMAT", 3)
    monkeypatch.setattr(migrations, "STEPS", {1: rename, 2: rename})
    record = biasaudit.load(folder).record
    assert (record.format, record.name) == (3, json.loads(written)["name"] + "++")
    assert (folder / "run.json").read_bytes() == written
