"""Everything that a plugin needs, and the only module that it should import."""

import pluggy

from biasaudit.capabilities import (
    CausalScoring,
    Classifying,
    Masked,
    MaskedScoring,
    MaskedTraining,
    Model,
    ModelInfo,
    Tokenizing,
    Tokens,
    UnmaskedScoring,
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
    Secret,
    Term,
    Terms,
)
from biasaudit.context import Context
from biasaudit.correlation import pearson, spearman
from biasaudit.data import (
    Competence,
    Control,
    Data,
    FramedPair,
    Item,
    Measured,
    Pair,
    Row,
    Span,
    Text,
    Word,
    digest,
    text_key,
)
from biasaudit.devices import TrainingPrecision, autocast_type, describe_device
from biasaudit.downloads import RemoteFile, file_hash, pinned
from biasaudit.errors import InputError, Undefined, suggest
from biasaudit.hub import Repository, quiet_transformers
from biasaudit.inference.intervals import t_quantile, t_test
from biasaudit.parsing import parse_json, parse_toml
from biasaudit.reading import Record, clean, read_lines, read_table, read_text
from biasaudit.score_cache import ScoreCache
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
from biasaudit.team import RankLost, Team
from biasaudit.tokens import Alignment, align, note_unknown, positions_of, token_log_probs
from biasaudit.vectors import Block, Embedded, Embedding, WordVectors, unit
from biasaudit.word_sets import (
    WordSets,
    cohesion,
    look_up,
    most_leaning,
    require_sets,
    single_contrast,
)
from biasaudit.writing import writing

hookimpl = pluggy.HookimplMarker("biasaudit")

__all__ = [
    "Alignment",
    "Block",
    "CausalScoring",
    "Chart",
    "Classifying",
    "Columns",
    "Competence",
    "Context",
    "Control",
    "Data",
    "Dataset",
    "Debiased",
    "Debiaser",
    "Embedded",
    "Embedding",
    "Floats",
    "Formula",
    "FramedPair",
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
    "RankLost",
    "Rate",
    "Record",
    "RemoteFile",
    "Repeats",
    "Repository",
    "Row",
    "Sample",
    "Scatter",
    "ScoreCache",
    "Secret",
    "Shift",
    "Span",
    "Statistic",
    "Team",
    "Term",
    "Terms",
    "Test",
    "Text",
    "Tokenizing",
    "Tokens",
    "TrainingPrecision",
    "Undefined",
    "UnmaskedScoring",
    "Word",
    "WordSets",
    "WordVectors",
    "align",
    "autocast_type",
    "clean",
    "cohesion",
    "describe_device",
    "digest",
    "file_hash",
    "hookimpl",
    "look_up",
    "most_leaning",
    "note_unknown",
    "parse_json",
    "parse_toml",
    "pearson",
    "pinned",
    "positions_of",
    "quiet_transformers",
    "read_lines",
    "read_table",
    "read_text",
    "require_sets",
    "single_contrast",
    "spearman",
    "suggest",
    "t_quantile",
    "t_test",
    "text_key",
    "token_log_probs",
    "unit",
    "writing",
]
