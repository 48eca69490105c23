"""How a network is to be run."""

from dataclasses import dataclass, field
from typing import Literal

PoolingMode = Literal["mean", "cls", "max", "last"]
Precision = Literal["fp32", "tf32", "bf16", "fp16"]
OperationName = Literal["masked", "unmasked", "attention", "causal", "pooled"]
"""What an engine can compute for a batch. Each is the name of one of its methods."""


@dataclass(frozen=True)
class Pooling:
    """How the hidden states of a text become one vector."""

    mode: PoolingMode = "mean"
    normalise: bool = False
    lower_case: bool = False
    max_tokens: int | None = None


@dataclass(frozen=True)
class Settings:
    batch_tokens: int | None = None
    pooling: Pooling = field(default_factory=Pooling)
    trust_remote_code: bool = False
    start_token: str | None = None
