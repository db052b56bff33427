"""The ways to prove that no candidate meets the goal."""

from abc import ABC, abstractmethod
from typing import cast

import numpy as np

from bench.core.arrays import Ints
from bench.core.errors import UnsoundError
from bench.proofs.enumeration import level_sizes, with_swaps
from bench.proofs.relaxation import PROOF_MARGIN, Relaxed
from bench.records.outcome import Proof
from bench.search.requests import Asking, Decide, Work
from bench.search.trials import Trials
from bench.text.edits import Edits
from bench.victims.victim import FREE, Box

# A box's bounds cost about as much as scoring this many candidates.
BOX_COST = 10
BOXES_AT_ONCE = 64


class Certifier(ABC):
    """Of one example. Every candidate that it scores goes through `trials`."""

    def __init__(self, trials: Trials, request: Decide) -> None:
        self.trials, self.request = trials, request
        self.target, self.victim = trials.target, trials.state.victim

    def applies(self) -> bool:
        return True

    @abstractmethod
    def certify(self) -> Asking[Proof | None]: ...


class ByIntervals(Certifier):
    def applies(self) -> bool:
        return self.victim.deterministic and self.victim.can_bound(self.target)

    def certify(self) -> Asking[Proof | None]:
        left = yield from self.unproven(Box.whole(self.target).choices[None])
        return None if len(left) else "bounds"

    def unproven(self, boxes: Ints) -> Asking[Ints]:
        """Those whose bounds leave room for a mistake, the likeliest to hold one first."""
        margins = yield Work("bounds", self.target, [Box(self.target, box) for box in boxes])
        return boxes[margins.argsort(kind="stable")[: np.count_nonzero(margins <= PROOF_MARGIN)]]


class ByRelaxation(Certifier):
    def applies(self) -> bool:
        return self.request.splits is not None and self.victim.can_relax(self.target)

    def certify(self) -> Asking[Proof | None]:
        target, state = self.target, self.trials.state
        found = cast(Relaxed, (yield Work("relaxation", target, [(target, self.request.splits)])))
        if found.bound > PROOF_MARGIN:
            # No search will test this proof, so the model is asked where the bound is tightest.
            (margin,) = target.margin((yield from self.trials.plain(found.candidate[None])))
            if not found.is_borne_out(margin):
                raise UnsoundError(f"In row {target.row}, the model contradicts the relaxation")
            return "relaxation"
        if self.request.budget and 0 < np.count_nonzero(found.candidate) <= target.max_swaps:
            # Each candidate on the way to this one was a look at the model too.
            limit = state.max_queries
            if limit is None or state.queries + found.tried <= limit:
                state.queries += (found.tried - 1) * (found.margin < 0)
                yield from self.trials.margins(Edits.of(found.candidate[None]))
        return None


class ByEnumeration(Certifier):
    """Where not all candidates fit the budget, it still searches those that do."""

    def certify(self) -> Asking[Proof | None]:
        target, budget = self.target, self.request.budget
        intervals = ByIntervals(self.trials, self.request)
        totals = np.array(list(level_sizes(target, budget)), dtype=object).cumsum()
        levels = sum(total <= budget for total in totals)
        proof: Proof | None = None
        if levels == len(totals) or not intervals.applies():
            for swaps in range(1, levels + 1):
                for candidates in with_swaps(target, swaps):
                    yield from self.trials.margins(candidates)
            proof = "enumeration" if levels == len(totals) else None
        elif totals[0] <= budget and (yield from self._branch(intervals, budget - totals[0])):
            proof = "branch-and-bound"
        return proof if proof and (yield from self.trials.are_sound()) else None

    def _branch(self, intervals: ByIntervals, budget: int) -> Asking[bool]:
        """Fix one position after another, depth first, and drop each box that its bounds prove."""
        target = self.target
        singles = target.single_swaps(target.original)
        margins = yield from self.trials.margins(singles)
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
            yield from self.trials.margins(Edits.of(leaves.astype(target.original.dtype)))
            if is_open.any() and len(left := (yield from intervals.unproven(children[is_open]))):
                stack.append((depth + 1, left))
        return True


#: The cheapest first.
CERTIFIERS = (ByIntervals, ByRelaxation, ByEnumeration)
