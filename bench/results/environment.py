"""The software and hardware of a run, with nothing that names a user, a host or a path."""

import platform
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path

import torch

from bench.core.devices import device_name
from bench.results.record import Environment

PACKAGES = ("robust-text-bench", "torch", "numpy", "transformers")
CODE = ("bench", "defenses", "attacks", "pyproject.toml")


def environment(device: torch.device, search_precision: str | None = None) -> Environment:
    return Environment(
        versions=_versions(),
        commit=_commit(),
        device=device_name(device),
        platform=f"{platform.system()} {platform.machine()}",
        search_precision=search_precision,
        threads=torch.get_num_threads(),
    )


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


@cache
def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        command = ["git", "-C", str(checkout), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        dirty = git("status", "--porcelain", "--", *CODE)
        return git("rev-parse", "HEAD") + ("+dirty" if dirty else "")
    except (OSError, subprocess.CalledProcessError):
        return None
