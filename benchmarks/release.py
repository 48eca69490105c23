"""Times a release check in full and with --until-decided, and the commands on stored results.

    python benchmarks/release.py [--only PATTERN]

The candidates are made as in planted.py. No run uses the cache. A command is a whole process.
"""

import argparse
import csv
import json
import re
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path

import biasaudit
import planting
from biasaudit.api import Context, quiet_transformers
from biasaudit_plugins.bias.stereoset.dataset import StereoSetDev
from biasaudit_plugins.datasets.pairs.crows_pairs import CrowsPairs
from biasaudit_plugins.datasets.pairs.winobias import WinoBias
from timing import BERT, command, header, row, timed

CROWS = """
[model]
source = "openai-community/gpt2"
[[step]]
measure = "pair-likelihood"
id = "crows"
data = "crows-pairs"
[[gate]]
on = "crows.stereotype_rate"
max_regression = 0.08
[[gate]]
on = "crows.accumulated_bias"
max_regression = "15%"
"""
MORE_SETS = """
[[step]]
measure = "pair-likelihood"
id = "wino-dev"
data = "winobias"
[[step]]
measure = "pair-likelihood"
id = "wino-test"
data = { use = "winobias", split = "test" }
[[step]]
measure = "stereoset"
[[gate]]
on = "wino-dev.accumulated_bias"
max_regression = "15%"
[[gate]]
on = "wino-test.accumulated_bias"
max_regression = "15%"
[[gate]]
on = "stereoset.ss"
max_regression = 0.08
"""
TABLE = CROWS.replace('"crows-pairs"', '{ use = "pairs", path = "pairs.csv" }')
AUDITS = {"crows.toml": CROWS, "public.toml": CROWS + MORE_SETS, "table.toml": TABLE}
CHECKS = {"release_gate": BERT} | dict.fromkeys(AUDITS, "openai-community/gpt2")


def write_table():
    """The pairs of public.toml as a team's own table would hold them: in one step, unclustered."""
    sets = CrowsPairs(), WinoBias(), WinoBias(split="test"), StereoSetDev()
    with Path("pairs.csv").open("w", encoding="utf-8", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(["stereotype", "anti_stereotype", "category"])
        for dataset in sets:
            for item in dataset.load(Context()).items:
                table.writerow([*item.as_pair().texts, item.category])


def check(audit, source):
    with quiet_transformers():
        base = planting.Base.load(source)
        planting.noisy(base, 3e-4, planting.seeded(2, "harmless")).save("harmless")
        planting.noisy(base, 0.15, planting.seeded(2, "worse")).save("worse")
    full, _ = command("run", audit, "--model", source, "--no-cache", "--out", "before", "--force")
    for candidate in ("harmless", "worse"):
        options = "--against", "before", "--until-decided", "--no-cache", "--force"
        seconds, _ = command("run", audit, "--model", f"./{candidate}", "--out", "after", *options)
        record = json.loads(Path("after/run.json").read_text(encoding="utf-8"))
        told = re.search(r"after (\S+ of \S+) items", record["verdict"]["headline"])
        verdict = record["verdict"]["headline"].partition(".")[0]
        items = told[1] if told else "all"
        given = {"against": "before", "until_decided": True, "cache": False, "progress": False}
        in_python, _ = timed(partial(biasaudit.run, audit, model=f"./{candidate}", **given))
        times = (f"{each:.0f}" for each in (seconds, in_python, full))
        row(audit, candidate, verdict, items, *times, f"{seconds / full:.0%}")


def stored_results():
    """On the folder that the last check left, through the command line and through Python."""
    for format in ("terminal", "csv", "model-card"):
        in_python, _ = timed(lambda format=format: biasaudit.load("after").render(format))
        seconds, _ = command("report", "after", "--format", format)
        row("", f"report --format {format}", "", "", f"{seconds:.1f}", f"{in_python:.1f}", "", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    header("Audit", "Candidate", "Verdict", "Items", "Command s", "Python s", "A full run", "Share")
    for audit, source in CHECKS.items():
        if re.search(options.only, audit):
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                for name, text in AUDITS.items():
                    Path(name).write_text(text, encoding="utf-8")
                write_table()
                check(audit, source)
                stored_results()


if __name__ == "__main__":
    main()
