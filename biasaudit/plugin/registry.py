"""Finds the components of installed plugins. A broken or clashing one stops only its own users."""

import inspect
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TypeVar

import pluggy

from biasaudit.errors import InputError, suggest
from biasaudit.hashing import digest
from biasaudit.plugin import hooks
from biasaudit.plugin.components import Component, DataCheck, Dataset, Debiaser, Metric, ModelLoader

ComponentT = TypeVar("ComponentT", bound=Component)

KINDS: dict[type[Component], tuple[str, str]] = {
    ModelLoader: ("model", "biasaudit_models"),
    Metric: ("metric", "biasaudit_metrics"),
    Debiaser: ("debiaser", "biasaudit_debiasers"),
    Dataset: ("data set", "biasaudit_datasets"),
    DataCheck: ("data check", "biasaudit_data_checks"),
}
_DECLARATIONS: dict[type[Component], tuple[str, ...]] = {
    ModelLoader: ("name", "provides"),
    Metric: ("name", "needs", "accepts", "statistics"),
    Debiaser: ("name", "needs", "accepts"),
    Dataset: ("name", "yields"),
    DataCheck: ("name", "needs"),
}


@dataclass(frozen=True)
class Entry:
    kind: str
    component: type[Component]
    provider: str


class Registry:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.broken: dict[str, str] = {}
        """Why each plugin that failed to load did, by provider."""

    @classmethod
    def installed(cls, files: Iterable[Path] = ()) -> "Registry":
        """The installed plugins, and those in `files`."""
        registry = cls()
        # One at a time: pluggy's own loader stops at the first broken entry point.
        for point in entry_points(group="biasaudit"):
            provider = point.name
            if point.dist:
                provider += f" ({point.dist.name} {point.dist.version})"
            try:
                registry.add(point.load(), provider)
            except (Exception, SystemExit) as error:
                registry.broken[provider] = f"{type(error).__name__}: {error}"
        for path in files:
            registry.add_file(path)
        return registry

    def add_file(self, path: Path) -> None:
        """Run a Python file, and register its components."""
        name = f"biasaudit_local_{digest(str(path.resolve()))[:12]}"
        module = sys.modules[name] = ModuleType(name)  # pydantic and pickle look it up by name.
        module.__file__ = str(path)
        known = len(self.entries)
        try:
            # Not imported, since stale bytecode could then stand in for a file edited just now.
            exec(compile(path.read_bytes(), path, "exec"), module.__dict__)
            self.add(module, str(path))
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f" at line {each.lineno}" for each in frames if each.filename == str(path)]
            raise InputError(
                f"the plugin {path} failed to load{''.join(lines[-1:])}: "
                f"{type(error).__name__}: {error}"
            ) from error
        if len(self.entries) == known:
            raise InputError(
                f"the plugin {path} registers nothing. Add a hook such as biasaudit_metrics, "
                "marked with @api.hookimpl."
            )

    def add(self, plugin: object, provider: str) -> None:
        """Register all of a plugin's components, or none of them."""
        manager = pluggy.PluginManager("biasaudit")
        manager.add_hookspecs(hooks)
        manager.register(plugin)
        manager.check_pending()
        found = []
        for base, (kind, hook) in KINDS.items():
            for components in getattr(manager.hook, hook)():
                for component in components:
                    _check_declaration(component, base)
                    found.append(Entry(kind, component, provider))
        self.entries += found

    def all_of(self, base: type[ComponentT]) -> list[type[ComponentT]]:
        components = (entry.component for entry in self.entries)
        return [component for component in components if issubclass(component, base)]

    def find(self, base: type[ComponentT], name: str) -> type[ComponentT]:
        kind = KINDS[base][0]
        named = [entry for entry in self.entries if entry.component.name == name]
        matches = [(e.component, e.provider) for e in named if issubclass(e.component, base)]
        if len(matches) == 1:
            return matches[0][0]
        if matches:
            providers = " and ".join(provider for _, provider in matches)
            raise InputError(
                f"the {kind} '{name}' is provided by {providers}. Remove or rename one."
            )
        message = f"'{name}' is a {named[0].kind}, not a {kind}." if named else None
        names = (entry.component.name for entry in self.entries if entry.kind == kind)
        message = f"{message or f'there is no {kind} {name!r}.'} {suggest(name, names)}"
        for provider, reason in self.broken.items():
            message += f" The plugin {provider} failed to load: {reason}"
        raise InputError(message)


def _check_declaration(component: object, base: type[Component]) -> None:
    if not (isinstance(component, type) and issubclass(component, base)):
        raise TypeError(f"{component!r} is not a subclass of {base.__name__}")
    missing = [name for name in _DECLARATIONS[base] if not hasattr(component, name)]
    if inspect.isabstract(component):
        missing += sorted(component.__abstractmethods__)
    if missing:
        raise TypeError(f"{component.__name__} does not define {', '.join(missing)}")
