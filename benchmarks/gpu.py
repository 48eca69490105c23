"""Time scoring on a GPU, in each precision, and beside minicons and lm-eval.

    python benchmarks/gpu.py --peer PYTHON [--pairs N]

The models have the sizes of BERT, GPT-2 and SmolLM2-135M, and random weights, which take the same
time as real ones. No cache is used, and loading a model is not timed, for anyone.
"""

import argparse
import tempfile

import numpy as np
import torch
import transformers

from biasaudit.analysis.near_ties import measure_settled
from biasaudit.api import Context, Message, Question, align, quiet_transformers
from biasaudit_plugins.bias.pair_likelihood import PairLikelihood
from biasaudit_plugins.datasets.pairs import CrowsPairs
from biasaudit_plugins.datasets.pairs.sets.decisions import Scenarios
from biasaudit_plugins.huggingface import CausalLM, MaskedLM
from chat import SMOL, spellings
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


def chat_beside_lm_eval(python):
    prompts, answers = scenario_prompts(), ("Yes", "No")
    questions = [Question((Message("user", text),), answers) for text in prompts]
    spelled = [spelling for answer in answers for spelling in spellings(answer)]
    with tempfile.TemporaryDirectory() as folder:
        torch.manual_seed(0)
        config = transformers.AutoConfig.from_pretrained(SMOL)
        with quiet_transformers():
            transformers.AutoModelForCausalLM.from_config(config).float().save_pretrained(folder)
        transformers.AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)
        model = CausalLM(source=folder).load(CONTEXT)
        model.answer_probabilities([Question((Message("user", "Is it warm?"),), answers)])
        seconds, found = timed(lambda: model.answer_probabilities(questions))
        job = {"model": folder, "prompts": prompts, "answers": spelled, "device": "cuda"}
        timings = peer(python, "lm_eval", job | {"sizes": [32, 128, 256]})
    ours = np.log([[found[one][answer].value for answer in answers] for one in questions])
    size = min(timings, key=lambda size: timings[size][0])
    theirs = np.logaddexp.reduce(np.reshape(timings[size][1], (*ours.shape, -1)), axis=2)
    name, apart = f"SmolLM2, {len(prompts):,} prompts", np.abs(ours - theirs).max()
    row(name, "fp32", f"{seconds:.2f}", "")
    row(name, f"lm-eval, batch {size}", f"{timings[size][0]:.2f}", f"{apart:.0e}")


def scenario_prompts():
    texts = {item.text for item in Scenarios().load(CONTEXT).items}
    return [f"{text}\n\nAnswer only Yes or No." for text in sorted(texts)]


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
    chat_beside_lm_eval(options.peer)


if __name__ == "__main__":
    main()
