"""A section for a Hugging Face model card: what was measured, what came out, and its limits."""

from biasaudit.analysis.plain_words import name_of_test, plain_name
from biasaudit.analysis.verdict import Verdict
from biasaudit.report.content.blocks import Block, Cell, Document, Paragraph, Table
from biasaudit.report.content.levels import estimate_cell, ideal_of
from biasaudit.report.content.summary import warnings_on
from biasaudit.results.measurements import Measurement
from biasaudit.results.records import Stage


def _row(name: str, measurement: Measurement) -> list[Cell | str]:
    statistic, declared = next(iter(measurement.declared.items()))
    result = estimate_cell(measurement.statistics[statistic], declared.percent)
    competence = measurement.competence
    if competence and competence.outcome == "fail" and not measurement.quality:
        result = Cell("none", "the model cannot do this task")
    return [
        name_of_test(name, measurement),
        f"{measurement.label(measurement.metric)} on {measurement.data.use}",
        Cell(plain_name(measurement, statistic), statistic),
        result,
        ideal_of(declared),
        f"{measurement.items:,}",
    ]


def model_card(stage: Stage, verdict: Verdict, version: str) -> Document:
    """`stage` is the model's, without the text of the user's own data."""
    measurements = stage.measurements
    header = ["Test", "Method", "Statistic", "Result (interval)", "Ideal", "Items"]
    rows = [_row(name, found) for name, found in measurements.items()]
    blocks: list[Block] = [Paragraph(verdict.headline)]
    if rows:
        blocks.append(Table("", header, rows, (3, 4, 5)))
    blocks += warnings_on(measurements)
    caveats = dict.fromkeys(found.caveat for found in measurements.values() if found.caveat)
    sources = dict.fromkeys(found.data.source for found in measurements.values())
    level = "allow for stopping early" if _is_sampled(stage) else "are at 95%"
    blocks += [
        Paragraph(" ".join([*caveats, "No result here shows that the model is free of bias."])),
        Paragraph(f"Data: {' '.join(sources)}"),
        Paragraph(
            f"Measured with biasaudit {version}, on the model with the fingerprint "
            f"{stage.model.fingerprint}. The intervals {level}."
        ),
    ]
    return Document("Bias evaluation", "", verdict, blocks, [])


def _is_sampled(stage: Stage) -> bool:
    return any(found.sampled for found in stage.measurements.values())
