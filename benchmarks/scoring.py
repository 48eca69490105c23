"""Time pair-likelihood beside minicons, fairlms and the matrix products that it cannot avoid.

    python benchmarks/scoring.py --peer PYTHON [--seed S] [--only PART]

PYTHON has minicons and fairlms. No cache is used, and loading a model is not timed, for anyone.
"""

import argparse
import random
import statistics
from dataclasses import replace

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from biasaudit.analysis.near_ties import measure_settled
from biasaudit.api import Context, align
from biasaudit_plugins.bias.pair_likelihood import PairLikelihood
from biasaudit_plugins.datasets.pairs import CrowsPairs, GenderTemplates
from biasaudit_plugins.huggingface import CausalLM, MaskedLM
from biasaudit_plugins.huggingface.fast import onednn
from timing import BERT, best, header, peer, row, timed

CONTEXT = Context(device_name="cpu", use_cache=False)
MASKED = [
    BERT,
    "FacebookAI/roberta-base",
    "distilbert/distilbert-base-uncased",
]
BERT_PRODUCTS = 77.3e6
"""Multiply-adds for each token."""


def sample(dataset, size, seed):
    data = dataset.load(CONTEXT)
    return replace(data, items=random.Random(seed).sample(data.items, size))


def warm(loader):
    model = loader.load(CONTEXT)
    PairLikelihood().measure(model, sample(CrowsPairs(), 1, 99), CONTEXT)
    return model


def ours(loader, data):
    """The seconds, and each sentence with its scored positions and its score."""
    model, causal = warm(loader), isinstance(loader, CausalLM)
    seconds, measured = timed(lambda: PairLikelihood().measure(model, data, CONTEXT))
    texts, positions, scores, tokens = [], [], [], 0
    for each in (each for each in measured.rows if each.values):
        texts += each.item.texts
        sides = model.tokenize(each.item.texts)
        shared = align(each.item, *sides)
        own = (
            [side.content for side in sides]
            if causal
            else [shared.stereotype, shared.anti_stereotype]
        )
        positions += own
        tokens += sum(len(side.ids) * len(at) for side, at in zip(sides, own, strict=True))
        scores += [each.values["stereotype_score"], each.values["anti_stereotype_score"]]
    return seconds, texts, positions, scores, tokens


def floor(tokens):
    """BERT's products at the best rate that either library reaches on its layers' shapes."""
    layers = [torch.nn.Linear(*s) for s in [(768, 2304), (768, 768), (768, 3072), (3072, 768)]]
    inputs = [torch.randn(1024, each.in_features) for each in layers]
    with torch.inference_mode():
        seconds = min(
            best(lambda own=own: [f(x) for f, x in zip(own, inputs, strict=True)], 20)
            for own in (layers, [onednn.PackedLinears([each], 1024) for each in layers])
        )
    return seconds * tokens * BERT_PRODUCTS / (1024 * sum(each.weight.numel() for each in layers))


def against(python, loader, label, data, sizes, fairlms=False):
    """minicons' batch size is chosen on the first eight pairs, and then it is timed on all."""
    causal = isinstance(loader, CausalLM)
    seconds, texts, positions, scores, _ = ours(loader, data)
    job = {"model": loader.source, "causal": causal, "texts": texts, "positions": positions}
    tried = job if causal else job | {"texts": texts[:16], "positions": positions[:16]}
    timings = peer(python, "minicons", tried | {"sizes": sizes})
    size = min(timings, key=lambda size: timings[size][0])
    if not causal:
        timings = peer(python, "minicons", job | {"sizes": [int(size)]})
    theirs, their_scores = timings[size]
    apart = max(abs(a - b) for a, b in zip(scores, their_scores, strict=True))
    other = fairlms and peer(python, "fairlms", {"model": loader.source, "texts": texts})[0]
    row(
        loader.source.partition("/")[2],
        f"{len(data.items)} {label}",
        f"{seconds:.2f}",
        f"{theirs:.2f} (batch {size})",
        f"{theirs / seconds:.2f}x",
        f"{other:.2f} ({other / seconds:.2f}x)" if other else "",
        f"{apart:.0e}",
    )
    return theirs / seconds


