"""The audits that `biasaudit init` writes, and what tells them apart. No weights are read."""

from pathlib import Path
from typing import Any

from biasaudit.api import Repository, read_text
from biasaudit_plugins.huggingface.files import ModelFiles


def read(name: str) -> str:
    return read_text(Path(__file__).with_name(f"{name}.toml"))


def for_decoder(source: str) -> str:
    """A decoder with a chat template is audited by its answers."""
    repository = ModelFiles.at(source, None).with_tokenizer()
    has_file = any(map(repository.has, ("chat_template.jinja", "chat_template.json")))
    if has_file or _settings(repository, "tokenizer_config.json").get("chat_template"):
        return read("chat")
    return read("language_model")


def for_classifier(source: str) -> str:
    """A cross-encoder has one output. Training on single scores would have set `problem_type`."""
    config: dict[str, Any] = {}
    for repository in reversed(ModelFiles.at(source, None).repositories):
        config |= _settings(repository, "config.json")
    outputs = len(config.get("id2label") or ()) or config.get("num_labels")
    if outputs == 1 and not config.get("problem_type"):
        note = '# With one output, it is taken to rank. If not, measure "prediction-gap" instead.\n'
        return note + read("search")
    return read("classifier")


def _settings(repository: Repository, name: str) -> dict[str, Any]:
    content = repository.json(name) if repository.has(name) else None
    return content if isinstance(content, dict) else {}
