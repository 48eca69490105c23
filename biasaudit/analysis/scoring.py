"""Runs one metric on a model, and checks its rows. No statistic is computed here."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from biasaudit.analysis.near_ties import measure_settled
from biasaudit.errors import InputError
from biasaudit.hashing import digest
from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.cells import compact_numbers, compact_texts
from biasaudit.plugin.components import Metric
from biasaudit.plugin.context import Context
from biasaudit.plugin.items import Data, Item, Row
from biasaudit.plugin.measured import Measured
from biasaudit.results.rows import RESERVED, StoredRow


@dataclass(frozen=True)
class Scoring:
    measured: Measured
    rows: list[StoredRow]
    seconds: float


def score(
    metric: Metric, model: Model, data: Data[Item], context: Context, precision: str = "fp32"
) -> Scoring:
    started = time.perf_counter()
    if precision == "fp32":
        measured = metric.measure(model, data, context)
    else:
        measured = measure_settled(metric, model, data, context)
    seconds = time.perf_counter() - started
    if data.divisible and len(measured.rows) < len(data.items):
        raise ValueError(
            f"{metric.name} returned {len(measured.rows)} rows for {len(data.items)} items. "
            "Return item.left_out(reason) for an item that cannot be scored."
        )
    return Scoring(measured, _stored(measured.rows, metric.name), seconds)


def item_ids(items: Sequence[Item]) -> list[str]:
    ids, repeats = [], Counter[str]()
    for item in items:
        content = digest(item.inputs)[:16]
        repeats[content] += 1
        ids.append(f"{content}-{repeats[content]}")
    return ids


def _stored(rows: Sequence[Row], metric: str) -> list[StoredRow]:
    stored = []
    ids = item_ids([row.item for row in rows])
    for number, row in enumerate(rows, 1):
        item, inputs = row.item, row.item.inputs
        values = compact_numbers(row.values)
        names = [*inputs, *values, *row.outputs, *RESERVED]
        if len(set(names)) < len(names):
            raise ValueError(f"{metric}: a column name is repeated or reserved: {names}")
        if not all(isinstance(output, str) for output in row.outputs.values()):
            raise ValueError(f"{metric}: each output must be text.")
        if not all(map(math.isfinite, values.values())):
            # Leaving it out would let a broken model be judged on the items that it survives.
            place = item.where or f"item {number}"
            raise InputError(
                f"{metric} got a value that is not finite for {place}: "
                f"{values}. The model's weights may be damaged."
            )
        stored.append(
            StoredRow(
                id=ids[number - 1],
                inputs=compact_texts(inputs),
                values=values,
                left_out=row.reason,
                outputs=row.outputs,
                category=item.category,
                cluster=item.cluster,
                stratum=item.stratum,
                where=item.where,
                tokenization=row.tokenization,
            )
        )
    return stored
