"""The ways to prove that no candidate meets the goal. No attack can forge one of these proofs."""

from contextlib import suppress
from itertools import accumulate
from typing import cast

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.errors import UnsoundError
from bench.models.proofs.enumeration import level_sizes, with_swaps
from bench.models.proofs.relaxation import PROOF_MARGIN, Relaxed
from bench.results.outcome import Proof
from bench.search.requests import Asking, Decide, Work
from bench.search.state import SearchState
from bench.threats.target import Target
from bench.threats.text.edits import Edits
from bench.victims.victim import FREE, Box

# A box's bounds cost about as much as scoring this many candidates.
BOX_COST = 10
BOXES_AT_ONCE = 64
# Where the weights give no exact worst case, they are asked for this many more edits than proven.
EDITS_PAST_A_PROOF = 4
# Within this of a tie, the plain path decides, and not a fast scorer: they agree to 1e-4.
NEAR_TIE = 1e-2
# Two answers to one text may differ by this much in a log-probability, through rounding.
ROUNDING = 1e-3


class Found(Exception):
    """A candidate fools the model."""


class ProofAttempt:
    def __init__(self, state: SearchState) -> None:
        self.state, self.target = state, state.target
        self.has_begun = False
        self.proof: Proof | None = None
        #: A text that fools the plain path, though it is no candidate that fools the fast scorer.
        self.success: str | None = None
        self.strongest, self._its_scores = self.target.original, np.empty(0)
        self._least_margin = np.inf

    def margins(self, candidates: Edits) -> Asking[Floats]:
        """Raises `Found` if one of them fools the model."""
        state, deterministic = self.state, self.state.victim.deterministic
        scores = yield from state.spend(candidates)
        margins = self.target.margin(scores)
        if len(margins) and margins[best := margins.argmin()] < self._least_margin:
            self.strongest, self._its_scores = candidates[best], scores[best].copy()
            self._least_margin = margins[best]
            state.memory.add([state.memory.key(self.strongest)], scores[best, None])
            is_clear = margins[best] <= (-NEAR_TIE if deterministic else 0)
            if is_clear and (yield from state.fools(self.strongest)):
                raise Found
        if deterministic and (close := margins < NEAR_TIE).any():
            doubtful = candidates[close.nonzero()[0]]
            if (wrong := self.target.is_wrong((yield from self.plain(doubtful)))).any():
                self.strongest = doubtful[wrong.argmax()]
                self.success = self.target.render(self.strongest)
                raise Found
        return margins

    def plain(self, candidates: Ints) -> Asking[Floats]:
        """Their scores by the referee's path, which count as no queries."""
        texts = [self.target.example(self.target.render(candidate)) for candidate in candidates]
        return (yield Work("plain", self.target, texts))

    def is_sound(self) -> Asking[bool]:
        """Whether a proof may rest on the scores that it saw."""
        state = self.state
        if not (state.victim.deterministic and state.is_exact):
            return False
        if not len(self._its_scores):
            return True
        # A model that answers the closest call differently when asked again is never proven.
        (again,) = yield from self.plain(self.strongest[None])
        return bool(np.allclose(again, self._its_scores, atol=ROUNDING, rtol=ROUNDING))


def decide(attempt: ProofAttempt, request: Decide) -> Asking[Ints]:
    """The strongest candidate that it saw. Sets `attempt.proof` if there is none that fools."""
    state, room = attempt.state, request.budget
    if state.max_queries is not None:
        room = min(room, state.max_queries - state.queries)
    if request.whole and sum(level_sizes(state.target, room)) > room:
        return state.target.original
    attempt.has_begun = True
    with suppress(Found):
        for certifier in UNDER_ANY if state.target.any_edits else CERTIFIERS:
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


def by_word_weights(attempt: ProofAttempt, request: Decide) -> Asking[Proof | None]:
    target, state = attempt.target, attempt.state
    if not ((word_sum := state.victim.word_sum) and target.any_edits):
        return None
    proven, limit = word_sum.edits_proven(target), target.any_edits.most
    # No search will test a proof, so the model is asked about the worst texts even then.
    for edits in range(min(proven + 1, limit), min(proven + EDITS_PAST_A_PROOF, limit) + 1):
        if not (texts := word_sum.worst_texts(target, edits)):
            continue
        scores = yield Work("plain", target, list(map(target.example, texts)))
        if (fooling := target.is_wrong(scores)).any():
            if edits <= proven:
                raise UnsoundError(f"In row {target.row}, the model contradicts its weights")
            if state.queries != state.max_queries:
                state.queries, attempt.success = state.queries + 1, texts[fooling.argmax()]
            raise Found
    return "bounds" if proven >= limit else None


def by_enumeration(attempt: ProofAttempt, request: Decide) -> Asking[Proof | None]:
    """Where not all candidates fit the budget, it still searches those that do."""
    target, budget = attempt.target, request.budget
    totals = list(accumulate(level_sizes(target, budget)))
    proof: Proof | None = None
    is_countable = totals[-1] <= budget and target.lists_every_edit
    if is_countable or not _has_bounds(attempt.state):
        for swaps in range(1, 1 + sum(total <= budget for total in totals)):
            for candidates in with_swaps(target, swaps):
                yield from attempt.margins(candidates)
        proof = "enumeration" if is_countable else None
    elif totals[0] <= budget and (yield from _branch(attempt, budget - totals[0])):
        proof = "branch-and-bound"
    return proof if proof and (yield from attempt.is_sound()) else None


#: The cheapest first. Every candidate that one scores goes through its `attempt`.
CERTIFIERS = (by_intervals, by_relaxation, by_enumeration)
#: Its options are a few of its edits. So no bound over them counts, and enumeration only searches.
UNDER_ANY = (by_word_weights, by_enumeration)


def _has_bounds(state: SearchState) -> bool:
    victim, target = state.victim, state.target
    return victim.deterministic and not target.any_edits and victim.can_bound(target)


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
    order = order[~target.is_open_end[order]]  # Their options are not all that they take.
    stack = [(0, Box.whole(target).choices[None])]
    while stack:
        depth, boxes = stack.pop()
        if depth == len(order):
            return False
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
