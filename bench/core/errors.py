"""Errors that are reported as a message, without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any


class BenchError(Exception):
    """A run failed."""

    exit_status = 1


class InputError(BenchError):
    """What was asked for is wrong or missing. The message gives the cause and the remedy."""

    exit_status = 2


class CellsFailed(BenchError):
    def __init__(self, failures: Sequence[object], records: Sequence[Any]) -> None:
        #: Of the cells that did not fail. They are saved.
        self.records = list(records)
        first = f"{len(failures)} of {len(failures) + len(records)} cell(s) failed."
        super().__init__("\n  ".join([first, *map(str, failures)]))


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = sorted(known)
    nearest = " or ".join(repr(match) for match in get_close_matches(name.lower(), choices, n=2))
    hint = f" Did you mean {nearest}?" if nearest else ""
    listed = ", ".join(choices) or "none"
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed}.")


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
