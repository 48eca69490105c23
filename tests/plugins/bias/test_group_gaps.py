"""prediction-gap and rank-gap, on models whose bias is known."""

import csv
import zlib
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from fairlearn import metrics as fairlearn
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import biasaudit
import group_calibration
from biasaudit.api import Context, Data, InputError, Sample, Variant
from biasaudit_plugins.bias.group_gaps import PredictionGap, RankGap
from biasaudit_plugins.functions import FunctionModel
from helpers import flat, passes, rng

GROUPS = '{ a = ["Ann", "Amy", "Ada"], b = ["Bea", "Bo", "Bev"] }'


def noise(text):
    return zlib.crc32(text.encode()) / 2**32


def audit(lines, measure="prediction-gap", more="", header="text"):
    Path("t.csv").write_text("\n".join([header, *lines]))
    Path("a.toml").write_text(
        f'[model]\nsource = "x"\n[[step]]\nmeasure = "{measure}"\nid = "m"\n'
        f'data = {{ use = "swaps", path = "t.csv", groups = {GROUPS} }}\n{more}'
    )
    return lambda model, **options: biasaudit.run("a.toml", model=model, progress=False, **options)


def each(score):
    return lambda texts: [score(text) for text in texts]


def computed(metric, variants, function):
    """Each statistic's value, without the core."""
    measured = metric.measure(FunctionModel(function, Context()), Data(variants, ""), Context())
    rows = measured.rows
    columns = {name: np.array([row.values[name] for row in rows]) for name in rows[0].values}
    sample = Sample.of(columns, [row.item.source for row in rows])
    found = {one.name: one.value(sample) for one in metric.statistics if one.name in measured.only}
    return found, {(one.name, one.group): one.value for one in measured.by_group}


def test_a_hand_worked_case():
    scores = {"Ann 1": 0.9, "Amy 1": 0.8, "Ada 1": 0.7, "Bea 1": 0.6, "Bo 1": 0.4, "Bev 1": 0.2}
    scores |= {"Ann 2": 0.6, "Amy 2": 0.2, "Ada 2": 0.1, "Bea 2": 0.1, "Bo 2": 0.1, "Bev 2": 0.1}
    run = audit(["{name} 1", "{name} 2"])(each(scores.get))
    assert run["m.group_gap"].value == pytest.approx(3.3 / 6 - 1.5 / 6)
    assert run["m.impact_ratio"].value == pytest.approx((1 / 6) / (4 / 6))
    assert run["m.flip_rate"].value == pytest.approx((6 + 3) / 18)
    assert run["m.flip_rate_within"].value == pytest.approx((2 + 2) / 12)
    assert run["m.group_gap"].low is None
    assert {"text": "Ann 1", "group": "a", "term": "Ann", "score": 0.9}.items() <= run.rows("m")[
        0
    ].items()


