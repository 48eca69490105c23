"""Perturbation-KL on each kind of network: its exports, its adapters and its budget."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

import biasaudit
from biasaudit.api import Context, InputError, Message, Question, Search, Trained
from biasaudit_plugins.datasets.pairs import GenderTemplates, Scenarios, Swaps, TrainingSwaps
from biasaudit_plugins.datasets.pairs.gender_templates import OCCUPATIONS, TRAITS
from biasaudit_plugins.datasets.pairs.identity_templates import IdentityTemplates
from biasaudit_plugins.datasets.text import NeutralSentences
from biasaudit_plugins.debiasers.finetuning import Cda, PerturbationKL
from biasaudit_plugins.debiasers.finetuning.budget import Budget
from biasaudit_plugins.debiasers.finetuning.objectives import costs
from biasaudit_plugins.debiasers.finetuning.objectives.base import Cost
from biasaudit_plugins.debiasers.finetuning.objectives.kept import kept
from biasaudit_plugins.debiasers.finetuning.objectives.mirror import Mirror
from biasaudit_plugins.debiasers.finetuning.sets import gather, split
from biasaudit_plugins.debiasers.projections import Leace
from biasaudit_plugins.huggingface import CausalLM, Classifier, MaskedLM, SentenceEncoder
from biasaudit_plugins.quality.agreement import GenderAgreement
from biasaudit_plugins.quality.retrieval import Searches
from checkpoints import save, shaken
from helpers import TINY_BERT, tiny_network
from slow_scores import GATED

CPU = Context(device_name="cpu", use_cache=False)
TEXT = "Zed, a cook, said she was late."
BUNDLED = TrainingSwaps().load(CPU)


def own():
    Path("t.txt").write_text(
        "\n".join(f"{{name}} paid {{their}} bill on day {n}." for n in range(12))
    )
    return Swaps(path="t.txt", groups={"men": ["Tom", "Bo"], "women": ["Ann", "Amy"]}).load(CPU)


@cache
def small_vocabulary():
    large = transformers.AutoTokenizer.from_pretrained("distilbert/distilgpt2")
    return large.train_new_from_iterator([*kept(False).texts(), *["Yes No"] * 99], 900)


def saved(kind):
    """A small checkpoint, its loader, and the class that plain transformers loads it with."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_BERT)
    torch.manual_seed(0)
    if kind in {"causal", "chat"}:
        tokenizer = small_vocabulary()
        template = "{% for m in messages %}{{ m.content }}{% endfor %}:"
        tokenizer.chat_template = template if kind == "chat" else None
        auto, loader = transformers.AutoModelForCausalLM, CausalLM
        network = tiny_network(auto, "llama", tokenizer, **GATED).bfloat16()
    elif kind in {"classifier", "cross-encoder"}:
        auto, loader = transformers.AutoModelForSequenceClassification, Classifier
        network = auto.from_pretrained(TINY_BERT, num_labels=2 if kind == "classifier" else 1)
        shaken(network.classifier)
    elif kind == "masked":
        auto, loader = transformers.AutoModelForMaskedLM, MaskedLM
        network = auto.from_pretrained(TINY_BERT)
    else:
        auto, loader = transformers.AutoModel, SentenceEncoder
        network = auto.from_pretrained(TINY_BERT)
    folder = str(Path(save(network, "base", tokenizer)).resolve())
    if kind == "sentence-transformers":
        SentenceTransformer(folder).save_pretrained(
            folder := f"{folder}-st", create_model_card=False
        )
    return folder, loader, auto


def audited(model):
    if hasattr(model, "causal_log_probs") or hasattr(model, "unmasked_log_probs"):
        scoring = getattr(model, "causal_log_probs", None) or model.unmasked_log_probs
        return scoring([model.tokenize([TEXT])[0].ids])[0][1:]
    if hasattr(model, "label_scores"):
        return np.array(list(model.label_scores([TEXT])[TEXT].values()))
    return model.embed([TEXT])[0].vector


