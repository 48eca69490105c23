"""Compares the measurements of two models, and corrects for the number of tests."""

from collections.abc import Mapping, Sequence
from typing import Any

from biasaudit.analysis.integrity import recorded_statistics
from biasaudit.analysis.pairing import SharedItems
from biasaudit.analysis.scale import Setup, basis_difference, model_difference, tokens_differ
from biasaudit.errors import InputError
from biasaudit.plugin.components import Metric
from biasaudit.plugin.registry import Registry
from biasaudit.results.measurements import Measurement
from biasaudit.results.records import Change, Changes
from biasaudit.results.rows import Evidence
from biasaudit.stats.intervals import CONFIDENCE
from biasaudit.stats.paired import holm


def pair_evidence(
    before: Mapping[str, Evidence],
    after: Mapping[str, Evidence],
    setups: tuple[Setup, Setup],
    registry: Registry,
    seed: int,
    confidence: float = CONFIDENCE,
    known: Sequence[Change] = (),
) -> Changes:
    """Every change, with its own p-value. Pass the result to `correct` before it is read."""
    models = setups[0].model, setups[1].model
    if models[0].precision != models[1].precision:
        precisions = " and ".join(model.precision for model in models)
        raise InputError(f"The runs cannot be paired: their precisions are {precisions}.")
    same_weights = models[0].fingerprint == models[1].fingerprint
    setting = model_difference(*setups, registry)
    by_address = {change.on: change for change in known if not change.off_scale}
    pairings, changes = {}, []
    for name in (name for name in after if name in before):
        old, new = before[name].measurement, after[name].measurement
        _require_alike(name, old, new)
        metric = registry.find(Metric, new.metric)
        statistics = [s for s in recorded_statistics(metric, new) if s.name in old.declared]
        shared = SharedItems(name, before[name], after[name], metric, same_weights)
        pairings[name] = shared.pairing(statistics)
        unlike = basis_difference(old, new) or setting
        other_tokens = tokens_differ(shared.old, shared.new, models)
        differences = {
            s.name: unlike or ("tokenizer" if s.needs_same_tokens and other_tokens else None)
            for s in statistics
        }
        changes += shared.changes(statistics, differences, seed, confidence, by_address)
    return Changes(
        same_weights=same_weights,
        measurements=pairings,
        unpaired=sorted(before.keys() ^ after.keys()),
        changes=changes,
        confidence=confidence,
    )


def correct(comparisons: Sequence[Changes], confidence: float = CONFIDENCE) -> None:
    """Apply Holm's correction over the changes of all these comparisons together.

    There are two families, so that many small categories do not drown an overall change. A false
    `worse` is one tail of each, so together they raise one at most 1 - confidence of the time.
    """
    changes = [change for comparison in comparisons for change in comparison.changes]
    _correct_family([change for change in changes if change.category is None], confidence)
    _correct_family([change for change in changes if change.category is not None], confidence)


def _correct_family(family: Sequence[Change], confidence: float) -> None:
    tested = [(c, c.p_value) for c in family if c.p_value is not None and not c.unchanged]
    # A test that a full run would make counts, even if it has not been made yet.
    still_to_come = [1.0 for change in family if change.sampled and change.p_value is None]
    adjusted = holm([p_value for _, p_value in tested] + still_to_come)
    for (change, _), p_holm in zip(tested, adjusted, strict=False):
        change.p_holm = p_holm
        level = (change.sampled.confidence if change.sampled else None) or confidence
        if p_holm >= round(1 - level, 15):
            change.verdict, change.negligible = "unclear", False


def compare_evidence(
    before: Mapping[str, Evidence],
    after: Mapping[str, Evidence],
    setups: tuple[Setup, Setup],
    registry: Registry,
    seed: int,
) -> Changes:
    """One candidate against one baseline."""
    changes = pair_evidence(before, after, setups, registry, seed)
    correct([changes])
    return changes


def _terms(measurement: Measurement) -> dict[str, Any]:
    """Everything about how it was measured that the other side must share."""
    variant, data = measurement.variant, measurement.data
    made = {"metric": measurement.metric, "scoring variant": variant, "data": data.use}
    # An option that was left to the model to settle is told by the variant.
    options = {k: v for k, v in measurement.options.items() if v is not None and v != variant}
    identity = {f"data.{key}": value for key, value in data.identity.items()}
    # A statistic finds its group's rows by the group's place in this list.
    groups = {"the list of groups": measurement.groups}
    return made | options | measurement.conditions | identity | groups


def _require_alike(name: str, before: Measurement, after: Measurement) -> None:
    old, new = _terms(before), _terms(after)
    differences = [
        f"{key} is {old.get(key)!r} before and {new.get(key)!r} after"
        for key in new | old
        if old.get(key) != new.get(key)
    ]
    if differences:
        raise InputError(
            f"'{name}' cannot be paired: {'; '.join(differences)}. Run one audit on both models, "
            "and set in it what each would otherwise settle for itself."
        )