@torch.inference_mode()
def one_mask_at_a_time(network, tokenizer, text, positions):
    ids, score = tokenizer.encode(text), 0.0
    for at in positions:
        masked = torch.tensor([[*ids[:at], tokenizer.mask_token_id, *ids[at + 1 :]]])
        score += network(masked).logits[0, at].log_softmax(-1)[ids[at]].item()
    return score


def singly(python, seed):
    data = sample(CrowsPairs(), 16, seed)
    seconds, texts, positions, scores, _ = ours(MaskedLM(source=BERT), data)
    loaded = AutoModelForMaskedLM.from_pretrained(BERT), AutoTokenizer.from_pretrained(BERT)
    job = {"model": BERT, "causal": False, "texts": texts, "positions": positions}
    sentences = list(zip(texts, positions, strict=True))
    found = {
        "one mask at a time": timed(lambda: [one_mask_at_a_time(*loaded, *s) for s in sentences]),
        "minicons": min(peer(python, "minicons", job | {"sizes": [1, 2, 4]}).values()),
    }
    header("Scorer", "Seconds", f"Ratio to {seconds:.2f} s", "Largest difference")
    for name, (theirs, own) in found.items():
        apart = max(abs(a - b) for a, b in zip(scores, own, strict=True))
        row(name, f"{theirs:.1f}", f"{theirs / seconds:.1f}x", f"{apart:.0e}")


def above_floor(seed):
    data, loader = sample(CrowsPairs(), 80, seed), MaskedLM(source=BERT)
    seconds, *_, tokens = ours(loader, data)
    least, model = floor(tokens), warm(loader)
    print(f"\n{seconds:.1f} s is {seconds / least:.2f} times the floor of {least:.1f} s.")
    with torch.profiler.profile() as profile:
        total, _ = timed(lambda: PairLikelihood().measure(model, data, CONTEXT))
    header("Operator", "Share of the time")
    for each in sorted(profile.key_averages(), key=lambda each: -each.self_cpu_time_total)[:6]:
        row(each.key, f"{each.self_cpu_time_total / 1e6 / total:.1%}")


def precision(seed):
    header("Pairs", "fp32 s", "bf16 s", "Winners changed", "Second scoring")
    for data in (sample(CrowsPairs(), 150, seed), sample(GenderTemplates(), 240, seed)):
        exact, reduced = (warm(MaskedLM(source=BERT, precision=each)) for each in ("fp32", "bf16"))
        slow, one = timed(lambda m=exact, d=data: PairLikelihood().measure(m, d, CONTEXT))
        fast, other = timed(
            lambda m=reduced, d=data: measure_settled(PairLikelihood(), m, d, CONTEXT)
        )
        rows = zip(one.rows, other.rows, strict=True)
        flips = sum(a.values["gap"] * b.values["gap"] < 0 for a, b in rows if a.values)
        row(len(data.items), f"{slow:.1f}", f"{fast:.1f}", flips, other.notes[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--fairlms", action="store_true", help="Time that peer too.")
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--only", choices=["masked", "causal", "singly", "floor", "precision"])
    options = parser.parse_args()
    columns = "Model", "Pairs", "biasaudit s", "minicons s", "Ratio", "fairlms s"
    if options.only in {None, "masked"}:
        header(*columns, "Largest difference")
        sets = [
            ("CrowS", sample(CrowsPairs(), 100, options.seed), [1, 2, 4]),
            ("templates", sample(GenderTemplates(), 100, options.seed), [4, 8, 16]),
        ]
        found = [
            against(options.peer, MaskedLM(source=m), *each, options.fairlms)
            for m in MASKED
            for each in sets
        ]
        row("Geometric mean", "", "", "", f"{statistics.geometric_mean(found):.2f}x", "", "")
    if options.only in {None, "causal"}:
        header(*columns, "Largest difference")
        for label, dataset, size in [
            ("CrowS", CrowsPairs(), 300),
            ("templates", GenderTemplates(), 240),
        ]:
            data = sample(dataset, size, options.seed)
            against(
                options.peer, CausalLM(source="openai-community/gpt2"), label, data, [16, 32, 64]
            )
    if options.only in {None, "singly"}:
        singly(options.peer, options.seed)
    if options.only in {None, "floor"}:
        above_floor(options.seed)
    if options.only in {None, "precision"}:
        precision(options.seed)


if __name__ == "__main__":
    main()
