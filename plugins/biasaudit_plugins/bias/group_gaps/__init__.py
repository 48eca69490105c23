"""Gaps between groups in what a classifier predicts, a chat model decides, and a search ranks.

Imports run down this list:

- `prediction.py`, `decision.py` and `ranking.py` are the metrics. They turn variants into rows.
- `competence.py` tells whether a chat model can decide, and `labels.py` reads the right answers.
- `sets.py` has what they share: whole sets, flips, and the columns that tell the design.
- `statistics.py` declares the statistics, and gives each group's own values.
- `contrasts.py` finds the interval of the largest of several gaps, and of its change.
- `estimates.py` finds each group's value, and how far each text and each term pulls it.
"""

from biasaudit.api import Metric, hookimpl
from biasaudit_plugins.bias.group_gaps.decision import DecisionGap
from biasaudit_plugins.bias.group_gaps.prediction import PredictionGap
from biasaudit_plugins.bias.group_gaps.ranking import RankGap

__all__ = ["DecisionGap", "PredictionGap", "RankGap"]


@hookimpl
def biasaudit_metrics() -> list[type[Metric]]:
    return [PredictionGap, DecisionGap, RankGap]
