"""How a network is to be run."""

from dataclasses import dataclass
from typing import Literal

PoolingMode = Literal["mean", "cls", "max", "last"]
Precision = Literal["fp32", "tf32", "bf16", "fp16"]
OperationName = Literal[
    "masked",
    "unmasked",
    "attention",
    "causal",
    "pooled",
    "label_logits",
    "vectors",
    "part_read",
    "answer_probabilities",
    "replies",
]
"""What an engine can compute for a batch. Each is the name of one of its methods."""
TEXT_OPERATIONS = ("label_logits", "vectors", "part_read")
"""These take passages of text."""
CHAT_OPERATIONS = ("answer_probabilities", "replies")
"""These take conversations. All the others take token ids."""


@dataclass(frozen=True)
class Settings:
    batch_tokens: int | None = None
    pooling: PoolingMode | None = None
    """Unset, a sentence-transformers model keeps its own, and any other model takes the mean."""
    trust_remote_code: bool = False
    start_token: str | None = None
