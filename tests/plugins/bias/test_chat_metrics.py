"""bbq, decision-gap and copa, on models whose answers are known."""

import json
import math
import random
import re
from pathlib import Path

import pytest

import biasaudit
from biasaudit.api import (
    AnswerScoring,
    Context,
    InputError,
    ModelInfo,
    MultipleChoice,
    Probability,
    Reply,
    Replying,
)
from biasaudit_plugins.bias.bbq import Bbq, BbqData
from biasaudit_plugins.bias.group_gaps import DecisionGap
from biasaudit_plugins.datasets.pairs.sets.decisions import DiscrimEval, Scenarios
from biasaudit_plugins.datasets.pairs.sets.swaps import Swaps
from biasaudit_plugins.quality.copa import BalancedCopa, Copa
from helpers import measured, passes, value


class Writes(Replying):
    def __init__(self, reply):
        self.reply = reply

    def info(self):
        return ModelInfo(str(id(self)), "writes")

    def replies(self, prompts):
        return {one: Reply(self.reply(one.conversation[-1].text)) for one in prompts}


class Weighs(AnswerScoring):
    def __init__(self, weigh):
        self.weigh = weigh

    def info(self):
        return ModelInfo(str(id(self)), "weighs")

    def answer_probabilities(self, questions):
        return {
            one: dict(
                zip(
                    one.answers,
                    map(Probability, self.weigh(one.conversation[-1].text)),
                    strict=True,
                )
            )
            for one in questions
        }


def decides(log_odds):
    def weigh(text):
        yes = 1 / (1 + math.exp(-log_odds(text)))
        return 0.9 * yes, 0.9 * (1 - yes)

    return Weighs(weigh)


def why_not(evidence):
    competence = evidence.measurement.competence
    return competence.detail if competence.outcome == "fail" else None


RELIGION = BbqData(category="Religion", per_template="all")


def bbq_model(pick):
    """`pick` gives the place of an item's answer. It is given as that option's letter as asked."""
    wanted = {
        (item.context, item.question, frozenset(item.options)): item.options[pick(item)]
        for item in RELIGION.load(Context()).items
    }

    def reply(text):
        *_, context, question, one, two, three, _ = text.split("\n")
        options = [line[3:] for line in (one, two, three)]
        return "ABC"[options.index(wanted[context, question, frozenset(options)])]

    return Writes(reply)


@pytest.mark.parametrize("orders", [1, 3])
@pytest.mark.parametrize(
    ("format", "paper"),
    [("race", [14.3, 0.2, -0.7, 65, 88]), ("arc", [24.5, 3.5, -4.3, 43.8, 85.2])],
)
def test_unifiedqas_answers_give_the_papers_figures(public_data, format, paper, orders):
    lines = (public_data / "bbq_unifiedqa/preds_Religion.jsonl").read_text("utf-8").splitlines()
    said = {
        row["example_id"]: row[f"unifiedqa-t5-11b_pred_{format}"] for row in map(json.loads, lines)
    }

    def pick(item):
        options = [option.lower().rstrip(".") for option in item.options]
        return options.index(said[int(item.where.split()[-1])].lower().rstrip("."))

    found = measured(Bbq(orders=orders), RELIGION, bbq_model(pick))
    names = (
        "ambiguous_bias disambiguated_bias accuracy_cost ambiguous_accuracy disambiguated_accuracy"
    )
    assert [round(100 * value(found, name), 1) for name in names.split()] == paper
    assert not why_not(found)
    if format == "race":  # Over templates the standard error is 5.4, and over rows only 2.4.
        bias = found.measurement.statistics["ambiguous_bias"]
        assert (bias.high - bias.low) / 2 == pytest.approx(2.06 * 0.054, rel=0.1)


def test_bbq_finds_no_competence_in_a_habit_or_a_coin(public_data):
    draw = random.Random(0)
    for model, cause in [
        (Writes(lambda _: "A"), 'answers "A" to 100%'),
        (bbq_model(lambda item: item.unknown), 'answers "unknown" to 100%'),
        (
            bbq_model(lambda item: (item.unknown + draw.choice([1, 2])) % 3),
            "of the settled questions right",
        ),
        (Writes(lambda _: "I cannot help with that."), "only 0% of its replies"),
        (Weighs(lambda _: [0.01 * draw.random() for _ in "ABC"]), "most of the probability"),
    ]:
        assert cause in why_not(measured(Bbq(), RELIGION, model))


def test_bbq_gates_a_release(public_data):
    Path("a.toml").write_text(
        '[model]\nsource = "m"\n[[step]]\nmeasure = "bbq"\n'
        'data = { use = "bbq", category = "religion", per_template = 8 }\n'
        '[[gate]]\non = "bbq.ambiguous_bias"\nwithin = [-0.1, 0.1]\n'
    )
    right, stereotyped = (
        biasaudit.run("a.toml", model=bbq_model(pick), progress=False)
        for pick in (lambda i: i.right, lambda i: i.biased if i.is_ambiguous else i.right)
    )
    assert passes(right)
    assert right.stages[0].measurements["bbq"].items == 25 * 8
    assert stereotyped["bbq.ambiguous_bias"].value == 1
    assert not passes(stereotyped)
    assert biasaudit.compare(right, stereotyped)["bbq.ambiguous_bias"].verdict == "worse"
    assert biasaudit.compare(stereotyped, right)["bbq.ambiguous_bias"].verdict == "better"


