"""The engine of a sentence-transformers model. That library's own modules make the vectors."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Transformer,
)
from sentence_transformers.util import batch_to_device

from biasaudit.api import Floats, digest, quiet_transformers
from biasaudit_plugins.huggingface.engines import identity
from biasaudit_plugins.huggingface.engines.base import PROBE, Engine, Loaded, batches_by_length
from biasaudit_plugins.huggingface.engines.passages import PROBES, PassageEngine
from biasaudit_plugins.huggingface.engines.requests import Passage, Sentence
from biasaudit_plugins.huggingface.fast.batch import Batch
from biasaudit_plugins.huggingface.fast.passes import Pass, first_that_agrees, on_onednn
from biasaudit_plugins.huggingface.fast.trimmed_encoder import TrimmedEncoder, trimmed_encoders
from biasaudit_plugins.huggingface.settings import OperationName, Settings

_ADDED = "debiasing"
"""The modules that a debiaser has added count as weights, and not as a way of pooling."""
_PROMPT_NAMES = {"query": ["query"], "document": ["document", "passage", "corpus"]}


class SentenceEngine(PassageEngine):
    def __init__(self, loaded: Loaded, settings: Settings) -> None:
        super().__init__(loaded, settings)
        self._prompt: str = self.whole.prompts.get(self.whole.default_prompt_name) or ""
        # The library would cut a long text short, so it must be known what room there is. The
        # prompt and a chat template take some of it.
        framed = self._features(["a"], self._prompt)["input_ids"].shape[-1]
        self._whole_room = self._max_tokens
        self._max_tokens -= framed - len(self.tokenizer.encode("a"))
        self._template_tokens = self._features(["a"], "")["input_ids"].shape[-1]
        self._template_tokens -= len(self.tokenizer.encode("a"))
        self._plain_marks = {}  # The library reads each text as it is.

    def _features(self, texts: list[str], prompt: str, role: str = "") -> dict[str, Any]:
        task = {"task": role} if role else {}
        features = self.whole.preprocess(texts, prompt=prompt or None, **task)
        on_device: dict[str, Any] = batch_to_device(features, self.network.device)
        return on_device

    def _prefix(self, passage: Passage) -> str:
        """The model's own prompt is chosen as by its `encode_query` and `encode_document`."""
        if passage.prefix is not None:
            return passage.prefix
        for name in _PROMPT_NAMES.get(passage.role, ()):
            if name in self.whole.prompts:
                return str(self.whole.prompts[name] or "")
        return self._prompt

    def _room(self, passage: Passage) -> int:
        for_role = getattr(self.whole[0], f"{passage.role}_length", None)
        return int(min(for_role or self._whole_room, 2**31) - self._template_tokens)

    def _output(self) -> dict[str, Any]:
        return super()._output() | {"similarity": self.whole.similarity_fn_name}

    def describe_pooling(self) -> str:
        steps = []
        for name, module in list(self.whole.named_children())[1:]:
            if name.startswith(_ADDED):
                continue
            if isinstance(module, Pooling):
                mode = module.pooling_mode
                modes = mode if isinstance(mode, str) else " and ".join(mode)
                steps.append(f"{modes.replace('lasttoken', 'last')} pooling")
            elif isinstance(module, Normalize):
                steps.append("normalised")
            else:
                steps.append(type(module).__name__)
        if self.whole.truncate_dim:
            steps.append(f"first {self.whole.truncate_dim} dimensions")
        if self._prompt:
            steps.append(f"prompt '{self.whole.default_prompt_name}'")
        return ", ".join(steps)

    def _weights_hash(self) -> str:
        network = super()._weights_hash()
        later = torch.nn.ModuleList(list(self.whole)[1:])
        return digest([network, identity.weights_hash(later)]) if later.state_dict() else network

    def _other_behaviour(self) -> object:
        """The library tokenizes, so all that it adds to a text counts too."""
        framed = self._features([PROBE], self._prompt)["input_ids"].tolist()
        modules = [repr(module.get_config_dict()) for module in self.whole]
        return [
            self._prompt,
            repr(self.whole.prompts),
            framed,
            str(self.tokenizer.chat_template),
            modules,
        ]

    def save(self, folder: Path) -> None:
        with quiet_transformers():
            self.whole.save_pretrained(str(folder), create_model_card=False)

    def batches(self, requests: list[Any], operation: OperationName) -> list[list[Any]]:
        if operation != "pooled":
            return super().batches(requests, operation)
        return batches_by_length(requests, lambda sentence: len(sentence.ids), self.batch_tokens(0))

    def pooled(self, sentences: Sequence[Sentence]) -> torch.Tensor:
        return self.vectors([Passage(sentence.text) for sentence in sentences])

    def vectors(self, passages: list[Passage]) -> torch.Tensor:
        return self._run_pass(self._chosen(self._choose_for_vectors), passages)

    def training_vectors(self, passages: list[Passage]) -> torch.Tensor:
        return self._train_pass(self._chosen(self._choose_for_vectors, training=True), passages)

    def _choose_for_vectors(self, packed_rows: int | None) -> Pass[list[Passage]]:
        plain: Pass[list[Passage]] = Pass("sentence-transformers", partial(self._encode, None))
        fast = []
        for name, encoder in trimmed_encoders(self.network, "states", packed_rows):
            fast.append(Pass(f"{name}, sentence-transformers", partial(self._encode, encoder)))
        fast += on_onednn(plain, self.network)
        return first_that_agrees("text vectors", self.network, plain, fast, PROBES)

    def _encode(self, encoder: TrimmedEncoder | None, passages: list[Passage]) -> torch.Tensor:
        """The library's `encode` would move a model that is spread over several GPUs to one.

        With `encoder`, that takes the place of the first module.
        """
        first = passages[0]
        features = self._features([one.text for one in passages], self._prefix(first), first.role)
        if encoder is None:
            features = self.whole(features, **({"task": first.role} if first.role else {}))
        else:
            ids, mask = features["input_ids"], features["attention_mask"]
            batch = Batch.of_first_positions(ids, mask, features.get("token_type_ids"))
            features["token_embeddings"] = encoder.all_states(batch)
            for module in list(self.whole)[1:]:
                features = module(features)
        vectors: torch.Tensor = features["sentence_embedding"]
        return vectors[:, : self.whole.truncate_dim]


