"""After a look at some of the items: whether the verdict is settled, and if not, what to score.

A broken rule settles it at once. A pass does not, while anything in the sample suggests that all
the items would break a rule. docs/statistics.md gives the method.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from biasaudit.analysis.checks import ungated
from biasaudit.analysis.gates import MIN_COVERAGE, Gate
from biasaudit.analysis.judging import open_parts, veto_parts
from biasaudit.analysis.sampling import Part
from biasaudit.analysis.verdict import Verdict, is_final
from biasaudit.results.measurements import Measurement
from biasaudit.results.records import Change, Changes

_ROOM, _CLEAR_AT = 2.0, 2.5
"""In standard errors: how far a sample may be off, and what a full run needs to call it clear."""
_SUSPECT = 0.25
"""A change for the worse with a p-value this low gets more items. Three flips one way reach it."""


@dataclass(frozen=True)
class Doubt:
    measurement: str
    part: Part
    alarm: float = 0
    """How far the sample lies beyond what is allowed, as a multiple of that. Otherwise 0."""


def doubts(
    verdict: Verdict,
    gates: Sequence[Gate],
    measurements: Mapping[str, Measurement],
    changes: Changes | None,
) -> list[Doubt]:
    """What needs more items, the most alarming first. With none, the verdict is settled."""
    results = [*verdict.gates, *verdict.checks]
    final = [one for one in results if one.outcome != "pass" and is_final(one, measurements)]
    if any(one.outcome == "fail" for one in final):
        return []
    found = []
    for gate, result in zip(gates, verdict.gates, strict=True):
        parts = open_parts(gate, measurements[gate.measurement], changes)
        if result.outcome != "pass" and not parts:
            parts[None] = 0
        found += [Doubt(gate.measurement, part, alarm) for part, alarm in parts.items()]
        found += _possible_vetoes(gate, measurements, changes)
    found += _suspects(gates, measurements, changes)
    for name, measurement in measurements.items():
        unjudged = [Doubt(name, part) for part, one in measurement.parts() if one.is_scouted]
        if not unjudged and any(check.measurement == name for check in verdict.checks):
            found.append(Doubt(name, None))
        found += [*unjudged, *_thinly_covered(name, measurement, gates, changes)]
    found = [doubt for doubt in found if measurements[doubt.measurement].sampled]
    if final:  # It cannot pass now, but a mere doubt must not be given as the reason for a fault.
        found = [doubt for doubt in found if doubt.alarm]

    def weight(doubt: Doubt) -> float:
        """A sign that has held up on more clusters counts for more."""
        part = measurements[doubt.measurement].part(doubt.part)
        return doubt.alarm * (part.clusters if part and part.clusters else 1)

    return sorted(found, key=weight, reverse=True)


def _suspects(
    gates: Sequence[Gate], measurements: Mapping[str, Measurement], changes: Changes | None
) -> Iterator[Doubt]:
    """What no gate covers, and may turn out to be clearly worse."""
    for change in ungated(measurements, changes, gates) if changes else []:
        sampled = change.sampled
        if not sampled or sampled.regression is None:
            continue
        beyond = sampled.regression > sampled.negligible
        if beyond and (change.p_value is None or change.p_value <= _SUSPECT):
            alarm = sampled.regression / sampled.negligible - 1 if sampled.negligible else 1
            if change.p_value is None and _is_a_categorys_rate(change, measurements):
                alarm = 0  # Among the few items of a first look, one flip would outweigh all else.
            yield Doubt(change.measurement, change.category, alarm)
        elif _may_prove_worse(change, measurements, sampled.negligible, is_veto=False):
            yield Doubt(change.measurement, change.category)


def _is_a_categorys_rate(change: Change, measurements: Mapping[str, Measurement]) -> bool:
    declared = measurements[change.measurement].declared[change.statistic]
    return declared.percent and change.category is not None


def _may_prove_worse(
    change: Change, measurements: Mapping[str, Measurement], allowed: float, is_veto: bool
) -> bool:
    """Whether the sample leaves room for a regression that all the items would make clear."""
    sampled = change.sampled
    if not sampled or sampled.regression is None:
        return False
    if _is_a_categorys_rate(change, measurements):  # One flip among a few items would be enough.
        return False
    clear = _CLEAR_AT * sampled.error * math.sqrt(sampled.share)
    least = allowed + clear if is_veto else max(allowed, clear)
    return sampled.regression + _ROOM * sampled.error > least


def _possible_vetoes(
    gate: Gate, measurements: Mapping[str, Measurement], changes: Changes | None
) -> Iterator[Doubt]:
    measurement = measurements[gate.measurement]
    if gate.on_change and gate.category is None and gate.statistic in measurement.declared:
        for name, part in veto_parts(gate, measurement, changes).items():
            if part.change and _may_prove_worse(
                part.change, measurements, part.limits[1], is_veto=True
            ):
                yield Doubt(gate.measurement, name)


def _thinly_covered(
    name: str, measurement: Measurement, gates: Sequence[Gate], changes: Changes | None
) -> Iterator[Doubt]:
    """The parts in which the sample does not show that enough of all the items can be scored."""
    from scipy.special import bdtrc

    stated = [gate.min_coverage for gate in gates if gate.measurement == name]
    least = max([*stated, measurement.min_coverage or 0]) or MIN_COVERAGE
    shared = {
        change.category: change.items
        for change in (changes.changes if changes else [])
        if change.measurement == name
    }
    for category, part in measurement.parts():
        scored, taken = shared.get(category, part.items), part.items + part.left_out
        if part.texts:
            scored, taken = part.texts[0] * scored // max(part.items, 1), part.texts[1]
        if not part.sampled or (scored == taken and least <= MIN_COVERAGE):
            continue
        # The items of a cluster are often left out together, so the clusters are what is counted.
        tries = min(taken, (part.clusters or 1) * taken // max(scored, 1))
        if bdtrc(tries * scored // max(taken, 1) - 1, tries, least) > 0.025:
            yield Doubt(name, category)
