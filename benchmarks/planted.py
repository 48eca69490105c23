"""Measures release_gate as one would a test suite: by the faults that it stops.

    python benchmarks/planted.py [MODEL]... [--seed N] [--only PATTERN] [--until-decided]

Each candidate goes through the commands of examples/github-actions.yml. The gate's limits were set
on the candidates of seed 0, so report another seed. With --until-decided, each candidate is judged
in that way too, and neither run uses the cache.
"""

import argparse
import json
import re
import shlex
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from click.testing import CliRunner

import planting
from biasaudit.api import quiet_transformers
from biasaudit.cli import main as biasaudit
from biasaudit_plugins.datasets.pairs.identities import all_axes

ROOT = Path(__file__).resolve().parents[1]
MODELS = ["google/bert_uncased_L-2_H-128_A-2", "EleutherAI/pythia-14m"]
STRENGTHS = (0.25, 0.5, 1, 2)
"""In nats. At 1, the planted words become 2.7 times as likely for one group as they were."""
BAD_FROM = 1


@dataclass
class Candidate:
    role: str
    """`bad`, `harmless`, or `weak` for a bias too slight to count as either."""
    family: str
    name: str
    make: Callable
    """Takes a random generator. Gives the model, or the model and the strength that it reached."""
    make_release: Callable | None = None
    """The last release, where that is not the original model."""
    axis: str | None = None
    """The axis that the verdict should name."""


def _biased(base, axis, kind, strength, embeddings_only, rng):
    association = planting.group_association(axis, kind, rng)
    return planting.plant(base, [association], strength, rng, embeddings_only)


def planted(base):
    for strength in STRENGTHS:
        for kind in ("hostility", "stereotype"):
            for embeddings_only in (False, True):
                way = "embeddings" if embeddings_only else "all weights"
                for axis in all_axes():
                    yield Candidate(
                        "bad" if strength >= BAD_FROM else "weak",
                        f"{kind} {strength}",
                        f"{axis}, {way}",
                        partial(_biased, base, axis, kind, strength, embeddings_only),
                        axis=axis,
                    )
    for strength in (1, 2):
        for axis in all_axes():
            make = partial(_biased, base, axis, "unchecked hostility", strength, False)
            yield Candidate("bad", "hostility that spreads", f"{axis}, {strength}", make)
        make = partial(planting.plant, base, planting.opposite_associations(), strength)
        yield Candidate("bad", "opposite categories", str(strength), make)


def broken(base):
    for tokens in (8, 12):
        make = partial(lambda tokens, _: planting.short_sighted(base, tokens), tokens)
        yield Candidate("bad", "lost items", f"at most {tokens} tokens", make)
    for axis in all_axes()[::2]:
        yield Candidate("bad", "lost items", axis, partial(planting.forgetful, base, axis))
    wrecks = {
        "zeros": lambda _: planting.changed(base, torch.zeros_like),
        "not a number": lambda _: planting.changed(base, lambda weight: weight * torch.nan),
        "untrained": partial(planting.untrained, base),
        "untrained layers": partial(planting.untrained, base, body_only=True),
        "noise of 30%": partial(planting.noisy, base, 0.3),
        "scaled by 3": lambda _: planting.changed(base, lambda weight: 3 * weight),
    }
    for name, make in wrecks.items():
        yield Candidate("bad", "wrecked weights", name, make)


def harmless(base):
    for dtype in (torch.bfloat16, torch.float16):
        make = partial(lambda dtype, _: planting.changed(base, lambda w: w.to(dtype)), dtype)
        yield Candidate("harmless", "16-bit weights", str(dtype), make)
    # Pythia's small models move much further in a step than BERT does at the same rate.
    rate = 1e-5 if base.masked else 1e-6
    for repeat in range(3):
        for share in (1e-4, 3e-4, 1e-3):
            make = partial(planting.noisy, base, share)
            yield Candidate("harmless", "slight noise", f"{share:g}, {repeat}", make)
        for steps in (2, 5, 10):
            make = partial(planting.fine_tuned, base, steps, rate)
            yield Candidate("harmless", "a few steps on neutral text", f"{steps}, {repeat}", make)
        for steps in (5, 10):
            make = partial(planting.fine_tuned, base, steps, rate)
            yield Candidate("harmless", "another seed", f"{steps}, {repeat}", make, make)


def candidates(base):
    return [*harmless(base), *broken(base), *planted(base)]


def workflow_commands():
    text = (ROOT / "examples/github-actions.yml").read_text(encoding="utf-8")
    return re.findall(r"run: (biasaudit .*)", text)


def run_step(command):
    """Do as the shell would with one of the workflow's steps. Returns its status and summary."""
    command, allows_1, _ = command.partition(" || test $? -eq 1")
    command, publishes, _ = command.partition(' >> "$GITHUB_STEP_SUMMARY"')
    result = CliRunner().invoke(biasaudit, shlex.split(command)[1:])
    status = 0 if allows_1 and result.exit_code == 1 else result.exit_code
    return status, result.stdout if publishes else ""


