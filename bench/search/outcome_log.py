"""An attack's outcomes as they come in, each with its share of the time."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile

from bench.core.storage.journal import Journal
from bench.results.metrics import share
from bench.results.outcome import Outcome


class OutcomeLog:
    def __init__(self, journal: Journal) -> None:
        self._journal, self._clock = journal, time.monotonic()
        self.outcomes = {o["row"]: Outcome.model_validate(o) for o, _ in journal.entries}
        self.seconds = defaultdict(float, {o["row"]: seconds for o, seconds in journal.entries})
        #: Of the progress that is on show.
        self.advance: Callable[[int], None] = lambda steps: None

    def add(self, outcomes: Sequence[Outcome]) -> None:
        if outcomes:
            self.charge(outcomes, time.monotonic() - self._clock)
            self.outcomes |= {outcome.row: outcome for outcome in outcomes}
            store(self._journal, [(outcome, self.seconds[outcome.row]) for outcome in outcomes])
            self.advance(len(outcomes))

    def charge(self, outcomes: Sequence[Outcome], seconds: float) -> None:
        """Share these seconds among them, as all the time since the last charge."""
        self._clock = time.monotonic()
        for outcome in outcomes:
            self.seconds[outcome.row] += seconds / len(outcomes)

    def finished(self, rows: Iterable[int]) -> tuple[list[Outcome], float]:
        """Those before the first unfinished row, and their seconds.

        Later ones are no fair sample: easy examples end sooner.
        """
        first = list(takewhile(self.outcomes.__contains__, rows))
        return [self.outcomes[row] for row in first], sum(self.seconds[row] for row in first)

    def figure_so_far(self, rows: Sequence[int]) -> str:
        if not (finished := self.finished(rows)[0]):
            return "no figure yet"
        robust = share("robust_accuracy", finished)
        figure = f"{100 * robust.value:.1f} ({100 * robust.low:.1f}-{100 * robust.high:.1f})"
        return f"robust accuracy so far {figure}, on the first {len(finished):,}"


def store(journal: Journal, timed: list[tuple[Outcome, float]]) -> None:
    # An error may pass, so the next run tries that example again.
    journal.add([o.stored(), round(seconds, 6)] for o, seconds in timed if o.status != "error")
