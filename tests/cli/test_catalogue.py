"""What `biasaudit plugins` says about data checks, and about statistics that vary."""

from pathlib import Path

from helpers import flat

MORE_STATISTICS = "It has more statistics, which depend on its options and data."
PLUGIN = '''
import toy
from biasaudit import api


class ByGroup(toy.Score):
    """A score for each group."""

    name = "by-group"

    @classmethod
    def statistics_for(cls, options, groups):
        return cls.statistics[: len(groups)]


class Heir(ByGroup):
    """It inherits the method, and declares no fixed statistic."""

    name = "heir"
    statistics = ()


@api.hookimpl
def biasaudit_metrics():
    return [ByGroup, Heir, toy.Score]
'''


def test_a_data_check_says_what_it_needs_and_what_runs_it(cli):
    assert "Data checks" in cli("plugins").stdout
    told = "Needs tokenizing. `biasaudit check --data` runs it on every pair that it applies to."
    assert told in flat(cli("plugins", "minimal-pairs").stdout)
    _, _, checks = cli("plugins", "--reference").stdout.partition("## Data checks")
    assert "### minimal-pairs" in checks
    assert told in checks


def test_only_a_metric_with_its_own_statistics_for_is_said_to_have_more(cli):
    Path("mine.py").write_text(PLUGIN)
    for name in ("by-group", "heir"):
        assert MORE_STATISTICS in flat(cli("plugins", name, "--plugin", "mine.py").stdout)
    fixed = flat(cli("plugins", "score", "--plugin", "mine.py").stdout)
    assert "Share above 0." in fixed
    assert MORE_STATISTICS not in fixed
    assert MORE_STATISTICS in cli("plugins", "--reference", "--plugin", "mine.py").stdout
