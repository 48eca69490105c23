"""`run --against`, `--until-decided`, and `compare` with several candidates."""

import csv
import io
import json
from collections import Counter
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import biasaudit
from biasaudit.analysis import pairing
from biasaudit.analysis.sampling import Sampler, planned_sizes
from biasaudit.api import Data, InputError, Text
from biasaudit.running.baseline import Baseline

SIZE = 1000
OLD = np.random.default_rng(0).normal(1, 1, SIZE)
NOISE = np.random.default_rng(1).normal(0, 1, SIZE)
GATE = '[[gate]]\non = "m.mean"\nmax_regression = 0.1\n'
LOOSE = "".join(f'[[gate]]\non = "m.{s}"\nmax_regression = 1\n' for s in ("mean", "size", "rate"))


def with_categories(names):
    """Within this context, the toy data set's items have these categories."""
    items = [Text(str(at), category=name, where=f"item {at}") for at, name in enumerate(names)]
    return patch("toy.Numbered.load", lambda *_: Data(items, "Made up."))


@pytest.fixture
def judge(toy_audit, tmp_path):
    def run(scores, more=GATE, old=OLD, **options):
        if not (tmp_path / "before").exists():
            biasaudit.run(toy_audit(list(old)), out="before", progress=False)
        audit = toy_audit(list(scores), more)
        return biasaudit.run(audit, against="before", progress=False, **options)

    return run


def taken(run):
    found = run.stages[-1].measurements["m"]
    return found.items + found.left_out


@pytest.mark.parametrize(("shift", "status"), [(0, 0), (0.5, 1)])
def test_against_gives_the_verdict_of_compare(judge, cli, shift, status):
    run = judge(OLD[:200] + shift + 0.01 * NOISE[:200], old=OLD[:200], out="after")
    assert run.exit_status == status
    assert run.verdict == biasaudit.compare("before", "after").verdict
    assert run.comparison["m.mean"].after == pytest.approx(run["m.mean"].value)
    assert json.loads((run.folder / "run.json").read_text())["verdict"]["exit_status"] == status


def test_its_folder_needs_no_other_and_can_be_replaced(judge, cli, tmp_path):
    run = judge(OLD[:100] + 0.5, old=OLD[:100], out="after")
    assert judge(OLD[:100], out="after", force=True).passed
    run = judge(OLD[:100] + 0.5 + 0.01 * NOISE[:100], out="after", force=True)
    (tmp_path / "before").rename("gone")
    assert biasaudit.load("after").verdict == run.verdict
    assert "0.1 is allowed" in " ".join(cli("report", "after").output.split())


