"""Composes the audit that `biasaudit init` writes. The model's loader gives the steps."""

import os
from pathlib import Path

import tomli_w

from biasaudit.audit.document import model_settings
from biasaudit.audit.model_kind import kind_of
from biasaudit.audit.validation import build
from biasaudit.errors import InputError
from biasaudit.files.parsing import parse_toml
from biasaudit.files.text import user_path
from biasaudit.plugin.components import ModelLoader, Options, Source
from biasaudit.plugin.registry import Registry

_MODEL_TABLE = "[model]\n"


class _Given(Options):
    source: Source


def starter_audit(template: str, model: str | None, folder: Path) -> str:
    """The text of an audit that will be kept in `folder`.

    The template ends with a [model] table, which is used if no model is given.
    """
    registry = Registry.installed()
    if model is None:
        default = parse_toml(template)["model"]
        kind = registry.find(ModelLoader, default["use"])
        source = written = default["source"]
    else:
        given = {"source": model_settings(model)["model.source"]}
        source = build(_Given, given, Path()).source
        kind = kind_of(source, {}, None, registry.all_of(ModelLoader))
        written = _seen_from(folder, model) if Path(source).exists() else source
    steps = kind.starter(source)
    if steps is None:
        raise InputError(
            f"The loader '{kind.name}' offers no starter audit. Run `biasaudit init` without "
            "--model, and edit the file."
        )
    opening = template.partition(_MODEL_TABLE)[0]
    text = opening + tomli_w.dumps({"model": {"use": kind.name, "source": written}}) + steps
    # The loader may refuse the source, as it would an address that holds a password.
    options = parse_toml(text)["model"] | {"source": source}
    del options["use"]
    build(kind, options, folder)
    return text


def _seen_from(folder: Path, given: str) -> str:
    """A relative path stays relative, so that the audit and the model can move together."""
    path = user_path(given)
    if path.is_absolute():
        return str(path)
    # The last part is not resolved, because it may be a link such as `latest`.
    relative = Path(os.path.relpath(path.parent.resolve() / path.name, folder.resolve())).as_posix()
    # Without a leading dot, a path that is gone would be taken for a name on the hub.
    return relative if relative.startswith("../") else f"./{relative}"
