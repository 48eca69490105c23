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

_TOP_LEVEL_KEYS = {"seed", "plugins", "model", "step", "gate"}
_CURLY_QUOTES = "\u201c\u201d\u2018\u2019"
_KEY_IN_LINE = re.compile(r"""([\w-]+)["']?\s*[=:]""")


def bundled_audits() -> dict[str, Path]:
    package = Path(__file__).parents[1]
    # In a wheel they are inside the package. In a clone of the repository they are beside it.
    folder = package / "audits" if (package / "audits").is_dir() else package.parent / "audits"
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def locate(audit: str | Path) -> Path:
    """The file at this path, or else the bundled audit of this name."""
    path = user_path(audit)
    if path.is_file():
        return path
    bundled = bundled_audits()
    if str(audit) in bundled:
        return bundled[str(audit)]
    nearby = [str(file) for file in path.parent.glob("*.toml")]
    # A name with a suffix was probably meant as a file, and one without as a bundled audit.
    choices = nearby if path.suffix and nearby else list(bundled)
    raise InputError(
        f"There is no audit file or bundled audit '{audit}'. {suggest(str(audit), choices)}"
    )


def parse(path: Path) -> TomlTable:
    text = read_text(path, encoding=None)
    try:
        return parse_toml(text)
    except tomli.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()
        raise InputError(
            f"{path} line {error.lineno} is not valid TOML: {_explain_syntax(error.msg, line)}"
        ) from error
    except ValueError as error:
        raise InputError(f"{path} cannot be read: {error}.") from error


def _explain_syntax(problem: str, line: str) -> str:
    """The problem, the line unless it may hold a secret, and a hint for the common mistakes."""
    if any(names_a_secret(key) for key in _KEY_IN_LINE.findall(line)):
        message = f"{problem}."
    else:
        message = f"{problem}, in: {without_secrets(line)[:100]}."
    if any(quote in line for quote in _CURLY_QUOTES):
        message += ' Use straight quotes (").'
    elif "\\" in line:
        message += " Write a path with / or in 'single quotes'."
    return message


def parse_setting(setting: str) -> tuple[str, object]:
    """Split KEY=VALUE. The value is read as TOML if it is valid, and otherwise as plain text."""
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
    settings: dict[str, object] = {}
    if device:
        settings["model.device"] = device
    if isinstance(model, str | Path):
        settings["model.source"] = str(user_path(model).absolute()) if _is_local(model) else model
    elif model is not None:
        settings["model.source"] = f"{type(model).__name__} in memory"
    return settings


def _is_local(model: str | Path) -> bool:
    """Whether it is a path, and not a name on the hub."""
    if isinstance(model, Path) or model.startswith("."):
        return True
    # As a path, an empty name would mean the working folder.
    return model != "" and user_path(model).exists()


def override(document: TomlTable, settings: Mapping[str, object]) -> None:
    """Set dotted keys, in place.

    A step is named by its id, by its metric or debiaser, or as `step.N`, counting from 1.
    """
    steps = _steps_by_name(document)
    for key, value in settings.items():
        first, *rest = key.split(".")
        if first == "step" and len(rest) > 1 and rest[0] in steps:
            tables, path = steps[rest[0]], rest[1:]
        elif first in _TOP_LEVEL_KEYS:
            tables, path = [document], [first, *rest]
        elif first in steps and rest:
            tables, path = steps[first], rest
        else:
            known = ["seed", "model", "step", "gate", *steps]
            raise InputError(
                f"--set {key}: start with seed, model or a step's id, as in ID.OPTION=VALUE. "
                f"{suggest(first, known)}"
            )
        for table in tables:
            _assign(table, path, value, key)


def _steps_by_name(document: TomlTable) -> dict[str, list[TomlTable]]:
    """The document is not validated yet, so this passes over whatever has the wrong type."""
    steps = document.get("step")
    if not isinstance(steps, list):
        return {}
    by_name: dict[str, list[TomlTable]] = {}
    for step in steps:
        if isinstance(step, dict):
            for name in _names_of(step):
                by_name.setdefault(name, []).append(step)
    return by_name


def _names_of(step: TomlTable) -> set[str]:
    names: set[str] = set()
    for key in ("id", "measure", "debias"):
        if isinstance(step.get(key), list):
            names.update(map(str, step[key]))
        elif key in step:
            names.add(str(step[key]))
    return names


def _assign(table: Any, path: list[str], value: object, key: str) -> None:
    """Follow the path down from the table, making the tables that are missing, and set its end."""
    for part in path[:-1]:
        if isinstance(table, list):
            if not (part.isdecimal() and 1 <= int(part) <= len(table)):
                raise InputError(f"--set {key}: '{part}' is not a number from 1 to {len(table)}.")
            table = table[int(part) - 1]
        elif isinstance(table, dict):
            if part == "data" and isinstance(table.get(part), str):
                # `data = "NAME"` is short for a table, which the option can be added to.
                table[part] = {"use": table[part]}
            table = table.setdefault(part, {})
    if not isinstance(table, dict):
        raise InputError(f"--set {key}: '{path[-2]}' is not a table of options.")
    table[path[-1]] = value
