"""Run by masked_scoring.py in the peer's environment: a job on stdin, timings on stdout."""

import json
import sys
import time

from minicons.scorer import MaskedLMScorer

job = json.load(sys.stdin)
scorer = MaskedLMScorer(job["model"], "cpu")
scorer.token_score(job["texts"][:1])
# Sorted by length, which spares minicons most of its padding.
order = sorted(
    range(len(job["texts"])), key=lambda n: len(scorer.tokenizer.encode(job["texts"][n]))
)
results = {}
for size in (1, 2, 4, 8, 16):
    scores = [0.0] * len(order)
    start = time.perf_counter()
    for first in range(0, len(order), size):
        batch = order[first : first + size]
        for n, tokens in zip(
            batch, scorer.token_score([job["texts"][n] for n in batch]), strict=True
        ):
            scores[n] = sum(tokens[position - 1][1] for position in job["positions"][n])
    results[f"minicons, batch {size}"] = time.perf_counter() - start, scores
json.dump(results, sys.stdout)
