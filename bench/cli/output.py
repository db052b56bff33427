"""Standard output, which holds results and nothing else."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from bench.audit.verdicts import Verdict


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def report_verdicts(verdicts: "Sequence[Verdict]", as_json: bool) -> None:
    from bench.audit.verdicts import as_lines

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
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(results, 1)
        os.close(results)
