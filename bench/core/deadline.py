"""--max-time: work that may take long asks here, between its steps, whether time is up."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf

_end: ContextVar[float] = ContextVar("end", default=inf)


class OutOfTime(BaseException):
    """No `Exception`, so that nothing takes it for a fault of a model or an attack."""


@contextmanager
def limited_to(seconds: float | None) -> Iterator[None]:
    """Leaves the block, without an error, at its first `check` after so long."""
    before = _end.set(inf if seconds is None else time.monotonic() + seconds)
    try:
        yield
    except OutOfTime:
        pass
    finally:
        _end.reset(before)


def seconds_left() -> float:
    return end if (end := _end.get()) == inf else end - time.monotonic()


def check() -> None:
    if seconds_left() <= 0:
        raise OutOfTime


def sleep(seconds: float) -> None:
    if seconds > 0:
        time.sleep(max(0, min(seconds, seconds_left())))
    check()
