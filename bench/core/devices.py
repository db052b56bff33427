"""Choosing the device."""

import re

import torch

from bench.core.errors import InputError, unknown_name


def choose_device(name: str) -> torch.device:
    name = str(name).strip().lower()
    gpus, has_mps = torch.cuda.device_count(), torch.backends.mps.is_available()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if has_mps else "cpu"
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
