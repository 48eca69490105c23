"""Pickles an object for the other ranks, with its tensors kept apart."""

import io
import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from biasaudit.compute.devices import choose_device
from biasaudit.compute.local_modules import LocalModule, local_modules
from biasaudit.compute.team import Team
from biasaudit.errors import InputError

if TYPE_CHECKING:
    import torch

_TEAM = "team"
"""Stands for the team in a pickle, since each rank must get its own team object there."""


class TensorLayout(NamedTuple):
    """What a rank must know to receive a tensor."""

    shape: "torch.Size"
    dtype: "torch.dtype"
    device_type: str


class Packed(NamedTuple):
    """An object without its tensors. They are sent after it, one by one, which saves a copy."""

    pickled: bytes
    layouts: list[TensorLayout]
    modules: list[LocalModule]
    """The object's class may be defined in one of these."""


def pack(target: object, team: Team) -> tuple[Packed, list["torch.Tensor"]]:
    buffer = io.BytesIO()
    packer = _Packer(buffer, team)
    try:
        packer.dump(target)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"The model cannot be sent to the other ranks ({error}). Run it in one process."
        ) from error
    layouts = [
        TensorLayout(tensor.shape, tensor.dtype, tensor.device.type) for tensor in packer.tensors
    ]
    return Packed(buffer.getvalue(), layouts, local_modules()), packer.tensors


def unpack(packed: Packed, tensors: Sequence["torch.Tensor"], team: Team) -> object:
    """Rebuild the object. A tensor that was on rank 0's GPU is put on this rank's GPU."""
    for module in packed.modules:
        module.run_once()
    return _Unpacker(packed, tensors, team).load()


class _Packer(pickle.Pickler):
    """Writes each tensor as its index in `tensors`."""

    def __init__(self, buffer: io.BytesIO, team: Team) -> None:
        super().__init__(buffer)
        self._team = team
        self.tensors: list[torch.Tensor] = []

    def persistent_id(self, obj: Any) -> int | str | None:
        import torch

        if type(obj) is torch.Tensor:
            self.tensors.append(obj)
            return len(self.tensors) - 1
        if obj is self._team:
            return _TEAM
        return None


class _Unpacker(pickle.Unpickler):
    def __init__(self, packed: Packed, tensors: Sequence["torch.Tensor"], team: Team) -> None:
        super().__init__(io.BytesIO(packed.pickled))
        self._layouts = packed.layouts
        self._tensors = tensors
        self._team = team

    def persistent_load(self, pid: Any) -> object:
        if pid == _TEAM:
            return self._team
        device = choose_device(self._layouts[pid].device_type, self._team.local_rank)
        return self._tensors[pid].to(device)
