"""One example's search, from its first request to its pruned claim."""

from contextlib import suppress

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.streams import stream
from bench.search.certifiers import ProofAttempt, decide
from bench.search.requests import (
    Asking,
    Claim,
    Decide,
    Fools,
    Gradient,
    Scores,
    SearchFunction,
    checked,
    checked_edits,
)
from bench.search.state import OutOfQueries, SearchState
from bench.threats.text.edits import Edits


def run_search(
    state: SearchState, search: SearchFunction, prunes: bool = True, hands_on: bool = False
) -> Asking[Claim]:
    target, attempt = state.target, ProofAttempt(state)
    if not target.positions:
        return Claim(target, stopped="nothing-to-swap")
    try:
        candidate = yield from _follow(attempt, search)
        if attempt.proof:
            return Claim(target, queries=state.queries, stopped="proven", proof=attempt.proof)
        claim = yield from state.conclude(candidate, "finished")
        claim = claim._replace(candidate=(*candidate.tolist(),) if hands_on else None)
    except OutOfQueries:
        with suppress(OutOfQueries):
            best = state.strongest if state.success is None else state.success
            return (yield from state.conclude(best, "max-queries"))
        return Claim(target, queries=state.queries, stopped="max-queries")
    if claim.text is None:
        if attempt.success is not None:
            return claim._replace(text=attempt.success, stopped="succeeded")
        return claim._replace(stopped="undecided") if attempt.has_begun else claim
    if prunes and claim.claimed and state.repeatable:
        shorter = target.render((yield from pruned(state, candidate)))
        if shorter != claim.text:
            claim = claim._replace(text=shorter, unpruned=claim.text)
    return claim._replace(queries=state.queries)


def _follow(attempt: ProofAttempt, search: SearchFunction) -> Asking[Ints]:
    state, target = attempt.state, attempt.target
    steps = search(target, stream(state.seed, "search", target.row))
    answer: Floats | Ints | bool | None = None
    while True:
        try:
            request = steps.send(answer)
        except StopIteration as end:
            return checked(target, end.value)
        if isinstance(request, Scores):
            answer = yield from state.score(checked_edits(target, request.candidates))
        elif isinstance(request, Fools):
            if answer := (yield from state.fools(candidate := checked(target, request.candidate))):
                state.success = candidate
        elif isinstance(request, Gradient):
            answer = yield from state.gradient(np.asarray(request.weights))
        elif isinstance(request, Decide):
            answer = yield from decide(attempt, request)
        else:
            raise TypeError(f"a search yields requests like Scores, not {type(request).__name__}")


def pruned(state: SearchState, candidate: Ints) -> Asking[Ints]:
    """A success of which no single swap can be undone, unless the queries run out first."""
    with suppress(OutOfQueries):
        shortest = state.shortest
        if shortest is not None and np.count_nonzero(shortest) < np.count_nonzero(candidate):
            candidate = shortest if (yield from state.fools(shortest)) else candidate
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
