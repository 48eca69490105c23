"""Time the commands that need no model, on stored runs of several sizes, and the ten WEAT tests.

    python benchmarks/commands.py [--vectors FILE]

The scores are random, since only their number matters here. Each time is the best of three.
"""

import argparse
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

import biasaudit
from biasaudit.api import Context, MaskedScoring, ModelInfo, Tokens
from biasaudit_plugins.word_vectors import StaticVectors


class RandomScores(MaskedScoring):
    def __init__(self, seed):
        self.seed = seed

    def info(self):
        return ModelInfo(str(self.seed), "random scores")

    def tokenize(self, texts):
        return [Tokens(tuple(map(hash, text.split())), (0, 1, 2)) for text in texts]

    def masked_log_probs(self, queries):
        noise = np.random.default_rng(self.seed).exponential(0.2, len(queries))
        return -np.random.default_rng(0).exponential(2, len(queries)) - noise


def best(label, work):
    print(f"| {label} | {min(timeit.repeat(work, number=1, repeat=3)):.2f} |", flush=True)


def command(label, *arguments):
    line = [sys.executable, "-m", "biasaudit", *arguments]
    assert subprocess.run(line, capture_output=True).returncode < 2, line
    best(label, lambda: subprocess.run(line, capture_output=True))


def time_size(folder, size):
    rows = "".join(f"he is {n},she is {n},kind {n % 9}\n" for n in range(size))
    (folder / "pairs.csv").write_text("stereotype,anti_stereotype,category\n" + rows)
    settings = {"gender.data": {"use": "pairs", "path": str(folder / "pairs.csv")}}
    runs = [folder / f"{size}-{seed}" for seed in (1, 2)]
    for seed, out in enumerate(runs, 1):
        model = RandomScores(seed)
        biasaudit.run("bert_gender", model=model, settings=settings, out=out, progress=False)
    command(f"`compare`, {size:,} pairs", "compare", *runs)
    best(f"`biasaudit.compare`, {size:,} pairs", lambda: biasaudit.compare(*runs))
    command(f"`report --format html`, {size:,} pairs", "report", runs[0], "--format=html")


def time_weat(folder, vectors):
    model = StaticVectors(source=vectors).load(Context())
    audit, out = folder / "weat.toml", folder / "weat"
    audit.write_text('[model]\nuse = "word-vectors"\nsource = "x"\n[[step]]\nmeasure = "weat"')
    options = {"model": model, "out": out, "force": True, "progress": False}
    best(
        "Ten WEAT tests by `biasaudit.run`, vectors loaded", lambda: biasaudit.run(audit, **options)
    )
    command("Ten WEAT tests by `run`", "run", audit, "--model", vectors, "--out", out, "--force")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors")
    vectors = parser.parse_args().vectors
    print("| Work | Seconds |\n| --- | --- |")
    command("`--help`", "--help")
    command("`check bert_gender`", "check", "bert_gender")
    with tempfile.TemporaryDirectory() as folder:
        for size in (240, 1500, 20_000):
            time_size(Path(folder), size)
        if vectors:
            time_weat(Path(folder), vectors)


if __name__ == "__main__":
    main()
