"""The earlier run that `run --against` compares with, opened before any model is loaded."""

from collections.abc import Mapping
from pathlib import Path

from biasaudit.analysis.comparing import correct, pair_evidence
from biasaudit.analysis.integrity import require_recorded_values
from biasaudit.analysis.scale import Setup
from biasaudit.audit.plan import Plan
from biasaudit.errors import InputError
from biasaudit.results.records import Against, Change, Changes
from biasaudit.results.rows import Evidence, by_category
from biasaudit.running.compare_folders import open_side, shared_ids
from biasaudit.running.outcomes import Run


class Baseline:
    def __init__(self, given: Run | str | Path, plan: Plan) -> None:
        self._plan = plan
        self.run, self.side, self.evidence = open_side(given)
        self._paired: dict[str, tuple[Evidence, Changes]] = {}
        steps = plan.stages[-1].measures
        for name in shared_ids(self.evidence, steps):
            old, new = self.side.measurements[name], steps[name]
            if (old.metric, old.data.use) != (new.metric.name, new.dataset.name):
                raise InputError(
                    f"'{name}' cannot be paired: it was {old.metric} on {old.data.use}, and is now "
                    f"{new.metric.name} on {new.dataset.name}. Run one audit on both models."
                )
            path = self.run.folder / self.side.name / f"{name}.jsonl"
            require_recorded_values(self.evidence[name], plan.registry, path)

    def compared(self, after: Mapping[str, Evidence], setup: Setup) -> Against:
        """A measurement or category is paired again only if it changed since the last look."""
        setups = Setup(self.side.model, self.run.record.audit["model"]), setup
        found = Against(
            before=self.side,
            same_weights=self.side.model.fingerprint == setup.model.fingerprint,
            measurements={},
            unpaired=sorted(self.evidence.keys() ^ after.keys()),
            changes=[],
        )
        for name in shared_ids(self.evidence, after):
            if name not in self._paired or self._paired[name][0] is not after[name]:
                sides = {name: self.evidence[name]}, {name: after[name]}
                registry, known = self._plan.registry, self._still_true(name, after[name])
                changes = pair_evidence(*sides, setups, registry, self._plan.seed, known=known)
                self._paired[name] = after[name], changes
            changes = self._paired[name][1]
            found.measurements |= changes.measurements
            found.changes += [change.model_copy() for change in changes.changes]
        correct([found])
        return found

    def _still_true(self, name: str, now: Evidence) -> list[Change]:
        """The last look's changes in the categories whose rows are just as they were."""
        if name not in self._paired:
            return []
        then, changes = self._paired[name]
        old, new = by_category(then.rows), by_category(now.rows)
        same = {category for category, rows in new.items() if rows == old.get(category)}
        return [change for change in changes.changes if change.category in same]
