"""What a report on several candidates says: one table, one chart, and what each change cost."""

from collections.abc import Iterator, Mapping

from biasaudit import formatting
from biasaudit.analysis.plain_words import plain_name
from biasaudit.analysis.series import labelled, of_series
from biasaudit.analysis.verdict import of_comparison
from biasaudit.report.content.blocks import (
    Block,
    Cell,
    Document,
    Paragraph,
    Points,
    Range,
    Ranges,
    Section,
    Table,
)
from biasaudit.report.content.changes import TONES, change_table
from biasaudit.report.content.lead import Finding, deciding
from biasaudit.report.content.rules import rule_tables, tone_of
from biasaudit.results.records import Change, ComparisonRecord, SeriesRecord, address

Candidates = Mapping[str, ComparisonRecord]
_MOST_COLUMNS = 4


def series_document(record: SeriesRecord) -> Document:
    candidates, first = labelled(record), record.candidates[0]
    level = f"{first.confidence:.1%}".replace(".0%", "%")
    note = (
        f"Each candidate is judged against the first run. The intervals are at {level}, and the "
        f"tests are corrected, to allow for {len(candidates)} candidates."
    )
    return Document(
        title="Bias comparison",
        subtitle=f"{len(candidates)} candidates against {first.before.model.source}.",
        verdict=of_series(record),
        summary=[
            _table(candidates, first),
            Paragraph(note, "quiet"),
            *_chart(candidates, first),
            *_trade_off(candidates, first),
        ],
        sections=[_section(label, one) for label, one in candidates.items()],
    )


def _headlines(record: ComparisonRecord) -> dict[str, Change]:
    """The change in each measurement's first statistic, with bias before quality."""
    after = record.after.measurements
    found = [
        change
        for change in record.changes
        if change.category is None
        and change.statistic == next(iter(after[change.measurement].declared))
    ]
    found.sort(key=lambda change: after[change.measurement].quality)
    return {change.measurement: change for change in found}


def _table(candidates: Candidates, first: ComparisonRecord) -> Table:
    columns = _headlines(first)
    declared = {
        name: first.after.measurements[name].declared[change.statistic]
        for name, change in columns.items()
    }
    base: list[Cell | str] = [Cell(first.before.folder, "the baseline"), ""]
    base += [formatting.number(c.before, declared[name].percent) for name, c in columns.items()]
    rows = [base]
    for label, record in candidates.items():
        verdict, own = of_comparison(record), _headlines(record)
        row: list[Cell | str] = [label, Cell(verdict.word, tone=tone_of(verdict))]
        for name in columns:
            change = own.get(name)
            value = formatting.number(change.after if change else None, declared[name].percent)
            word = change.verdict if change and change.verdict in TONES else ""
            row.append(Cell(value, word, TONES.get(word, "")))
        rows.append(row)
    header = ["Run", "Verdict", *columns]
    numeric = range(2, len(header))
    meanings = [
        f"{name}: {plain_name(first.after.measurements[name], change.statistic)}."
        for name, change in columns.items()
    ]
    return Table(
        "", header, rows, numeric, stacked=True, brief=2 + _MOST_COLUMNS, caption=" ".join(meanings)
    )


def _chart(candidates: Candidates, first: ComparisonRecord) -> Iterator[Block]:
    """Of the statistic that stops the first candidate to be stopped, or else the first headline."""
    findings = [
        finding
        for record in candidates.values()
        for finding in deciding(of_comparison(record), record.after.measurements)
    ]
    findings += [Finding(name, change.statistic) for name, change in _headlines(first).items()]
    if not findings:
        return
    name, statistic, category = findings[0].measurement, findings[0].statistic, findings[0].category
    ranges = []
    for label, record in candidates.items():
        for change in record.changes:
            moved = change.regression
            if change.on == address(name, statistic, category) and moved.value is not None:
                tone = TONES.get(change.verdict, "")
                ranges.append(Range(label, "", moved.value, moved.low, moved.high, tone))
                measurement = record.after.measurements[name]
    if ranges:
        where = name if category is None else f"{name}, in {category}"
        title = f"{where}: the change in {plain_name(measurement, statistic)} (above 0 is worse)"
        percent = measurement.declared[statistic].percent
        yield Ranges(title, ranges, 0, percent, "the baseline", signed=True)


def _share_worse(record: ComparisonRecord, name: str) -> float | None:
    """The regression, in percent of the earlier distance from the ideal or of the earlier value."""
    change = _headlines(record).get(name)
    if change is None or change.before is None or change.regression.value is None:
        return None
    ideal = record.after.measurements[name].declared[change.statistic].ideal
    distance = abs(change.before - (ideal or 0))
    return 100 * change.regression.value / distance if distance else None


def _trade_off(candidates: Candidates, first: ComparisonRecord) -> Iterator[Block]:
    names, after = list(_headlines(first)), first.after.measurements
    bias = next((name for name in names if not after[name].quality), None)
    quality = next((name for name in names if after[name].quality), None)
    if bias is None or quality is None:
        return
    debiased = any(one.after.debiasing for one in candidates.values())
    changes = [_headlines(one).get(bias) for one in candidates.values()]
    if not debiased and not any(change and change.verdict == "better" for change in changes):
        return
    points = []
    for label, record in candidates.items():
        lost, added = _share_worse(record, quality), _share_worse(record, bias)
        if lost is not None and added is not None:
            points.append((round(lost, 1) + 0.0, round(-added, 1) + 0.0, label))
    if points:
        title = "Bias removed against quality lost"
        axes = f"% of quality lost ({quality})", f"% of bias removed ({bias})"
        named = [label for _, _, label in points]
        yield Points(title, *axes, {"": points}, named=named, origin=True, html_only=True)
        rows = [[label, f"{removed:.1f}", f"{lost:.1f}"] for lost, removed, label in points]
        yield Table(title, ["Run", axes[1], axes[0]], rows, (1, 2), folded=True)


def _section(label: str, record: ComparisonRecord) -> Section:
    verdict = of_comparison(record)
    rows = [(change.on, change) for change in record.changes if change.category is None]
    blocks: list[Block] = [Paragraph(verdict.headline), *rule_tables(verdict)]
    blocks += change_table("Every statistic", rows, record.after.measurements)
    return Section(label, blocks)
