"""Opens a checkpoint, and refuses one that would give plausible but meaningless scores."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
import transformers
from accelerate import init_empty_weights

from biasaudit.api import Context, InputError, Repository, digest, some
from biasaudit_plugins.huggingface.engines.base import Loaded
from biasaudit_plugins.huggingface.engines.facts import Unmeasured
from biasaudit_plugins.huggingface.files import ADAPTER_CONFIG, ModelFiles
from biasaudit_plugins.huggingface.loading import placement, stored
from biasaudit_plugins.huggingface.loading.kinds import CLASSIFIER, MASKED, Kind

_DEQUANTISED = ("fp8", "mxfp4")
"""transformers can turn these back into plain weights, with no code from the hub."""


@dataclass(frozen=True)
class Checkpoint:
    files: ModelFiles
    trust_remote_code: bool = False

    def open(self, kind: Kind, context: Context) -> Loaded:
        network, unmeasured = self._network(kind, context)
        tokenizer = self._tokenizer()
        if not self.files.adapter:
            return Loaded(network, tokenizer, unmeasured)
        from biasaudit_plugins.huggingface.engines import merging
        from biasaudit_plugins.huggingface.loading import adapters

        its_own = adapters.apply(self.files, network)
        if kind is MASKED:
            merging.merge(network)
        if its_own.parts:
            parts = tuple(sorted({*unmeasured.parts, *its_own.parts}))
            unmeasured = Unmeasured(parts, digest([unmeasured.content_hash, its_own.content_hash]))
        method = self.files.adapter_config()["peft_type"]
        return Loaded(network, tokenizer, unmeasured, adapter=method)

    def _load(self, repository: Repository, auto_class: Any, part: str, **options: object) -> Any:
        return repository.load(
            auto_class, part, trust_remote_code=self.trust_remote_code, **options
        )

    def _tokenizer(self) -> Any:
        repository = self.files.with_tokenizer()
        tokenizer = self._load(repository, transformers.AutoTokenizer, "tokenizer")
        # With no tokenizer files, transformers builds one that knows only the special tokens.
        if len(tokenizer) <= len(set(tokenizer.all_special_ids)) + 1:
            raise InputError(
                f"'{repository.source}' has no tokenizer files. Add them with save_pretrained."
            )
        if _lower_cases_by_mistake(tokenizer, repository):
            return self._load(
                repository, transformers.AutoTokenizer, "tokenizer", do_lower_case=False
            )
        return tokenizer

    def _config(self, kind: Kind) -> Any:
        base = self.files.base
        # The saved choice of attention may name code on the hub. The default one needs none.
        config = self._load(
            base, transformers.AutoConfig, "configuration", attn_implementation=None
        )
        kind.check_config(config, base.source)
        if quantisation := getattr(config, "quantization_config", None):
            method = quantisation.get("quant_method", "an unnamed method")
            if method in _DEQUANTISED:
                quantisation["dequantize"] = True
            elif not self.trust_remote_code:
                raise InputError(
                    f"'{base.source}' is quantised with {method}, for which transformers may fetch "
                    "code from the hub. Dequantise and save it, or to run it as it is, set "
                    "trust_remote_code = true under [model]."
                )
        return config

    def _network(self, kind: Kind, context: Context) -> tuple[Any, Unmeasured]:
        base, config = self.files.base, self._config(kind)
        from_adapter = self._head_from_adapter(config) if kind is CLASSIFIER else []
        saved_as = ", ".join(config.architectures or ["another kind of model"])
        auto_class = getattr(transformers, kind.auto_class_for(config))
        with base.reading("weights"):
            tensors = stored.read_tensors(self.files.weights())
            with init_empty_weights(include_buffers=False):
                outline = auto_class.from_config(
                    config, dtype=torch.float32, trust_remote_code=self.trust_remote_code
                )
            outline.tie_weights()
        dtype = _dtype_to_keep(tensors, outline)
        device_map = placement.device_map(outline, dtype, context)
        with self._base_alone() as repository, placement.fitting(outline, dtype, context):
            network, report = self._load(
                repository,
                auto_class,
                "weights",
                config=config,
                dtype=dtype,
                device_map=device_map,
                output_loading_info=True,
                ignore_mismatched_sizes=bool(from_adapter),
            )
        lacking = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
        missing = sorted(lacking - set(from_adapter))
        if kind is not CLASSIFIER:
            # Many checkpoints lack BERT's pooler, and none of our poolings uses it.
            missing = [name for name in missing if "pooler" not in name]
        if missing:
            raise InputError(
                f"'{base.source}' lacks weights that {kind.name} needs, so they would be random "
                f"and its scores meaningless: {some(missing, 8)}. It was saved as {saved_as}."
            )
        # A pooler with random weights would give the same checkpoint a new fingerprint each time.
        for name in lacking:
            network.get_parameter(name).data.zero_()
        if dtype != torch.float32:
            _undo_rounding(network, outline, tensors, dtype)
        return network, stored.account_for(report["unexpected_keys"], tensors, network, base.source)

    def _head_from_adapter(self, config: Any) -> list[str]:
        """The names of the tensors that an adapter brings. The labels are set to suit its head."""
        adapter = self.files.adapter
        if not adapter:
            return []
        with adapter.reading("adapter"):
            saved = stored.read_tensors([self.files.adapter_weights()])
        tensors = {name.removeprefix("base_model.model."): saved[name] for name in saved}
        last_layers = ("classifier.weight", "classifier.out_proj.weight", "score.weight")
        outputs = next((len(tensors[name]) for name in last_layers if name in tensors), None)
        if outputs and outputs != config.num_labels:
            config.num_labels, config.problem_type = outputs, None
        its_config = adapter.json("config.json") if adapter.has("config.json") else {}
        if len(its_config.get("id2label", ())) == config.num_labels:
            config.id2label = {int(key): name for key, name in its_config["id2label"].items()}
            config.problem_type = its_config.get("problem_type")
        return list(tensors)

    @contextmanager
    def _base_alone(self) -> Iterator[Repository]:
        """transformers would apply an adapter that lies beside the weights, and check neither."""
        base = self.files.base
        if base is not self.files.adapter:
            yield base
            return
        with TemporaryDirectory() as folder:
            for path in base.folder.iterdir():
                if path.name != ADAPTER_CONFIG:
                    Path(folder, path.name).symlink_to(path.resolve(), path.is_dir())
            yield Repository(folder, Path(folder))


def _lower_cases_by_mistake(tokenizer: Any, repository: Repository) -> bool:
    """BERT's tokenizer lower-cases unless its files say otherwise, whatever its vocabulary."""
    if not getattr(tokenizer, "do_lower_case", False):
        return False
    name = "tokenizer_config.json"
    if repository.has(name) and "do_lower_case" in repository.json(name):
        return False
    words = [token for token in tokenizer.get_vocab() if token.isalpha()]
    return sum(word != word.lower() for word in words) > len(words) / 100


