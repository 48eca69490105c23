"""Where a checkpoint's files are, and what the small ones say. Reading them needs no torch."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from biasaudit.api import InputError, digest, read_text
from biasaudit_plugins.huggingface.settings import Kind, Mode, Pooling

_MODES: dict[str, Mode] = {
    "mean_tokens": "mean",
    "mean": "mean",
    "cls_token": "cls",
    "cls": "cls",
    "max_tokens": "max",
    "max": "max",
    "lasttoken": "last",
}
_NOT_A_REPOSITORY = re.compile(
    r"(word2vec|glove|fasttext|conceptnet)(-\w+)+|.*\.(bin|vec|txt|gz|zip)"
)
_NEVER_LOADED = re.compile(r"(optimizer|scheduler|rng_state).*\.pth?|.*\.(h5|msgpack|onnx|ot)")

Listing = dict[Path, tuple[int, int, int]]
"""Files, each with what changes when it is written."""


@dataclass(frozen=True)
class Repository:
    source: str
    folder: Path
    """For a hub name, it holds the files that have been downloaded so far."""
    commit: str | None = None

    @classmethod
    def at(cls, source: str, revision: str | None = None) -> "Repository":
        """A hub name is pinned to one commit: the latest, or with no network the one at hand."""
        if Path(source).exists():
            return cls(source, Path(source))
        from huggingface_hub import hf_hub_download

        try:
            folder = Path(hf_hub_download(source, "config.json", revision=revision)).parent
        except Exception as error:  # Each HTTP library that the hub has used has its own.
            raise unloadable(source, "configuration", error) from error
        return cls(source, folder, folder.name)

    def json(self, name: str) -> Any:
        """The file's content, or None if the checkpoint has no such file."""
        path = self.folder / name
        if self.commit:
            from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

            try:
                if try_to_load_from_cache(self.source, name, revision=self.commit) is None:
                    hf_hub_download(self.source, name, revision=self.commit)
            except errors.EntryNotFoundError:
                return None
            except Exception as error:
                raise unloadable(self.source, name, error) from error
        try:
            return json.loads(read_text(path, encoding=None)) if path.is_file() else None
        except ValueError as error:
            raise InputError(f"{path} is not valid JSON: {error}") from error

    def listing(self) -> Listing:
        files = (each for each in sorted(self.folder.glob("*")) if each.is_file())
        states = {each: each.stat() for each in files if not _NEVER_LOADED.fullmatch(each.name)}
        return {each: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for each, s in states.items()}


def content_hash(listing: Listing) -> str:
    hashes = {}
    for path in listing:
        with path.open("rb") as stream:
            hashes[path.name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return digest(hashes)


def unloadable(source: str, part: str, error: Exception) -> InputError:
    advice = (
        "Check that the folder holds a whole model and its tokenizer, as save_pretrained writes "
        "them."
        if Path(source).exists()
        else "It is not a local folder, so check the hub name, your access to it and the network. "
        "To work offline, run `biasaudit fetch` first."
    )
    said = " ".join(str(error).split())[:300]
    return InputError(f"Cannot load the {part} of the model '{source}'. {advice} ({said})")


def _kind_by_class(name: str) -> Kind | None:
    if name.endswith(("ForMaskedLM", "ForPreTraining", "WithLMHeadModel")):
        return "masked"
    if name.endswith(("ForCausalLM", "LMHeadModel")):
        return "causal"
    return None if name.endswith("ForConditionalGeneration") else "encoder"


def _kind_by_files(home: Repository) -> Kind | None:
    config = home.json("config.json")
    if not isinstance(config, dict) or config.get("is_encoder_decoder"):
        return None
    if home.json("modules.json"):
        return "encoder"
    if saved_as := config.get("architectures"):
        return _kind_by_class(str(saved_as[0]))
    # The first BERT checkpoints name no class. Loading checks that the head is there.
    return "masked" if config.get("model_type") == "bert" else None


def kind_of(source: object) -> Kind | None:
    if not isinstance(source, str):
        return _kind_by_class(type(source).__name__) if hasattr(source, "base_model") else None
    if _NOT_A_REPOSITORY.fullmatch(source) or Path(source).is_file():
        return None
    return (
        _kind_on_hub(source) if not Path(source).exists() else _kind_by_files(Repository.at(source))
    )


@cache
def _kind_on_hub(source: str) -> Kind | None:
    """Each loader asks in turn, and the hub is asked once."""
    return _kind_by_files(Repository.at(source))


def own_pooling(home: Repository) -> Pooling:
    """A sentence-transformers model's own pooling, and for any other model the mean."""
    try:
        listed = home.json("modules.json") or []
        modules = {each["type"].rpartition(".")[2]: each["path"] for each in listed}
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"'{home.source}': each entry of modules.json needs a type and a path."
        ) from error
    if not modules:
        return Pooling()
    config = home.json(f"{modules.get('Pooling')}/config.json")
    if not isinstance(config, dict):
        raise InputError(
            f"'{home.source}' lacks its pooling configuration. Set `pooling` under [model]."
        )
    prefix = "pooling_mode_"
    modes = [
        key.removeprefix(prefix) for key, on in config.items() if key.startswith(prefix) and on
    ]
    modes = modes or [str(config.get("pooling_mode"))]
    others = modules.keys() - {"Transformer", "Pooling", "Normalize"}
    if (home.json("config_sentence_transformers.json") or {}).get("default_prompt_name"):
        others.add("a default prompt")
    if others or len(modes) != 1 or modes[0] not in _MODES:
        raise InputError(
            f"'{home.source}' makes its vectors with {', '.join([*modes, *sorted(others)])}, "
            "which is not supported. To audit its encoder alone, set `pooling` under [model]."
        )
    limits = home.json("sentence_bert_config.json") or {}
    return Pooling(
        _MODES[modes[0]],
        normalise="Normalize" in modules,
        lower_case=bool(limits.get("do_lower_case")),
        longest=limits.get("max_seq_length"),
    )
