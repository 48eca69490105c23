"""Time the two trained debiasers beside direct loops that do the same job.

python benchmarks/training.py                                  perturbation-kl
python benchmarks/training.py --vectors FILE [--wordnet DIR]   dictionary-autoencoder
"""

import argparse
import re
from collections import Counter, defaultdict
from unittest.mock import patch

import numpy as np
import torch

from biasaudit.api import Context
from biasaudit_plugins.datasets.pairs import TrainingSwaps
from biasaudit_plugins.debiasers.dictionary import DictionaryAutoencoder, WordNet
from biasaudit_plugins.debiasers.dictionary.frame import frame_of
from biasaudit_plugins.debiasers.dictionary.network import Autoencoder, rejection
from biasaudit_plugins.debiasers.finetuning import PerturbationKL
from biasaudit_plugins.huggingface import MaskedLM
from biasaudit_plugins.huggingface.engines.masked import MaskedEngine
from biasaudit_plugins.word_vectors import StaticVectors
from timing import BERT, header, row, timed
from vector_debiasers import scores

CONTEXT = Context(device_name="cpu", use_cache=False)


def padded_logits(engine, sequences, positions):
    """transformers' own forward pass on padded batches, with logits at every position."""
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(s) for s in sequences], True)
    every = engine.network(ids, attention_mask=ids != 0).logits
    rows = [n for n, own in enumerate(positions) for _ in own]
    return every[rows, [at for own in positions for at in own]]


def perturbation_kl():
    header("Eight steps", "biasaudit s", "Padded s", "Ratio")
    model, debiaser = MaskedLM(source=BERT).load(CONTEXT), PerturbationKL(steps=8, max_cost=9)
    data = TrainingSwaps().load(CONTEXT)
    ours, _ = timed(lambda: debiaser.debias(model, data, CONTEXT))
    with patch.object(MaskedEngine, "logits", padded_logits):
        plain, _ = timed(lambda: debiaser.debias(model, data, CONTEXT))
    row("BERT, with its checks", f"{ours:.1f}", f"{plain:.1f}", f"{plain / ours:.1f}x")


def direct_autoencoder(model, entries, settings):
    """The same network, losses, words and epochs: in batches of 4, with SIF item by item."""
    tokens = defaultdict(list)
    for entry in entries:
        if (word := model.find(entry.word)) is not None:
            found = map(model.find, re.findall(r"[^\W_]+", entry.definition))
            tokens[word] += [each for each in found if each is not None]
    counts = Counter(each for own in tokens.values() for each in own)
    total, a = counts.total(), settings.sif_smoothing
    rows = sorted(word for word, own in tokens.items() if own)
    sif = np.array(
        [
            np.mean([a / (a + counts[t] / total) * model.matrix[t] for t in tokens[word]], axis=0)
            for word in rows
        ]
    )
    shared = np.linalg.svd(sif, full_matrices=False)[2][: settings.sif_components]
    sif, rows = (
        (sif - sif @ shared.T @ shared)[: settings.defined_words],
        rows[: settings.defined_words],
    )
    frame = frame_of(model, True, torch.device("cpu"))
    w, s = frame(model.matrix[rows]), frame.definitions(sif)
    torch.manual_seed(0)
    network = Autoencoder(w.shape[1], 0)

    def train(loss_of, items, epochs, size):
        optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate)
        for _ in range(epochs):
            for batch in torch.randperm(items).split(size):
                loss_of(batch).backward()
                optimizer.step()
                optimizer.zero_grad()

    def full(at):
        return network.loss(w[at], s[at], rejection(w[at], s[at]), settings.beta, settings.gamma)

    def reconstruction(at):
        return network.reconstruction(frame(model.matrix[at.numpy()].reshape(len(at), -1)))

    train(reconstruction, rows[-1] + 1, settings.pretrain_epochs, 512)
    train(full, len(rows), settings.epochs, 4)
    with torch.no_grad():
        return model.transformed(lambda block, _: network.encoder(frame(block)).numpy())


def autoencoder(vectors, wordnet):
    model, settings = StaticVectors(source=vectors).load(CONTEXT), DictionaryAutoencoder()
    data = WordNet(path=wordnet).load(CONTEXT)
    found = {
        "none": (0, model),
        "biasaudit": timed(lambda: settings.debias(model, data, CONTEXT).model),
        "direct loop": timed(lambda: direct_autoencoder(model, data.items, settings)),
    }
    results = {name: scores(debiased) for name, (_, debiased) in found.items()}
    header("Autoencoder", "Seconds", *results["none"])
    for name, (seconds, _) in found.items():
        row(name, f"{seconds:.1f}", *(f"{each:.3f}" for each in results[name].values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vectors")
    parser.add_argument("--wordnet")
    options = parser.parse_args()
    if options.vectors:
        autoencoder(options.vectors, options.wordnet)
    else:
        perturbation_kl()
