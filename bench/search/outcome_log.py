"""An attack's outcomes as they come in, each with its share of the time."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any

from bench.core.storage.journal import Journal, open_journal
from bench.results.outcome import Outcome


class OutcomeLog:
    def __init__(self, key: str | None, earlier: "OutcomeLog | None" = None) -> None:
        """Each outcome is joined to that of its row in the log of the `earlier` round."""
        self.key, self.earlier = key, earlier
        self.outcomes: dict[int, Outcome] = {}
        self.seconds: dict[int, float] = defaultdict(float)
        #: Of the progress that is on show.
        self.advance: Callable[[int], None] = lambda steps: None
        self._journal, self._clock = Journal(), 0.0

    @contextmanager
    def opened(self) -> Iterator["OutcomeLog"]:
        """With what the cache has. Only the time spent in here is charged to its outcomes."""
        with open_journal(self.key) as self._journal:
            for stored, seconds in self._journal.entries:
                if (row := stored["row"]) not in self.outcomes:
                    self.outcomes[row], self.seconds[row] = Outcome.model_validate(stored), seconds
            self._clock = time.monotonic()
            yield self

    def add(self, outcomes: Sequence[Outcome]) -> None:
        if outcomes:
            self.charge(outcomes, time.monotonic() - self._clock)
            if earlier := self.earlier:
                outcomes = [after(outcome, earlier.outcomes[outcome.row]) for outcome in outcomes]
            self.keep(outcomes)
            self.advance(len(outcomes))

    def keep(self, outcomes: Sequence[Outcome]) -> None:
        """As they are."""
        for outcome in outcomes:
            self.outcomes[outcome.row] = outcome
            self.seconds[outcome.row] += self.earlier.seconds[outcome.row] if self.earlier else 0
        # An error may pass, so the next run tries that example again.
        sound = (outcome for outcome in outcomes if outcome.status != "error")
        self._journal.add([_cached(one), round(self.seconds[one.row], 6)] for one in sound)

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


def after(outcome: Outcome, earlier: Outcome | None) -> Outcome:
    """With what the attacks before it spent on the example, and any limit or refusal they met."""
    if earlier is None:
        return outcome
    update: dict[str, object] = {
        count: getattr(earlier, count) + getattr(outcome, count)
        for count in ("queries", "no_label")
    }
    # Then this one only looked for a shorter success. If it failed, the fewest edits are unknown.
    if earlier.swaps and outcome.status != "error":
        update["broken_by"] = earlier.broken_by
        update["stopped"] = "max-queries" if outcome.stopped == "max-queries" else earlier.stopped
        outcome = outcome if 0 < len(outcome.swaps) <= len(earlier.swaps) else earlier
    elif outcome.status == "held":
        update["candidate"] = outcome.candidate or earlier.candidate
        if not outcome.proof and earlier.stopped == "max-queries":
            update["stopped"] = "max-queries"
        if earlier.refused:
            # A model that flipped for a search and not for the referee may not repeat itself.
            update |= {"claimed": True, "refused": earlier.refused, "proof": None}
            update |= {"stopped": "undecided"} if outcome.proof else {}
    return outcome.model_copy(update=update)


def _cached(outcome: Outcome) -> dict[str, Any]:
    return outcome.stored() | ({"candidate": outcome.candidate} if outcome.candidate else {})