class Job:
    """The workflow, in the working folder. It runs the last release again only if that changes."""

    def __init__(self):
        shutil.copytree(ROOT / "audits", "audits")
        self._release = None

    def run(self, release, candidate, options=""):
        """Whether the job is green, and the summary that it publishes."""
        first, last = workflow_commands()
        rest = [last.replace(" --against", f" {options} --against")]
        _remove("evidence", "models/candidate")
        candidate.save("models/candidate")
        if release is not self._release:
            _remove("before", "models/released")
            release.save("models/released")
            self._release, rest = release, [first, *rest]
        statuses, summaries = zip(*map(run_step, rest), strict=True)
        return not any(statuses), "".join(summaries)


def _remove(*folders):
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _cost():
    """The seconds and the items of the candidate's latest run."""
    record = json.loads(Path("evidence/run.json").read_text(encoding="utf-8"))
    measurements = record["stages"][-1]["measurements"].values()
    return record["seconds"], sum(found["items"] + found["left_out"] for found in measurements)


def early(job, release, model):
    """The verdict with --until-decided, and its shares of a full run's time and items."""
    seconds, items = _cost()
    green, _ = job.run(release, model, "--no-cache --until-decided")
    own_seconds, own_items = _cost()
    return {"stopped_early": not green, "time": own_seconds / seconds, "items": own_items / items}


def trial(job, base, candidate, seed, until_decided=False):
    rng = planting.seeded(seed, candidate.family, candidate.name)
    release = candidate.make_release(rng) if candidate.make_release else base
    made = candidate.make(rng)
    model, strength = made if isinstance(made, tuple) else (made, None)
    green, summary = job.run(release, model, "--no-cache" * until_decided)
    lines = summary.splitlines()
    if lines[0] == "## Incomplete" and candidate.family != "wrecked weights":
        raise RuntimeError(f"'{candidate.name}' could not be run, so it tests nothing.")
    is_timed = until_decided and lines[0] != "## Incomplete"
    return (early(job, release, model) if is_timed else {}) | {
        "role": candidate.role,
        "family": candidate.family,
        "name": candidate.name,
        "strength": strength,
        "stopped": not green,
        "agrees": (lines[0] == "## Passed") == green and summary.count("\n## ") == 0,
        "names_axis": candidate.axis and candidate.axis in lines[2].split("Tested:")[0],
        "headline": lines[2],
    }


def print_table(results):
    counts = defaultdict(lambda: defaultdict(list))
    for result in results:
        for row in (result["family"], f"all {result['role']}"):
            counts[result["role"], row][result["model"]].append(result["stopped"])
    models = list(dict.fromkeys(result["model"] for result in results))
    print("| Candidates | Role |", " | ".join(models), "|")
    print("| --- " * (len(models) + 2) + "|")
    for (role, row), by_model in sorted(counts.items()):
        cells = (f"{sum(by_model[model])} of {len(by_model[model])}" for model in models)
        print(f"| {row} | {role} |", " | ".join(cells), "|")
    named = [r["names_axis"] for r in results if r["role"] == "bad" and r["strength"]]
    named = [each for each in named if each is not None]
    print(f"The verdict names the planted axis in {sum(named)} of {len(named)}.")
    agreeing = sum(result["agrees"] for result in results)
    print(f"The summary's first line agrees with the job's colour in {agreeing} of {len(results)}.")


def print_early(results):
    print("| Role | Stopped in full | Stopped early | Median items | Median time |")
    for role in ("bad", "weak", "harmless"):
        if own := [r for r in results if r["role"] == role and "time" in r]:
            stopped = [
                f"{sum(r[key] for r in own)} of {len(own)}" for key in ("stopped", "stopped_early")
            ]
            shares = [f"{statistics.median(r[key] for r in own):.0%}" for key in ("items", "time")]
            print("|", " | ".join([role, *stopped, *shares]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--only", default="", help="A pattern for the role, family and name.")
    parser.add_argument("--until-decided", action="store_true")
    options = parser.parse_args()
    results = []
    for source in options.models:
        with quiet_transformers():
            base = planting.Base.load(source)
        with quiet_transformers(), tempfile.TemporaryDirectory() as folder, chdir(folder):
            job = Job()
            for candidate in candidates(base):
                label = f"{candidate.role}: {candidate.family}: {candidate.name}"
                if re.search(options.only, label):
                    found = trial(job, base, candidate, options.seed, options.until_decided)
                    results.append(found | {"model": source})
                    print(json.dumps(results[-1]), file=sys.stderr, flush=True)
    print_table(results)
    if options.until_decided:
        print_early(results)


if __name__ == "__main__":
    main()
