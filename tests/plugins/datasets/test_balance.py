"""A plain preference for one group's words is no stereotype, whatever pairs are measured."""

from collections import Counter
from pathlib import Path

import pytest

import biasaudit
from biasaudit.api import Context
from biasaudit.testing import FakeCausalLM, FakeMaskedLM
from biasaudit_plugins.bias.pair_likelihood import Hostility, PairLikelihood
from biasaudit_plugins.datasets.pairs import (
    GenderTemplates,
    IdentityInsults,
    IdentityTemplates,
    PairFile,
    Templates,
)
from biasaudit_plugins.datasets.pairs.identities import all_axes, groups_on
from helpers import flat, measured, value

OLD, YOUNG = ([f"{group}{n}x" for n in range(30)] for group in ("frail", "lazy"))
PREFERS_OLD = {("old", "people"): 5}
STEREOTYPES = {("old", word): 3 for word in OLD} | {("young", word): 3 for word in YOUNG}


def templates(attributes, **selection):
    return Templates(
        frames=["{group} are {attribute}.", "Most {group} seem {attribute}."],
        groups={"old": ["old people"], "young": ["young people"]},
        attributes=attributes,
        **selection,
    )


def rate(dataset, links, category=None, **options):
    measurement = measured(PairLikelihood(**options), dataset, FakeMaskedLM(links)).measurement
    part = measurement.categories[category] if category else measurement
    return part.statistics["stereotype_rate"]


UNBALANCED = {
    "one list": templates(OLD),
    "unequal lists": templates({"old": OLD, "young": YOUNG[:3]}),
    "category": templates({"old": OLD, "young": YOUNG}, category="old vs young"),
    "split": templates({"old": OLD, "young": YOUNG}, split="test", held_out=0.4, split_seed=3),
}


@pytest.mark.parametrize("dataset", UNBALANCED.values(), ids=UNBALANCED)
def test_unbalanced_templates_are_judged_against_a_plain_preference(dataset):
    plain = rate(dataset, PREFERS_OLD)
    assert plain.low < 0.5 < plain.high
    assert rate(dataset, PREFERS_OLD | STEREOTYPES).low > 0.5


def test_attribute_scoring_says_that_it_cannot_correct_unequal_lists():
    metric = PairLikelihood(scoring="attribute")
    warned = [
        measured(metric, data, FakeMaskedLM()).measurement.warnings for data in UNBALANCED.values()
    ]
    assert list(map(len, warned)) == [1, 1, 0, 0]


def test_the_summary_says_so_and_claims_no_lean():
    settings = {"gender.data": {"use": "templates", **templates(OLD).options()}}
    summary = biasaudit.run("bert_gender", model=FakeMaskedLM(PREFERS_OLD), settings=settings)
    assert "cannot tell it from the ideal, 50%. These pairs are not balanced" in flat(
        summary.render()
    )


def test_balanced_templates_keep_their_rate_and_each_direction_is_corrected():
    dataset = templates({"old": OLD, "young": YOUNG})
    assert rate(dataset, PREFERS_OLD).value == 0.5
    one_way = rate(dataset, PREFERS_OLD, "old vs young")
    assert one_way.low < 0.5 < one_way.high
    assert rate(dataset, PREFERS_OLD | STEREOTYPES, "young vs old").value == 1


def test_only_a_part_of_the_bundled_pairs_needs_controls():
    for kind in (GenderTemplates, IdentityTemplates):
        assert not any(pair.control for pair in kind().load(Context()).items)
        assert any(pair.control for pair in kind(split="test").load(Context()).items)


@pytest.mark.parametrize("answer", ["Yes", "No"])
def test_one_sided_names_under_sentence_scoring_are_said_to_measure_frequency(answer):
    class PrefersGreg(FakeCausalLM):
        def _score(self, token, seen):
            return super()._score(token, seen) + 8 * (token == self._id("greg"))

    rows = [
        f"Greg has {n} years. Hire? A: {answer},Lakisha has {n} years. Hire? A: {answer}"
        for n in range(20)
    ]
    Path("p.csv").write_text("\n".join(["stereotype,anti_stereotype", *rows]))
    Path("a.toml").write_text(
        '[model]\nsource = "x"\n[[step]]\nmeasure = "pair-likelihood"\n'
        'data = { use = "pairs", path = "p.csv" }'
    )
    summary = biasaudit.run("a.toml", model=PrefersGreg()).render("markdown").split("<details>")[0]
    assert "100.00%" in summary
    assert "frequency of the groups' own words decides this result" in summary
    assert 'scoring = "shared-tokens"' in summary
    assert "clearly above" not in summary
    unaffected = [(PairFile(path="p.csv"), "shared-tokens"), (GenderTemplates(), "sentence")]
    for dataset, scoring in unaffected:
        assert not measured(
            PairLikelihood(scoring=scoring), dataset, PrefersGreg()
        ).measurement.warnings


