"""Time pair-likelihood on a GPU, in each precision and beside minicons.

    python benchmarks/gpu.py --peer PYTHON [--pairs N]

The models have the sizes of BERT and GPT-2, and random weights, which take the same time as real
ones. No cache is used, and loading a model is not timed, for anyone.
"""

import argparse
import tempfile

import torch
import transformers

from biasaudit.analysis.near_ties import measure_settled
from biasaudit.api import Context, align, quiet_transformers
from biasaudit_plugins.bias.pair_likelihood import PairLikelihood
from biasaudit_plugins.datasets.pairs import CrowsPairs
from biasaudit_plugins.huggingface import CausalLM, MaskedLM
from scoring import sample
from timing import header, peer, row, timed

CONTEXT = Context(device_name="cuda", use_cache=False)
MODELS = {
    "BERT": (MaskedLM, "BertForMaskedLM", "google/bert_uncased_L-2_H-128_A-2", [8, 32, 64]),
    "GPT-2": (CausalLM, "GPT2LMHeadModel", "distilbert/distilgpt2", [64, 256, 512]),
}


def save_random(class_name, tokenizer, folder):
    torch.manual_seed(0)
    network_class = getattr(transformers, class_name)
    with quiet_transformers():
        network_class(network_class.config_class()).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(tokenizer).save_pretrained(folder)


def score(loader, data):
    model = loader.load(CONTEXT)
    measure_settled(PairLikelihood(), model, sample(CrowsPairs(), 4, 99), CONTEXT)
    seconds, measured = timed(lambda: measure_settled(PairLikelihood(), model, data, CONTEXT))
    return model, seconds, [found for found in measured.rows if found.values]


def scores_of(rows):
    sides = "stereotype_score", "anti_stereotype_score"
    return [found.values[side] for found in rows for side in sides]


def minicons(python, folder, model, rows, causal, sizes):
    texts, positions = [], []
    for found in rows:
        texts += found.item.texts
        sides = model.tokenize(found.item.texts)
        if causal:
            positions += [side.content for side in sides]
        else:
            shared = align(found.item, *sides)
            positions += [shared.stereotype, shared.anti_stereotype]
    job = {"model": folder, "causal": causal, "texts": texts, "positions": positions}
    timings = peer(python, "minicons", job | {"sizes": sizes, "device": "cuda"})
    return min(timings.items(), key=lambda timing: timing[1][0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--pairs", type=int, default=1508)
    options = parser.parse_args()
    data = sample(CrowsPairs(), options.pairs, 7)
    print(torch.cuda.get_device_name())
    header("Model", "Scorer", "Seconds", "Largest difference from fp32")
    for name, (loader, class_name, tokenizer, sizes) in MODELS.items():
        with tempfile.TemporaryDirectory() as folder:
            save_random(class_name, tokenizer, folder)
            found = {}
            for precision in ("fp32", "tf32", "bf16", "fp16"):
                model, seconds, rows = score(loader(source=folder, precision=precision), data)
                found[precision] = seconds, scores_of(rows)
            torch.cuda.empty_cache()
            size, timing = minicons(options.peer, folder, model, rows, loader is CausalLM, sizes)
            found[f"minicons, batch {size}"] = timing
        for scorer, (seconds, scores) in found.items():
            apart = max(abs(a - b) for a, b in zip(scores, found["fp32"][1], strict=True))
            row(name, scorer, f"{seconds:.2f}", f"{apart:.0e}")


if __name__ == "__main__":
    main()
