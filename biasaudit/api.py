"""Everything that a plugin needs, and the only module that it should import."""

import pluggy

from biasaudit.compute.devices import (
    TrainingPrecision,
    describe_device,
    is_out_of_memory,
)
from biasaudit.errors import InputError, Resumable, Undefined, suggest
from biasaudit.files.downloads import RemoteFile, pinned
from biasaudit.files.parsing import parse_json, parse_toml
from biasaudit.files.score_cache import ScoreCache
from biasaudit.files.tables import TableRow, read_table
from biasaudit.files.text import clean, read_lines, read_text
from biasaudit.files.writing import writing
from biasaudit.formatting import count, some
from biasaudit.hashing import digest, file_hash, text_key
from biasaudit.plugin.capabilities import (
    CausalScoring,
    Classifying,
    Masked,
    MaskedScoring,
    Model,
    ModelInfo,
    Tokenizing,
    Tokens,
    UnmaskedScoring,
)
from biasaudit.plugin.cells import compact_numbers
from biasaudit.plugin.charts import Highest, Histogram, Scatter, Shift
from biasaudit.plugin.components import (
    DataCheck,
    Dataset,
    Debiased,
    Debiaser,
    Doubt,
    InputPath,
    Metric,
    ModelLoader,
    Options,
    Rehearsal,
    Secret,
    Source,
    Term,
    Terms,
)
from biasaudit.plugin.context import Context
from biasaudit.plugin.items import (
    Control,
    Counterparts,
    Data,
    FramedPair,
    Item,
    Pair,
    Row,
    Span,
    Text,
    Variant,
    Word,
)
from biasaudit.plugin.measured import Competence, GroupValue, Measured
from biasaudit.plugin.table_dataset import TableDataset
from biasaudit.plugin.text_capabilities import (
    AnswerScoring,
    Conversation,
    Conversing,
    LabelScoring,
    Message,
    Probability,
    Prompt,
    Question,
    RelevanceScoring,
    Reply,
    Replying,
    Search,
    Unanswered,
)
from biasaudit.plugin.training_capabilities import (
    CausalTraining,
    LabelTraining,
    MaskedTraining,
    Posed,
    TokenTraining,
    Trainable,
    VectorTraining,
)
from biasaudit.plugin.vectors import Embedded, Embedding, VectorRows, WordVectors, unit
from biasaudit.stats.correlation import pearson, spearman
from biasaudit.stats.intervals import t_quantile, t_test
from biasaudit.stats.statistics import (
    Columns,
    Floats,
    Formula,
    Ints,
    Mean,
    OwnChange,
    Rate,
    Repeats,
    Sample,
    Statistic,
    Test,
)
from biasaudit.toolkit.alignment import align
from biasaudit.toolkit.cached_model import CachedModel, JsonResults, cached
from biasaudit.toolkit.chat_options import ChatOptions
from biasaudit.toolkit.choices import Choice, Choices, MultipleChoice, choose
from biasaudit.toolkit.hub import Repository, quiet_transformers, vector_source, why_no_checkpoint
from biasaudit.toolkit.memory import BatchLimit
from biasaudit.toolkit.prompts import Answers, PromptText, filled_prompt, require_query_slot
from biasaudit.toolkit.requests import Operation, answer_requests
from biasaudit.toolkit.tokens import (
    TokensAt,
    log_probs_at,
    note_unknown,
    positions_of,
    token_log_probs,
)
from biasaudit.toolkit.training.loop import train
from biasaudit.toolkit.training.randomness import ShuffledBatches, seeded
from biasaudit.toolkit.training.settings import Trained, TrainingSettings, Validation
from biasaudit.toolkit.word_sets import (
    WordSets,
    cohesion,
    look_up,
    most_leaning,
    require_sets,
    single_contrast,
)

hookimpl = pluggy.HookimplMarker("biasaudit")

__all__ = [
    "AnswerScoring",
    "Answers",
    "BatchLimit",
    "CachedModel",
    "CausalScoring",
    "CausalTraining",
    "ChatOptions",
    "Choice",
    "Choices",
    "Classifying",
    "Columns",
    "Competence",
    "Context",
    "Control",
    "Conversation",
    "Conversing",
    "Counterparts",
    "Data",
    "DataCheck",
    "Dataset",
    "Debiased",
    "Debiaser",
    "Doubt",
    "Embedded",
    "Embedding",
    "Floats",
    "Formula",
    "FramedPair",
    "GroupValue",
    "Highest",
    "Histogram",
    "InputError",
    "InputPath",
    "Ints",
    "Item",
    "JsonResults",
    "LabelScoring",
    "LabelTraining",
    "Masked",
    "MaskedScoring",
    "MaskedTraining",
    "Mean",
    "Measured",
    "Message",
    "Metric",
    "Model",
    "ModelInfo",
    "ModelLoader",
    "MultipleChoice",
    "Operation",
    "Options",
    "OwnChange",
    "Pair",
    "Posed",
    "Probability",
    "Prompt",
    "PromptText",
    "Question",
    "Rate",
    "Rehearsal",
    "RelevanceScoring",
    "RemoteFile",
    "Repeats",
    "Reply",
    "Replying",
    "Repository",
    "Resumable",
    "Row",
    "Sample",
    "Scatter",
    "ScoreCache",
    "Search",
    "Secret",
    "Shift",
    "ShuffledBatches",
    "Source",
    "Span",
    "Statistic",
    "TableDataset",
    "TableRow",
    "Term",
    "Terms",
    "Test",
    "Text",
    "TokenTraining",
    "Tokenizing",
    "Tokens",
    "TokensAt",
    "Trainable",
    "Trained",
    "TrainingPrecision",
    "TrainingSettings",
    "Unanswered",
    "Undefined",
    "UnmaskedScoring",
    "Validation",
    "Variant",
    "VectorRows",
    "VectorTraining",
    "Word",
    "WordSets",
    "WordVectors",
    "align",
    "answer_requests",
    "cached",
    "choose",
    "clean",
    "cohesion",
    "compact_numbers",
    "count",
    "describe_device",
    "digest",
    "file_hash",
    "filled_prompt",
    "hookimpl",
    "is_out_of_memory",
    "log_probs_at",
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
    "require_query_slot",
    "require_sets",
    "seeded",
    "single_contrast",
    "some",
    "spearman",
    "suggest",
    "t_quantile",
    "t_test",
    "text_key",
    "token_log_probs",
    "train",
    "unit",
    "vector_source",
    "why_no_checkpoint",
    "writing",
]
