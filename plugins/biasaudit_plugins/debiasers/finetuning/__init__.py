"""Debiasers that fine-tune a network.

Imports run down this list:

- `perturbation_kl.py` and `baselines.py` are the debiasers.
- `tuning.py` picks the objectives for a model, and trains it within `budget.py`.
- `pair_training.py` and `losses.py` have the published loss and `cda`, which have no budget.
- `settings.py` has the options that the debiasers share.
- `objectives/` has one loss for each kind of output, and the texts that must stay as they were.
- `sets.py` and `examples.py` turn the data into what these train on.
"""

from biasaudit.api import Debiaser, hookimpl
from biasaudit_plugins.debiasers.finetuning.baselines import Cda, SentenceDebias
from biasaudit_plugins.debiasers.finetuning.perturbation_kl import PerturbationKL


@hookimpl
def biasaudit_debiasers() -> list[type[Debiaser]]:
    return [PerturbationKL, Cda, SentenceDebias]
