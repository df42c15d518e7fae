"""A trial's share of a GPU, as the worker sees it."""

import warnings

import torch

from parfocal.errors import NodeError, describe

_CONTEXT_BYTES = 0.7 * 2**30
"""What a process takes on a GPU besides its tensors."""
_HEADROOM = 1.2


def acquire_device(gpus: float) -> torch.device:
    """Return the device, capped at this share: a greedy trial then runs out, and not its neighbour.

    Raises NodeError if `gpus` is positive and torch cannot run a kernel on a GPU.
    """
    if not gpus:
        return torch.device("cpu")
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.cuda.init()
        cap = 1.0 if gpus >= 1 else max(gpus - _CONTEXT_BYTES / _memory(), gpus / 2)
        torch.cuda.set_per_process_memory_fraction(cap)
        torch.ones((), device="cuda").add_(1).item()
    except (AssertionError, RuntimeError) as error:  # A CPU build of torch raises the first.
        raise NodeError(
            f"A trial was granted a GPU, and torch {torch.__version__} cannot use it: "
            f"{describe(error).rstrip('.')}. Fix the driver or the build of torch, or set "
            "[resources] gpus = 0."
        ) from None
    torch.cuda.reset_peak_memory_stats()
    return torch.device("cuda")


def describe_device(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name()})" if device.type == "cuda" else device.type


def release_device() -> bool:
    """Free the cached memory. Return False if the CUDA context is broken."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
    except RuntimeError:
        return False
    return True


def peak_share() -> float:
    """The share that would have held this stint, with room to spare."""
    return (_HEADROOM * torch.cuda.max_memory_reserved() + _CONTEXT_BYTES) / _memory()


def _memory() -> int:
    return torch.cuda.get_device_properties().total_memory
