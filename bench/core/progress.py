"""Notices and progress, on standard error: bars on a terminal, plain lines elsewhere."""

import sys
import threading
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    Task,
    TextColumn,
    TimeRemainingColumn,
)
from rich.text import Text

from bench.core.deadline import seconds_left

SECONDS_BETWEEN_LINES = 15
#: In a notebook, where one line is written over.
SECONDS_BETWEEN_UPDATES = 1
PATIENCE_SECONDS = 60.0
# Emoji and several scripts are spelt with these, and they neither hide nor reorder text.
_JOINERS = "\u200c\u200d"
_UNPRINTABLE = ("Cc", "Cs", "Cf", "Zl", "Zp")


def printable(text: str, keep: str = "") -> str:
    """Spell out control and invisible characters, so that a user's text shows as what it is."""
    if text.isprintable():
        return text
    return "".join(
        ascii(letter)[1:-1]
        if unicodedata.category(letter) in _UNPRINTABLE and letter not in _JOINERS + keep
        else letter
        for letter in text
    )


class _LastLine:
    """A notebook is no terminal, but a carriage return takes it back to the start of a line."""

    width = 0

    @staticmethod
    def can_be_rewritten() -> bool:
        return type(sys.stderr).__module__.startswith("ipykernel.")

    @classmethod
    def rewrite(cls, text: str = "") -> None:
        if text or cls.width:
            end = "" if text else "\r"
            print(
                f"\r{text:{cls.width}}" if cls.width else text, end=end, file=sys.stderr, flush=True
            )
            cls.width = max(len(text), cls.width) if text else 0


def notice(message: str) -> None:
    # A closed pipe must not cost the user a run.
    with suppress(OSError, ValueError):
        _LastLine.rewrite()
        print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


@contextmanager
def waiting_for(call: Callable[[], str]) -> Iterator[None]:
    """Around a user's code: names the call after a minute, and each time its wait has doubled."""
    ended, started = threading.Event(), time.monotonic()

    def watch() -> None:
        while not ended.wait(max(PATIENCE_SECONDS, time.monotonic() - started)):
            notice(f"Still waiting, after {duration(time.monotonic() - started)}, for {call()}.")

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


@contextmanager
def track(
    task: str, total: int, done: int = 0, so_far: Callable[[], str] | None = None
) -> Iterator[Callable[[int], None]]:
    """Show a task's progress, time left and result `so_far`. Gives what advances it."""
    if not sys.stderr.isatty():
        try:
            yield _Lines(printable(task), total, done, so_far).advance
        finally:
            _LastLine.rewrite()
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(None),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("left"),
        *([_SoFar(so_far)] if so_far else []),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=2,
        # Its default of 30 s gives no estimate where an example takes longer.
        speed_estimate_period=3600,
    ) as bars:
        bar = bars.add_task(printable(task), total=total, completed=done)
        yield lambda steps: bars.advance(bar, steps)


class _SoFar(ProgressColumn):
    max_refresh = 2.0

    def __init__(self, so_far: Callable[[], str]) -> None:
        super().__init__()
        self.so_far = so_far

    def render(self, task: Task) -> Text:
        return Text(self.so_far().replace(" accuracy", "").replace(", on the first", " of"))


class _Lines:
    def __init__(self, task: str, total: int, done: int, so_far: Callable[[], str] | None) -> None:
        self.task, self.total, self.done, self.done_at_start = task, total, done, done
        self.started = self.last_line = time.monotonic()
        self.so_far = so_far

    def advance(self, steps: int) -> None:
        self.done += steps
        now = time.monotonic()
        in_place = _LastLine.can_be_rewritten()
        pause = SECONDS_BETWEEN_UPDATES if in_place else SECONDS_BETWEEN_LINES
        if now - self.last_line >= pause and self.done_at_start < self.done:
            self.last_line = now
            pace = (now - self.started) / (self.done - self.done_at_start)
            left = duration(max(0, min(pace * (self.total - self.done), seconds_left())))
            result = f"; {self.so_far()}" if self.so_far else ""
            say = _LastLine.rewrite if in_place else notice
            say(f"{self.task}: {self.done:,} of {self.total:,}, about {left} left{result}")
