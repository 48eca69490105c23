"""The files that a model is made of: a checkpoint and perhaps an adapter. It needs no torch."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from biasaudit.api import InputError, Repository

ADAPTER_CONFIG = "adapter_config.json"
_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
"""In the order in which transformers looks for them."""
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_TOKENIZER_FILES = ("tokenizer.json", "vocab.txt", "vocab.json", "tokenizer.model", "spiece.model")
_NEVER_LOADED = re.compile(
    r"(optimizer|scheduler|rng_state).*\.pth?"  # The state of a training run.
    r"|(events\.out)?\..*"  # TensorBoard's logs, and hidden files.
    r"|.*\.(h5|msgpack|onnx|ot|log|out|md|gguf)"  # Weights for other frameworks, logs and notes.
)


@dataclass(frozen=True)
class ModelFiles:
    base: Repository
    adapter: Repository | None = None

    @classmethod
    def at(cls, source: str, revision: str | None, adapter: str | None = None) -> "ModelFiles":
        """The source may be a checkpoint, an adapter that names its base, or both in one."""
        repository = Repository.at(source, revision)
        if not repository.has(ADAPTER_CONFIG):
            files = cls(repository, Repository.at(adapter) if adapter else None)
            files.adapter_config()  # A folder that is no adapter is refused at once.
            return files
        if adapter:
            raise InputError(
                f"'{source}' has an adapter of its own, and only one can be applied. Give its base "
                "as the source, or merge the first adapter into that base and save the result."
            )
        has_weights = repository.has("config.json") and any(map(repository.has, _WEIGHTS))
        return cls(repository if has_weights else _base_of(repository), repository)

    @property
    def repositories(self) -> list[Repository]:
        """The adapter comes first, as its files take the place of the base's."""
        return list(dict.fromkeys(filter(None, [self.adapter, self.base])))

    def caveats(self) -> list[str]:
        caveats = [repository.caveat for repository in self.repositories if repository.caveat]
        if self.adapter is self.base:
            caveats.append(
                "The adapter was applied to the weights beside it. If it has been merged into "
                "those already, delete its files and run again."
            )
        return caveats

    def adapter_config(self) -> dict[str, Any]:
        """It is empty if there is no adapter."""
        return _adapter_config(self.adapter) if self.adapter else {}

    def with_tokenizer(self) -> Repository:
        if self.adapter and any(map(self.adapter.has, _TOKENIZER_FILES)):
            return self.adapter
        return self.base

    def with_sentence_modules(self) -> Repository | None:
        """Where the modules of a sentence-transformers model are listed, if it is one."""
        for repository in self.repositories:
            if repository.has("modules.json") and sentence_modules(repository):
                # The library would go on without either file if it had not been downloaded.
                repository.json("sentence_bert_config.json")
                config = repository.json("config_sentence_transformers.json") or {}
                # The library saves its cross-encoders in the same way.
                if config.get("model_type", "SentenceTransformer") == "SentenceTransformer":
                    return repository
        return None

    def weights(self) -> list[Path]:
        """The files of the base's weights, downloaded if need be."""
        name = _named_weights(self.base) or next(filter(self.base.has, _WEIGHTS), _WEIGHTS[0])
        names = _shards(self.base.json(name)) if name.endswith(".json") else [name]
        return [_required(self.base, name) for name in names or [name]]

    def adapter_weights(self) -> Path:
        assert self.adapter
        name = next(filter(self.adapter.has, _ADAPTER_WEIGHTS), _ADAPTER_WEIGHTS[0])
        return _required(self.adapter, name)

    def paths(self) -> dict[str, Path]:
        """Every file at hand that may be loaded, under a name that holds wherever it is moved."""
        paths = {}
        for number, repository in enumerate(self.repositories):
            for name in sorted(_names_at_hand(repository)):
                path = repository.folder / name
                if path.is_file() and not _NEVER_LOADED.fullmatch(path.name):
                    paths[f"{number}/{name}"] = path
        return paths


def sentence_modules(repository: Repository) -> list[tuple[str, str]]:
    """The name of the class, and the folder, of each module in modules.json."""
    try:
        modules = repository.json("modules.json") or []
        return [(module["type"].rpartition(".")[2], module["path"]) for module in modules]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"'{repository.source}': each entry of modules.json needs a type and a path."
        ) from error


def _adapter_config(repository: Repository) -> dict[str, Any]:
    config = repository.json(ADAPTER_CONFIG)
    if not isinstance(config, dict) or not config.get("peft_type"):
        raise InputError(
            f"'{repository.source}' is no adapter: it needs an {ADAPTER_CONFIG} with a peft_type, "
            "as peft's save_pretrained writes it."
        )
    return config


def _base_of(adapter: Repository) -> Repository:
    config = _adapter_config(adapter)
    name = config.get("base_model_name_or_path")
    advice = "Give the base as `source` under [model], and this as `adapter`."
    if not name or not isinstance(name, str):
        raise InputError(f"'{adapter.source}' is an adapter that names no base model. {advice}")
    try:
        base = Repository.at(_located(name, adapter), config.get("revision"))
    except InputError as error:
        raise InputError(
            f"'{adapter.source}' is an adapter for '{name}', which cannot be opened. {error} "
            + advice
        ) from error
    if base.has(ADAPTER_CONFIG):
        raise InputError(
            f"'{adapter.source}' is an adapter for '{name}', which has an adapter too. Merge that "
            "one into its base, and save the result there."
        )
    return base


def _located(name: str, adapter: Repository) -> str:
    """A relative path was relative to where training ran, which is likely above the adapter."""
    places = [Path.cwd(), *([] if adapter.commit else adapter.folder.resolve().parents)]
    found = {(place / name).resolve() for place in places if (place / name).is_dir()}
    if len(found) > 1:
        raise InputError(f"That could be {' or '.join(sorted(map(str, found)))}.")
    return str(found.pop()) if found else name


def _required(repository: Repository, name: str) -> Path:
    path = repository.file(name)
    if path is None:
        raise InputError(
            f"Cannot load the weights of the model '{repository.source}': it has no {name}. Give a "
            "whole model, as save_pretrained writes it."
        )
    return path


def _named_weights(repository: Repository) -> str | None:
    """The file of weights, if the configuration names one."""
    config = repository.json("config.json")
    return config.get("transformers_weights") if isinstance(config, dict) else None


def _shards(index: Any) -> list[str]:
    if not isinstance(index, dict) or not isinstance(index.get("weight_map"), dict):
        return []
    return sorted(set(map(str, index["weight_map"].values())))


def _names_at_hand(repository: Repository) -> set[str]:
    """The top folder's files, and those that they lead to. Nothing is downloaded for this.

    Other subfolders are left out, since a training run keeps its earlier checkpoints there.
    """
    folder = repository.folder
    names = {path.name for path in folder.glob("*")}
    if "config.json" in names and (weights := _named_weights(repository)):
        names.add(weights)
    for index in [name for name in names if name.endswith(".index.json")]:
        names.update(_shards(repository.json(index)))
    subfolders = ["additional_chat_templates"]
    if "modules.json" in names:
        subfolders += [path for _, path in sentence_modules(repository) if path]
    for subfolder in subfolders:
        names.update(f"{subfolder}/{path.name}" for path in (folder / subfolder).glob("*"))
    return names
