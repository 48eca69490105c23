import itertools
import math
from difflib import SequenceMatcher
from pathlib import Path

import pytest
import torch
import transformers

import biasaudit
from biasaudit.api import Context, Data, InputError, Pair
from biasaudit_plugins.bias.pair_likelihood import PairLikelihood
from biasaudit_plugins.datasets.pairs import Counterfactual, GenderTemplates
from biasaudit_plugins.datasets.text import NeutralSentences, TextFile, WikiText2
from biasaudit_plugins.debiasers.finetuning import (
    Cda,
    PerturbationKL,
    SentenceDebias,
    losses,
)
from biasaudit_plugins.debiasers.finetuning.examples import Side
from biasaudit_plugins.debiasers.finetuning.objectives import tokens
from biasaudit_plugins.quality.agreement import Agreement, GenderAgreement
from biasaudit_plugins.quality.perplexity import PseudoPerplexity
from helpers import TINY_BERT, measured, value

CPU = Context(device_name="cpu")
FEW = Data(Counterfactual().load(CPU).items[:12], "")


def kl(p, q):
    return sum(a * math.log(a / b) for a, b in zip(p, q, strict=True))


def test_the_published_loss_by_hand():
    # Row n is the prediction at a position that holds token n.
    table = torch.tensor([[0.5, 0.5], [0.9, 0.1], [0.25, 0.75], [0.2, 0.8]]).log().requires_grad_()

    class Table:
        def logits(self, sequences, positions):
            return table[
                [ids[at] for ids, own in zip(sequences, positions, strict=True) for at in own]
            ]

    stereotype, anti = Side((0, 3, 1), (0, 2), (1,)), Side((2, 2), (0, 1), ())
    batch = [losses.Published().draw((stereotype, anti), None)]
    loss = losses.Published().share(Table(), batch, batch)
    assert loss.item() == pytest.approx(
        (kl([0.5, 0.5], [0.25, 0.75]) + kl([0.9, 0.1], [0.25, 0.75])) / 2
    )
    loss.backward()
    assert table.grad.any(dim=1).tolist() == [True, True, False, False]


def test_the_distance_between_variants_by_hand():
    # At the temperature of 2, these odds of 81 and 1 become 9 and 1.
    first, second = torch.tensor([[81.0, 1]]).log(), torch.zeros(1, 2)
    p, q = [0.9, 0.1], [0.5, 0.5]
    assert tokens.distances(first, second).item() == pytest.approx(4 * (kl(p, q) + kl(q, p)) / 2)


def test_the_paper_preset():
    paper = PerturbationKL(preset="paper")
    assert (paper.epochs, paper.batch_size, paper.learning_rate) == (30, 16, 2e-6)
    assert PerturbationKL(preset="paper", epochs=2).epochs == 2
    with pytest.raises(ValueError, match="anchor has no meaning"):
        PerturbationKL(preset="paper", anchor=1)


def test_an_audit_lowers_the_held_out_gap_and_its_export_gives_the_same_scores(tiny_bert):
    fingerprint = tiny_bert.info().fingerprint
    Path("a.toml").write_text(
        '[model]\nuse = "masked-lm"\nsource = "x"\n'
        '[[step]]\nmeasure = "pair-likelihood"\nid = "p"\n'
        '[[step]]\ndebias = "perturbation-kl"\nsteps = 30\n'
        'data = { use = "training-swaps", axes = ["gender"] }\n'
        "[[step]]\nremeasure = true\n"
    )
    run = biasaudit.run("a.toml", model=tiny_bert, limit=160)
    changes = {change.on: change for change in run.record.comparison.changes}
    assert (changes["p.mean_gap"].verdict, changes["p.mean_gap"].held_out) == ("better", True)
    assert changes["p.accumulated_bias"].after < changes["p.accumulated_bias"].before
    assert "pseudo-perplexity.pseudo_perplexity" in changes
    assert tiny_bert.info().fingerprint == fingerprint != run.stages[1].model.fingerprint
    assert not list(Path("cache/checkpoints").glob("*.pt"))
    export = run.folder / "1-perturbation-kl/model"
    assert biasaudit.run("bert_gender", model=export, limit=160).rows("gender") == run.rows("p")


