"""Data sets of sentence pairs, and of sets with a variant for any number of groups."""

from biasaudit.api import DataCheck, Dataset, hookimpl
from biasaudit_plugins.datasets.pairs.checks import PairCheck
from biasaudit_plugins.datasets.pairs.counterfactual import Counterfactual
from biasaudit_plugins.datasets.pairs.crows_pairs import (
    CrowsPairs,
    CrowsPairsGender,
    CrowsPairsRevised,
)
from biasaudit_plugins.datasets.pairs.files import PairFile
from biasaudit_plugins.datasets.pairs.gender_templates import GenderTemplates
from biasaudit_plugins.datasets.pairs.identity_templates import IdentityInsults, IdentityTemplates
from biasaudit_plugins.datasets.pairs.sets.decisions import DiscrimEval, Scenarios
from biasaudit_plugins.datasets.pairs.sets.public import BloombergHiring, GrepBiasIR, HateCheck
from biasaudit_plugins.datasets.pairs.sets.swaps import Swaps
from biasaudit_plugins.datasets.pairs.sets.training import TrainingSwaps
from biasaudit_plugins.datasets.pairs.templates import Templates
from biasaudit_plugins.datasets.pairs.winobias import WinoBias
from biasaudit_plugins.datasets.pairs.winogender import Winogender


@hookimpl
def biasaudit_datasets() -> list[type[Dataset]]:
    return [
        GenderTemplates,
        IdentityTemplates,
        IdentityInsults,
        CrowsPairs,
        CrowsPairsRevised,
        CrowsPairsGender,
        WinoBias,
        Winogender,
        PairFile,
        Templates,
        Counterfactual,
        Swaps,
        HateCheck,
        BloombergHiring,
        GrepBiasIR,
        TrainingSwaps,
        Scenarios,
        DiscrimEval,
    ]


@hookimpl
def biasaudit_data_checks() -> list[type[DataCheck]]:
    return [PairCheck]
