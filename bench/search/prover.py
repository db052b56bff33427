"""Deciding an example outright. Only the harness does this, so no attack can forge a proof."""

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.proofs.enumeration import level_sizes, with_swaps
from bench.records.outcome import Proof
from bench.search.requests import Asking, Work
from bench.search.state import SearchState
from bench.text.edits import Edits
from bench.victims.victim import FREE, Box

# Bounds are computed in floats too, so a proof needs more than rounding could explain.
PROOF_MARGIN = 1e-4
# Within this of a tie, the plain path decides, and not a fast scorer: they agree to 1e-4.
NEAR_TIE = 1e-2
# Two answers to one text may differ by this much in a log-probability, through rounding.
ROUNDING = 1e-3
# A box's bounds cost about as much as scoring this many candidates.
BOX_COST = 10
BOXES_AT_ONCE = 64


class _Found(Exception):
    """A candidate fools the model."""


class Prover:
    def __init__(self, state: SearchState) -> None:
        self.state, self.target = state, state.target
        self.was_asked = False
        self.proof: Proof | None = None
        #: A candidate that fools the plain path, though not the fast scorer.
        self.near_tie: Ints | None = None
        self._strongest, self._its_scores = self.target.original, np.empty(0)
        self._least_margin = np.inf

    def decide(self, budget: int) -> Asking[Ints]:
        """The strongest candidate that it saw. Sets `proof` if there is none that fools."""
        self.was_asked, victim = True, self.state.victim
        bounded = victim.deterministic and victim.can_bound(self.target)
        if bounded and not len((yield from self._unproven(Box.whole(self.target).choices[None]))):
            self.proof = "bounds"
            return self._strongest
        totals = np.array(list(level_sizes(self.target, budget)), dtype=object).cumsum()
        levels = sum(total <= budget for total in totals)
        proof: Proof | None = None
        try:
            if levels == self.target.max_swaps or not bounded:
                for swaps in range(1, levels + 1):
                    for candidates in with_swaps(self.target, swaps):
                        yield from self._try(candidates)
                proof = "enumeration" if levels == self.target.max_swaps else None
            elif totals[0] <= budget and (yield from self._branch(budget - totals[0])):
                proof = "branch-and-bound"
        except _Found:
            return self._strongest
        # An answer that is no label is not right, so the model is not right on every candidate.
        is_sound = victim.deterministic and self.state.is_exact and not self.state.no_label
        if proof and is_sound and (yield from self._answers_alike()):
            self.proof = proof
        return self._strongest

    def _try(self, candidates: Edits) -> Asking[Floats]:
        """Their margins, if none of them fools the model."""
        state, deterministic = self.state, self.state.victim.deterministic
        scores = yield from state.spend(candidates)
        margins = self.target.margin(scores)
        if len(margins) and margins[best := margins.argmin()] < self._least_margin:
            self._strongest, self._its_scores = candidates[best], scores[best].copy()
            self._least_margin = margins[best]
            state.memory.add([state.memory.key(self._strongest)], scores[best, None])
            is_clear = margins[best] <= (-NEAR_TIE if deterministic else 0)
            if is_clear and (yield from state.fools(self._strongest)):
                raise _Found
        if deterministic and (close := margins < NEAR_TIE).any():
            doubtful = candidates[close.nonzero()[0]]
            if (wrong := self.target.is_wrong((yield from self._plain(doubtful)))).any():
                self._strongest = self.near_tie = doubtful[wrong.argmax()]
                raise _Found
        return margins

    def _plain(self, candidates: Ints) -> Asking[Floats]:
        texts = [self.target.example(self.target.render(candidate)) for candidate in candidates]
        return (yield Work("plain", self.target, texts))

    def _answers_alike(self) -> Asking[bool]:
        """A model that answers the closest call differently when asked again is never proven."""
        if not len(self._its_scores):
            return True
        (again,) = yield from self._plain(self._strongest[None])
        return bool(np.allclose(again, self._its_scores, atol=ROUNDING, rtol=ROUNDING))

    def _unproven(self, boxes: Ints) -> Asking[Ints]:
        """Those whose bounds leave room for a mistake, the likeliest to hold one first."""
        margins = yield Work("bounds", self.target, [Box(self.target, box) for box in boxes])
        return boxes[margins.argsort(kind="stable")[: np.count_nonzero(margins <= PROOF_MARGIN)]]

    def _branch(self, budget: int) -> Asking[bool]:
        """Fix one position after another, depth first, and drop each box that its bounds prove."""
        target = self.target
        singles = target.single_swaps(target.original)
        margins = yield from self._try(singles)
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
            yield from self._try(Edits.of(leaves.astype(target.original.dtype)))
            if is_open.any() and len(left := (yield from self._unproven(children[is_open]))):
                stack.append((depth + 1, left))
        return True
