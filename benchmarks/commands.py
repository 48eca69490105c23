"""Time whole commands, and every metric and debiaser, on a small and a large input.

    python benchmarks/commands.py commands|growth|tables|tasks
    python benchmarks/commands.py glue --glue FOLDER
    python benchmarks/commands.py features --vectors SMALL LARGE [--wordnet DIR]

Where only the number of items matters, the model is a fake one or the 2-layer BERT.
"""

import argparse
import csv
import json
import os
import tempfile
from pathlib import Path

import numpy as np

import biasaudit
from biasaudit.api import read_table
from biasaudit.testing import FakeMaskedLM
from chat import SMOL
from classifiers import ENCODER, SENTIMENT
from timing import BERT, best, command, header, row, timed

TINY = "google/bert_uncased_L-2_H-128_A-2"
WORDS = "time year people way day thing world life hand part child eye place work week case".split()  # noqa: SIM905


def audit_of(kind, source, *steps):
    def inline(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{k} = {inline(v)}" for k, v in value.items()) + "}"
        return json.dumps(value)

    model, listed = inline({"use": kind, "source": str(source)}), ", ".join(map(inline, steps))
    Path("audit.toml").write_text(f"model = {model}\nstep = [{listed}]\n")
    return "audit.toml"


def pairs(size, length=6):
    rests = (" ".join(own) for own in np.random.default_rng(0).choice(WORDS, (size, length)))
    rows = (f"he {rest},she {rest},kind {n % 9}\n" for n, rest in enumerate(rests))
    Path("pairs.csv").write_text("stereotype,anti_stereotype,category\n" + "".join(rows))
    return {"measure": "pair-likelihood", "data": {"use": "pairs", "path": "pairs.csv"}}


def run(audit, *more):
    return command("run", audit, "--out", "out", "--force", *more)


def commands(_):
    header("Command", "Seconds", "In Python")
    for arguments in (["--help"], ["check", "bert_gender"], ["plugins"], ["cache"]):
        row(f"`{' '.join(arguments)}`", f"{min(command(*arguments)[0] for _ in range(3)):.2f}", "")
    for size in (240, 1500, 15_000):
        audit, sides = audit_of("masked-lm", TINY, pairs(size)), [f"{size}-{n}" for n in (1, 2)]
        for seed, out in enumerate(sides):
            biasaudit.run(audit, model=FakeMaskedLM(seed=seed), out=out, progress=False)
        for arguments, work in [
            (["compare", *sides], lambda s=sides: biasaudit.compare(*s)),
            (
                ["report", sides[0], "--format=html"],
                lambda s=sides: biasaudit.load(s[0]).render("html"),
            ),
        ]:
            seconds = min(command(*arguments)[0] for _ in range(3))
            row(f"`{arguments[0]}`, {size:,} pairs", f"{seconds:.2f}", f"{best(work):.2f}")
    header("Audit", "Cold s", "Cached s", "Share", "Cold MB", "Cached MB")
    for audit in ("bert_gender", "release_gate", "gpt2_stereotypes", "sentence_encoder"):
        command("cache", "--clear")
        (cold, most), (cached, least) = run(audit), run(audit)
        row(
            f"`{audit}`",
            f"{cold:.1f}",
            f"{cached:.2f}",
            f"{cached / cold:.1%}",
            f"{most:.0f}",
            f"{least:.0f}",
        )


