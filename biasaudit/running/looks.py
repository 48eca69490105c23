"""Scores more and more of the items, until the verdict is settled or none is left."""

from collections.abc import Callable, Mapping, Sequence
from itertools import count

from biasaudit.analysis.sampling import Part, Sampler, Selection
from biasaudit.analysis.scale import basis_difference
from biasaudit.analysis.stopping import Doubt, doubts
from biasaudit.analysis.verdict import of_run
from biasaudit.audit.plan import Datasets, Measure, Plan
from biasaudit.errors import InputError
from biasaudit.plugin.context import Context
from biasaudit.results.measurements import CompetenceRecord, Measurement
from biasaudit.results.records import RunRecord
from biasaudit.results.rows import Evidence

_MOST_ALARMS = 7
"""Once this many have been followed in one look, every part that is in doubt goes on."""


def require_decidable(plan: Plan, has_baseline: bool, limit: int | None) -> None:
    if limit is not None:
        raise InputError("--limit judges no gates, so it cannot go with --until-decided.")
    if len(plan.stages) > 1:
        raise InputError(
            "--until-decided cannot shorten an audit that debiases. Use it on the exported model, "
            "with an audit that only measures."
        )
    if not has_baseline and (not plan.gates or any(gate.on_change for gate in plan.gates)):
        lacks = "gates on change" if plan.gates else "no gates"
        raise InputError(
            f"This audit has {lacks}, so one model alone gives --until-decided no verdict to "
            "settle. Add --against with the run of the last release."
        )


class Looks:
    """`take` measures a step on some of its items. `as_run` gives the record of such results."""

    def __init__(
        self,
        plan: Plan,
        data: Datasets,
        before: Mapping[str, Measurement],
        take: Callable[[Measure, Selection | None], Evidence],
        as_run: Callable[[Mapping[str, Evidence]], RunRecord],
    ) -> None:
        self._plan, self._data, self._before = plan, data, before
        self._take, self._as_run = take, as_run
        self._steps = plan.stages[0].measures
        self._samplers = {}
        for name, step in self._steps.items():
            own = data[step.dataset]
            self._samplers[name] = Sampler(own, step.metric.smallest_part(own), plan.seed)

    def until_decided(self, context: Context) -> dict[str, Evidence]:
        total = sum(len(self._data[step.dataset].items) for step in self._steps.values())
        evidence: dict[str, Evidence] = {}
        due = list(self._steps)
        looks = count(1)
        while due:
            for name in due:
                earlier = evidence[name].measurement.seconds if name in evidence else 0
                evidence[name] = self._look_at(name)
                evidence[name].measurement.seconds += earlier
            look, scored = next(looks), sum(len(one.rows) for one in evidence.values())
            context.say(f"Look {look}: {scored:,} of {total:,} items")
            record = self._as_run(evidence)
            measurements = record.stages[-1].measurements
            found = doubts(of_run(record), self._plan.gates, measurements, record.against)
            due = self._advance(found, most_alarms=look + 1)
        for measured in (one.measurement for one in evidence.values()):
            if measured.sampled and measured.competence and measured.competence.outcome == "fail":
                detail = f"the run stopped on another rule, when {measured.competence.detail}"
                measured.competence = CompetenceRecord(outcome="unchecked", detail=detail)
        return evidence

    def _advance(self, found: Sequence[Doubt], most_alarms: int) -> list[str]:
        """Returns the measurements that have got more items.

        The worst signs are followed first, a few at a time, since one broken rule ends the run.
        """
        chosen = list(dict.fromkeys((doubt.measurement, doubt.part) for doubt in found))
        alarms = {(doubt.measurement, doubt.part) for doubt in found if doubt.alarm}
        if alarms and most_alarms <= _MOST_ALARMS:
            chosen = chosen[: min(len(alarms), most_alarms)]
        parts: dict[str, list[Part]] = {}
        for name, part in chosen:
            parts.setdefault(name, []).append(part)
        for name, own in parts.items():
            self._samplers[name].advance(own)
        return list(parts)

    def _look_at(self, name: str) -> Evidence:
        step, sampler = self._steps[name], self._samplers[name]
        groups = list(step.metric.groups(self._data[step.dataset]))
        while (selection := sampler.selection()) and groups != [
            *step.metric.groups(selection.data)
        ]:
            sampler.advance([None])
        evidence = self._take(step, selection)
        if selection and not self._stands_for_all(name, evidence, selection):
            sampler.take_all()
            return self._take(step, None)
        return evidence

    def _stands_for_all(self, name: str, evidence: Evidence, selection: Selection) -> bool:
        """Whether it has a full run's row for each item, and can be set beside the earlier run."""
        ids = {row.id for row in evidence.rows}
        if evidence.needs_all_items or ids != set(selection.ids.values()):
            return False
        before, after = self._before.get(name), evidence.measurement
        if before is None:
            return True
        return before.conditions == after.conditions and not basis_difference(before, after)
