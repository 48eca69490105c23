import re
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np

from biasaudit.analysis.measuring import measure
from biasaudit.api import Context, Sample
from biasaudit_plugins.huggingface import CausalLM, MaskedLM
from biasaudit_plugins.word_vectors.store import StoredVectors

ROOT = Path(__file__).parents[1]
TINY_BERT = "google/bert_uncased_L-2_H-128_A-2"


def rng(seed=0):
    return np.random.default_rng(seed)


def sample(values, per_cluster=1, strata=None):
    labels = [f"{n // per_cluster:06}" for n in range(len(values))]
    return Sample.of({"score": np.array(values, dtype=float)}, labels, strata)


def wins(count, size=100):
    """Scores of which the first `count` are above zero."""
    return [(1 + n % 7 / 10) * (1 if n < count else -1) for n in range(size)]


def gate(on, rule):
    return f'[[gate]]\non = "{on}"\n{rule}\n'


def verdicts(result):
    """Whether each output of a run or a comparison says that it passed."""
    try:
        result.assert_passed()
        asserted = True
    except AssertionError:
        asserted = False
    junit = ElementTree.fromstring(result.render("junit").encode())
    return {
        "exit status": result.exit_status == 0,
        "passed": result.passed,
        "assert_passed": asserted,
        "terminal": "\nPassed." in result.render(),
        "page": bool(
            re.search(r'verdict good">\s*<p class="word">Passed\.', result.render("html"))
        ),
        "summary": result.render("markdown").startswith("## Passed\n"),
        "junit": junit.get("failures") == junit.get("errors") == "0",
    }


def passes(result):
    """The verdict, after checking that every output gives the same one."""
    said = verdicts(result)
    assert len(set(said.values())) == 1, said
    return result.passed


def flat(text):
    """Text as it reads, wherever the terminal wrapped it."""
    return " ".join(text.split())


def measured(metric, dataset, model, trained_on=frozenset()):
    """A measurement, with its rows as their file would hold them."""
    context = Context(device_name="cpu")
    found = measure("m", metric, dataset, dataset.load(context), model, trained_on, context)
    rows, scored = ([row.flat() for row in part] for part in (found.rows, found.scored))
    return SimpleNamespace(measurement=found.measurement, rows=rows, scored=scored)


def value(evidence, statistic):
    return evidence.measurement.statistics[statistic].value


def vectors(table):
    """Word vectors from a mapping of words to coordinates."""
    block = np.array(list(table.values()), dtype=np.float32)
    return StoredVectors.build(iter([([word.encode() for word in table], block)]), "a test")


def tiny_network(auto, kind, tokenizer, **sizes):
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, vocab_size=len(tokenizer), **sizes)
    network = auto.from_config(config).eval()
    with torch.no_grad():  # Fresh weights are too small for context to matter.
        for weight in network.parameters():
            weight += 0.2 * torch.randn_like(weight)
    return network


def adopted(network, tokenizer, context=None, **options):
    """A transformers network behind the capabilities of its kind."""
    loader = CausalLM if CausalLM.recognises(network) else MaskedLM
    context = context or Context(device_name="cpu", use_cache=False)
    return loader(source="in memory", **options).adopt(network, tokenizer, context)
