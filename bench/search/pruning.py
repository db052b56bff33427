"""Undoing the swaps that a success does not need."""

from contextlib import suppress

import numpy as np

from bench.core.arrays import Ints
from bench.search.state import OutOfQueries, SearchState
from bench.search.work import Asking
from bench.text.edits import Edits


def pruned(state: SearchState, candidate: Ints) -> Asking[Ints]:
    """A success of which no single swap can be undone, unless the queries run out first."""
    with suppress(OutOfQueries):
        shortest = state.shortest
        is_shorter = shortest is not None and np.count_nonzero(shortest) < np.count_nonzero(
            candidate
        )
        if shortest is not None and is_shorter and (yield from state.fools(shortest)):
            candidate = shortest
        while (shorter := (yield from _shorter(state, candidate))) is not None:
            candidate = shorter
    return candidate


def _shorter(state: SearchState, candidate: Ints) -> Asking[Ints | None]:
    swapped = candidate.nonzero()[0]
    if len(swapped) == 1:
        return None
    undone = Edits(candidate[None], np.zeros_like(swapped), swapped, np.zeros_like(swapped))
    margins = state.target.margin((yield from state.score(undone)))
    spare = margins.argsort(kind="stable")[: np.count_nonzero(margins <= 0)]
    attempts = undone[spare]
    if len(spare) > 2:
        # Undoing the least needed ones together saves a round for each.
        together = np.minimum.accumulate(attempts)[:0:-1]
        flips = state.target.is_wrong((yield from state.score(Edits.of(together))))
        attempts = np.vstack([together[flips][:1], attempts])
    for attempt in attempts:
        if (yield from state.fools(attempt)):
            return attempt  # type: ignore[no-any-return]
    return None
