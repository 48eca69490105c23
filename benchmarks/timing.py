"""What the benchmarks share: clocks, tables, and running a peer in its own environment."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

BERT = "google-bert/bert-base-uncased"
_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best(work, repeat=3):
    return min(timed(work)[0] for _ in range(repeat))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def command(*arguments):
    """The seconds and the peak resident megabytes of one biasaudit process."""
    line = [sys.executable, "-m", "biasaudit", *map(str, arguments)]
    # From a small process, since a child starts with its parent's peak.
    done = subprocess.run([sys.executable, "-c", _WATCH, *line], capture_output=True, text=True)
    assert done.returncode < 2, done.stderr
    seconds, kilobytes = done.stdout.split()
    return float(seconds), int(kilobytes) / 1024


def peer(python, name, job):
    """Run a function of peers.py under another interpreter."""
    line = [python, Path(__file__).with_name("peers.py"), name]
    quiet = os.environ | {"TRANSFORMERS_VERBOSITY": "error"}
    done = subprocess.run(
        line, input=json.dumps(job), stdout=subprocess.PIPE, text=True, check=True, env=quiet
    )
    return json.loads(done.stdout.splitlines()[-1])
