"""Clocks, memory, and a process of its own for each measurement."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")
Figures = dict[str, Any]


def timed(work: Callable[[], T]) -> tuple[T, float]:
    started = time.perf_counter()
    result = work()
    return result, time.perf_counter() - started


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def isolated(function: str, *arguments: object) -> Figures:
    """`module.function(*arguments)` in a new process, so that its peak memory is its own."""
    print(f"Measuring {function}{arguments}", file=sys.stderr, flush=True)
    command = [sys.executable, "-m", __name__, function, json.dumps(arguments)]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    figures: Figures = json.loads(output.splitlines()[-1])
    return figures


if __name__ == "__main__":
    module, name = sys.argv[1].rsplit(".", 1)
    result = getattr(import_module(f"benchmarks.{module}"), name)(*json.loads(sys.argv[2]))
    print(json.dumps({"megabytes": peak_megabytes()} | result))