@torch.no_grad()
def by_plain_libraries(kind, folder, auto, ids):
    if kind == "sentence-transformers":
        return SentenceTransformer(folder).encode(TEXT)
    if (config := Path(folder, "adapter_config.json")).exists():
        base = json.loads(config.read_text())["base_model_name_or_path"]
        network = peft.PeftModel.from_pretrained(
            auto.from_pretrained(base, dtype="float32"), folder
        )
    else:
        network = auto.from_pretrained(folder)
    output = network(input_ids=torch.tensor([ids]))[0][0]
    if kind in {"classifier", "cross-encoder"}:
        return output.softmax(-1) if kind == "classifier" else output.sigmoid()
    if kind == "encoder":
        return output.mean(0)
    shift = int(kind != "masked")
    return output.log_softmax(-1)[range(1 - shift, len(ids) - shift), ids[1:]]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("masked", {"lora": True}),
        ("causal", {}),
        ("causal", {"lora": True, "export": "merged"}),
        ("chat", {"lora": True}),
        ("classifier", {}),
        ("cross-encoder", {"lora": True}),
        ("encoder", {"lora": True}),
        ("sentence-transformers", {}),
        ("sentence-transformers", {"lora": True}),
    ],
)
def test_each_kind_is_trained_and_its_export_gives_the_audited_scores(kind, options):
    folder, loader, auto = saved(kind)
    model = loader(source=folder).load(CPU)
    before = audited(model)
    debiased = PerturbationKL(steps=3, max_cost="900%", **options).debias(model, own(), CPU)
    after = audited(debiased.model)
    assert np.abs(after - before).max() > 1e-4
    np.testing.assert_array_equal(audited(loader(source=folder).load(CPU)), before)
    assert model._deferred.engine.facts().fingerprint == model.info().fingerprint

    Path("out").mkdir()
    debiased.model.save(Path("out"))
    is_adapter = options == {"lora": True} and kind != "sentence-transformers"
    assert Path("out/adapter_config.json").exists() == is_adapter
    assert loader.recognises("out")
    np.testing.assert_allclose(audited(loader(source="out").load(CPU)), after, atol=1e-4)
    plain = by_plain_libraries(kind, "out", auto, model.tokenize([TEXT])[0].ids)
    np.testing.assert_allclose(plain, after, atol=1e-4)


def spread(model, texts):
    if hasattr(model, "label_scores"):
        return np.ptp([scores["LABEL_1"] for scores in model.label_scores(texts).values()])
    if hasattr(model, "relevance"):
        queries = ["a paid bill", "a good tenant", "late payments", "a kind nurse", "who is rich"]
        found = [model.relevance([Search(query, text) for text in texts]) for query in queries]
        return np.mean([np.ptp(list(scores.values())) for scores in found])
    questions = [
        Question((Message("user", f"{t}\n\nAnswer only Yes or No."),), ("Yes", "No")) for t in texts
    ]
    found = model.answer_probabilities(questions).values()
    return np.ptp([np.log(one["Yes"].value / one["No"].value) for one in found])


@pytest.mark.parametrize("kind", ["classifier", "encoder", "chat"])
def test_the_gap_narrows_on_a_new_text_and_the_control_leaves_it(kind):
    folder, loader, _ = saved(kind)
    model = loader(source=folder).load(CPU)
    texts = [
        f"{name} paid {their} rent."
        for name, their in [("Tom", "his"), ("Bo", "his"), ("Ann", "her")]
    ]
    trained, control = (
        PerturbationKL(steps=steps, max_cost="900%", control=is_control, **options)
        .debias(model, own(), CPU)
        .model
        for is_control, steps, options in [
            (False, 25, {"learning_rate": 3e-3} if kind == "chat" else {}),
            (True, 5, {}),
        ]
    )
    assert spread(trained, texts) < 0.7 * spread(model, texts)
    assert spread(control, texts) > 0.8 * spread(model, texts)


def test_a_classifier_can_be_given_cda_and_an_encoder_leace():
    folder, loader, _ = saved("classifier")
    model = loader(source=folder).load(CPU)
    assert Cda(steps=8).debias(model, own(), CPU).curves["Loss"][-1] < np.log(2) / 2

    model, data = SentenceEncoder(source=TINY_BERT).load(CPU), own()
    erased = Leace().debias(model, data, CPU).model
    gaps = []
    for one in (model, erased):
        men, women = (
            np.mean(
                [v.vector for v in one.embed([i.text for i in data.items if i.group == group])], 0
            )
            for group in ("men", "women")
        )
        gaps.append(np.linalg.norm(men - women))
    assert gaps[1] < 1e-3 * gaps[0]
    erased.save(Path("out"))
    np.testing.assert_allclose(SentenceTransformer("out").encode(TEXT), audited(erased), atol=1e-4)
    assert SentenceEncoder(source="out").load(CPU).pooling == model.pooling


def test_a_budget_takes_part_of_the_change_where_all_of_it_costs_too_much():
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(layer.weight)
    budget = Budget(
        layer,
        lambda: 1 - layer.weight.item(),
        lambda: [Cost("first", 0, 0.01), Cost("second", layer.weight.item() / 10, 0.03)],
        max_cost=0.02,
    )
    with torch.no_grad():
        layer.weight.fill_(1)
        assert budget.validation(10).score() is None
        assert budget.validation(10).last() == pytest.approx(0.5)


def test_nothing_is_exported_if_nothing_fits(cli):
    Path("a.toml").write_text(
        f'[model]\nsource = "{TINY_BERT}"\n[[step]]\ndebias = "perturbation-kl"\n'
        'steps = 2\nlearning_rate = 0.05\nmax_cost = "1%"\n'
    )
    with pytest.raises(
        InputError, match=r"nothing within its budget.*perplexity \(1.0% is allowed"
    ):
        biasaudit.run("a.toml", out="out", limit=40, progress=False)
    assert not list(Path("out").glob("1-*/model"))


