"""Blocks on how statistics and items changed."""

from collections.abc import Iterator, Mapping, Sequence

from biasaudit import formatting
from biasaudit.report.content.blocks import Block, Cell, Paragraph, Table, Tone
from biasaudit.report.content.items import quoted
from biasaudit.results.records import Change, Changes, Measurement

_TONES: dict[str, Tone] = {"better": "good", "worse": "bad"}
_MOST_ROWS = 60


def change_table(
    title: str,
    changes: Sequence[tuple[Cell | str, Change]],
    measurements: Mapping[str, Measurement],
    *,
    html_only: bool = False,
) -> Iterator[Block]:
    if not changes:
        return
    rows: list[list[Cell | str]] = []
    for label, change in changes:
        percent = measurements[change.measurement].declared[change.statistic].percent
        word: str = change.verdict
        if change.unchanged or change.negligible:
            word = "unchanged" if change.unchanged else "negligible"
        difference = Cell("undefined", tone="warn")
        if change.before is None or change.after is None:
            word = "undefined"
        else:
            interval = formatting.span(change.low, change.high, percent, signed=True)
            difference = Cell(
                formatting.number(change.after - change.before, percent, signed=True),
                "" if change.unchanged else interval.replace("undefined", "no interval"),
            )
        p_values = [change.p_value, change.p_holm] * (not change.unchanged) or [None]
        rows.append(
            [
                label,
                formatting.number(change.before, percent),
                formatting.number(change.after, percent),
                difference,
                Cell(formatting.p_value(p_values[0]), formatting.p_value(p_values[-1])),
                Cell(word, "" if change.held_out else "not held out", _TONES.get(word, "")),
            ]
        )
    header = ["", "Before", "After", "Change (95%)", "p (Holm)", "Verdict"]
    yield Table(
        title, header, rows, range(1, 5), stacked=True, html_only=html_only, folded=html_only
    )
    for reason in dict.fromkeys(change.reason for _, change in changes if change.reason):
        yield Paragraph(
            f"Where there is no value or interval: {reason}.", "quiet", html_only=html_only
        )


def overview(changes: Changes, measurements: Mapping[str, Measurement]) -> Iterator[Block]:
    """What got worse, and then each measurement's leading statistics, quality last."""
    rows: list[tuple[Cell | str, Change]] = []
    ordered = sorted(
        changes.changes,
        key=lambda c: (c.verdict != "worse", measurements[c.measurement].quality),
    )
    for change in ordered:
        measurement = measurements[change.measurement]
        leading = list(measurement.declared)[: 2 if measurement.step == change.measurement else 1]
        worse = change.verdict == "worse" and not measurement.declared[change.statistic].restates
        if change.category is None and (worse or change.statistic in leading):
            label = change.measurement + " (quality)" * measurement.quality
            rows.append((Cell(measurement.label(label), change.statistic), change))
    yield from change_table("What changed", rows, measurements)
    yield Paragraph(
        "Better and worse mean clearly nearer to and further from the ideal, after Holm's "
        "correction for the number of tests. Unclear means that these items do not tell, and "
        "negligible that the change is clear but too small to matter.",
        "quiet",
    )
    if changes.same_weights:
        yield Paragraph("Both sides have the same weights.", "warn")
    if changes.unpaired:
        names = ", ".join(changes.unpaired)
        yield Paragraph(f"Not compared, as only one side measured it: {names}.", "warn")
    for name, pairing in changes.measurements.items():
        if pairing.only_before or pairing.only_after:
            yield Paragraph(
                f"{name}: {formatting.count(pairing.shared, 'item')} compared. Not shared: "
                f"{pairing.only_before:,} scored only before, {pairing.only_after:,} only after.",
                "warn",
            )


def details(name: str, changes: Changes, measurement: Measurement) -> Iterator[Block]:
    own = [change for change in changes.changes if change.measurement == name]
    pairing, context = changes.measurements[name], {name: measurement}
    overall = [(change.statistic, change) for change in own if change.category is None]
    title = f"Change on {formatting.count(pairing.shared, 'shared item')}"
    yield from change_table(title, overall, context)
    if len(measurement.categories) > 1:
        for index, statistic in enumerate(measurement.declared):
            rows = [(c.category, c) for c in own if c.statistic == statistic and c.category]
            rows.sort(key=lambda row: (row[1].verdict != "worse", -row[1].items))
            clear = any(change.verdict != "unclear" for _, change in rows)
            title = f"Change in {statistic} by category"
            if len(rows) > _MOST_ROWS:
                title += f" ({_MOST_ROWS} of {len(rows):,}; the JSON has all)"
            hidden = index > 0 and not clear
            yield from change_table(title, rows[:_MOST_ROWS], context, html_only=hidden)
    if pairing.moved:
        flips = "" if pairing.flipped is None else f" ({pairing.flipped:,} flipped)"
        moved: list[list[Cell | str]] = [
            [
                quoted(each.inputs),
                formatting.number(each.before),
                Cell(formatting.number(each.after), "flipped" * each.flipped),
            ]
            for each in pairing.moved
        ]
        title = f"Items whose {pairing.moved[0].column} moved most{flips}"
        header = [" / ".join(measurement.inputs), "Before", "After"]
        yield Table(
            title, header, moved, (1, 2), stacked=True, quotes=True, html_only=measurement.quality
        )