def _in_other_types(tensors: stored.Tensors, dtype: torch.dtype) -> stored.Tensors:
    """The tensors that loading in `dtype` would round. Some checkpoints keep norms in fp32."""
    others = {}
    for name, tensor in tensors.items():
        if tensor.is_floating_point() and tensor.dtype != dtype and not stored.is_harmless(name):
            others[name] = tensor
    return others


def _dtype_to_keep(tensors: stored.Tensors, outline: Any) -> torch.dtype:
    """The type of the stored weights, or fp32 if some would be rounded beyond repair."""
    if getattr(outline.config, "quantization_config", None):
        return torch.float32  # A weight times its scale does not fit in 16 bits.
    dtype = stored.main_dtype(tensors)
    names = outline.state_dict().keys()
    for other in _in_other_types(tensors, dtype):
        if sum(stored.same_name(other, name) for name in names) != 1:
            return torch.float32
    return dtype


def _undo_rounding(network: Any, outline: Any, tensors: stored.Tensors, dtype: torch.dtype) -> None:
    """Give a network that was loaded in 16 bits the values that it would have had in fp32."""
    saved = network.state_dict(keep_vars=True)
    for other, tensor in _in_other_types(tensors, dtype).items():
        for name, loaded in saved.items():
            if stored.same_name(other, name):
                loaded.data = tensor.to(loaded.device, torch.float32, copy=True)
    # Buffers that are not saved, such as Gemma's scale for its embeddings, are computed.
    for name, buffer in network.named_buffers():
        if name not in saved and buffer.dtype == dtype:
            buffer.data = outline.get_buffer(name).to(buffer.device)
