"""Python files that were run as modules without being installed, such as an audit's plugins."""

import sys
from dataclasses import dataclass
from types import ModuleType


@dataclass(frozen=True)
class LocalModule:
    """It holds its source, so that it can be sent to a rank which does not have the file."""

    name: str
    path: str
    source: bytes

    def run(self) -> ModuleType:
        module = ModuleType(self.name)
        module.__file__ = self.path
        sys.modules[self.name] = module  # pydantic and pickle look the module up by its name.
        # An import could run stale bytecode in place of a file that was edited just now.
        exec(compile(self.source, self.path, "exec"), module.__dict__)
        _HAVE_RUN[self.name] = self
        return module

    def run_once(self) -> None:
        if _HAVE_RUN.get(self.name) != self:
            self.run()


_HAVE_RUN: dict[str, LocalModule] = {}


def local_modules() -> list[LocalModule]:
    """Those that this process has run."""
    return list(_HAVE_RUN.values())
