"""--max-time: one clock for all the cells of a run, and what it is spent on first."""

from collections.abc import Callable, Sequence
from math import inf
from typing import Protocol

from bench.core.deadline import limited_to, now, seconds_left
from bench.core.progress import track
from bench.search.caveats import DRAWS_COMPARED

#: Of the time left, the most for the clean accuracy on the whole sample, and for false alarms.
CLEAN_SHARE, ALARMS_SHARE = 0.25, 0.2
#: Of all the time, what is kept for writing the records.
RESERVE = 0.02
#: An unfinished step may be lost, so none should take more of the time left.
STEP_SHARE = 0.2


class Timed(Protocol):
    """A cell's measurement. Each step does nothing where it is done already, or has failed."""

    rows: list[int]

    def predict(self, count: int) -> None: ...

    def count_alarms(self, count: int) -> None: ...

    def attack_the_first(self, count: int) -> None: ...

    def go_on(self, count: int) -> None:
        """Takes so many more examples through its current round."""

    @property
    def other_rows(self) -> int: ...

    @property
    def round(self) -> tuple[int, int] | None:
        """The rounds that it has finished, and the examples that wait in this one."""

    @property
    def seconds_to_redraw(self) -> float:
        """For one fresh draw on each example, if its model draws."""


def share_the_time(cells: Sequence[Timed], end: float, seconds: float) -> None:
    """Until `end`, of `seconds` in all. Every cell finishes a round before any starts the next."""
    end -= RESERVE * seconds
    examples = max(len(cell.rows) for cell in cells)
    with limited_to(CLEAN_SHARE * (end - now())):
        _abreast("Predicting", [cell.predict for cell in cells], examples)
    with limited_to(ALARMS_SHARE * (end - now())):
        most = max(cell.other_rows for cell in cells)
        _abreast("Counting false alarms", [cell.count_alarms for cell in cells], most)
    redrawing = DRAWS_COMPARED * sum(cell.seconds_to_redraw for cell in cells)
    with limited_to(max(end - now() - redrawing, (end - now()) / 2)):
        _abreast("Attacking", [cell.attack_the_first for cell in cells], examples)
        _later_rounds(cells)


def _abreast(task: str, steps: Sequence[Callable[[int], None]], total: int) -> None:
    """Takes each to the same, growing counts, so that all have got as far when time is up."""
    done, size, started = 0, 1, now()
    with track(task, total) as advance:
        while done < total:
            size = min(size, total - done)
            for step in steps:
                step(done + size)
            advance(size)
            done += size
            size = _next_size(size, (now() - started) / done)


def _later_rounds(cells: Sequence[Timed]) -> None:
    """A round that is not finished is lost, so one that looks too long waits for the others."""
    #: By cell and round: the examples that it has taken, their seconds, and the size of a step.
    paces: dict[tuple[int, int], tuple[int, float, int]] = {}

    def urgency(cell: Timed) -> tuple[bool, int, float]:
        finished, waiting = cell.round or (0, 0)
        taken, seconds, _ = paces.get((id(cell), finished), (1, 0.0, 0))
        return (needs := waiting * seconds / taken) > seconds_left(), finished, needs

    while unfinished := [cell for cell in cells if cell.round]:
        cell, started = min(unfinished, key=urgency), now()
        finished, waiting = cell.round or (0, 0)
        taken, seconds, size = paces.get(key := (id(cell), finished), (0, 0.0, 2))
        cell.go_on(size)
        taken, seconds = taken + min(size, waiting), seconds + now() - started
        paces[key] = taken, seconds, _next_size(size, seconds / taken)


def _next_size(size: int, seconds_each: float) -> int:
    fitting = STEP_SHARE * seconds_left() / seconds_each if seconds_each > 0 else inf
    return max(1, int(min(2 * size, fitting)))
