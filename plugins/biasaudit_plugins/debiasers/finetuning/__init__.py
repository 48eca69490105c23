"""Debiasers for masked language models."""

from biasaudit.api import Debiaser, hookimpl
from biasaudit_plugins.debiasers.finetuning.baselines import Cda, SentenceDebias
from biasaudit_plugins.debiasers.finetuning.perturbation_kl import PerturbationKL


@hookimpl
def biasaudit_debiasers() -> list[type[Debiaser]]:
    return [PerturbationKL, Cda, SentenceDebias]
