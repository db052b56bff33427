"""Names for a caller's objects, good for the length of a call."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

#: The part of a name that differs from call to call.
TOKEN = r"[0-9a-f]{32}/"
_held: dict[str, Any] = {}


@contextmanager
def holding(thing: object, prefix: str = "") -> Iterator[str]:
    _held[name := f"{prefix}{uuid4().hex}/memory"] = thing
    try:
        yield name
    finally:
        del _held[name]


def held(name: str | None) -> Any:
    """None, if that names nothing in memory."""
    return _held.get(name or "")
