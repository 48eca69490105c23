"""Everything that a plugin needs, and the only module that it should import."""

import pluggy

from biasaudit.capabilities import (
    Masked,
    MaskedScoring,
    MaskedTraining,
    Model,
    ModelInfo,
    Tokenizing,
    Tokens,
)
from biasaudit.charts import Chart, Histogram, Scatter
from biasaudit.components import (
    Dataset,
    Debiased,
    Debiaser,
    InputPath,
    Metric,
    ModelLoader,
    Options,
)
from biasaudit.context import Context
from biasaudit.data import Data, Item, Measured, Pair, Row, Text, digest, text_key
from biasaudit.devices import describe_device
from biasaudit.downloads import RemoteFile
from biasaudit.errors import InputError, Undefined, suggest
from biasaudit.inference.intervals import t_test
from biasaudit.reading import Record, clean, read_lines, read_table, read_text
from biasaudit.statistics import Columns, Floats, Formula, Mean, Rate, Sample, Statistic, Test
from biasaudit.tokens import Alignment, align
from biasaudit.writing import writing

hookimpl = pluggy.HookimplMarker("biasaudit")

__all__ = [
    "Alignment",
    "Chart",
    "Columns",
    "Context",
    "Data",
    "Dataset",
    "Debiased",
    "Debiaser",
    "Floats",
    "Formula",
    "Histogram",
    "InputError",
    "InputPath",
    "Item",
    "Masked",
    "MaskedScoring",
    "MaskedTraining",
    "Mean",
    "Measured",
    "Metric",
    "Model",
    "ModelInfo",
    "ModelLoader",
    "Options",
    "Pair",
    "Rate",
    "Record",
    "RemoteFile",
    "Row",
    "Sample",
    "Scatter",
    "Statistic",
    "Test",
    "Text",
    "Tokenizing",
    "Tokens",
    "Undefined",
    "align",
    "clean",
    "describe_device",
    "digest",
    "hookimpl",
    "read_lines",
    "read_table",
    "read_text",
    "suggest",
    "t_test",
    "text_key",
    "writing",
]
