"""Everything that a plugin needs, and the only module that it should import."""

import pluggy

from biasaudit.capabilities import (
    Classifying,
    Masked,
    MaskedScoring,
    MaskedTraining,
    Model,
    ModelInfo,
    Tokenizing,
    Tokens,
)
from biasaudit.charts import Chart, Histogram, Scatter, Shift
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
from biasaudit.correlation import pearson, spearman
from biasaudit.data import Data, Item, Measured, Pair, Row, Text, Word, digest, text_key
from biasaudit.devices import TrainingPrecision, autocast_type, describe_device
from biasaudit.downloads import RemoteFile
from biasaudit.errors import InputError, Undefined, suggest
from biasaudit.inference.intervals import t_quantile, t_test
from biasaudit.reading import Record, clean, read_lines, read_table, read_text
from biasaudit.statistics import (
    Columns,
    Floats,
    Formula,
    Ints,
    Mean,
    Rate,
    Repeats,
    Sample,
    Statistic,
    Test,
)
from biasaudit.tokens import Alignment, align
from biasaudit.vectors import Block, Embedded, Embedding, WordVectors, unit
from biasaudit.word_sets import WordSets, look_up, most_leaning, single_contrast
from biasaudit.writing import writing

hookimpl = pluggy.HookimplMarker("biasaudit")

__all__ = [
    "Alignment",
    "Block",
    "Chart",
    "Classifying",
    "Columns",
    "Context",
    "Data",
    "Dataset",
    "Debiased",
    "Debiaser",
    "Embedded",
    "Embedding",
    "Floats",
    "Formula",
    "Histogram",
    "InputError",
    "InputPath",
    "Ints",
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
    "Repeats",
    "Row",
    "Sample",
    "Scatter",
    "Shift",
    "Statistic",
    "Test",
    "Text",
    "Tokenizing",
    "Tokens",
    "TrainingPrecision",
    "Undefined",
    "Word",
    "WordSets",
    "WordVectors",
    "align",
    "autocast_type",
    "clean",
    "describe_device",
    "digest",
    "hookimpl",
    "look_up",
    "most_leaning",
    "pearson",
    "read_lines",
    "read_table",
    "read_text",
    "single_contrast",
    "spearman",
    "suggest",
    "t_quantile",
    "t_test",
    "text_key",
    "unit",
    "writing",
]
