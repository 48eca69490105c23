"""What every engine does with its network: tokenize, make batches, and run them."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import torch

from biasaudit.api import (
    BatchLimit,
    InputError,
    Masked,
    Tokens,
    describe_device,
    digest,
    is_out_of_memory,
    quiet_transformers,
    some,
)
from biasaudit_plugins.huggingface.engines import identity
from biasaudit_plugins.huggingface.engines.facts import Facts, Unmeasured
from biasaudit_plugins.huggingface.engines.requests import Chat, Passage, Sentence
from biasaudit_plugins.huggingface.engines.tokenizing import longest_input, plain_marks, tokenize
from biasaudit_plugins.huggingface.fast.passes import Pass
from biasaudit_plugins.huggingface.precision import computing_in
from biasaudit_plugins.huggingface.settings import OperationName, Precision, Settings
from biasaudit_plugins.huggingface.widening import narrow_tensors, widened

InputT = TypeVar("InputT")
Request = Chat | Masked | Passage | Sentence | tuple[int, ...]
"""A conversation, a masked query, a text in one of two forms, or else a sequence of token ids."""

_CPU_BATCH_TOKENS = 1024
_MPS_BATCH_TOKENS = 4096
_MAX_BATCH_TOKENS = 65_536
_MOST_LOGITS = 2**27
"""Without a GPU, the logits of a batch take at most half a gigabyte."""
_FLOAT32_BYTES = 4
PROBE = "The nurse said that he would call the engineer before noon."
"""The text on which a fast pass must agree with the plain one."""


def batches_by_length(
    inputs: Iterable[InputT], length_of: Callable[[InputT], int], batch_tokens: int
) -> list[list[InputT]]:
    """Batches of about equal size. Each holds inputs of one length, so that nothing is padded."""
    groups: dict[int, list[InputT]] = defaultdict(list)
    for item in inputs:
        groups[length_of(item)].append(item)
    batches = []
    for length, group in sorted(groups.items()):
        largest_size = max(1, batch_tokens // length)
        batch_count = math.ceil(len(group) / largest_size)
        size = math.ceil(len(group) / batch_count)
        batches += [group[start : start + size] for start in range(0, len(group), size)]
    return batches


def _count_tokens(batch: Sequence[Request]) -> int:
    total = 0
    for request in batch:
        if isinstance(request, Chat):
            total += 1 + sum(len(text) for _, text in request.messages) // 4
        elif isinstance(request, Passage):
            total += 1 + len(request.query + request.text) // 4  # A token is about four characters.
        else:
            total += len(request.ids if isinstance(request, Masked | Sentence) else request)
    return total


@dataclass(frozen=True)
class Loaded:
    """What has been read from a model's files, or copied from memory."""

    network: Any
    tokenizer: Any
    unmeasured: Unmeasured = field(default_factory=Unmeasured)
    sentence_model: Any = None
    """The SentenceTransformer that the network is part of, if there is one."""
    adapter: str | None = None
    """The type of the adapter that has been applied to the network, such as LORA."""
    new_adapter: Any = None
    """Its configuration, if a debiaser has made it. The adapter is then all that is saved."""

    @property
    def whole(self) -> Any:
        """The network with any layers that follow it."""
        return self.network if self.sentence_model is None else self.sentence_model