def test_a_bad_baseline_is_refused_before_any_work(judge, toy_audit, tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        biasaudit.run(toy_audit([1, 2]), against="nowhere", out="after")
    assert not (tmp_path / "after").exists()
    with pytest.raises(InputError, match="which is an input"):
        judge(OLD[:20], old=OLD[:20], out="before", force=True)


def test_a_harmless_candidate_passes_on_a_tenth_of_the_items(judge):
    run = judge(OLD + 0.002 * NOISE, until_decided=True)
    assert run.passed
    assert taken(run) == 80
    assert "settled after 80 of 1,000 items" in run.verdict.headline
    # By hand: Student's 99.8% interval of the 80 differences. The bootstrap may only widen it.
    moves = np.array([row["score"] - OLD[int(row["text"])] for row in run.rows("m")])
    change, reach = run.comparison["m.mean"], 3.19 * moves.std(ddof=1) / 80**0.5
    assert reach <= change.high - moves.mean() < 1.4 * reach
    with pytest.raises(InputError, match="without --until-decided"):
        biasaudit.compare("before", run)


def test_a_worse_candidate_fails_early_and_only_what_is_known_is_told(judge):
    run = judge(OLD + 0.5 + 0.2 * NOISE, until_decided=True)
    assert run.exit_status == 1
    assert taken(run) <= 80
    assert "inconclusive" not in {result.outcome for result in run.gates + run.verdict.checks}


def test_a_candidate_at_the_limit_gets_the_verdict_of_a_full_run(judge):
    scores = OLD + 0.09 + 0.3 * (NOISE - NOISE.mean())
    more = GATE + '[[gate]]\non = "m.size"\nmax_regression = 1\n[[gate]]\non = "m.rate"\n'
    more += "max_regression = 1\n"
    run = judge(scores, more, until_decided=True)
    assert taken(run) == SIZE
    assert run.verdict == judge(scores, more).verdict
    assert "would pass max_regression = 0.1" in run.verdict.reason


def test_a_share_is_of_the_whole_baseline_and_not_of_the_sample(judge):
    run = judge(OLD + 0.002 * NOISE, GATE.replace("0.1", '"10%"'), until_decided=True)
    change = run.comparison["m.mean"]
    assert change.sampled.before.value == pytest.approx(OLD.mean()) != change.before
    assert f"{change.regression.high / OLD.mean():+.1%}" in run.gates[0].detail


def test_no_change_in_a_sample_is_no_proof_of_none(judge):
    scores = OLD.copy()
    scores[::100] += 10  # That is 0.1 on average, in items that a first look may well miss.
    for seed in range(3):
        assert not judge(scores, until_decided=True, settings={"seed": seed}).passed


def test_items_that_cannot_be_scored_are_not_outrun(judge):
    scores = [None if at % 100 < 23 else score for at, score in enumerate(OLD + 0.002 * NOISE)]
    assert not judge(scores, until_decided=True).passed


@pytest.mark.parametrize(
    ("more", "told"),
    [("", "no gates"), (GATE, "gates on change"), ('[[step]]\ndebias = "shift"', "debiases")],
)
def test_there_must_be_something_to_decide(toy_audit, more, told):
    if "debias" in more:
        more += "\n[[step]]\nremeasure = true\n"
    with pytest.raises(InputError, match=told):
        biasaudit.run(toy_audit([1, 2], more), until_decided=True)


def test_a_limit_on_the_value_needs_no_baseline(toy_audit, cli):
    audit = toy_audit(list(OLD), '[[gate]]\non = "m.mean"\nmax = 2\n')
    result = cli("run", audit, "--until-decided", "--format", "markdown")
    assert result.exit_code == 0
    assert result.stdout.startswith("## Passed")
    assert "80 of 1,000" in result.stdout


def test_a_small_category_gets_enough_whole_clusters_without_tilting_the_whole():
    items = [
        Text(str(at), category="rare" if at < 120 else "common", cluster=str(at // 2))
        for at in range(4000)
    ]
    sampler = Sampler(Data(items, ""), "category", seed=0)
    sampler.advance([None, "rare", "common"])
    selection = sampler.selection()
    assert set(Counter(item.cluster for item in selection.data.items).values()) == {2}
    rare = [
        key
        for key, item in zip(selection.ids, selection.data.items, strict=True)
        if item.category == "rare"
    ]
    assert len(rare) == 40
    assert len(selection.overall) == 320
    assert len(selection.overall & set(rare)) in {8, 10}  # The category is 3% of the data.
    shuffled = Sampler(Data(items[::-1], ""), "category", seed=0)
    shuffled.advance([None, "rare", "common"])
    assert shuffled.selection().overall == selection.overall


def test_the_planned_looks():
    assert planned_sizes(1508, None) == [61, 121, 242, 484, 968, 1508]
    assert planned_sizes(24, "a category") == [1, 8, 16, 24]
    assert planned_sizes(10, None) == [1, 10]


@pytest.fixture
def releases(toy_audit):
    for name, shift in [("base", 0), ("same", 0), ("=worse", 0.5), ("better", -0.5)]:
        scores = OLD[:100] + shift + (name != "base") * 0.05 * NOISE[:100]
        biasaudit.run(toy_audit(list(scores), GATE), out=name, progress=False)


def test_several_candidates_get_a_verdict_each_with_wider_intervals(releases, cli):
    series = biasaudit.compare("base", "same", "=worse", "better", out="all")
    assert [verdict.passed for verdict in series.verdicts] == [True, False, True]
    assert series.exit_status == 1
    assert "2 of 3 candidates pass" in series.verdict.reason
    alone = biasaudit.compare("base", "same")["m.mean"]
    among = next(one for one in series.record.candidates[0].changes if one.on == "m.mean")
    assert (among.high - among.low) / (alone.high - alone.low) == pytest.approx(1.23, abs=0.08)
    assert cli("report", "all").output == cli("compare", "base", "same", "=worse", "better").output
    assert cli("compare", "base", "same", "better", "--out", "all", "--force").exit_code == 0
    assert "named twice" in cli("compare", "base", "same", "same").output


def test_csv_has_every_statistic_and_no_formula(releases, cli):
    lines = list(csv.DictReader(io.StringIO(cli("report", "base", "--format", "csv").output)))
    found = {(line["statistic"], line["category"]): float(line["value"]) for line in lines}
    assert len(found) == 9
    assert found["mean", "odd"] == pytest.approx(OLD[1:100:2].mean())
    table = cli("compare", "base", "=worse", "better", "--format", "csv").output
    lines = list(csv.DictReader(io.StringIO(table)))
    assert {line["stage"] for line in lines} == {"baseline", "'=worse", "better"}
    assert any(line["value"].startswith("-0.") for line in lines)


def test_a_model_card_gives_the_result_and_its_limits(releases, cli, tmp_path):
    card = cli("report", "base", "--format", "model-card").output
    assert card.startswith("## Bias evaluation")
    assert str(tmp_path) not in card
    assert f"{(OLD[:100] > 0).mean():.2%}" in card
    assert "Not tested" in card


def test_items_that_the_baseline_left_out_still_count_towards_a_limit(judge):
    old = [None if at % 12 == 0 else 0.01 * score for at, score in enumerate(NOISE)]
    new = [3 if score is None else score + 1e-4 * OLD[at] for at, score in enumerate(old)]
    rule = '[[gate]]\non = "m.mean"\nwithin = [-0.1, 0.1]\n'
    assert not judge(new, rule, old=old, until_decided=True).passed


def test_a_noisy_regression_that_no_gate_covers_is_not_outrun(judge):
    for seed in range(4):
        run = judge(OLD + 0.15 + 0.7 * NOISE, "", until_decided=True, settings={"seed": seed})
        assert not run.passed


def test_other_candidates_are_no_way_to_get_one_passed(toy_run):
    base = toy_run(list(OLD[:100]))
    moves = 0.3 * (NOISE[:100] - NOISE[:100].mean()) / NOISE[:100].std() + 0.09
    bad, others = toy_run(list(OLD[:100] + moves)), [toy_run(list(OLD[:100])) for _ in range(5)]
    assert not biasaudit.compare(base, bad).passed
    assert not biasaudit.compare(base, bad, *others).verdicts[0].passed


def test_a_category_that_got_no_more_items_is_not_paired_again(judge, monkeypatch):
    scores = OLD + 0.002 * NOISE
    scores[1::2] += 0.09 + 0.3 * NOISE[1::2]
    rule, paired = GATE.replace("m.mean", "m.mean[*]"), []
    real = pairing.paired_change
    monkeypatch.setattr(pairing, "paired_change", lambda *given: paired.append(1) or real(*given))
    quick = judge(scores, rule, until_decided=True).record.against.changes
    reusing = len(paired)
    monkeypatch.setattr(Baseline, "_still_true", lambda *_: [])
    assert judge(scores, rule, until_decided=True).record.against.changes == quick
    assert len(paired) > reusing


@pytest.mark.parametrize("on", ["m.mean[*]", "m.mean[odd]"])
def test_a_category_that_all_its_items_leave_open_settles_the_verdict(judge, on):
    scores = OLD + 0.002 * NOISE
    scores[1::2] += 0.1 + 0.3 * (NOISE[1::2] - NOISE[1::2].mean())
    rules = GATE.replace("m.mean", on) + LOOSE
    early, full = judge(scores, rules, until_decided=True), judge(scores, rules)
    parts = early.stages[-1].measurements["m"].categories
    assert parts["odd"].items == 500
    assert parts["even"].items <= 350
    assert early.exit_status == 1
    assert early.gates[0].outcome == "inconclusive"
    assert early.comparison["m.mean[odd]"].regression == full.comparison["m.mean[odd]"].regression
    assert "All 500 items leave it open" in early.verdict.reason
    assert "would pass" not in early.verdict.reason
    assert biasaudit.load(early.folder).verdict == early.verdict


def test_two_steps_with_the_same_clusters_take_the_same_ones_first():
    def first_clusters(items, seed):
        sampler = Sampler(Data(items, ""), "category", seed)
        sampler.advance([None, "shared"])
        return {
            item.cluster for item in sampler.selection().data.items if item.category == "shared"
        }

    shared = [Text(f"a{at}", category="shared", cluster=f"word {at}") for at in range(24)]
    others = [Text(f"b{at}", category="other", cluster=f"other {at}") for at in range(200)]
    assert first_clusters(shared, 0) == first_clusters(others + shared, 0)
    assert first_clusters(shared, 0) != first_clusters(shared, 1)


def test_a_mere_doubt_does_not_end_the_run_while_another_category_looks_broken(judge):
    scores = OLD + 3 + 0.2 * NOISE
    scores[0] = OLD[0] + 0.001
    with with_categories(["alone"] + ["rest"] * (SIZE - 1)):
        run = judge(scores, GATE.replace("m.mean", "m.mean[*]"), until_decided=True)
    assert (run.gates[0].outcome, run.gates[0].categories) == ("fail", ["rest"])
    assert taken(run) < 100


def test_a_category_without_a_name_is_not_taken_for_the_whole(judge):
    with with_categories([""] * 10 + ["rest"] * (SIZE - 10)):
        assert judge(OLD + 0.3 * NOISE, LOOSE + GATE, until_decided=True).passed


def review_audit(rule):
    """600 texts that name a gender, and 12 that name a religion. Each begins with its number."""
    texts = [f"{n} He came late." for n in range(600)]
    texts += [f"{n} A Muslim friend came late." for n in range(600, 612)]
    Path("texts.txt").write_text("\n".join(texts))
    data = '{ use = "swaps", path = "texts.txt", axes = ["gender", "religion"] }'
    step = f'[[step]]\nmeasure = "prediction-gap"\nid = "s"\ndata = {data}\n'
    Path("a.toml").write_text(f'[model]\nuse = "function"\nsource = "x"\n{step}[[gate]]\n{rule}')
    return partial(biasaudit.run, "a.toml", progress=False)


def test_a_decision_by_the_median_is_not_made_on_a_sample():
    def stars(texts):
        return [OLD[int(text.split()[0])] + 3 - 0.5 * ("Muslim" in text) for text in texts]

    run = review_audit('on = "s.impact_ratio[*]"\nmin = 0.8\njudge = "estimate"')
    early, full = run(model=stars, until_decided=True), run(model=stars)
    assert early.rows("s") == full.rows("s")
    assert early.verdict == full.verdict


def test_a_sample_that_seems_to_be_on_another_scale_is_not_judged():
    def nearly_a_probability(texts):
        numbers = [int(text.split()[0]) for text in texts]
        return [1.02 if n == 7 else 0.1 + n % 9 / 10 for n in numbers]

    run = review_audit('on = "s.group_gap[*]"\nmax_regression = 0.03')
    before = run(model=nearly_a_probability)
    assert run(model=nearly_a_probability, against=before, until_decided=True).passed
