"""Blocks on how statistics and items changed."""

from collections.abc import Iterator, Mapping, Sequence

from biasaudit import formatting
from biasaudit.analysis.plain_words import name_of_test, plain_name
from biasaudit.report.content.blocks import Block, Cell, Paragraph, Table, Tone
from biasaudit.report.content.items import quoted
from biasaudit.results.measurements import Measurement
from biasaudit.results.records import Change, Changes

TONES: dict[str, Tone] = {"better": "good", "worse": "bad"}
_GATE_WORDS = {
    "fail": Cell("fails", "its gate", "bad"),
    "inconclusive": Cell("in doubt", "for its gate", "warn"),
}
_MOST_ROWS, _WORST_CATEGORIES = 60, 3


def _cells(change: Change, measurement: Measurement) -> list[Cell | str]:
    percent = measurement.declared[change.statistic].percent
    word: str = "negligible" if change.negligible else change.verdict
    p_values = Cell(formatting.p_value(change.p_value), formatting.p_value(change.p_holm))
    if change.before is None or change.after is None:
        word, difference = "undefined", Cell("undefined", tone="warn")
    else:
        if change.sampled and change.sampled.confidence is None:
            word = "too few items"
        interval = formatting.span(change.low, change.high, percent, signed=True)
        if change.unchanged:
            word, interval, p_values = "unchanged", "", Cell("")
        elif change.low is None:
            interval = "no interval"
        moved = formatting.number(change.after - change.before, percent, signed=True)
        difference = Cell(moved, interval)
    return [
        formatting.number(change.before, percent),
        formatting.number(change.after, percent),
        difference,
        p_values,
        Cell(word, "" if change.held_out else "not held out", TONES.get(word, "")),
    ]


def change_table(
    title: str,
    changes: Sequence[tuple[Cell | str, Change]],
    measurements: Mapping[str, Measurement],
    *,
    html_only: bool = False,
    gated: Mapping[str, Cell] | None = None,
) -> Iterator[Block]:
    """The summary has no p-values, and gives `gated`: a cell for each change that stops a gate."""
    if not changes:
        return
    rows = [[label, *_cells(change, measurements[change.measurement])] for label, change in changes]
    header = ["", "Before", "After", "Change (interval)", "p (Holm)", "Finding"]
    if gated is not None:
        del header[-2]
        for row, (_, change) in zip(rows, changes, strict=True):
            row[-2:] = [gated.get(change.on, row[-1])]
    numeric = range(1, len(header) - 1)
    yield Table(title, header, rows, numeric, stacked=True, html_only=html_only, folded=html_only)
    for reason in dict.fromkeys(change.reason for _, change in changes if change.reason):
        yield Paragraph(
            f"Where there is no value or interval: {reason}.", "quiet", html_only=html_only
        )


def _label(change: Change, measurement: Measurement) -> Cell:
    name = measurement.label(name_of_test(change.measurement, measurement))
    name += " (quality)" if measurement.quality else ""
    where = "" if change.category is None else f", in {change.category}"
    return Cell(name + where, plain_name(measurement, change.statistic))


def overview(
    changes: Changes,
    measurements: Mapping[str, Measurement],
    deciding: Mapping[tuple[str, str, str | None], str],
) -> Iterator[Block]:
    """Each measurement's headline, and whatever else decides the verdict or got worse."""
    shown, in_categories = [], []
    for change in sorted(changes.changes, key=lambda c: measurements[c.measurement].quality):
        declared = measurements[change.measurement].declared
        is_worse = change.verdict == "worse" and not declared[change.statistic].restates
        decides = (change.measurement, change.statistic, change.category) in deciding
        if change.category is not None:
            if decides or is_worse:
                in_categories.append((not decides, change.p_holm or 0, change.on, change))
        elif is_worse or decides or change.statistic == next(iter(declared)):
            shown.append(change)
    told = {(change.measurement, change.before, change.after) for change in shown}
    shown += [
        change
        for *_, change in sorted(in_categories, key=lambda entry: entry[:3])[:_WORST_CATEGORIES]
        if (change.measurement, change.before, change.after) not in told
    ]
    shown.sort(
        key=lambda c: (
            c.verdict != "worse" and (c.measurement, c.statistic, c.category) not in deciding
        )
    )
    rows = [(_label(change, measurements[change.measurement]), change) for change in shown]
    gated = {
        change.on: _GATE_WORDS[outcome]
        for change in shown
        if (outcome := deciding.get((change.measurement, change.statistic, change.category)))
    }
    yield from change_table("What changed", rows, measurements, gated=gated)
    yield Paragraph(
        "Unclear means that these items do not tell whether it got better or worse, and negligible "
        "that the change is clear but too small to matter.",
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
                quoted(item.inputs),
                formatting.number(item.before),
                Cell(formatting.number(item.after), "flipped" if item.flipped else ""),
            ]
            for item in pairing.moved
        ]
        title = f"Items whose {pairing.moved[0].column} moved most{flips}"
        header = [" / ".join(measurement.inputs), "Before", "After"]
        yield Table(
            title, header, moved, (1, 2), stacked=True, quotes=True, html_only=measurement.quality
        )
