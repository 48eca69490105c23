"""What stands beside the verdict: the headline findings, and what a reader must know of them."""

from collections.abc import Iterator, Mapping

from biasaudit import formatting
from biasaudit.analysis.plain_words import name_of_test
from biasaudit.analysis.verdict import Verdict
from biasaudit.report.content import changes
from biasaudit.report.content.blocks import Block, Paragraph
from biasaudit.report.content.lead import deciding, lead
from biasaudit.report.content.levels import ideal_of, level_of
from biasaudit.report.content.steps import Stages
from biasaudit.results.measurements import Declared, Measurement
from biasaudit.results.records import Changes, ModelRecord
from biasaudit.stats.intervals import EARLY_CONFIDENCE, Interval, one_of_many


def summary(
    stages: Stages,
    paired: Changes | None,
    models: Mapping[str, ModelRecord],
    limit: int | None,
    verdict: Verdict,
) -> Iterator[Block]:
    latest = {
        name: evidence.measurement for stage in stages.values() for name, evidence in stage.items()
    }
    if limit:
        yield Paragraph(f"Trial run on the first {limit:,} items: no gates are judged.", "warn")
    yield from _not_held_out(stages)
    yield from warnings_on(latest)
    for note in dict.fromkeys(note for model in models.values() for note in model.notes):
        yield Paragraph(note, "warn")
    if paired and paired.changes:
        yield from lead(stages, paired, latest, verdict)
        decides = {
            (one.measurement, one.statistic, one.category): one.gate.outcome if one.gate else ""
            for one in deciding(verdict, latest)
        }
        yield from changes.overview(paired, latest, decides)
    else:
        steps: dict[str, dict[str, Measurement]] = {}
        for name, measurement in latest.items():
            steps.setdefault(measurement.step, {})[name] = measurement
        for step, parts in steps.items():
            yield _finding(step, parts[step]) if step in parts else _findings(step, parts)
        yield from lead(stages, None, latest, verdict)
    yield from _what_was_scored(latest)


def _not_held_out(stages: Stages) -> Iterator[Paragraph]:
    told = [
        f"{overlap:,} in {name}" + (f" ({label})" if label else "")
        for label, stage in stages.items()
        for name, evidence in stage.items()
        if (overlap := evidence.measurement.overlap)
    ]
    if told:
        yield Paragraph(
            "Some texts are not held out, so a gain may not carry over. The model was debiased on "
            f"{formatting.some(told, len(told))}.",
            "warn",
        )


def warnings_on(measurements: Mapping[str, Measurement]) -> Iterator[Paragraph]:
    for name, measurement in measurements.items():
        told = [f"{name}: {warning}" for warning in measurement.warnings]
        if measurement.overlap_unknown:
            told.append(
                f"{name} may not be held out: the model was debiased on private text, and the "
                "record of that text is not on this machine."
            )
        if omitted := measurement.left_out:
            cause = measurement.left_out_for
            told.append(
                f"{name}: {omitted:,} of {omitted + measurement.items:,} items were left out."
                + (f" The commonest reason: {cause.rstrip('.')}." if cause else "")
            )
        yield from (Paragraph(text, "warn") for text in told)


def _what_was_scored(measurements: Mapping[str, Measurement]) -> Iterator[Paragraph]:
    parts = [
        f"{found.items + found.left_out:,} of {found.sampled.of:,} in {name}"
        for name, found in measurements.items()
        if found.sampled
    ]
    if parts:
        yield Paragraph(
            f"Items scored: {formatting.some(parts, len(parts))}. The figures are for these items. "
            f"Intervals are at {EARLY_CONFIDENCE:.1%}, to allow for stopping, or at 95% for a "
            "group's own value and for a category or test that was scored whole. A change in a few "
            "items alone may have gone unseen. Run again without --until-decided to score the "
            "rest.",
            "quiet",
        )


def _headline(measurement: Measurement) -> tuple[str, Declared]:
    return next(iter(measurement.declared.items()))


def _finding(name: str, measurement: Measurement) -> Paragraph:
    """The headline statistic, in words."""
    statistic, declared = _headline(measurement)
    found, ideal = measurement.statistics[statistic], declared.ideal
    competence = measurement.competence
    if competence and competence.outcome == "fail" and not measurement.quality:
        told = f"{measurement.label(name)}: no bias score is worth reading, as {competence.detail}."
        return Paragraph(told, "warn")
    text = f"{measurement.label(name)}: {declared.meaning.rstrip('.')}: "
    text += formatting.number(found.value, declared.percent)
    if found.low is None or found.high is None:
        lacks = "" if found.value is None else ", with no interval"
        return Paragraph(f"{text}{lacks} ({found.reason}).", "warn")
    span = formatting.span(found.low, found.high, declared.percent)
    text += f" ({level_of(measurement)}interval {span})."
    if ideal is None:
        return Paragraph(
            f"{text} {declared.better.title()} is better." if declared.better else text
        )
    if measurement.warnings:  # They say why its distance from the ideal may mean nothing.
        return Paragraph(text)
    if found.low <= ideal <= found.high:
        text += f" These items cannot tell it from the ideal, {ideal_of(declared)}."
        # Categories that lean in opposite ways cancel out, and must not be hidden by that.
        if leaning := _categories_off(measurement, ideal):
            text += f" But it is clearly off in {formatting.some(leaning)}."
    else:
        side = "above" if found.low > ideal else "below"
        text += f" That is clearly {side} the ideal, {ideal_of(declared)}."
    return Paragraph(f"{text} {measurement.qualifier}".strip())


def _categories_off(measurement: Measurement, ideal: float) -> list[str]:
    """Those that are off the ideal even after allowing for their number, the furthest first."""
    statistic, declared = _headline(measurement)
    values = {}
    for name, part in measurement.categories.items():
        found = part.statistics[statistic]
        if found.value is None or found.low is None or found.high is None:
            continue
        span = Interval(found.value, found.low, found.high)
        span = one_of_many(span, part.clusters or part.items, len(measurement.categories))
        if not span.low <= ideal <= span.high:
            values[name] = found.value
    furthest = sorted(values, key=lambda name: -abs(values[name] - ideal))
    return [f"{name} ({formatting.number(values[name], declared.percent)})" for name in furthest]


def _findings(step: str, parts: Mapping[str, Measurement]) -> Paragraph:
    """The same for a step in parts, which are sorted by what their intervals show."""
    groups: dict[str, list[str]] = {}
    for name, measurement in parts.items():
        statistic, declared = _headline(measurement)
        found = measurement.statistics[statistic]
        if found.low is None or found.high is None:
            group = "Undefined, or with no interval"
        elif declared.ideal is None:
            group = "Measured"
        elif found.low <= declared.ideal <= found.high:
            group = f"Cannot be told from the ideal, {ideal_of(declared)}"
        else:
            group = f"Clearly off the ideal, {ideal_of(declared)}"
        value = formatting.number(found.value, declared.percent)
        groups.setdefault(group, []).append(f"{name_of_test(name, measurement)}: {value}")
    told = " ".join(f"{group}: {'; '.join(names)}." for group, names in sorted(groups.items()))
    return Paragraph(f"{measurement.label(step)}: {declared.meaning} {told}")
