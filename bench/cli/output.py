"""Standard output, which holds results and nothing else."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING, NoReturn

import typer

from bench.core.progress import notice

if TYPE_CHECKING:
    from bench.results.verdicts import Verdict


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def report_verdicts(verdicts: "Sequence[Verdict]", as_json: bool) -> None:
    from bench.reports.verdicts import as_lines

    if as_json:
        print_json([asdict(verdict) | {"passed": not verdict.failures} for verdict in verdicts])
    else:
        print(as_lines(verdicts))
    if any(verdict.failures for verdict in verdicts):
        raise typer.Exit(1)


@contextmanager
def output_diverted() -> Iterator[None]:
    """What a user's model prints, from Python or native code, must not land among the results."""
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr), _no_silent_exit():
            yield
    finally:
        os.dup2(results, 1)
        os.close(results)


@contextmanager
def _no_silent_exit() -> Iterator[None]:
    """A model that calls `os._exit(0)` would end a run that measured nothing as a success."""
    leave, process = os._exit, os.getpid()

    def loudly(status: int) -> NoReturn:
        if os.getpid() != process:  # That is how a forked child ends.
            leave(status)
        notice(f"Error: The model's code ended the process with os._exit({status}).")
        leave(status or 1)

    os._exit = loudly
    try:
        yield
    finally:
        os._exit = leave