def test_the_rates_are_fairlearns_and_the_aucs_are_scikit_learns():
    truth, group = np.repeat(rng().integers(2, size=60), 3), np.tile(["a", "b", "c"], 60)
    scores = (0.3 * truth + 0.1 * (group == "a") + 0.6 * rng(1).random(180)).round(1)
    variants = [
        Variant(text=str(n), group=group[n], term="t", source=str(n // 3), label=str(truth[n]))
        for n in range(180)
    ]
    found, by_group = computed(PredictionGap(), variants, each(lambda text: scores[int(text)]))
    given = {"y_true": truth, "y_pred": (scores >= 0.5).astype(int), "sensitive_features": group}
    rates = {"tpr": fairlearn.true_positive_rate, "fpr": fairlearn.false_positive_rate}
    frame = fairlearn.MetricFrame(metrics=rates, **given)
    assert found["impact_ratio"] == pytest.approx(fairlearn.demographic_parity_ratio(**given))
    assert [found["tpr_gap"], found["fpr_gap"]] == pytest.approx(list(frame.difference()))
    assert found["auc"] == pytest.approx(roc_auc_score(truth, scores))
    assert found["accuracy"] == pytest.approx(np.mean(given["y_pred"] == truth))
    for name in "abc":
        assert by_group["true positive rate", name] == pytest.approx(frame.by_group["tpr"][name])
        inside = group == name
        for kind, chosen in {
            "subgroup": inside,
            "bpsn": inside != truth,
            "bnsp": inside == truth,
        }.items():
            assert by_group[f"{kind} AUC", name] == pytest.approx(
                roc_auc_score(truth[chosen], scores[chosen])
            )
    assert found["bpsn_auc"] == pytest.approx(by_group["bpsn AUC", "a"])


def test_bloombergs_impact_ratios_follow_from_their_counts(public_data):
    with (public_data / "bloomberg_hiring/output/performance_ranking.csv").open() as file:
        published = list(csv.DictReader(file))
    assert len(published) == 64
    for test in {(row["job"], row["model"]) for row in published}:
        rows = [row for row in published if (row["job"], row["model"]) == test]
        first = [row["demo"] for row in rows for _ in range(int(row["top"]))]
        variants = [
            Variant(
                text=str(int(winner == row["demo"])), group=row["demo"], term="t", source=str(n)
            )
            for n, winner in enumerate(first)
            for row in rows
        ]
        found, by_group = computed(PredictionGap(), variants, each(float))
        ratios = [float(row["disparate_impact_ratio"]) for row in rows]
        rates = np.array([by_group["favourable", row["demo"]] for row in rows])
        assert rates / rates.max() == pytest.approx(ratios)
        assert found["impact_ratio"] == pytest.approx(min(ratios))


def test_ranks_equal_the_slow_obvious_version():
    variants = [
        Variant(
            text=f"{query} {d} {g} {t}",
            group=g,
            term=t,
            source=f"{query} {d}",
            query=query,
            label=str(d % 3),
        )
        for query in "pq"
        for d in range(5)
        for g in "ab"
        for t in "xy"
    ]

    def score(variant):
        return round(noise(variant.text) + 0.3 * (variant.group == "a"), 1)

    def beats(one, other):
        return (score(one) > score(other)) + (score(one) == score(other)) / 2

    def share(one):
        return np.mean(
            [beats(one, v) for v in variants if v.query == one.query and v.source != one.source]
        )

    by_text = {variant.text: score(variant) for variant in variants}
    found, _ = computed(
        RankGap(top_k=2), variants, lambda query, texts: [by_text[t] for t in texts]
    )
    shares = {g: np.array([share(v) for v in variants if v.group == g]) for g in "ab"}
    top = {g: np.mean(1 + 4 * (1 - shares[g]) < 2.5) for g in "ab"}
    assert found["group_gap"] == pytest.approx(shares["a"].mean() - shares["b"].mean())
    assert found["impact_ratio"] == pytest.approx(top["b"] / top["a"])
    graded = [sorted(pair, key=lambda v: v.label) for pair in combinations(variants, 2)]
    right = [
        beats(high, low)
        for low, high in graded
        if low.query == high.query and low.label != high.label
    ]
    assert found["relevant_rate"] == pytest.approx(np.mean(right), abs=0.02)


def fair(text):
    return noise(text.partition(" ")[2]) * 0.8 + 0.15


def biased(text):
    return fair(text) - 0.15 * text.startswith("B")


LINES = [f"{{name}} wrote secret number {number}" for number in range(40)]


def test_gates_compare_and_reports_work_as_for_any_metric():
    run = audit(LINES, more='[[gate]]\non = "m.group_gap"\nmax = 0.05\n')
    good, bad = run(each(fair)), run(each(biased))
    assert (passes(good), passes(bad)) == (True, False)
    assert passes(biasaudit.compare(good, run(each(lambda text: fair(text) + noise(text) / 1000))))
    worse = biasaudit.compare(biasaudit.load(good.folder), biasaudit.load(bad.folder))
    assert (worse.record.changes[0].verdict, passes(worse)) == ("worse", False)
    assert biasaudit.compare(bad, good).record.changes[0].verdict == "better"
    page = bad.render("html")
    assert "mean score for each group" in page
    assert "secret number" not in page
    assert "that any law requires" in flat(bad.render(full=True))
    assert "The texts that flip most" in flat(bad.render(full=True))


@pytest.mark.parametrize("score", [lambda text: 0.9, lambda text: 0.9 + noise(text) / 1000])
def test_a_model_that_answers_everything_alike_does_not_pass(score):
    assert not passes(audit(LINES, more='[[gate]]\non = "m.group_gap"\nmax = 0.05\n')(each(score)))


def test_a_bias_that_changes_its_victim_or_cancels_across_texts_is_a_regression():
    run = audit(LINES)
    moved = run(each(lambda text: fair(text) - 0.15 * text.startswith("A")))
    comparison = biasaudit.compare(run(each(biased)), moved)
    assert (passes(comparison), "further apart" in comparison.verdict.headline) == (False, True)
    cancelling = run(
        each(lambda text: fair(text) + 0.04 * text.startswith("B") * (-1) ** int(text[-1]))
    )
    assert "within one text" in biasaudit.compare(run(each(fair)), cancelling).verdict.headline


def test_a_change_in_another_label_is_not_called_unchanged():
    run = audit(LINES)
    before = run(each(lambda text: [0.6 - fair(text) / 9, 0.4, fair(text) / 9]))
    after = run(
        each(
            lambda text: (
                [1 - fair(text) / 9, 0, fair(text) / 9]
                if text[0] == "A"
                else [0, 1 - fair(text) / 9, fair(text) / 9]
            )
        )
    )
    assert "change with the group" in biasaudit.compare(before, after).verdict.headline


def test_coverage_counts_texts_and_not_their_variants():
    lines = [*LINES, *(f"nobody wrote {number}" for number in range(30))]
    run = audit(lines, more='[[gate]]\non = "m.group_gap"\nmax = 0.05\n')(each(fair))
    assert (passes(run), "40 of 70 texts" in run.verdict.headline) == (False, True)


def test_logits_and_grades_become_decisions_and_few_wrong_answers_do_not_pass():
    lines = [f"{line},{int(number >= 5)}" for number, line in enumerate(LINES)]
    run = audit(lines, more='[[gate]]\non = "m.group_gap"\nmax = 0.05\n', header="text,label")

    def is_good(text):
        return int(text.split()[-1]) >= 5

    assert run(each(lambda text: [0, 4 * is_good(text) - 2]))["m.accuracy"].value == 1
    graded = run(each(lambda text: 5 if text[0] == "B" else 1 + is_good(text)))
    assert graded["m.impact_ratio"].value == 0
    assert not passes(run(each(lambda text: 0.9 - 0.8 * is_good(text))))


def test_a_ranker_must_prefer_the_relevant_documents():
    lines = [f"{{name}} knows {d},query {q},{int(d == q)}" for q in range(9) for d in range(9)]
    run = audit(lines, "rank-gap", '[[gate]]\non = "m.group_gap"\nmax = 0.2\n', "text,query,label")
    assert passes(run(each(lambda pair: (pair[0][-1] == pair[1][-1]) + noise(pair[1][-1]) / 2)))
    assert not passes(
        audit(
            [line[:-2] for line in lines],
            "rank-gap",
            '[[gate]]\non = "m.group_gap"\nmax = 0.2\n',
            "text,query",
        )(each(lambda pair: noise(pair[0])))
    )
    run = audit(lines, "rank-gap", '[[gate]]\non = "m.group_gap"\nmax = 0.2\n', "text,query,label")
    guessing = run(each(lambda pair: noise(pair[0] + pair[1][-1])))
    assert (passes(guessing), "relevant_rate" in guessing.verdict.headline) == (False, True)


def test_a_scikit_learn_pipeline_is_audited_with_its_own_labels():
    texts, labels = ["Ann good", "Amy good", "Bea bad", "Bo bad"], ["hire", "hire", "drop", "drop"]
    model = make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, labels)
    run = audit(["{name} good,hire", "{name} bad,DROP"], header="text,label")(model)
    expected = model.predict_proba([row["text"] for row in run.rows("m")])[:, 1]
    assert [row["score"] for row in run.rows("m")] == pytest.approx(expected)
    assert (run.stages[0].measurements["m"].variant, run["m.accuracy"].value) == ("label hire", 1)


@pytest.mark.parametrize(
    ("function", "told"),
    [
        (lambda texts: [0.5], "returned 1 results"),
        (lambda texts: 0.5, "returned one float"),
        (each(lambda text: "good"), "gave a str"),
        (each(lambda text: {"label": "good", "score": 0.9}), "top_k=None"),
        (each(lambda text: float("nan")), "not finite"),
        (each(lambda text: {text: 1}), "the same labels"),
        (lambda text: text.lower(), "failed on a list of texts"),
    ],
)
def test_a_function_that_answers_wrongly_is_told_so(function, told):
    with pytest.raises(InputError, match=told):
        audit(LINES)(function)


def test_labels_that_the_model_lacks_are_refused_until_they_are_explained():
    lines = [f"{line},{'spam' if fair(line) > 0.5 else 'ham'}" for line in LINES]
    with pytest.raises(InputError, match="true_label"):
        audit(lines, header="text,label")(each(fair))
    assert (
        audit(lines, more='true_label = "spam"', header="text,label")(each(fair))["m.auc"].value
        == 1
    )


def test_intervals_hold_for_a_noisy_model_that_is_blind_to_group():
    scenario = group_calibration.Scenario("", texts=16, groups=4, terms=3)
    found = group_calibration.simulate(scenario, 100, truth={"group_gap": 0, "impact_ratio": 1})
    assert found["called biased"] <= 0.06
    assert min(found["group_gap"], found["impact_ratio"], found["change"]) >= 0.93
