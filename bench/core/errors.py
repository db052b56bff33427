"""Errors that are reported as a message, without a traceback."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from traceback import walk_tb
from typing import Any

MAX_QUOTED = 40
#: The installed packages that plugins were loaded from.
PLUGIN_PACKAGES: set[str] = set()


class BenchError(Exception):
    """A run failed."""

    exit_status = 1


class InputError(BenchError):
    """What was asked for is wrong or missing. The message gives the cause and the remedy."""

    exit_status = 2


class UnsoundError(BenchError):
    """Raised with the evidence."""

    def __str__(self) -> str:
        said = "The model's bounds are unsound, so no record is written. Please report this."
        return f"{self.args[0]}. {said}"


class NewerWarning(str):
    """A record's warning that an earlier release did not give, so that its records may lack it."""


class DoesNotApply(InputError):
    """A defense does not fit the model's settings or the table. `--defense all` passes it over."""


class CellsFailed(BenchError):
    def __init__(self, failures: Sequence[object], records: Sequence[Any]) -> None:
        #: Of the cells that did not fail. They are saved.
        self.records = list(records)
        self.failures = list(failures)
        first = f"{len(failures)} of {len(failures) + len(records)} cell(s) failed."
        super().__init__("\n  ".join([first, *map(str, failures)]))


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    choices = sorted(known)
    nearest = " or ".join(repr(match) for match in get_close_matches(name.lower(), choices, n=2))
    hint = f" Did you mean {nearest}?" if nearest else ""
    listed = ", ".join(choices) or "none"
    return InputError(f"Unknown {kind} {name!r}.{hint} Choose from: {listed}.")


def describe(error: BaseException) -> str:
    place = users_line(error)
    return f"{type(error).__name__}: {error}" + (f" (in {place})" if place else "")


def users_line(error: BaseException) -> str | None:
    """The last line of a user's model or plugin that ran: not that of a library which it called."""
    for frame, line in reversed(list(walk_tb(error.__traceback__))):
        if _is_users(frame.f_globals):
            path, here = Path(frame.f_code.co_filename).absolute(), Path.cwd()
            file = path.relative_to(here) if path.is_relative_to(here) else path.name
            return f"{file}, line {line}"
    return None


def _is_users(module: Mapping[str, Any]) -> bool:
    package = str(module.get("__name__")).partition(".")[0]
    if package == "bench" or package in sys.stdlib_module_names:
        return False
    if package in PLUGIN_PACKAGES or package == "__main__":  # A notebook has no file.
        return True
    folders = Path(module.get("__file__") or "").parts
    return bool(folders) and {"site-packages", "dist-packages"}.isdisjoint(folders)


def shortened(value: object) -> str:
    """For a message. Python refuses to spell a number of thousands of digits."""
    if isinstance(value, int) and abs(value) > 10**MAX_QUOTED:
        return f"of over {MAX_QUOTED} digits"
    text = str(value)
    return text if len(text) <= MAX_QUOTED else f"{text[:MAX_QUOTED]}..."
