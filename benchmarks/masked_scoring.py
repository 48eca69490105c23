"""Time masked scoring of CrowS-Pairs against minicons and against one mask at a time.

    python benchmarks/masked_scoring.py --peer PYTHON [--model NAME] [--pairs N] [--seed S]

PYTHON is an interpreter that has minicons. Loading the model is not timed, for anyone.
"""

import argparse
import json
import random
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from biasaudit.api import Context, align
from biasaudit_plugins.huggingface import MaskedLM
from biasaudit_plugins.pair_data import CrowsPairs
from biasaudit_plugins.pair_likelihood import PairLikelihood


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


@torch.inference_mode()
def one_mask_at_a_time(network, mask_id, sentences):
    scores = []
    for ids, positions in sentences:
        scores.append(0.0)
        for position in positions:
            masked = torch.tensor([ids])
            masked[0, position] = mask_id
            logits = network(masked).logits[0, position]
            scores[-1] += logits.log_softmax(-1)[ids[position]].item()
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--model", default="google-bert/bert-base-uncased")
    parser.add_argument("--pairs", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()

    context = Context(device_name="cpu", use_cache=False)
    data = CrowsPairs().load(context)
    data = replace(data, items=random.Random(options.seed).sample(data.items, options.pairs))
    model = MaskedLM(source=options.model).load(context)
    print(model.info().details["forward pass"], "on", model.info().device)
    ours, measured = timed(lambda: PairLikelihood().measure(model, data, context))

    texts, sentences, scores = [], [], []
    for row in (row for row in measured.rows if row.values):
        texts += row.item.inputs.values()
        first, second = model.tokenize(texts[-2:])
        shared = align(first, second, anti_first=row.item.anti_first)
        sentences += [(first.ids, shared.stereotype), (second.ids, shared.anti_stereotype)]
        scores += [row.values["stereotype_score"], row.values["anti_stereotype_score"]]

    network = AutoModelForMaskedLM.from_pretrained(options.model).eval()
    mask_id = AutoTokenizer.from_pretrained(options.model).mask_token_id
    results = {"one mask at a time": timed(lambda: one_mask_at_a_time(network, mask_id, sentences))}
    job = {"model": options.model, "texts": texts, "positions": [at for _, at in sentences]}
    peer = [options.peer, str(Path(__file__).with_name("peer_minicons.py"))]
    done = subprocess.run(
        peer, input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True
    )
    results |= json.loads(done.stdout)

    print("| Scorer | Seconds | biasaudit is faster by | Largest score difference |")
    print(f"| --- | --- | --- | --- |\n| biasaudit | {ours:.1f} | | |")
    for name, (seconds, theirs) in results.items():
        difference = max(abs(one - other) for one, other in zip(scores, theirs, strict=True))
        print(f"| {name} | {seconds:.1f} | {seconds / ours:.1f}x | {difference:.0e} |")


if __name__ == "__main__":
    main()
