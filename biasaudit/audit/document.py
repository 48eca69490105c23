"""Finds an audit file, parses it, and applies the command line's overrides."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli

from biasaudit.errors import InputError, suggest
from biasaudit.files.parsing import parse_toml
from biasaudit.files.text import read_text, user_path
from biasaudit.plugin.secret_options import names_a_secret, without_secrets

TomlTable = dict[str, Any]


def bundled_audits() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # A wheel holds them in the package, and a clone beside it.
    folder = package / "audits" if (package / "audits").is_dir() else package.parent / "audits"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def locate(audit: str | Path) -> Path:
    path, bundled = user_path(audit), bundled_audits()
    if path.is_file():
        return path
    if str(audit) in bundled:
        return bundled[str(audit)]
    nearby = [str(each) for each in path.parent.glob("*.toml")]
    raise InputError(
        f"There is no audit file or bundled audit '{audit}'. "
        f"{suggest(str(audit), nearby if path.suffix and nearby else bundled)}"
    )


def parse(path: Path) -> TomlTable:
    text = read_text(path, encoding=None)
    try:
        return parse_toml(text)
    except tomli.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()
        hint = ""
        if any(quote in line for quote in "\u201c\u201d\u2018\u2019"):
            hint = ' Use straight quotes (").'
        elif "\\" in line:
            hint = " Write a path with / or in 'single quotes'."
        secret = any(map(names_a_secret, re.findall(r"""([\w-]+)["']?\s*[=:]""", line)))
        quoted = "" if secret else f", in: {without_secrets(line)[:100]}"
        raise InputError(
            f"{path} line {error.lineno} is not valid TOML: {error.msg}{quoted}.{hint}"
        ) from error
    except ValueError as error:
        raise InputError(f"{path} cannot be read: {error}.") from error


def parse_setting(setting: str) -> tuple[str, object]:
    """KEY=VALUE, where the value is TOML or else plain text."""
    key, equals, text = setting.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, as in seed=1, not '{setting}'.")
    try:
        return key.strip(), parse_toml(f"value = {text}")["value"]
    except tomli.TOMLDecodeError:
        return key.strip(), text.strip()
    except ValueError as error:
        raise InputError(f"--set {key} cannot be read: {error}.") from error


def model_settings(model: object, device: str | None = None) -> dict[str, object]:
    """`--model` and `--device` as settings. A path here is relative to the working folder."""
    settings: dict[str, object] = {"model.device": device} if device else {}
    if isinstance(model, str | Path):
        path = user_path(model)
        local = isinstance(model, Path) or model.startswith(".") or (model and path.exists())
        settings["model.source"] = str(path.absolute()) if local else model
    elif model is not None:
        settings["model.source"] = f"{type(model).__name__} in memory"
    return settings


def override(document: TomlTable, settings: Mapping[str, object]) -> None:
    """Set dotted keys. A step goes by its id, its metric or debiaser, or as `step.N` from 1."""
    steps = document.get("step")
    named: dict[str, list[TomlTable]] = {}
    for step in steps if isinstance(steps, list) else []:
        if isinstance(step, dict):
            given = [step[key] for key in ("id", "measure", "debias") if key in step]
            lists = (each if isinstance(each, list) else [each] for each in given)
            for name in {str(name) for names in lists for name in names}:
                named.setdefault(name, []).append(step)
    for key, value in settings.items():
        first, *rest = key.split(".")
        if first in {"seed", "plugins", "model", "step", "gate"}:
            if first == "step" and len(rest) > 1 and rest[0] in named:
                targets, path = named[rest[0]], rest[1:]
            else:
                targets, path = [document], [first, *rest]
        elif first in named and rest:
            targets, path = named[first], rest
        else:
            known = ["seed", "model", "step", "gate", *named]
            raise InputError(
                f"--set {key}: start with seed, model or a step's id, as in ID.OPTION=VALUE. "
                f"{suggest(first, known)}"
            )
        for target in targets:
            _assign(target, path, value, key)


def _assign(table: Any, path: list[str], value: object, key: str) -> None:
    for part in path[:-1]:
        if isinstance(table, list):
            if not (part.isdecimal() and 1 <= int(part) <= len(table)):
                raise InputError(f"--set {key}: '{part}' is not a number from 1 to {len(table)}.")
            table = table[int(part) - 1]
        elif isinstance(table, dict):
            if part == "data" and isinstance(table.get(part), str):
                table[part] = {"use": table[part]}
            table = table.setdefault(part, {})
    if not isinstance(table, dict):
        raise InputError(f"--set {key}: '{path[-2]}' is not a table of options.")
    table[path[-1]] = value
