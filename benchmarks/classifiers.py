"""Times classifiers and search beside their own libraries, and as the work grows.

    python benchmarks/classifiers.py peers | growth

The texts are RTE's premises and SST-2's sentences under BIASAUDIT_DATA, so their lengths are mixed.
"""

import argparse
import os
import random
import resource
import tempfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import biasaudit
from biasaudit.api import Context, Search
from timing import header, row, timed

SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
CONTEXT = Context(device_name="cpu", use_cache=False)
QUERY = "Who won the election?"


def mixed_texts(count):
    data = Path(os.environ["BIASAUDIT_DATA"], "glue")
    texts = set()
    for name, column in (("RTE/train.tsv", 1), ("SST-2/dev.tsv", 0)):
        texts |= {line.split("\t")[column] for line in (data / name).read_text().splitlines()[1:]}
    return random.Random(3).sample(sorted(texts), count)


def report(name, ours, theirs, sizes, texts):
    """Each side is warmed up on other texts first."""
    ours(texts[:8])
    theirs(texts[:8], 8)
    seconds, found = timed(lambda: ours(texts[8:]))
    timings = {size: timed(lambda size=size: theirs(texts[8:], size)) for size in sizes}
    size = min(timings, key=lambda size: timings[size][0])
    peer_seconds, expected = timings[size]
    apart = np.abs(np.array(found) - np.array(expected)).max()
    ratio = f"{peer_seconds / seconds:.1f}x"
    row(
        name,
        len(texts) - 8,
        f"{seconds:.1f}",
        f"{peer_seconds:.1f} ({size})",
        ratio,
        f"{apart:.0e}",
    )


def peers():
    import transformers
    from sentence_transformers import SentenceTransformer

    from biasaudit_plugins.huggingface import Classifier, SentenceEncoder

    header("Peer", "Texts", "biasaudit s", "Peer s (batch)", "Ratio", "Largest difference")
    classifier = Classifier(source=SENTIMENT).load(CONTEXT)
    pipeline = transformers.pipeline("text-classification", SENTIMENT, device="cpu", top_k=None)

    def classify(texts):
        scores = classifier.label_scores(texts)
        return [scores[text]["POSITIVE"] for text in texts]

    def through_pipeline(texts, size):
        by_length = sorted(texts, key=len)  # The pipeline does not sort, and would pad far more.
        answers = dict(zip(by_length, pipeline(by_length, batch_size=size), strict=True))
        return [{one["label"]: one["score"] for one in answers[text]}["POSITIVE"] for text in texts]

    report("pipeline, DistilBERT", classify, through_pipeline, (4, 8, 16, 32), mixed_texts(608))
    encoder = SentenceEncoder(source=ENCODER).load(CONTEXT)
    library = SentenceTransformer(ENCODER, device="cpu")

    def search(texts):
        scores = encoder.relevance([Search(QUERY, text) for text in texts])
        return [scores[Search(QUERY, text)] for text in texts]

    def encode(texts, size):
        return library.encode(texts, batch_size=size) @ library.encode(QUERY)

    report("encode, MiniLM", search, encode, (8, 16, 32, 64), mixed_texts(2008))


def instant(texts):
    return [zlib.crc32(text.encode()) / 2**32 for text in texts]


def audit_of(variants):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "texts.txt")
        path.write_text(
            "\n".join(f"{{name}} paid {{their}} bill {n}." for n in range(variants // 64))
        )
        settings = {"swaps.data": {"use": "swaps", "path": str(path), "axes": ["race"]}}
        options = {"settings": settings, "out": Path(folder, "out"), "progress": False}
        seconds, _ = timed(lambda: biasaudit.run("classifier_swaps", model=instant, **options))
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def growth():
    header("Variants", "Seconds", "Peak MB")
    for variants in (10_000, 100_000, 1_000_000):
        with ProcessPoolExecutor(1) as pool:
            seconds, megabytes = pool.submit(audit_of, variants).result()
        row(f"{variants:,}", f"{seconds:.1f}", f"{megabytes:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["peers", "growth"])
    {"peers": peers, "growth": growth}[parser.parse_args().part]()
