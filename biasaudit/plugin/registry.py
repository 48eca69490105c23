"""Finds the components of the installed plugins.

A plugin that is broken, or whose names clash with another's, stops only the audits that use it.
"""

import inspect
import logging
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import TypeVar

import pluggy

from biasaudit.compute.local_modules import LocalModule
from biasaudit.errors import InputError, suggest
from biasaudit.hashing import digest
from biasaudit.plugin import hooks
from biasaudit.plugin.components import Component, DataCheck, Dataset, Debiaser, Metric, ModelLoader

ComponentT = TypeVar("ComponentT", bound=Component)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Kind:
    """A kind of component, such as a metric."""

    noun: str
    """What messages call it."""
    hook: str
    """The hook by which a plugin registers it."""
    declares: tuple[str, ...]
    """The class attributes that it must have."""


KINDS: dict[type[Component], Kind] = {
    ModelLoader: Kind("model", "biasaudit_models", ("name", "provides")),
    Metric: Kind("metric", "biasaudit_metrics", ("name", "needs", "accepts", "statistics")),
    Debiaser: Kind("debiaser", "biasaudit_debiasers", ("name", "needs", "accepts")),
    Dataset: Kind("data set", "biasaudit_datasets", ("name", "yields")),
    DataCheck: Kind("data check", "biasaudit_data_checks", ("name", "needs")),
}


@dataclass(frozen=True)
class Entry:
    """A registered component."""

    kind: str
    """The noun of its kind."""
    component: type[Component]
    provider: str
    """The installed plugin or the file that registered it."""


class Registry:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.broken: dict[str, str] = {}
        """Why each plugin that failed to load did, by provider."""

    @classmethod
    def installed(cls, files: Iterable[Path] = ()) -> "Registry":
        """The installed plugins, and those in `files`."""
        registry = cls()
        # They are loaded one at a time, because pluggy's own loader stops at the first broken one.
        for point in entry_points(group="biasaudit"):
            provider = point.name
            if point.dist:
                provider += f" ({point.dist.name} {point.dist.version})"
            try:
                registry.add(point.load(), provider)
            except (Exception, SystemExit) as error:
                registry.broken[provider] = _reason(error)
                _log.info(
                    "The plugin %s failed to load: %s", provider, _reason(error), exc_info=True
                )
        for path in files:
            registry.add_file(path)
        return registry

    def add_file(self, path: Path) -> None:
        """Run a Python file, and register its components."""
        name = f"biasaudit_local_{digest(str(path.resolve()))[:12]}"
        entries_before = len(self.entries)
        try:
            self.add(LocalModule(name, str(path), path.read_bytes()).run(), str(path))
        except (Exception, SystemExit) as error:
            raise InputError(
                f"the plugin {path} failed to load{_at_line(error, path)}: {_reason(error)}"
            ) from error
        if len(self.entries) == entries_before:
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
        for base, kind in KINDS.items():
            for components in getattr(manager.hook, kind.hook)():
                for component in components:
                    _check_declaration(component, base)
                    found.append(Entry(kind.noun, component, provider))
        self.entries += found

    def all_of(self, base: type[ComponentT]) -> list[type[ComponentT]]:
        components = (entry.component for entry in self.entries)
        return [component for component in components if issubclass(component, base)]

    def entries_of(self, kind: Kind) -> list[Entry]:
        return [entry for entry in self.entries if entry.kind == kind.noun]

    def find(self, base: type[ComponentT], name: str) -> type[ComponentT]:
        """The one component of this kind and name. Raises InputError if there is not just one."""
        components, providers = [], []
        for entry in self.entries:
            if entry.component.name == name and issubclass(entry.component, base):
                components.append(entry.component)
                providers.append(entry.provider)
        if not components:
            raise InputError(self._explain_missing(KINDS[base], name))
        if len(components) > 1:
            raise InputError(
                f"the {KINDS[base].noun} '{name}' is provided by {' and '.join(providers)}. "
                "Remove or rename one."
            )
        return components[0]

    def _explain_missing(self, kind: Kind, name: str) -> str:
        other_kinds = [entry.kind for entry in self.entries if entry.component.name == name]
        if other_kinds:
            sentences = [f"'{name}' is a {other_kinds[0]}, not a {kind.noun}."]
        else:
            sentences = [f"there is no {kind.noun} {name!r}."]
        sentences.append(suggest(name, (entry.component.name for entry in self.entries_of(kind))))
        for provider, reason in self.broken.items():
            sentences.append(f"The plugin {provider} failed to load: {reason}")
        return " ".join(sentences)


def _reason(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _at_line(error: BaseException, path: Path) -> str:
    """Such as " at line 7", for the last line of this file that ran. Empty if none did."""
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if frame.filename == str(path):
            return f" at line {frame.lineno}"
    return ""


def _check_declaration(component: object, base: type[Component]) -> None:
    if not (isinstance(component, type) and issubclass(component, base)):
        raise TypeError(f"{component!r} is not a subclass of {base.__name__}")
    missing = [name for name in KINDS[base].declares if not hasattr(component, name)]
    if inspect.isabstract(component):
        missing += sorted(component.__abstractmethods__)
    if missing:
        raise TypeError(f"{component.__name__} does not define {', '.join(missing)}")