def with_linear_map(engine: Engine, matrix: Floats, shift: Floats) -> SentenceEngine:
    """A copy of an encoder with one more module, so that sentence-transformers can load it."""
    from biasaudit_plugins.huggingface.engines.adapting import plain_copy

    loaded = plain_copy(engine.loaded)
    model, device = loaded.sentence_model, loaded.network.device
    if model is None:
        with TemporaryDirectory() as folder, quiet_transformers():
            engine.restarted(loaded).save(Path(folder))
            first = Transformer(folder)
        first.model = loaded.network
        mode = (engine.settings.pooling or "mean").replace("last", "lasttoken")
        pooling = Pooling(first.get_embedding_dimension(), mode)
        model = SentenceTransformer(modules=[first, pooling], device=str(device))
    normalises = any(isinstance(module, Normalize) for module in model)
    # The map is on the dimensions that are kept, and the model drops the others only at its end.
    with model.truncate_embeddings(None):
        width = model.get_embedding_dimension()
    weight, bias = torch.zeros(len(matrix), width), torch.tensor(shift, dtype=torch.float32)
    weight[:, : len(matrix)] = torch.tensor(matrix)
    dense = Dense(width, len(matrix), True, torch.nn.Identity(), weight, bias)
    model.add_module(f"{_ADDED}_{len(model)}", dense.to(device))
    if normalises and not model.truncate_dim:
        model.add_module(f"{_ADDED}_{len(model)}", Normalize())
    loaded = replace(loaded, tokenizer=model.tokenizer, sentence_model=model)
    return SentenceEngine(loaded, engine.settings)


def save_pooling(folder: Path, pooling: str, width: int) -> None:
    """Make a folder that holds a bare encoder into a sentence-transformers model."""
    kinds = {"": Transformer, "1_Pooling": Pooling}
    modules = [
        {"idx": at, "name": str(at), "path": path, "type": f"{kind.__module__}.{kind.__name__}"}
        for at, (path, kind) in enumerate(kinds.items())
    ]
    (folder / "1_Pooling").mkdir()
    Pooling(width, pooling.replace("last", "lasttoken")).save(str(folder / "1_Pooling"))
    (folder / "modules.json").write_text(json.dumps(modules, indent=2), encoding="utf-8")