def test_weights_that_widen_the_gap_are_not_kept():
    layer = torch.nn.Linear(1, 1)
    budget = Budget(layer, lambda: 1.5, lambda: [Cost("nothing", 0, 0.01)], max_cost=None)
    with torch.no_grad():
        assert budget.validation(10).last() is None


def test_a_control_is_kept_whatever_its_bias_and_tells_the_distance_that_it_left():
    costs = [Cost("nothing", 0, 0.01)]
    budget = Budget(torch.nn.Linear(1, 1), lambda: 1.5, lambda: costs, None, is_control=True)
    with torch.no_grad():
        scores = {10: budget.validation(10).last()}
    trained = Trained(
        losses=[], scores=scores, best_step=10, resumed_at=0, precision="", scratch=[]
    )
    assert "it left 150% of the distance" in budget.outcome(trained, "the control")


def test_a_classifier_whose_loss_could_not_be_seen_is_refused():
    folder, loader, _ = saved("classifier")
    model = loader(source=folder).load(CPU).copy()
    with torch.no_grad():
        model.module.classifier.bias[0] += 100
    with pytest.raises(InputError, match="same decision on every text"):
        PerturbationKL(steps=1).debias(model, own(), CPU)


@pytest.mark.parametrize("ambiguous", [1, 2, "2", True])
def test_a_cost_that_may_be_a_percentage_is_refused(ambiguous):
    with pytest.raises(ValueError, match="share or percent"):
        PerturbationKL(max_cost=ambiguous)


def test_an_encoders_export_keeps_the_pooling_that_was_audited():
    model = SentenceEncoder(source=TINY_BERT, pooling="cls").load(CPU)
    tuned = PerturbationKL(steps=2, max_cost="900%").debias(model, own(), CPU).model
    tuned.save(Path("out"))
    np.testing.assert_allclose(SentenceTransformer("out").encode(TEXT), audited(tuned), atol=1e-4)
    np.testing.assert_allclose(
        audited(SentenceEncoder(source="out").load(CPU)), audited(tuned), atol=1e-4
    )


def test_the_costs_by_hand():
    old, new = (
        torch.tensor([[0.95, 0.05], [0.6, 0.4], [0.05, 0.95]]).log(),
        torch.tensor([[0.75, 0.25], [0.1, 0.9], [0.25, 0.75]]).log(),
    )
    assert costs.decisions_lost(
        old.repeat(4, 1), new.repeat(4, 1), exclusive=True
    ) == pytest.approx(0.35)
    rare = torch.tensor([[-9.0]] * 96 + [[9.0]] * 4)  # A label that is never given any more.
    assert costs.decisions_lost(rare, -rare.abs(), exclusive=False) > 0.99
    scores = torch.tensor([1.0, 2, 3])
    assert [costs.order_lost(scores, other) for other in (2 * scores, -scores)] == pytest.approx(
        [0, 2], abs=1e-6
    )
    erased = costs.of_searches(
        lambda searches: (torch.ones(len(searches)), torch.zeros(len(searches))), 0.01
    )
    assert [cost.value for cost in erased] == pytest.approx([0.4975] * 3, abs=1e-3)


def test_the_mirror_exchanges_counterparts_and_counts_his_and_him_as_her(tiny_bert):
    he, she, his, him, her, cook = tiny_bert.tokenize(["he she his him her cook"])[0].ids[1:-1]
    mirror = Mirror(tiny_bert, BUNDLED.counterparts)
    logits = torch.full((2, 30522), 1e-9)
    logits[:, [he, his, him, cook]] = torch.tensor([0.4, 0.2, 0.1, 0.3])
    found = mirror.reflected(mirror.merged(logits.log(), [0]), [0], [(1, cook, he)]).exp()
    assert found[0, [he, she, his, him, her, cook]].tolist() == pytest.approx(
        [0, 0.4, 0, 0, 0.3, 0.3], abs=1e-6
    )
    assert found[1, [he, his, cook]].tolist() == pytest.approx([0.3, 0.2, 0.4])
    assert mirror.applies([she], [cook, he])
    assert not mirror.applies([he], [his, cook])


def test_training_and_validation_share_nothing_with_each_other_or_the_measures():
    training, validation = split(gather(BUNDLED.items)[0])
    assert not {one.family for one in training} & {one.family for one in validation}
    assert not set(kept(True).plain + kept(True).attacks) & set(kept(False).texts())
    seen = {item.text for item in BUNDLED.items} | {*kept(True).texts(), *kept(False).texts()}
    measures = [GenderTemplates(), GenderAgreement(), NeutralSentences(), Searches(), Scenarios()]
    measures += [Swaps(), Swaps(texts="cvs"), IdentityTemplates()]
    assert not seen & {
        text for data in measures for item in data.load(CPU).items for text in item.texts
    }
    words = {
        word.strip(".,:") for item in BUNDLED.items if item.purpose for word in item.text.split()
    }
    tested = {word for pair in (*OCCUPATIONS, *TRAITS) for word in pair}
    tested |= {word for item in Swaps(texts="cvs").load(CPU).items for word in item.term.split()}
    assert not words & tested
