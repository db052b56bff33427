"""The ways to prove that no candidate meets the goal. No attack can forge one of these proofs."""

from contextlib import suppress
from itertools import accumulate
from typing import cast

import numpy as np

from bench.core.arrays import Ints
from bench.core.errors import UnsoundError
from bench.models.proofs.enumeration import level_sizes, with_swaps
from bench.models.proofs.relaxation import PROOF_MARGIN, Relaxed
from bench.results.outcome import Proof
from bench.search.proof_attempt import Found, ProofAttempt
from bench.search.requests import Asking, Decide, Work
from bench.search.state import SearchState
from bench.threats.target import Target
from bench.threats.text.edits import Edits
from bench.victims.victim import FREE, Box

# A box's bounds cost about as much as scoring this many candidates.
BOX_COST = 10
BOXES_AT_ONCE = 64


def decide(attempt: ProofAttempt, request: Decide) -> Asking[Ints]:
    """The strongest candidate that it saw. Sets `attempt.proof` if there is none that fools."""
    state, room = attempt.state, request.budget
    if state.max_queries is not None:
        room = min(room, state.max_queries - state.queries)
    if request.whole and sum(level_sizes(state.target, room)) > room:
        return state.target.original
    attempt.has_begun = True
    with suppress(Found):
        for certifier in CERTIFIERS:
            attempt.proof = attempt.proof or (yield from certifier(attempt, request))
    return attempt.strongest


def by_intervals(attempt: ProofAttempt, request: Decide) -> Asking[Proof | None]:
    if not _has_bounds(attempt.state):
        return None
    left = yield from _unproven(attempt.target, Box.whole(attempt.target).choices[None])
    return None if len(left) else "bounds"


def by_relaxation(attempt: ProofAttempt, request: Decide) -> Asking[Proof | None]:
    target, state = attempt.target, attempt.state
    if request.splits is None or not state.victim.can_relax(target):
        return None
    found = cast(Relaxed, (yield Work("relaxation", target, [(target, request.splits)])))
    if found.bound > PROOF_MARGIN:
        # No search will test this proof, so the model is asked where the bound is tightest.
        (margin,) = target.margin((yield from attempt.plain(found.candidate[None])))
        if not found.is_borne_out(margin):
            raise UnsoundError(f"In row {target.row}, the model contradicts the relaxation")
        return "relaxation"
    if request.budget and 0 < np.count_nonzero(found.candidate) <= target.max_swaps:
        # Each candidate on the way to this one was a look at the model too.
        limit = state.max_queries
        if limit is None or state.queries + found.tried <= limit:
            state.queries += found.tried - 1 if found.margin < 0 else 0
            yield from attempt.margins(Edits.of(found.candidate[None]))
    return None


def by_enumeration(attempt: ProofAttempt, request: Decide) -> Asking[Proof | None]:
    """Where not all candidates fit the budget, it still searches those that do."""
    target, budget = attempt.target, request.budget
    totals = list(accumulate(level_sizes(target, budget)))
    proof: Proof | None = None
    if totals[-1] <= budget or not _has_bounds(attempt.state):
        for swaps in range(1, 1 + sum(total <= budget for total in totals)):
            for candidates in with_swaps(target, swaps):
                yield from attempt.margins(candidates)
        proof = "enumeration" if totals[-1] <= budget else None
    elif totals[0] <= budget and (yield from _branch(attempt, budget - totals[0])):
        proof = "branch-and-bound"
    return proof if proof and (yield from attempt.is_sound()) else None


#: The cheapest first. Every candidate that one scores goes through its `attempt`.
CERTIFIERS = (by_intervals, by_relaxation, by_enumeration)


def _has_bounds(state: SearchState) -> bool:
    return state.victim.deterministic and state.victim.can_bound(state.target)


def _unproven(target: Target, boxes: Ints) -> Asking[Ints]:
    """Those whose bounds leave room for a mistake, the likeliest to hold one first."""
    margins = yield Work("bounds", target, [Box(target, box) for box in boxes])
    return boxes[margins.argsort(kind="stable")[: np.count_nonzero(margins <= PROOF_MARGIN)]]


def _branch(attempt: ProofAttempt, budget: int) -> Asking[bool]:
    """Fix one position after another, depth first, and drop each box that its bounds prove."""
    target = attempt.target
    singles = target.single_swaps(target.original)
    margins = yield from attempt.margins(singles)
    # The positions that move the margin most loosen the bounds most.
    order = margins[target.least_of_each(margins, singles.positions)].argsort(kind="stable")
    stack = [(0, Box.whole(target).choices[None])]
    while stack:
        depth, boxes = stack.pop()
        if len(boxes) > BOXES_AT_ONCE:
            stack.append((depth, boxes[BOXES_AT_ONCE:]))
        size = int(target.sizes[order[depth]])
        children = boxes[:BOXES_AT_ONCE].repeat(size, axis=0)
        children[:, order[depth]] = np.arange(len(children)) % size
        swaps = (children > 0).sum(1)
        children[swaps == target.max_swaps] = children[swaps == target.max_swaps].clip(min=0)
        is_open = (children == FREE).any(1)
        leaves = children[~is_open & (swaps > 1)]
        if (budget := budget - len(leaves) - BOX_COST * int(is_open.sum())) < 0:
            return False
        yield from attempt.margins(Edits.of(leaves.astype(target.original.dtype)))
        if is_open.any() and len(left := (yield from _unproven(target, children[is_open]))):
            stack.append((depth + 1, left))
    return True
