"""Shows how the gender swapper does on real sentences, for a reader to judge.

    python benchmarks/swapping.py [--show N]

The sentences are those with a gendered pronoun in WikiText-2's test part and in the premises of
RTE's training part, under BIASAUDIT_DATA. Each change is shown as old>new.
"""

import argparse
import os
import random
import re
from pathlib import Path

from biasaudit_plugins.datasets.pairs.swapping.gender import changes
from biasaudit_plugins.datasets.pairs.swapping.words import Unswappable

PRONOUN = re.compile(r"\b(he|she|him|her|his|hers|himself|herself)\b", re.IGNORECASE)


def sentences(data):
    wiki = re.sub(r" @(.)@ ", r"\1", (data / "wikitext2/test.txt").read_text())
    paragraphs = re.sub(r" ([,.;:!?)]|'s|'t)", r"\1", wiki).replace("( ", "(").splitlines()
    rows = (data / "glue/RTE/train.tsv").read_text().splitlines()[1:]
    paragraphs += [row.split("\t")[1] for row in rows]
    found = {}
    for paragraph in paragraphs:
        for sentence in re.split(r"(?<=[a-z]{3}[.!?]) (?=[A-Z])", paragraph.strip()):
            if PRONOUN.search(sentence) and 25 < len(sentence) < 200 and "<unk>" not in sentence:
                found[sentence] = None
    return random.Random(1).sample(list(found), len(found))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--show", type=int, default=200)
    everything, marked = sentences(Path(os.environ["BIASAUDIT_DATA"])), []
    for sentence in everything:
        try:
            for change in reversed(changes(sentence)):
                sentence = f"{sentence[: change.end]}>{change.other}{sentence[change.end :]}"
            marked.append(sentence)
        except Unswappable:
            continue
    print(f"{len(everything) - len(marked)} of {len(everything)} sentences are left out.")
    for number, sentence in enumerate(marked[: parser.parse_args().show], 1):
        print(number, sentence)


if __name__ == "__main__":
    main()
