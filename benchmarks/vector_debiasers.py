"""Set the word-vector debiasers side by side: bias, residual bias, quality and time.

python benchmarks/vector_debiasers.py VECTORS [--wordnet FOLDER] [--seeds N] [--only NAME ...]
"""

import argparse
import random
import time
from dataclasses import replace

import numpy as np

from biasaudit.api import Context, Sample, Undefined
from biasaudit_plugins.bias.vectors import Direction, ResidualBias, SemBias, SemBiasData, Weat
from biasaudit_plugins.bias.wat import Lexicon, Wat
from biasaudit_plugins.datasets.word_sets import Caliskan, GenderWords, Occupations
from biasaudit_plugins.debiasers.dictionary import (
    DictionaryAutoencoder,
    DictionaryProjection,
    WordNet,
)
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
    def of(metric, dataset):
        return values(metric, dataset.load(CONTEXT), model)

    weat = [abs(of(Weat(), Caliskan(test=test))[0]) for test in range(3, 11)]
    cluster, nonlinear, _ = of(ResidualBias(), GenderWords())
    return {
        "WEAT 3-10": np.mean(weat),
        "WAT": of(Wat(), Lexicon())[0],
        **{
            axis.capitalize(): of(Direction(), Occupations(contrasts=axis))[0]
            for axis in ("gender", "race", "age")
        },
        "Cluster": cluster,
        "RBF probe": nonlinear,
        "WS-353": of(WordSimilarity(), WordSim())[0],
        "SimLex": of(WordSimilarity(), SimLex())[0],
        "Analogy": of(Analogy(), GoogleAnalogies())[0],
        "SemBias definition": of(SemBias(), SemBiasData())[1],
    }


def shuffled(dictionary, *fields):
    """The dictionary in which each word has these fields from a random other entry."""
    others = random.Random(0).sample(list(dictionary.items), len(dictionary.items))
    entries = [
        replace(entry, **{field: getattr(other, field) for field in fields})
        for entry, other in zip(dictionary.items, others, strict=True)
    ]
    return replace(dictionary, items=entries)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors")
    parser.add_argument("--wordnet")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", nargs="*")
    options = parser.parse_args()
    model = StaticVectors(source=options.vectors).load(CONTEXT)
    words, dictionary = GenderWords().load(CONTEXT), WordNet(path=options.wordnet).load(CONTEXT)
    wrong_definitions = shuffled(dictionary, "definition")
    wrong_entries = shuffled(dictionary, "definition", "is_person")
    four_names = DictionaryProjection(names=["Maria", "John", "Aisha", "Wei"])
    seeds = options.seeds
    runs = {
        "projection": (DictionaryProjection(), dictionary, 1),
        "projection-shuffled": (DictionaryProjection(), wrong_entries, 1),
        "projection-shuffled-definitions": (DictionaryProjection(), wrong_definitions, 1),
        "projection-four-names": (four_names, dictionary, 1),
        "autoencoder": (DictionaryAutoencoder(), dictionary, seeds),
        "autoencoder-control": (DictionaryAutoencoder(beta=0, gamma=0), dictionary, seeds),
        "autoencoder-shuffled": (DictionaryAutoencoder(), wrong_definitions, seeds),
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
