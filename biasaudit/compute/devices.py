"""Choosing a device, and measuring the memory used on it."""

import sys
from typing import TYPE_CHECKING, Literal

from biasaudit.errors import InputError

if TYPE_CHECKING:
    import torch

TrainingPrecision = Literal["auto", "fp32", "bf16"]
DEVICE_PATTERN = r"^(auto|cpu|mps|cuda(:\d+)?)$"


def choose_device(wanted: str, card: int = 0) -> "torch.device":
    """The named device, or for "auto" the first there is of CUDA, MPS and CPU.

    `card` is the one that a plain "cuda" means: under torchrun, each process has its own.
    """
    import torch

    cards = torch.cuda.device_count() if torch.cuda.is_available() else 0
    present = [f"cuda:{index}" for index in range(cards)]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = present[0].partition(":")[0] if wanted == "auto" else wanted
    name = f"cuda:{card}" if name == "cuda" else name
    if name not in present:
        raise InputError(f"Device '{name}' is not available. Choose from: {', '.join(present)}.")
    return torch.device(name)


def autocast_type(precision: TrainingPrecision, device: "torch.device") -> "torch.dtype | None":
    """The reduced type to train in, or None for fp32. "auto" reduces on CUDA alone."""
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
    threads = torch.get_num_threads()
    return f"cpu ({threads} thread{'s' * (threads > 1)})" if device.type == "cpu" else str(device)


def is_out_of_memory(error: BaseException) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(error, torch.OutOfMemoryError)


def out_of_memory(error: BaseException) -> InputError | None:
    """A full device is a missing resource, whichever step filled it."""
    if not is_out_of_memory(error):
        return None
    said = ". ".join(str(error).split(". ")[:2])
    return InputError(f'The device ran out of memory. Free some, or set device = "cpu". ({said})')


def peak_memory() -> dict[str, int]:
    """The most bytes that this process has held, by kind of memory. Unknown kinds are absent."""
    peaks = {}
    if sys.platform != "win32":
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peaks["RAM"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        cards = range(torch.cuda.device_count())
        peaks["GPU"] = sum(torch.cuda.max_memory_allocated(card) for card in cards)
    return peaks
