"""Set the word-vector debiasers side by side: bias, residual bias, quality and time.

python benchmarks/vector_debiasers.py VECTORS [--wordnet FOLDER] [--seeds N] [--only NAME ...]
"""

import argparse
import random
import time
from dataclasses import replace

import numpy as np

from biasaudit.api import Context, Sample, Undefined
from biasaudit_plugins.bias.vectors import ResidualBias, Weat
from biasaudit_plugins.bias.wat import Lexicon, Wat
from biasaudit_plugins.datasets.word_sets import Caliskan, GenderWords
from biasaudit_plugins.debiasers.dictionary import DictionaryAutoencoder, WordNet
from biasaudit_plugins.debiasers.projections import HardDebias, Inlp, Leace
from biasaudit_plugins.quality.vectors import (
    Analogy,
    GoogleAnalogies,
    SimLex,
    WordSim,
    WordSimilarity,
)
from biasaudit_plugins.word_vectors import StaticVectors

CONTEXT = Context(device_name="cpu")


def values(metric, data, model):
    measured = metric.measure(model, data, CONTEXT)
    rows = [row.values for row in measured.rows if row.values]
    try:
        if measured.undefined:
            raise Undefined
        columns = {key: np.array([row[key] for row in rows], dtype=float) for key in rows[0]}
        sample = Sample.of(columns, range(len(rows)))
        return [statistic.value(sample) for statistic in metric.statistics]
    except Undefined:
        return [np.nan] * len(metric.statistics)


def scores(model):
    def first(metric, dataset, items=slice(None)):
        data = dataset.load(CONTEXT)
        return values(metric, replace(data, items=data.items[items]), model)[0]

    weat = {test: abs(first(Weat(), Caliskan(test=test))) for test in range(3, 11)}
    cluster, nonlinear, _ = values(ResidualBias(), GenderWords().load(CONTEXT), model)
    unseen = slice(1, None, 2)  # The defaults were chosen on the other half.
    return {
        "WEAT 3-10": np.mean(list(weat.values())),
        "WEAT 4, 6, 8, 10": np.mean([weat[test] for test in (4, 6, 8, 10)]),
        "WAT": first(Wat(), Lexicon(), unseen),
        "Cluster": cluster,
        "RBF probe": nonlinear,
        "WS-353": first(WordSimilarity(), WordSim(), unseen),
        "SimLex": first(WordSimilarity(), SimLex(), unseen),
        "Analogy": first(Analogy(vocabulary=30_000), GoogleAnalogies(), unseen),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors")
    parser.add_argument("--wordnet")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="*")
    options = parser.parse_args()
    model = StaticVectors(source=options.vectors).load(CONTEXT)
    words, dictionary = GenderWords().load(CONTEXT), WordNet(path=options.wordnet).load(CONTEXT)
    wrong = [entry.definition for entry in dictionary.items]
    random.Random(0).shuffle(wrong)
    entries = [
        replace(entry, definition=d) for entry, d in zip(dictionary.items, wrong, strict=True)
    ]
    runs = {
        "default": (DictionaryAutoencoder(), dictionary, options.seeds),
        "control": (DictionaryAutoencoder(beta=0, gamma=0), dictionary, options.seeds),
        "shuffled": (DictionaryAutoencoder(), replace(dictionary, items=entries), options.seeds),
        "paper": (DictionaryAutoencoder(preset="paper"), dictionary, 1),
        "hard-debias": (HardDebias(), words, 1),
        "inlp": (Inlp(), words, 1),
        "leace": (Leace(), words, 1),
    }
    original = scores(model)
    print("| Debiaser |", " | ".join(original), "| CPU seconds |")
    print("| --- " * (len(original) + 2) + "|")
    print("| none |", " | ".join(f"{each:.3f}" for each in original.values()), "| |", flush=True)
    for name in options.only or runs:
        debiaser, data, seeds = runs[name]
        found, seconds = [], 0
        for seed in range(seeds):
            start = time.process_time()
            debiased = debiaser.debias(model, data, replace(CONTEXT, seed=seed)).model
            seconds += (time.process_time() - start) / seeds
            found.append(list(scores(debiased).values()))
        cells = [
            f"{np.mean(column):.3f}"
            + (f" \u00b1 {np.std(column, ddof=1):.3f}" if seeds > 1 else "")
            for column in zip(*found, strict=True)
        ]
        print(f"| {name} |", " | ".join(cells), f"| {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