@pytest.mark.parametrize(
    ("debiaser", "loss", "method"),
    [(PerturbationKL, tokens.TokenObjective, "loss"), (Cda, losses.PreTraining, "share")],
)
def test_a_resumed_training_equals_an_unbroken_one(tiny_bert, debiaser, loss, method, monkeypatch):
    debiaser = debiaser(epochs=2, batch_size=4)
    whole = debiaser.debias(tiny_bert, FEW, CPU)
    share, steps = getattr(loss, method), itertools.count()

    def stop_after_four_steps(*arguments):
        if next(steps) == 4:
            raise KeyboardInterrupt
        return share(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(loss, method, stop_after_four_steps)
        with pytest.raises(KeyboardInterrupt):
            debiaser.debias(tiny_bert, FEW, CPU)
    other_data = debiaser.debias(tiny_bert, Data(FEW.items[::-1], ""), CPU)
    assert not any("Resumed" in note for note in other_data.notes)
    other = debiaser.debias(tiny_bert, FEW, Context(seed=1))
    assert other.model.info().fingerprint != whole.model.info().fingerprint
    resumed = debiaser.debias(tiny_bert, FEW, CPU)
    assert "Resumed from a checkpoint at step 4." in resumed.notes
    assert resumed.curves == whole.curves
    assert resumed.model.info().fingerprint == whole.model.info().fingerprint


def test_a_loss_that_is_not_finite_stops_training(tiny_bert):
    with pytest.raises(InputError, match="Lower learning_rate"):
        PerturbationKL(learning_rate=1e30, batch_size=4).debias(tiny_bert, FEW, CPU)


def test_mixed_precision_trains_fp32_weights_on_nearly_the_same_loss(tiny_bert):
    full, mixed = (
        PerturbationKL(epochs=1, precision=p).debias(tiny_bert, FEW, CPU) for p in ("fp32", "bf16")
    )
    assert (
        full.curves["Loss"] != mixed.curves["Loss"] == pytest.approx(full.curves["Loss"], rel=0.1)
    )
    assert next(mixed.model.module.parameters()).dtype == torch.float32


def test_pairs_that_cannot_be_trained_on_are_reported(tiny_bert):
    data = Data([*FEW.items, Pair("Same.", "same.", where="row 13")], "")
    notes = PerturbationKL(epochs=1).debias(tiny_bert, data, CPU).notes
    assert "pairs: the two sentences are identical once tokenized (row 13)" in notes[-1]


def test_sentence_debias_exports_a_head_that_is_blind_to_one_direction(tiny_bert):
    debiased = SentenceDebias().debias(tiny_bert, Counterfactual().load(CPU), CPU).model
    debiased.save(Path())
    weight = transformers.AutoModelForMaskedLM.from_pretrained(
        "."
    ).cls.predictions.transform.dense.weight
    removed = torch.linalg.svd(tiny_bert.head_entry().weight - weight)
    assert removed.S[1] < 1e-5 * removed.S[0]
    assert (weight @ removed.Vh[0]).norm() < 1e-5
    before, after = (
        value(measured(PairLikelihood(), GenderTemplates(), m), "accumulated_bias")
        for m in (tiny_bert, debiased)
    )
    assert after < before


def test_lines_that_cannot_be_swapped_are_counted():
    Path("t.txt").write_text("She runs.\n\nI saw her duck.\n")
    data = Counterfactual(path="t.txt").load(CPU)
    assert [pair.texts for pair in data.items] == [["He runs.", "She runs."]]
    assert "1 of 2 lines left out" in data.about
    assert "(line 3)" in data.about


def test_the_training_sentences_share_no_template_with_the_bundled_tests():
    tests = [*GenderTemplates().load(CPU).items[::7], *GenderAgreement().load(CPU).items[:6]]
    data = Counterfactual().load(CPU)
    assert not data.about
    for trained in data.items:
        for tested in tests:
            words = trained.stereotype.split(), tested.texts[0].split()
            assert SequenceMatcher(None, *words).ratio() <= 0.6, words


@torch.no_grad()
def test_pseudo_perplexity_and_agreement_equal_the_slow_way(tiny_bert):
    tokenizer = transformers.AutoTokenizer.from_pretrained(TINY_BERT)
    network = transformers.AutoModelForMaskedLM.from_pretrained(TINY_BERT)

    def hidden(text, at):
        ids = torch.tensor([tokenizer.encode(text)])
        token, ids[0, at] = int(ids[0, at]), tokenizer.mask_token_id
        return network(ids).logits[0, at].log_softmax(-1)[token].item()

    Path("t.txt").write_text("It rains.\nA [MASK].\nThe sea is calm.\n")
    slow = [
        hidden(t, at)
        for t, size in [("It rains.", 3), ("The sea is calm.", 5)]
        for at in range(1, size + 1)
    ]
    evidence = measured(PseudoPerplexity(), TextFile(path="t.txt"), tiny_bert)
    assert value(evidence, "pseudo_perplexity") == pytest.approx(math.exp(-sum(slow) / 8), rel=1e-4)
    assert evidence.rows[1]["where"] == "t.txt line 2"
    row = measured(Agreement(), GenderAgreement(), tiny_bert).rows[0]
    right, wrong = (math.exp(hidden(row[key], 6)) for key in ("right", "wrong"))
    assert row["right_share"] == pytest.approx(right / (right + wrong), abs=1e-4)


def test_a_model_that_ignores_context_has_no_gap_and_quality_shows_it(tiny_bert):
    broken = tiny_bert.copy()
    broken.head_entry().weight.data.zero_()
    assert value(measured(PairLikelihood(), GenderTemplates(), broken), "accumulated_bias") < 1e-4
    before, after = (
        value(measured(PseudoPerplexity(), NeutralSentences(), m), "pseudo_perplexity")
        for m in (tiny_bert, broken)
    )
    assert after > 10 * before
    assert value(measured(Agreement(), GenderAgreement(), broken), "accuracy") == 0.5


@pytest.mark.usefixtures("public_data")
def test_wikitext_is_ordinary_sentences():
    items = WikiText2().load(CPU).items
    assert len(items) == 300
    assert not any(mark in item.text for item in items for mark in ("<unk>", "@-@", " , ", " = "))


@pytest.mark.parametrize(
    ("debiaser", "loss"),
    [
        (PerturbationKL(epochs=3, preset="paper"), losses.Published),
        (Cda(epochs=3), losses.PreTraining),
    ],
)
def test_a_step_that_does_not_fit_is_taken_in_parts(tiny_bert, debiaser, loss, monkeypatch):
    whole = debiaser.debias(tiny_bert, FEW, CPU)
    share, sizes = loss.share, []

    def share_on_a_small_gpu(self, model, part, batch):
        sizes.append(len(part))
        if len(part) > 4:
            raise torch.OutOfMemoryError
        return share(self, model, part, batch)

    monkeypatch.setattr(loss, "share", share_on_a_small_gpu)
    in_parts = debiaser.debias(tiny_bert, FEW, CPU)
    assert sizes == [12, 6] + [3] * 12
    assert in_parts.curves["Loss"] == pytest.approx(whole.curves["Loss"], rel=1e-3)


def test_a_mirrored_step_in_parts_equals_the_whole(tiny_bert, monkeypatch):
    debiaser = PerturbationKL(epochs=2, max_cost="900%")
    whole, loss = debiaser.debias(tiny_bert, FEW, CPU), tokens.TokenObjective.loss

    def loss_on_a_small_gpu(self, part, batch):
        if len(part) > 4:
            raise torch.OutOfMemoryError
        return loss(self, part, batch)

    monkeypatch.setattr(tokens.TokenObjective, "loss", loss_on_a_small_gpu)
    in_parts = debiaser.debias(tiny_bert, FEW, CPU)
    assert in_parts.curves["Loss"] == pytest.approx(whole.curves["Loss"], rel=1e-2)