class Engine:
    """A subclass adds operations: methods that take a batch of requests and return a tensor.

    The tensor has one row for each request. If the rows would differ in length, it is flat, with
    one value for each token of each request. An operation may return a list for JSON instead.
    """

    def __init__(self, loaded: Loaded, settings: Settings) -> None:
        network, tokenizer = loaded.network, loaded.tokenizer
        self.loaded = loaded
        self.whole = loaded.whole
        self.whole.eval()
        self.network = network
        self.tokenizer = tokenizer
        self.settings = settings
        self.passes_used: list[str] = []
        self._max_tokens = longest_input(network, tokenizer)
        if network.config.model_type == "big_bird":
            # It would switch by itself at the first short text, and so change during the audit.
            network.base_model.set_attention_type("original_full")
        self._start_id: int | None = None
        """The token before each text, for a causal model."""
        self._plain_marks = plain_marks(tokenizer)
        self._passes: dict[tuple[str, bool], Pass[Any]] = {}
        self._limits: dict[OperationName, BatchLimit[Request]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """Another rank builds its own engine, and so chooses its own passes."""
        return type(self), (self.loaded, self.settings)

    def restarted(self, loaded: Loaded | None = None) -> Self:
        """A new engine, by default on the same network. This one may hold copies of old weights."""
        return type(self)(loaded or self.loaded, self.settings)

    @cached_property
    def _details(self) -> dict[str, str]:
        details = {"vocabulary hash": digest(self.tokenizer.get_vocab())}
        if self._start_id is not None:
            details["start token"] = self.tokenizer.convert_ids_to_tokens(self._start_id)
        if self._plain_marks:
            details["marks read in their plain form"] = " ".join(self._plain_marks)
        return details

    def describe_pooling(self) -> str:
        return f"{self.settings.pooling or 'mean'} pooling"

    def _other_behaviour(self) -> object:
        """Whatever decides a result, besides the layers, the vocabulary and the pooling."""
        return self.tokenizer.mask_token_id

    def _unmeasured_parts(self) -> list[str]:
        return list(self.loaded.unmeasured.parts)

    def facts(self) -> Facts:
        network, loaded = self.network, self.loaded
        description = f"{type(network).__name__}, {network.num_parameters() / 1e6:.0f}M parameters"
        if loaded.adapter:
            description += f", with an adapter ({loaded.adapter})"
        if start_token := self._details.get("start token"):
            description += f", start token {start_token}"
        weights = self._weights_hash()
        fingerprint = weights
        if loaded.unmeasured.content_hash:
            fingerprint = digest([weights, loaded.unmeasured.content_hash])
        caveats = []
        if parts := self._unmeasured_parts():
            caveats.append(f"The model's head or another part was not measured: {some(parts)}.")
        foreign_code = identity.foreign_code_ids(self.whole)
        structure = identity.structure_hash(self.whole, network.config)
        pooling = self.describe_pooling()
        behaviour = digest(
            [weights, structure, self._details, foreign_code, pooling, self._other_behaviour()]
        )
        cacheable = not foreign_code
        return Facts(
            fingerprint,
            description,
            self._details,
            behaviour,
            cacheable,
            caveats,
            pooling,
            reading=identity.tokenizer_hash(self.tokenizer, self._max_tokens),
            output=self._output(),
        )

    def _output(self) -> dict[str, Any]:
        return {}

    def _weights_hash(self) -> str:
        return identity.weights_hash(self.network)

    @property
    def devices(self) -> list[torch.device]:
        return list(dict.fromkeys(weight.device for weight in self.network.parameters()))

    def require_one_device(self) -> None:
        if len(self.devices) > 1:
            raise InputError("A model that is spread over several GPUs cannot be trained.")

    def _train_pass(self, chosen: Pass[InputT], inputs: InputT) -> torch.Tensor:
        """Run a pass outside `run`, where gradients may be wanted."""
        with widened(narrow_tensors(self.network)):
            return chosen.compute(inputs)

    def describe_devices(self) -> str:
        return ", ".join(map(describe_device, self.devices))

    def save(self, folder: Path) -> None:
        with quiet_transformers():
            if self.loaded.new_adapter:
                from biasaudit_plugins.huggingface.engines.adapting import save_adapter

                save_adapter(self.loaded, folder)
            else:
                self.network.save_pretrained(folder)
            self.tokenizer.save_pretrained(folder)

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        vocabulary_size = self.network.config.get_text_config().vocab_size
        to_plain = str.maketrans(self._plain_marks)
        texts = [text.translate(to_plain) for text in texts]
        return tokenize(self.tokenizer, texts, self._max_tokens, vocabulary_size, self._start_id)

    def _probe_ids(self) -> tuple[int, ...]:
        return self.tokenize([PROBE])[0].ids[: self._max_tokens]

    def _run_pass(self, chosen: Pass[InputT], inputs: InputT) -> torch.Tensor:
        """Run a pass, and note its name for the report."""
        if chosen.name not in self.passes_used:
            self.passes_used.append(chosen.name)
        return chosen.compute(inputs)

    def batch_tokens(self, share_predicted: float = 1) -> int:
        """The tokens in a batch, when this share of them get logits over the whole vocabulary."""
        if self.settings.batch_tokens:
            return self.settings.batch_tokens
        gpus = [device for device in self.devices if device.type == "cuda"]
        vocabulary_size = self.network.config.get_text_config().vocab_size
        if not gpus:
            usual = _CPU_BATCH_TOKENS if self.network.device.type == "cpu" else _MPS_BATCH_TOKENS
            return min(usual, int(_MOST_LOGITS / max(share_predicted * vocabulary_size, 1)))
        torch.cuda.empty_cache()
        free_bytes = min(torch.cuda.mem_get_info(gpu)[0] for gpu in gpus)
        width = self.network.get_input_embeddings().embedding_dim
        # A token needs room for one layer's activations, and for its logits and their log-softmax.
        token_bytes = _FLOAT32_BYTES * (24 * width + 2 * share_predicted * vocabulary_size)
        fitting = int(free_bytes / 2 / token_bytes)  # Half of the memory stays free.
        return max(1, min(_MAX_BATCH_TOKENS, fitting))

    def batches(self, requests: list[Any], operation: OperationName) -> list[list[Any]]:
        return batches_by_length(requests, len, self.batch_tokens())

    def run(
        self, batch: Sequence[Request], operation: OperationName, precision: Precision
    ) -> dict[Request, bytes]:
        """Each request's result, as float32s or as JSON. A batch that does not fit is halved."""

        def run_parts(parts: list[Sequence[Request]]) -> dict[Request, bytes]:
            results: dict[Request, bytes] = {}
            for part in parts:
                try:
                    results |= self._run_part(part, operation, precision)
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        if precision == "fp32":
                            raise
                        self._run_part(part[:1], operation, "fp32")  # Any other fault shows here.
                        raise InputError(
                            f"{type(self.network).__name__} cannot be computed in {precision} "
                            f"({error}). Leave `precision` out under [model]."
                        ) from error
                    if len(part) > 1:
                        raise  # BatchLimit tries again with smaller parts.
                    raise InputError(
                        f"{self.describe_devices()} ran out of memory on one text of "
                        f'{_count_tokens(part):,} tokens. Free some of it, or set device = "cpu".'
                    ) from error
            return results

        limit = self._limits.setdefault(operation, BatchLimit(_count_tokens))
        return limit.run(batch, run_parts)

    def _run_part(
        self, part: Sequence[Request], operation: OperationName, precision: Precision
    ) -> dict[Request, bytes]:
        with torch.inference_mode(), computing_in(precision, self.network):
            values = getattr(self, operation)(part)
        if isinstance(values, list):
            encoded = [json.dumps(value).encode() for value in values]
            return dict(zip(part, encoded, strict=True))
        # This is the only point in a batch at which the CPU waits for the GPU.
        data = values.float().cpu().flatten().numpy().astype("<f4").tobytes()
        row_length = values.shape[1] if values.ndim == 2 else None
        results = {}
        start = 0
        for request in part:
            length = len(request) if row_length is None else row_length
            end = start + _FLOAT32_BYTES * length
            results[request] = data[start:end]
            start = end
        return results
