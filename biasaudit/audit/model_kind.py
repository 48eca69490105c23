"""Decides which loader an audit's model needs, where [model] has no `use`."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path

from biasaudit.audit.document import TomlTable
from biasaudit.errors import InputError, suggest
from biasaudit.plugin.capabilities import Model
from biasaudit.plugin.components import ModelLoader

Kinds = Sequence[type[ModelLoader]]


def kind_of(source: str, table: TomlTable, live: object, kinds: Kinds) -> type[ModelLoader]:
    """`live` is a model in memory that stands in for the source, or None."""
    subject = source if live is None else live
    if isinstance(live, Model):
        fitting = _nearest_kinds(live, kinds)[:1]
    else:
        fitting = [kind for kind in kinds if _recognises(kind, subject, table)]
    if len(fitting) == 1:
        return fitting[0]
    if not fitting:
        for kind in kinds:
            if reason := kind.why_not(subject, table):
                raise InputError(reason)
    at_hand = live is not None or Path(source).exists()
    check = "" if at_hand else "Check its name and the network. "
    names = (kind.name for kind in fitting or kinds)
    raise InputError(
        f"cannot tell what kind of model '{source}' is. {check}Set `use`, and that kind "
        f"will load it or say why not. {suggest('', names)}"
    )


def _recognises(kind: type[ModelLoader], source: object, options: TomlTable) -> bool:
    """A loader may call the hook `suits`, and need take only the arguments that it uses."""
    hook: Callable[..., object] = getattr(kind, "suits", kind.recognises)
    arguments = (source, options)[: len(inspect.signature(hook).parameters)]
    return bool(hook(*arguments))


def _nearest_kinds(model: Model, kinds: Kinds) -> list[type[ModelLoader]]:
    """The kinds that share a capability with the model, those that share the most first."""
    shared = {kind: sum(isinstance(model, offered) for offered in kind.provides) for kind in kinds}
    sharing = [kind for kind in kinds if shared[kind]]
    return sorted(sharing, key=lambda kind: (-shared[kind], len(kind.provides)))
