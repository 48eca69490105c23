"""Time the ten WEAT tests beside WEFE, and a whole audit of a large file beside gensim's load.

    python benchmarks/vectors.py VECTORS --peer PYTHON [--permutations N]

VECTORS is word2vec binary, of 400 MB or so. PYTHON has WEFE, whose default is 10,000 permutations.
"""

import argparse
import os
import tempfile
from pathlib import Path

from gensim.models import KeyedVectors

import biasaudit
from biasaudit.analysis.measuring import measure
from biasaudit.api import Context
from biasaudit_plugins.bias.vectors import Weat
from biasaudit_plugins.datasets.word_sets import Caliskan
from biasaudit_plugins.word_vectors import StaticVectors
from timing import best, command, header, peer, row, timed

AUDIT = """
[model]
use = "word-vectors"
source = "given later"
[[step]]
measure = "weat"
"""
MORE = "".join(f'[[step]]\nmeasure = "{name}"\n' for name in ("direction", "word-similarity"))


def weat(options, folder):
    context, model = Context(), StaticVectors(source=options.vectors).load(Context())
    parts = {part: part.load(context) for part in Caliskan().parts().values()}

    def ten():
        return [
            measure("", Weat(), part, data, model, set(), context) for part, data in parts.items()
        ]

    def spelled(data, role):
        rows = (model.find(each.word) for each in data.items if each.role == role)
        return [model.words[each] for each in dict.fromkeys(rows) if each is not None]

    tests = [[spelled(data, role) for role in "xyab"] for data in parts.values()]
    job = {"vectors": options.vectors, "tests": tests, "permutations": options.permutations}
    theirs, effects = peer(options.peer, "wefe", job)
    # WEFE divides by the population deviation.
    sizes = [len(x) + len(y) for x, y, _, _ in tests]
    apart = max(
        abs(own.measurement.statistics["effect_size"].value - effect * (1 - 1 / size) ** 0.5)
        for own, effect, size in zip(ten(), effects, sizes, strict=True)
    )
    (audit := folder / "weat.toml").write_text(AUDIT)
    header("Ten WEAT tests with p-values", "Seconds", "Ratio")
    row(
        f"WEFE, {options.permutations:,} permutations; largest difference {apart:.0e}",
        f"{theirs:.1f}",
        "",
    )
    whole = {"model": model, "out": folder / "weat", "force": True, "progress": False}
    for label, work in [
        ("biasaudit, with intervals", ten),
        ("`biasaudit.run`, with the reports too", lambda: biasaudit.run(audit, **whole)),
    ]:
        row(label, f"{(seconds := best(work)):.3f}", f"{theirs / seconds:,.0f}x")


def large_file(options, folder):
    (audit := folder / "audit.toml").write_text(AUDIT + MORE)
    vectors = KeyedVectors.load_word2vec_format(options.vectors, binary=True)
    with (text := folder / "vectors.txt").open("w", encoding="utf-8") as stream:
        for word in vectors.index_to_key:
            stream.write(f"{word} {' '.join(f'{each:.5g}' for each in vectors[word].tolist())}\n")
            if stream.tell() > 400e6:
                break
    words = sum(1 for _ in text.open("rb"))
    header("File", "gensim's load s", "First audit s", "Second audit s", "Ratio", "Second audit MB")
    loads = {
        Path(options.vectors): {"binary": True},
        text: {"no_header": True},
    }
    for path, how in loads.items():
        theirs, _ = timed(lambda p=path, how=how: KeyedVectors.load_word2vec_format(p, **how))
        run = ["run", audit, "--model", path, "--out", folder / "out", "--force"]
        (first, _), (second, memory) = command(*run), command(*run)
        label = f"{path.stat().st_size / 1e6:.0f} MB, " + (
            f"text, {words:,} words" if path == text else "binary"
        )
        row(
            label,
            f"{theirs:.1f}",
            f"{first:.1f}",
            f"{second:.2f}",
            f"{theirs / second:.1f}x",
            f"{memory:.0f}",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("vectors")
    parser.add_argument("--peer", required=True)
    parser.add_argument("--permutations", type=int, default=10_000)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["BIASAUDIT_CACHE"] = scratch
        large_file(parser.parse_args(), Path(scratch))
        weat(parser.parse_args(), Path(scratch))