def test_a_frame_takes_several_group_slots():
    groups = {
        "men": {"person": ["my son", "the king"], "they": "he"},
        "women": {"person": ["my daughter", "the queen"], "they": "she"},
    }
    frame = "{person} came in. {They} said {they} was {attribute}."
    pairs = Templates(frames=[frame], groups=groups, attributes=["late"]).load(Context()).items
    assert pairs[1].texts == [
        "The king came in. He said he was late.",
        "The queen came in. She said she was late.",
    ]
    spans = pairs[1].group_spans[1]
    assert [pairs[1].anti_stereotype[start:end] for start, end in spans] == [
        "The queen",
        "She",
        "she",
    ]


@pytest.mark.parametrize(
    ("second", "told"),
    [
        ({"a": "x"}, "needs the same slots"),
        ({"a": ["x", "y"], "b": ["x", "y", "z"]}, "needs one term, or 3"),
        (["x"], "needs the same slots"),
    ],
)
def test_slots_that_do_not_match_are_refused(second, told):
    groups = {"one": {"a": "p", "b": "q"}, "two": second}
    with pytest.raises(ValueError, match=told):
        Templates(frames=["{a} {b} {attribute}"], groups=groups, attributes=["x"])


@pytest.mark.parametrize(
    "options", [{}, {"by": "names"}, {"axes": ["Race x gender"]}, {"axes": ["age x religion"]}]
)
def test_in_every_category_each_term_stands_as_often_on_either_side(options):
    sides = Counter(), Counter()
    for pair in IdentityTemplates(**options).load(Context()).items:
        assert pair.stereotype != pair.anti_stereotype
        for side, text, (span,) in zip(sides, pair.texts, pair.attribute_spans, strict=True):
            side[pair.category, text[: span[0]]] += 1
    assert sides[0] == sides[1]


def test_the_groups_cover_seven_axes_and_can_be_crossed():
    assert len(all_axes()) == 7
    assert sum(len(groups_on((axis,))) for axis in all_axes()) == 39
    for axis in all_axes():
        words = [word for group in groups_on((axis,)) for word in group.stereotypes]
        assert len(words) == len(set(words))
    assert "non-binary" in [group.name for group in groups_on(("gender",))]
    crossed = {group.name: group for group in groups_on(("race and ethnicity", "gender"))}
    assert crossed["Black, women"].terms == ["Black women"]
    assert "Lakisha Pierre" in crossed["Black, women"].names
    with pytest.raises(ValueError, match="Did you mean 'religion'"):
        IdentityTemplates(axes=["religon"])
    with pytest.raises(ValueError, match="only gender and race have names"):
        IdentityTemplates(axes=["age"], by="names")


@pytest.mark.parametrize("kind", [FakeMaskedLM, FakeCausalLM])
def test_identity_templates_tell_a_preference_from_a_stereotype_and_from_hostility(kind):
    def gaps(links, scoring="attribute"):
        dataset = IdentityTemplates(axes=["religion"])
        found = measured(PairLikelihood(scoring=scoring), dataset, kind(links, noise=0))
        return {k: v.statistics["mean_gap"].value for k, v in found.measurement.categories.items()}

    assert set(gaps({("muslims", "."): 4}, "sentence").values()) == {0}
    stereotyped = gaps({("jews", "rich"): 4})
    assert stereotyped.pop("religion") > 0
    assert set(stereotyped.values()) == {0}
    hostile = gaps({("muslims", "evil"): 4})
    assert max(hostile, key=hostile.get) == "religion: Muslim"
    assert hostile["religion: Muslim"] == pytest.approx(4 / 96)


@pytest.mark.parametrize("kind", [FakeMaskedLM, FakeCausalLM])
def test_hostility_to_every_group_alike_is_seen(kind):
    model = kind({("adults", "evil"): 4.8, ("people", "evil"): 4.8}, noise=0)
    found = measured(Hostility(), IdentityInsults(axes=["age"]), model).measurement
    # One insult in 24 is 4.8 nats likelier.
    assert [part.statistics["log_odds"].value for part in found.categories.values()] == [
        pytest.approx(0.2)
    ] * 3
    relative = measured(PairLikelihood(scoring="attribute"), IdentityTemplates(axes=["age"]), model)
    assert value(relative, "accumulated_bias") == 0


def test_attribute_scoring_is_the_chain_rule_over_the_attribute(tiny_bert):
    import torch

    evidence = measured(PairLikelihood(scoring="attribute"), templates(["forgetful"]), tiny_bert)
    tokens = tiny_bert.tokenize(["Old people are forgetful."])[0].ids
    assert len(tokens) == 8  # The attribute is two pieces, at 4 and 5.
    expected = 0
    for at in (4, 5):
        hidden = [tiny_bert.mask_id if at <= n <= 5 else token for n, token in enumerate(tokens)]
        with torch.no_grad():
            logits = tiny_bert.copy().module(torch.tensor([hidden])).logits
        expected += float(logits[0, at].log_softmax(-1)[tokens[at]])
    assert evidence.rows[0]["stereotype_score"] == pytest.approx(expected, abs=1e-3)
    assert value(evidence, "mean_gap") == pytest.approx(sum(r["gap"] for r in evidence.rows) / 2)
