"""Errors that are reported as a message, without a traceback."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import Any

MAX_QUOTED = 40


class BenchError(Exception):
    """A run failed."""

    exit_status = 1


class InputError(BenchError):
    """What was asked for is wrong or missing. The message gives the cause and the remedy."""

    exit_status = 2


class UnsoundError(BenchError):
    def __init__(self, evidence: str) -> None:
        super().__init__(
            f"{evidence}. The model's bounds are unsound, so no record is written. "
            "Please report this."
        )
        self.evidence = evidence

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return type(self), (self.evidence,)


class NewerWarning(str):
    """A record's warning that an earlier release did not give, so that its records may lack it."""


class DoesNotApply(InputError):
    """A defense does not fit the model's settings or the table. `--defense all` passes it over."""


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


def shortened(value: object) -> str:
    """For a message. Python refuses to spell a number of thousands of digits."""
    if isinstance(value, int) and abs(value) > 10**MAX_QUOTED:
        return f"of over {MAX_QUOTED} digits"
    text = str(value)
    return text if len(text) <= MAX_QUOTED else f"{text[:MAX_QUOTED]}..."
