"""Choosing the device, and working on it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from bench.core.errors import InputError, unknown_name

PRECISIONS = ("float32", "bfloat16")


def choose_device(name: str) -> torch.device:
    name = str(name).strip().lower()
    gpus, has_mps = torch.cuda.device_count(), torch.backends.mps.is_available()
    if name == "auto":
        # Never an Apple GPU, whose path has not been tested.
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", name):
        raise unknown_name("device", name, ["auto", "cpu", "cuda", "cuda:N", "mps"])
    if name.startswith("cuda"):
        index = int(name.partition(":")[2] or 0)
        if index >= gpus:
            raise InputError(
                f"--device {name} needs a CUDA GPU, but torch {torch.__version__} finds "
                f"{f'only {gpus}' if gpus else 'none'}. "
                "Use --device cpu, or check the driver and the build of torch."
            )
        return torch.device("cuda", index)
    if name == "mps" and not has_mps:
        raise InputError("--device mps needs an Apple GPU, but torch finds none. Use --device cpu.")
    return torch.device(name)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return f"{device} ({torch.cuda.get_device_name(device)})"
    return str(device)


def has_bfloat16(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def memory_of(device: torch.device) -> int | None:
    """All the bytes of a GPU; None for another device."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return torch.mps.recommended_max_memory() if device.type == "mps" else None


def search_precision() -> str:
    """On a transformer. bfloat16 has not been seen to agree on hardware that has it."""
    asked = os.environ.get("BENCH_PRECISION", "").strip().lower() or "float32"
    if asked not in PRECISIONS:
        raise unknown_name("BENCH_PRECISION", asked, PRECISIONS)
    return asked


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Without waiting for the work that the device has queued."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


@contextmanager
def full_precision() -> Iterator[None]:
    """For verdicts and bounds. By default, cuDNN rounds float32 to ten bits of mantissa."""
    backends: Any = torch.backends
    kernels = (backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul)
    before = [kernel.fp32_precision for kernel in kernels]
    try:
        for kernel in kernels:
            kernel.fp32_precision = "ieee"
        with torch.autocast("cuda", enabled=False), torch.autocast("cpu", enabled=False):
            yield
    finally:
        for kernel, precision in zip(kernels, before, strict=True):
            kernel.fp32_precision = precision


@contextmanager
def without_denormals() -> Iterator[None]:
    """A CPU is many times slower on numbers below 1e-38, which wide bounds and long LSTMs give."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def is_out_of_memory(error: BaseException) -> bool:
    said = str(error).lower()
    signs = ("out of memory", "allocate memory", "alloc_failed")
    return isinstance(error, MemoryError) or any(sign in said for sign in signs)
