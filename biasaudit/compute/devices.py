"""Choosing a device, and measuring the memory used on it."""

import re
import sys
from typing import TYPE_CHECKING, Literal

from biasaudit.errors import InputError
from biasaudit.formatting import count

if TYPE_CHECKING:
    import torch

TrainingPrecision = Literal["auto", "fp32", "bf16"]
DEVICE_PATTERN = r"^(auto|cpu|mps|cuda(:\d+)?)$"
_NO_MEMORY = re.compile(r"DefaultCPUAllocator|out of memory|Invalid buffer size|std::bad_alloc")
"""On the CPU and on MPS, torch raises a plain RuntimeError, which only its words tell apart."""


def choose_device(wanted: str, gpu_index: int = 0) -> "torch.device":
    """The named device. "auto" is the first that is available of CUDA, MPS and CPU.

    A plain "cuda" means the GPU at `gpu_index`. Under torchrun, each process has its own GPU.
    """
    import torch

    available = []
    if torch.cuda.is_available():
        available += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        available.append("mps")
    available.append("cpu")

    name = wanted
    if name == "auto":
        name = available[0].partition(":")[0]
    if name == "cuda":
        name = f"cuda:{gpu_index}"
    if name not in available:
        raise InputError(f"Device '{name}' is not available. Choose from: {', '.join(available)}.")
    return torch.device(name)


def autocast_type(precision: TrainingPrecision, device: "torch.device") -> "torch.dtype | None":
    """The 16-bit type to train in, or None for fp32. "auto" chooses 16 bits only on CUDA."""
    import torch

    if precision == "bf16":
        return torch.bfloat16
    if precision == "fp32" or device.type != "cuda":
        return None
    native = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native else torch.float16


def describe_device(device: "torch.device") -> str:
    import torch

    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    if device.type == "cpu":
        return f"cpu ({count(torch.get_num_threads(), 'thread')})"
    return str(device)


def is_out_of_memory(error: BaseException) -> bool:
    torch = sys.modules.get("torch")  # If torch was never imported, it did not raise the error.
    if torch is None or not isinstance(error, RuntimeError):
        return False
    return isinstance(error, torch.OutOfMemoryError) or bool(_NO_MEMORY.search(str(error)))


def out_of_memory(error: BaseException) -> InputError | None:
    """The InputError to raise in place of a full device's error, or None for any other error."""
    if not is_out_of_memory(error):
        return None
    # The first two sentences of torch's message say how much memory was asked for.
    cause = ". ".join(str(error).split(". ")[:2])
    return InputError(f'The device ran out of memory. Free some, or set device = "cpu". ({cause})')


def peak_memory() -> dict[str, int]:
    """The most bytes that this process has held, by kind of memory. Unknown kinds are absent."""
    peaks = {}
    if sys.platform != "win32":
        import resource

        unit = 1 if sys.platform == "darwin" else 1024  # macOS counts bytes, and Linux kibibytes.
        peaks["RAM"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        gpus = range(torch.cuda.device_count())
        peaks["GPU"] = sum(torch.cuda.max_memory_allocated(gpu) for gpu in gpus)
    return peaks
