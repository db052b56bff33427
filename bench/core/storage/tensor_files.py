"""Tensors and JSON in one safetensors file, with a checksum of both."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, uint8

from bench.core.files import replacing
from bench.core.storage import cache


class DamagedFile(Exception):
    """The file is not what was written."""


def tensors_digest(tensors: Mapping[str, Tensor], text: str = "") -> str:
    checksum = hashlib.sha256(text.encode())
    for name, tensor in sorted(tensors.items()):
        checksum.update(f"{name}{tensor.dtype}{tuple(tensor.shape)}".encode())
        checksum.update(tensor.detach().cpu().contiguous().reshape(-1).view(uint8).numpy().data)
    return checksum.hexdigest()


def write_tensors(path: Path, tensors: Mapping[str, Tensor], facts: Mapping[str, Any]) -> None:
    # Copies, since safetensors refuses tensors that share memory, as tied weights do.
    stored = {name: t.detach().to("cpu", copy=True).contiguous() for name, t in tensors.items()}
    text = json.dumps(facts)
    with replacing(path) as partial:
        try:
            save_file(stored, partial, {"facts": text, "sha256": tensors_digest(stored, text)})
        except SafetensorError as error:
            raise OSError(str(error)) from None


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safe_open(path, framework="pt") as file:
            metadata = file.metadata() or {}
            # Copies, since Windows cannot replace or remove a file that is still mapped.
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as error:
        raise DamagedFile(str(error)) from None
    text = metadata.get("facts", "")
    if metadata.get("sha256") != tensors_digest(tensors, text):
        raise DamagedFile("its checksum is wrong")
    cache.mark_used(path)
    return tensors, json.loads(text)


def read_cached(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
    """A cache entry, or None if it has to be built."""
    try:
        return read_tensors(path) if path.exists() else None
    except DamagedFile:
        cache.discard_damaged(path)
        return None
