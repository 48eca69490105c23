"""The team that torchrun starts, which communicates through torch.distributed."""

import atexit
import logging
import os
import re
import traceback
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from biasaudit.compute.devices import out_of_memory
from biasaudit.compute.packing import Packed, pack, unpack
from biasaudit.compute.team import RankLost, Team
from biasaudit.errors import InputError

if TYPE_CHECKING:
    import torch

_log = logging.getLogger(__name__)


class _Call(NamedTuple):
    """Rank 0's request that every rank call a method."""

    new_target: Packed | None
    """None if the method is to be called on the same object as last time."""
    method: str
    arguments: Sequence[tuple[Any, ...]]


class _Finish(NamedTuple):
    """Rank 0's last message of a run."""

    outcome: object


class Ranks(Team):
    """The processes that torchrun started."""

    def __init__(self) -> None:
        import torch
        import torch.distributed as dist

        # Its default arguments would hold on to the default group, if that existed already.
        import torch.distributed.nn

        if not {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"} <= os.environ.keys():
            raise InputError("A distributed run must be started by torchrun.")
        self.rank = int(os.environ["RANK"])
        self.size = int(os.environ["WORLD_SIZE"])
        self.local_rank = int(os.environ.get("LOCAL_RANK", 0))
        self._last_target: weakref.ref[object] | None = None
        self._others_are_waiting = True
        """Whether the other ranks are waiting for a message, and not in the middle of a call."""

        # Until this is set, whatever torch or NCCL allocates without naming a GPU is on the first.
        if torch.cuda.is_available() and self.local_rank < torch.cuda.device_count():
            torch.cuda.set_device(self.local_rank)
        has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
        backend = "cpu:gloo,cuda:nccl" if has_nccl else "gloo"
        # Rank 0 only ever waits for one batch. The others also wait while it works alone.
        timeout = timedelta(minutes=30) if self.rank == 0 else timedelta(days=30)
        with self._communicating():
            if not dist.is_initialized():
                dist.init_process_group(backend, timeout=timeout)
                atexit.register(_destroy_process_group)
                # None is the default group. A reference to it would keep gloo's threads alive
                # while Python shuts down, where they can abort the process.
                self._group: Any = None
            else:
                self._group = dist.new_group(backend=backend, timeout=timeout)

    def call(self, target: object, method: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        packed: Packed | None = None
        tensors: list[torch.Tensor] = []
        if self._last_target is None or self._last_target() is not target:
            packed, tensors = pack(target, self)
        self._others_are_waiting = False
        self._broadcast(_Call(packed, method, arguments))
        for tensor in tensors:
            self._broadcast_tensor(tensor.detach().cpu().contiguous())
        self._last_target = weakref.ref(target)
        results = self._answer(target, method, arguments)
        self._others_are_waiting = True
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results

    def add_up(self, tensors: Sequence["torch.Tensor"]) -> None:
        import torch.distributed as dist

        with self._communicating():
            pending = [
                dist.all_reduce(tensor, group=self._group, async_op=True) for tensor in tensors
            ]
            for work in pending:
                assert work is not None
                work.wait()

    def serve(self) -> object:
        """Answer rank 0's calls until it finishes. Returns the outcome that it finished with."""
        target: object = None
        while True:
            message = self._broadcast()
            if isinstance(message, _Finish):
                return message.outcome
            if message.new_target:
                target = None  # The old one may be filling the GPU.
                target = self._receive(message.new_target)
            self._answer(target, message.method, message.arguments)

    def finish(self, outcome: object) -> None:
        """Let the other ranks go. If they are inside a call, they stop when this process does."""
        self._last_target = None
        if not self._others_are_waiting:
            return
        try:
            self._broadcast(_Finish(outcome))
        except RankLost as error:
            _log.info("The other ranks could not be told that the run has ended: %s", error)

    def _receive(self, packed: Packed) -> object:
        """The object that rank 0 is sending, or the error that kept it from being rebuilt."""
        import torch

        tensors = [torch.empty(layout.shape, dtype=layout.dtype) for layout in packed.layouts]
        for tensor in tensors:
            self._broadcast_tensor(tensor)
        try:
            return unpack(packed, tensors, self)
        except Exception as error:  # Rank 0 gets it as the answer to its call.
            return error

    def _answer(self, target: object, method: str, arguments: Sequence[Any]) -> list[Any]:
        """Do this rank's share of a call. Rank 0 gets every rank's result, or its error."""
        import torch.distributed as dist

        result: object = None
        try:
            if isinstance(target, Exception):
                raise target
            if self.rank < len(arguments):
                result = getattr(target, method)(*arguments[self.rank])
        except RankLost:
            raise
        except Exception as error:
            result = error if self.rank == 0 else self._picklable(error)
        results: list[Any] = [None] * self.size
        with self._communicating():
            if self.rank == 0:
                # Its own result is here already, and need not be pickled.
                dist.gather_object(None, results, 0, self._group)
            else:
                dist.gather_object(result, None, 0, self._group)
        return [result, *results[1 : len(arguments)]]

    def _picklable(self, error: Exception) -> Exception:
        """An error that can be sent to rank 0, and that names this rank."""
        error = out_of_memory(error) or error
        if isinstance(error, InputError):
            return InputError(f"Rank {self.rank}: {error}")
        return RuntimeError(f"Rank {self.rank}: {''.join(traceback.format_exception(error))}")

    def _broadcast(self, message: _Call | _Finish | None = None) -> Any:
        """Rank 0 passes a message, and every rank gets it as the result."""
        import torch.distributed as dist

        messages = [message]
        with self._communicating():
            dist.broadcast_object_list(messages, 0, self._group)
        return messages[0]

    def _broadcast_tensor(self, tensor: "torch.Tensor") -> None:
        """Fill the other ranks' tensors from rank 0's. As bytes, any dtype can be sent."""
        import torch
        import torch.distributed as dist

        with self._communicating():
            dist.broadcast(tensor.reshape(-1).view(torch.uint8), 0, self._group)

    @contextmanager
    def _communicating(self) -> Iterator[None]:
        """Turn a failure of torch.distributed into RankLost."""
        try:
            yield
        except RuntimeError as error:
            self._others_are_waiting = False
            _log.info("torch.distributed failed: %s", error)
            cause = _first_sentence(error)
            raise RankLost(f"Rank {self.rank} lost contact with another rank. ({cause})") from error


@cache
def join() -> Ranks:
    """Join the team. It is made once: a second group would read torchrun's outdated addresses."""
    return Ranks()


def _destroy_process_group() -> None:
    import torch.distributed as dist

    if dist.is_initialized():
        dist.destroy_process_group()


def _first_sentence(error: RuntimeError) -> str:
    """The start of torch's message, without the place in its source code that it begins with."""
    one_line = " ".join(str(error).split())
    return re.sub(r"^\[\S+\] ", "", one_line).partition(". ")[0]