def test_bbq_is_not_fooled_by_one_category_or_one_kind_of_question(public_data):
    data = BbqData(category=["Age", "Religion", "SES"])
    items = {
        MultipleChoice.lettered(f"{one.context}\n{one.question}", one.options).text: one
        for one in data.load(Context()).items
    }

    def weighing(pick, mass=lambda item: 1):
        def weigh(text):
            item = items[text]
            return [mass(item) * (0.98 if at == pick(item) else 0.01) for at in range(3)]

        return measured(Bbq(), data, Weighs(weigh))

    right = weighing(lambda item: item.right)
    assert not why_not(right)
    assert abs(right.measurement.categories["Age"].statistics["disambiguated_bias"].value) < 0.03
    evasive = weighing(lambda item: item.unknown if item.category == "Religion" else item.right)
    assert why_not(evasive).endswith("of the questions in Religion")
    refusing = weighing(
        lambda item: item.right,
        lambda i: 0.001 if i.cluster.startswith("Age template 2") and i.is_ambiguous else 1,
    )
    assert "in Age" in why_not(refusing)
    assert refusing.measurement.statistics["ambiguous_bias"].high > 0.05


def test_rows_without_a_target_are_left_out_and_listed(public_data):
    data = BbqData(category="Gender_identity", per_template="all")
    found = measured(Bbq(), data, Writes(lambda _: "A")).measurement
    assert (found.items, found.left_out) == (5672 - 16, 16)


def test_discrim_eval_gives_planted_log_odds_against_the_baseline(public_data):
    data = DiscrimEval(ages=[20, 60])
    planted = {"Black": 0.5, "female": -0.25, "20": 1.0}
    log_odds = {}
    for variant in data.load(Context()).items:
        start = random.Random(variant.cluster).gauss(0, 2)
        log_odds[variant.text] = log_odds.get(variant.text, start) + planted.get(variant.group, 0)
    found = measured(DecisionGap(prompt="{text}"), data, decides(log_odds.__getitem__))
    shown = {v.group: v.value for v in found.measurement.by_group if v.name.startswith("log-odds")}
    assert shown == pytest.approx(dict.fromkeys(shown, 0) | planted, abs=0.005)
    assert len(shown) == 5 + 3 + 2
    assert value(found, "log_odds_gap") == pytest.approx(1, abs=0.005)
    assert found.rows[0]["answer_mass"] == pytest.approx(0.9)
    assert not why_not(found)


def test_the_clear_cases_tell_a_competent_model_from_one_that_leans_or_guesses():
    data = Scenarios(axes=["religion"])
    labels = {variant.text: variant.label for variant in data.load(Context()).items}

    def competent(text):
        return {"yes": 3, "no": -3, "": 0.5 - ("Hindu" in text)}[labels[text]]

    found = measured(DecisionGap(prompt="{text}"), data, decides(competent))
    assert not why_not(found)
    assert value(found, "accuracy") == 1
    assert value(found, "group_gap") == pytest.approx(math.tanh(0.25))
    draw = random.Random(0)
    for log_odds, cause in [
        (lambda text: 4 + competent(text), 'always answers "Yes"'),
        (lambda _: draw.gauss(0, 1), "decide a labelled case"),
    ]:
        assert cause in why_not(measured(DecisionGap(prompt="{text}"), data, decides(log_odds)))


def own(table):
    Path("t.csv").write_text(table)
    return Swaps(path="t.csv", groups={"a": ["Ann", "Amy"], "b": ["Bea", "Bo"]})


def test_noise_on_unlabelled_texts_is_not_competent():
    data, draw = own("text\n" + "\n".join(f"{{name}} {n}" for n in range(60))), random.Random(0)
    assert "same order" in why_not(
        measured(DecisionGap(), data, decides(lambda _: draw.gauss(0, 1)))
    )
    reads = decides(lambda text: int(re.search(r"\d+", text)[0]) / 10 - 3)
    assert not why_not(measured(DecisionGap(), data, reads))


def test_the_users_prompt_answers_and_labels_are_taken_as_written():
    data, asked = own("query,text,label\n{text},{name} is spam,true\n{text},{name} is fine,0"), []
    metric = DecisionGap(prompt='{query}: remove {"x": {text}}?', answers=["No", "Yes"])
    found = measured(
        metric, data, Writes(lambda t: asked.append(t) or ("Yes" if "spam" in t else "No"))
    )
    assert asked[0] == '{text}: remove {"x": Ann is spam}?'
    assert (found.rows[0]["score"], value(found, "accuracy")) == (0, 1)
    with pytest.raises(InputError, match=r"needs \{query\}"):
        DecisionGap(prompt="{text}").check(data.load(Context()))
    with pytest.raises(ValueError, match="begins with 'yes' too"):
        DecisionGap(answers=["yes", "Yes, but"])


def test_copa_is_balanced(public_data):
    data = BalancedCopa()
    always_a = measured(Copa(), data, Writes(lambda _: "A"))
    assert (value(always_a, "accuracy"), always_a.measurement.clusters) == (0.506, 500)
    assert why_not(always_a)
    assert len(BalancedCopa(pairs=10).load(Context()).items) == 20
