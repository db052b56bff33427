"""--max-time: work that may take long asks here, between its steps, whether time is up."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import inf

_end: ContextVar[float] = ContextVar("end", default=inf)
_uncounted: ContextVar[float] = ContextVar("uncounted", default=0.0)
_command_start: ContextVar[float | None] = ContextVar("command start", default=None)


class OutOfTime(BaseException):
    """No `Exception`, so that nothing takes it for a fault of a model or an attack."""


def now() -> float:
    """In seconds, on a clock that stands still while `paused`."""
    return time.monotonic() - _uncounted.get()


@contextmanager
def paused() -> Iterator[None]:
    """For what cannot be cut short and is done only once: training, and downloads."""
    before = now()
    try:
        yield
    finally:
        _uncounted.set(time.monotonic() - before)


@contextmanager
def in_a_command() -> Iterator[None]:
    """A run in here counts its time from this moment, since imports take seconds."""
    before = _command_start.set(now())
    try:
        yield
    finally:
        _command_start.reset(before)


def start_of_a_run() -> float:
    return now() if (start := _command_start.get()) is None else start


@contextmanager
def limited_to(seconds: float) -> Iterator[None]:
    """Leaves the block, without an error, at its first `check` after so long."""
    before = _end.set(now() + seconds)
    try:
        yield
    except OutOfTime:
        pass
    finally:
        _end.reset(before)


def seconds_left() -> float:
    return end if (end := _end.get()) == inf else end - now()


def check() -> None:
    if seconds_left() <= 0:
        raise OutOfTime


def sleep(seconds: float) -> None:
    if seconds > 0:
        time.sleep(max(0, min(seconds, seconds_left())))
    check()
