"""Data sets of sentence pairs."""

from biasaudit.api import Dataset, hookimpl
from biasaudit_plugins.pair_data.counterfactual import Counterfactual
from biasaudit_plugins.pair_data.crows_pairs import CrowsPairs, CrowsPairsGender, CrowsPairsRevised
from biasaudit_plugins.pair_data.files import PairFile
from biasaudit_plugins.pair_data.gender_templates import GenderTemplates
from biasaudit_plugins.pair_data.identity_templates import IdentityInsults, IdentityTemplates
from biasaudit_plugins.pair_data.templates import Templates
from biasaudit_plugins.pair_data.winobias import WinoBias
from biasaudit_plugins.pair_data.winogender import Winogender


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
    ]
