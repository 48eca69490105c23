"""What the checks of models and of steps share."""

from biasaudit.plugin.components import Component
from biasaudit.plugin.context import Context

CONTEXT = Context(device_name="cpu", use_cache=False)
ROUNDING = 1e-3


def require(holds: object, component: Component, promise: str) -> None:
    __tracebackhide__ = True
    if not holds:
        raise AssertionError(f"'{component.name}' must {promise}.")
