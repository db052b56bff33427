"""When a call to a model may begin, and making several at once."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from math import inf
from threading import Condition, Event, Lock
from typing import TypeVar

from bench.core import deadline

T = TypeVar("T")
R = TypeVar("R")
#: Seconds between two looks of a waiting thread at whether it is still wanted.
TICK = 0.05
# Few would provoke a server with a fixed limit every moment.
ANSWERS_FOR_ONE_MORE = 32
# Ctrl-C reaches only the main thread, which tells the others through this.
_called_off: ContextVar[Event | None] = ContextVar("called_off", default=None)


@dataclass
class Pace:
    #: The most texts in a call, the most calls a second, and the most that are under way at once.
    batch_size: int | None = None
    rate: float | None = None
    at_once: int = 1

    def __post_init__(self) -> None:
        self.under_way = 0
        #: How many calls at once the server is taken to bear.
        self._borne = inf
        self._last_call = self._paused_until = -inf
        self._one_is_alone = False
        # Only the thread that holds the door waits for its time, so all share one rate.
        self._door, self._ended = Lock(), Condition()

    @contextmanager
    def turn(self, alone: bool = False) -> Iterator[Callable[[float], None]]:
        """Around a call. Gives what slows all calls down, and pauses them so many seconds."""
        with self._door:
            self._wait_for_room(alone)
            self._wait_for_the_time()
            with self._ended:
                self._one_is_alone, had_company = alone, self.under_way > 0
                self.under_way += 1
        try:
            yield partial(self._slow_down, min(self._borne, self.at_once), had_company)
            with self._ended:
                self._borne += 1 / ANSWERS_FOR_ONE_MORE
        finally:
            with self._ended:
                self.under_way -= 1
                self._ended.notify()

    def _wait_for_room(self, alone: bool) -> None:
        with self._ended:
            while self.under_way and (
                alone or self._one_is_alone or self.under_way + 1 > self._borne
            ):
                self._ended.wait(TICK)
                _check()

    def _wait_for_the_time(self) -> None:
        sleep(self._last_call + 1 / self.rate - time.monotonic() if self.rate else 0)
        sat_out = -inf
        while sat_out < self._paused_until:  # Another call may lengthen the pause meanwhile.
            sat_out = self._paused_until
            sleep(sat_out - time.monotonic())
        self._last_call = time.monotonic()

    def _slow_down(self, allowed: float, had_company: bool, pause: float) -> None:
        """From what was `allowed` when the call began, so that calls which fail together halve
        the number only once."""
        with self._ended:
            self._paused_until = max(self._paused_until, time.monotonic() + pause)
            if had_company or self.under_way > 1:
                self._borne = max(1, min(self._borne, allowed / 2))


def side_by_side(
    fetch: Callable[[T], R],
    take: Callable[[T, Callable[[], R]], None],
    items: Sequence[T],
    threads: int,
) -> None:
    """Fetches the items in threads. `take` gets each in order, here, with what gives its result.

    Once `take` has raised, no other item is begun. Those under way are paid for, and still taken.
    At Ctrl-C or the deadline they are broken off, and only those that have come are taken.
    """
    if min(threads, len(items)) < 2:
        for item in items:
            take(item, partial(fetch, item))
        return
    called_off, context, failures = Event(), copy_context(), []  # The context has the deadline.
    context.run(_called_off.set, called_off)
    pool = ThreadPoolExecutor(threads)
    waiting: deque[tuple[T, Future[R]]] = deque()
    try:
        waiting += ((item, pool.submit(context.copy().run, fetch, item)) for item in items)
        while waiting:
            item, future = waiting.popleft()
            try:
                if not future.cancelled():
                    take(item, partial(result_of, future))
            except (Exception, SystemExit) as error:
                failures.append(error)
                pool.shutdown(wait=False, cancel_futures=True)
    finally:
        called_off.set()
        pool.shutdown(cancel_futures=True)
        for item, future in waiting:
            with suppress(Exception, SystemExit):
                if not (future.cancelled() or future.exception()):
                    take(item, future.result)
    if failures:
        raise failures[0]


def result_of(future: Future[R], meanwhile: Callable[[], None] = lambda: None) -> R:
    """It is cancelled at the deadline, at Ctrl-C, or if `meanwhile` raises."""
    try:
        while not wait([future], TICK).done:
            _check()
            meanwhile()
        return future.result()
    finally:
        future.cancel()


def sleep(seconds: float) -> None:
    while seconds > TICK and _called_off.get():
        deadline.sleep(TICK)
        _check()
        seconds -= TICK
    deadline.sleep(seconds)
    _check()


def _check() -> None:
    deadline.check()
    if (called_off := _called_off.get()) and called_off.is_set():
        raise CancelledError
