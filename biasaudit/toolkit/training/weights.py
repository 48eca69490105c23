"""Copies of a module's weights, and the best of them by validation score."""

from typing import Any

import torch


def trainable_state(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    """The state that training can change. Frozen weights, as under an adapter, are left out."""
    weights = module.named_parameters(remove_duplicate=False)
    frozen = {name for name, weight in weights if not weight.requires_grad}
    return {name: value for name, value in module.state_dict().items() if name not in frozen}


class BestWeights:
    """Remembers the validation scores, and the weights with the lowest. A tie goes to the later."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module = module
        self._weights: dict[str, torch.Tensor] = {}
        self.step: int | None = None
        self.scores: dict[int, float | None] = {}

    def record(self, step: int, score: float | None) -> None:
        earlier = [other for other in self.scores.values() if other is not None]
        if score is not None and score <= min(earlier, default=score):
            # The copy is in RAM, so that it takes none of the GPU's memory.
            state = trainable_state(self._module)
            self._weights = {name: value.to("cpu", copy=True) for name, value in state.items()}
            self.step = step
        # This comes last: a check that was interrupted before here is repeated on resuming.
        self.scores[step] = score

    def restore(self) -> None:
        """Put the best weights into the module, if there are any."""
        if self.step is not None:
            self._module.load_state_dict(self._weights, strict=False)

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self._weights, "step": self.step, "scores": self.scores}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._weights, self.step, self.scores = state["weights"], state["step"], state["scores"]
