"""Two gloo ranks on loopback, started by torchrun."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import biasaudit
from biasaudit.compute.torchrun import Ranks
from helpers import ROOT, TINY_BERT, flat

AUDIT = f"""
[model]
use = "masked-lm"
source = "{TINY_BERT}"
device = "cpu"
batch_tokens = 128
[[step]]
measure = "pair-likelihood"
id = "p"
[[step]]
measure = "pair-likelihood"
scoring = "aula"
[[step]]
debias = "perturbation-kl"
data = "counterfactual"
epochs = 2
batch_size = 8
max_cost = "100%"
[[step]]
remeasure = ["p"]
"""
LIMIT = 33
"""An epoch's last batch is one pair, which leaves rank 1 with nothing."""
ENDINGS = {
    "Error: Rank 0 lost contact with another rank.": (2, "failed"),
    "torchrun also interrupts every rank when one of them dies.": (130, "interrupted"),
}
"""The exit status and the run's status that go with each message.

Rank 0 either notices that rank 1 has died, or gets torchrun's SIGTERM first. That is a race.
"""
# The command line, with rank 1 noting its work and killing itself at the given call.
RANK = """
import os, signal, sys
from biasaudit.cli import main
from biasaudit.compute.torchrun import Ranks

answer, calls, fatal = Ranks._answer, [], sys.argv.pop(1)

def answer_or_die(team, target, method, arguments):
    calls.append(method)
    if team.rank:
        with open("calls", "a") as log:
            print(method, file=log)
        if fatal == f"{method} {calls.count(method)}":
            os.kill(os.getpid(), signal.SIGKILL)
    return answer(team, target, method, arguments)

Ranks._answer = answer_or_die
main()
"""


def torchrun(fatal, *arguments, script=RANK):
    Path("rank.py").write_text(script)
    Path("calls").write_text("")
    launch = ["--nproc-per-node=2", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    launch += ["--local-addr=127.0.0.1", "rank.py", fatal]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *launch, "run", *arguments],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        capture_output=True,
        text=True,
        timeout=200,
    )
    return done, Path("calls").read_text().split()


def test_a_killed_rank_fails_the_run_which_resumes_to_a_single_process_result():
    Path("a.toml").write_text(AUDIT)
    alone = biasaudit.run("a.toml", limit=LIMIT, cache=False)
    command = ["a.toml", "--limit", str(LIMIT), "--out", "out", "--force"]

    for fatal in ("run 4", "backward 4"):
        done, calls = torchrun(fatal, *command)
        assert done.returncode == 1, done.stderr  # torchrun's own status, for any failing rank.
        assert "To resume, run it again" in flat(done.stderr)
        endings = [ending for message, ending in ENDINGS.items() if message in flat(done.stderr)]
        stored = biasaudit.load("out")
        assert endings == [(stored.exit_status, stored.record.status)], done.stderr
    done, calls = torchrun("never", *command)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Bias audit") == 1
    assert calls.count("backward") == 8 - 3  # A tenth of the pairs is held out.
    assert calls[0] == "backward"  # All that came before was cached.
    assert "run" in calls

    shared = biasaudit.load("out")
    assert shared.record.processes == 2
    assert "Resumed from a checkpoint at step 3." in shared.stages[1].debiasing.notes
    alone_curve, shared_curve = (run.stages[1].debiasing.curves["Loss"] for run in (alone, shared))
    assert alone_curve == pytest.approx(shared_curve, rel=1e-3)
    gaps = np.array(
        [
            [[row["gap"] for row in run.rows("p", stage)] for stage in (0, 1)]
            for run in (alone, shared)
        ]
    )
    np.testing.assert_allclose(gaps[0], gaps[1], atol=1e-3)
    assert np.abs(gaps[0, 0] - gaps[0, 1]).max() > 0.05


SCRIPT = f"""
import atexit, glob, os, time
import biasaudit

# Any of gloo's threads that outlives the last exit handler can abort the process.
threads = lambda: [open(path).read() for path in glob.glob("/proc/self/task/*/comm")]
atexit.register(lambda: print("threads at exit:", threads()))
rank = os.environ["RANK"]
try:
    biasaudit.run("no_such_audit", distributed=True)
except biasaudit.InputError as error:
    time.sleep(int(rank))
    options = dict(limit=8, device="cpu", distributed=True)
    run = biasaudit.run("bert_gender", model="{TINY_BERT}", **options)
    print(rank, "no_such_audit" in str(error), run.record.processes, file=open("calls", "a"))
"""


def test_in_python_every_rank_gets_the_error_or_the_result_of_each_run():
    done, said = torchrun("never", script=SCRIPT)
    assert sorted(said) == ["0", "1", "2", "2", "True", "True"], done.stderr
    assert done.stdout.count("threads at exit:") == 2
    assert "gloo" not in done.stdout


def test_a_rank_takes_its_own_gpu_before_it_joins_the_others(monkeypatch):
    events = []
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"):
        monkeypatch.setenv(name, "3")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", events.append)
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda *_, **__: events.append(0))
    Ranks()
    assert events == [3, 0]


def test_the_ranks_share_the_batches_of_a_model_from_a_local_plugin_file():
    audit = ROOT / "examples/word-counts/audit.toml"
    done, calls = torchrun("never", str(audit), "--out", "out")
    assert done.returncode == 0, done.stderr
    assert calls == ["compute"] * 4  # 480 texts make eight batches.
    alone = biasaudit.run(audit, cache=False)
    assert biasaudit.load("out").rows("label-gap") == alone.rows("label-gap")
