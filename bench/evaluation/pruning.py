"""Undoing the swaps that a success does not need."""

from contextlib import suppress

import numpy as np

from bench.core.arrays import Ints
from bench.evaluation.inquiry import Inquiry, OutOfQueries
from bench.evaluation.work import Asking
from bench.text.edits import Edits


def pruned(inquiry: Inquiry, candidate: Ints) -> Asking[Ints]:
    """A success of which no single swap can be undone, unless the queries run out first."""
    with suppress(OutOfQueries):
        shortest = inquiry.shortest
        is_shorter = shortest is not None and np.count_nonzero(shortest) < np.count_nonzero(
            candidate
        )
        if shortest is not None and is_shorter and (yield from inquiry.fools(shortest)):
            candidate = shortest
        while (shorter := (yield from _shorter(inquiry, candidate))) is not None:
            candidate = shorter
    return candidate


def _shorter(inquiry: Inquiry, candidate: Ints) -> Asking[Ints | None]:
    swapped = candidate.nonzero()[0]
    if len(swapped) == 1:
        return None
    undone = Edits(candidate[None], np.zeros_like(swapped), swapped, np.zeros_like(swapped))
    margins = inquiry.target.margin((yield from inquiry.score(undone)))
    spare = margins.argsort(kind="stable")[: np.count_nonzero(margins <= 0)]
    trials = undone[spare]
    if len(spare) > 2:
        # Undoing the least needed ones together saves a round for each.
        together = np.minimum.accumulate(trials)[:0:-1]
        flips = inquiry.target.is_wrong((yield from inquiry.score(Edits.of(together))))
        trials = np.vstack([together[flips][:1], trials])
    for trial in trials:
        if (yield from inquiry.fools(trial)):
            return trial  # type: ignore[no-any-return]
    return None
