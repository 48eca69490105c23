"""The team that torchrun starts, over torch.distributed."""

import atexit
import io
import os
import pickle
import re
import traceback
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

from biasaudit.compute.devices import choose_device, out_of_memory
from biasaudit.compute.team import RankLost, Team
from biasaudit.errors import InputError

if TYPE_CHECKING:
    import torch


class Ranks(Team):
    """The processes that torchrun started."""

    def __init__(self) -> None:
        import torch
        import torch.distributed as dist

        if not {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
            raise InputError("A distributed run must be started by torchrun.")
        self.rank, self.size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self.local_rank = int(os.environ.get("LOCAL_RANK", 0))
        self._resident: Callable[[], object] = lambda: None
        self._in_step = True
        nccl = torch.cuda.is_available() and dist.is_nccl_available()
        backend = "cpu:gloo,cuda:nccl" if nccl else "gloo"
        # Rank 0 waits for one batch. The others also wait while it works alone.
        patience = timedelta(days=30) if self.rank else timedelta(minutes=30)
        with self._talking():
            if not dist.is_initialized():
                dist.init_process_group(backend, timeout=patience)
                atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
                self._group: Any = dist.group.WORLD
            else:
                self._group = dist.new_group(backend=backend, timeout=patience)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            self._in_step = False
            said = re.sub(r"^\[\S+\] ", "", " ".join(str(error).split())).partition(". ")[0]
            raise RankLost(f"Rank {self.rank} lost contact with another rank. ({said})") from error

    def _broadcast(self, message: object = None) -> Any:
        import torch.distributed as dist

        box = [message]
        with self._talking():
            dist.broadcast_object_list(box, 0, self._group)
        return box[0]

    def _answer(self, resident: object, method: str, arguments: Sequence[Any]) -> list[Any]:
        """Do this rank's share. Rank 0 gets every rank's result, or its error."""
        import torch.distributed as dist

        result: object = None
        try:
            if isinstance(resident, Exception):
                raise resident
            if self.rank < len(arguments):
                result = getattr(resident, method)(*arguments[self.rank])
        except RankLost:
            raise
        except Exception as error:
            result = self._portable(error) if self.rank else error
        results: list[Any] = [None] * self.size
        with self._talking():
            sent, into = (result, None) if self.rank else (None, results)
            dist.gather_object(sent, into, 0, self._group)
        return [result, *results[1 : len(arguments)]]

    def _portable(self, error: Exception) -> Exception:
        if isinstance(known := out_of_memory(error) or error, InputError):
            return InputError(f"Rank {self.rank}: {known}")
        return RuntimeError(f"Rank {self.rank}: {''.join(traceback.format_exception(error))}")

    def call(
        self, resident: object, method: str, arguments: Sequence[tuple[Any, ...]]
    ) -> list[Any]:
        parcel = None if self._resident() is resident else _Packer(self, resident)
        self._in_step = False  # until every rank has answered
        self._broadcast((parcel and (parcel.pickled, parcel.layouts), method, arguments))
        for tensor in parcel.tensors if parcel else ():
            self._share(tensor.detach().cpu().contiguous())
        self._resident = weakref.ref(resident)
        results = self._answer(resident, method, arguments)
        self._in_step = True
        for each in results:
            if isinstance(each, Exception):
                raise each
        return results

    def _share(self, tensor: "torch.Tensor") -> "torch.Tensor":
        import torch
        import torch.distributed as dist

        with self._talking():
            dist.broadcast(tensor.reshape(-1).view(torch.uint8), 0, self._group)
        return tensor

    def add_up(self, tensors: Sequence["torch.Tensor"]) -> None:
        import torch.distributed as dist

        with self._talking():
            for work in [dist.all_reduce(t, group=self._group, async_op=True) for t in tensors]:
                assert work is not None
                work.wait()

    def serve(self) -> object:
        """Answer rank 0's calls until it finishes. Returns what it finished with."""
        import torch

        resident: object = None
        while True:
            parcel, method, arguments = self._broadcast()
            if method is None:
                return arguments
            if parcel:
                pickled, layouts = parcel
                tensors = [
                    (self._share(torch.empty(shape, dtype=dtype)), kind)
                    for shape, dtype, kind in layouts
                ]
                try:
                    del resident  # It may be filling the card.
                    resident = _Unpacker(self, pickled, tensors).load()
                except Exception as error:  # It is reported as the answer to the call.
                    resident = error
                del tensors
            self._answer(resident, method, arguments)

    def finish(self, outcome: object) -> None:
        """Let the other ranks go. If they are out of step, they stop when this process does."""
        self._resident = lambda: None
        if self._in_step:
            with suppress(RankLost):
                self._broadcast((None, None, outcome))


@cache
def join() -> Ranks:
    """Once in a process. A group made again would read the old addresses from torchrun's store."""
    return Ranks()


class _Packer(pickle.Pickler):
    """Leaves tensors out of the pickle, so that they can be sent one by one with no copy."""

    def __init__(self, team: Team, resident: object) -> None:
        super().__init__(buffer := io.BytesIO())
        self._team = team
        self.tensors: list[torch.Tensor] = []
        try:
            self.dump(resident)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(
                f"The model cannot be sent to the other ranks ({error}). Run it in one process."
            ) from error
        self.pickled = buffer.getvalue()
        self.layouts = [(each.shape, each.dtype, each.device.type) for each in self.tensors]

    def persistent_id(self, obj: Any) -> int | str | None:
        import torch

        if type(obj) is torch.Tensor:
            self.tensors.append(obj)
            return len(self.tensors) - 1
        return "team" if obj is self._team else None


class _Unpacker(pickle.Unpickler):
    """Puts what was on rank 0's card on this rank's."""

    def __init__(self, team: Team, pickled: bytes, tensors: list[tuple["torch.Tensor", str]]):
        super().__init__(io.BytesIO(pickled))
        self._team, self._tensors = team, tensors

    def persistent_load(self, pid: Any) -> object:
        if pid == "team":
            return self._team
        tensor, kind = self._tensors[pid]
        return tensor.to(choose_device(kind, self._team.local_rank))
