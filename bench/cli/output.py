"""Standard output, which holds results and nothing else."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import NoReturn

from bench.core.progress import notice


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


@contextmanager
def output_diverted() -> Iterator[None]:
    """What a user's model prints, from Python or native code, must not land among the results."""
    results, leave, process = os.dup(1), os._exit, os.getpid()

    def leave_loudly(status: int) -> NoReturn:
        """A model that calls `os._exit(0)` would end a run that measured nothing as a success."""
        if os.getpid() != process:  # That is how a forked child ends.
            leave(status)
        notice(f"Error: The model's code ended the process with os._exit({status}).")
        leave(status or 1)

    os.dup2(2, 1)
    os._exit = leave_loudly
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os._exit = leave
        os.dup2(results, 1)
        os.close(results)
