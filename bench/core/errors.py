"""Errors that are reported as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class BenchError(Exception):
    """A run failed."""

    exit_status = 1


class InputError(BenchError):
    """What was asked for is wrong or missing. The message gives the cause and the remedy."""

    exit_status = 2


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = sorted(known)
    nearest = " or ".join(repr(match) for match in get_close_matches(name.lower(), choices, n=2))
    hint = f" Did you mean {nearest}?" if nearest else ""
    return InputError(
        f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices) or 'none'}."
    )


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"