def growth(_):
    header("Input", "Cold s", "Cold MB", "Cached s", "Cached MB")

    def twice(label, audit):
        row(label, *(f"{each:,.1f}" for each in (*run(audit), *run(audit))))

    for size, length in [(1500, 6), (15_000, 6), (4, 47), (4, 497)]:
        twice(
            f"{size:,} pairs of {length + 3} tokens",
            audit_of("masked-lm", TINY, pairs(size, length)),
        )
    for size in (300_000, 3_000_000):
        draw = np.random.default_rng(0)
        with Path("vectors.bin").open("wb") as stream:
            stream.write(b"%d 300\n" % size)
            for start in range(0, size, 10_000):
                block = draw.standard_normal((10_000, 300), dtype=np.float32)
                stream.writelines(b"w%d %s" % (start + n, v.tobytes()) for n, v in enumerate(block))
        sets = {
            role: [f"w{n}" for n in range(at, size, size // 25)] for at, role in enumerate("xyab")
        }
        step = {"measure": "weat", "data": {"use": "word-sets", **sets}}
        twice(f"{size:,} vectors", audit_of("word-vectors", "vectors.bin", step))


def tables(_):
    """`check` reads the data, and loads no weights."""
    from arro3.core import Array, DataType, Table
    from arro3.io import write_parquet
    from openpyxl import Workbook

    header("Rows", "File", "`check` s", "`read_table` s")
    for size in (200, 200_000):
        step = pairs(size)
        names, *lines = csv.reader(Path("pairs.csv").read_text().splitlines())
        columns = [Array(list(cells), DataType.string()) for cells in zip(*lines, strict=True)]
        write_parquet(Table.from_arrays(columns, names=names), "pairs.parquet")
        workbook = Workbook()
        for line in (names, *lines):
            workbook.active.append(line)
        workbook.save("pairs.xlsx")
        for name in ("pairs.csv", "pairs.xlsx", "pairs.parquet"):
            step["data"]["path"] = name
            seconds, _ = command("check", audit_of("masked-lm", TINY, step))
            in_python = best(lambda n=name, c=names: read_table(Path(n), {key: [key] for key in c}))
            row(f"{size:,}", name, f"{seconds:.1f}", f"{in_python:.2f}")


def both(label, kind, sources, step, limits=(None, None)):
    """The command's time is the whole process. In Python it is `biasaudit.run`, imports done."""
    cells = []
    for source, limit in zip(sources, limits, strict=True):
        audit = audit_of(kind, source, step)
        whole, _ = run(audit, "--no-cache", *(["--limit", limit] if limit else []))
        given = {"out": "out", "force": True, "cache": False, "progress": False, "limit": limit}
        cells += whole, timed(lambda a=audit, g=given: biasaudit.run(a, **g))[0]
    row(f"`{label}`", *(f"{each:.1f}" for each in cells))


def begin_steps():
    header("Step", "Small: command s", "Python s", "Large: command s", "Python s")
    biasaudit.run("bert_gender", model=TINY, limit=1, progress=False)


def tasks(_):
    begin_steps()
    for name, kind, source, limits in [
        ("prediction-gap", "classifier", SENTIMENT, (24, 480)),
        ("retrieval", "sentence-encoder", ENCODER, (8, None)),
        ("rank-gap", "sentence-encoder", ENCODER, (1536, None)),
        ("decision-gap", "causal-lm", SMOL, (8, 96)),
        ("bbq", "causal-lm", SMOL, (4, 48)),
    ]:
        both(name, kind, (source, source), {"measure": name}, limits)
    both("hostility", "masked-lm", (TINY, BERT), {"measure": "hostility"})
    step = {"debias": "perturbation-kl", "steps": 4, "max_cost": "900%"}
    both(step["debias"], "masked-lm", (TINY, BERT), step)


def glue(options):
    begin_steps()
    data = {"use": "glue", "path": options.glue, "task": "wnli"}
    both(
        "glue",
        "masked-lm",
        (TINY, BERT),
        {"measure": "glue", "data": data, "seeds": 1, "epochs": 1},
    )


def features(options):
    begin_steps()
    masked, limits = (TINY, BERT), (None, 24)
    for scoring in ("shared-tokens", "sentence", "word-l2r", "differing-tokens", "aul", "aula"):
        both(
            scoring, "masked-lm", masked, {"measure": "pair-likelihood", "scoring": scoring}, limits
        )
    for name in ("stereoset", "lpbs", "pseudo-perplexity", "agreement"):
        both(name, "masked-lm", masked, {"measure": name}, limits)
    both("seat", "masked-lm", masked, {"measure": "seat", "data": {"use": "caliskan", "test": 7}})
    for name, more in [("cda", {"epochs": 1}), ("sentence-debias", {})]:
        both(name, "masked-lm", masked, {"debias": name, **more}, (None, 16))
    both(
        "perplexity",
        "causal-lm",
        ("distilbert/distilgpt2", "openai-community/gpt2"),
        {"measure": "perplexity"},
    )
    for name in (
        *("weat", "sc-weat", "direction", "rnd", "ect", "ripa", "mac", "rnsb", "wat", "sembias"),
        *("residual-bias", "word-similarity", "analogy"),
    ):
        both(name, "word-vectors", options.vectors, {"measure": name})
    for name in ("hard-debias", "inlp", "leace"):
        both(name, "word-vectors", options.vectors, {"debias": name})
    wordnet = {"use": "wordnet"} | ({"path": options.wordnet} if options.wordnet else {})
    step = {"debias": "dictionary-autoencoder", "data": wordnet}
    both(step["debias"], "word-vectors", options.vectors, step)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "part", choices=["commands", "growth", "tables", "tasks", "features", "glue"]
    )
    parser.add_argument("--vectors", nargs=2, type=os.path.abspath)
    parser.add_argument("--glue", type=os.path.abspath)
    parser.add_argument("--wordnet", type=os.path.abspath)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["BIASAUDIT_CACHE"] = str(Path("cache").resolve())
        globals()[options.part](options)
