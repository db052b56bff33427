"""What one example's search may ask, with its memory of scores and its limit."""

from dataclasses import dataclass

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.results.outcome import Stop
from bench.search.memory import Memory
from bench.search.requests import Asking, Claim, Work
from bench.threats.goal import has_no_label
from bench.threats.target import BLANK, Target
from bench.threats.text.edits import Edits
from bench.victims.victim import Mixture, Query, Victim

# Only thousands of classes, or millions of candidates, fill this. Some are then scored twice.
MOST_REMEMBERED_BYTES = 256 * 2**20
# In bfloat16, a margin is off by less than this.
ROUNDED_BY = 0.25


class OutOfQueries(Exception):
    pass


@dataclass(eq=False)
class SearchState:
    """Against a deterministic model, where one score says all."""

    #: Whether a success can be tried again, as pruning it needs.
    repeatable = True
    #: Whether its scores are the model's own, as a proof needs.
    is_exact = True

    target: Target
    victim: Victim
    seed: int
    max_queries: int | None
    #: The draws of a randomised model that a flip must survive.
    checks: int

    def __post_init__(self) -> None:
        self.queries = 0
        #: Candidates that the model answered with no label.
        self.no_label = 0
        self.memory = Memory(self.target, self.victim.classes)
        #: What to submit if the queries run out: the search's latest success, or its nearest miss.
        self.success: Ints | None = None
        self.strongest, self._least_margin = self.target.original, np.inf
        #: Of the candidates that flipped the scores, one with the fewest swaps.
        self.shortest: Ints | None = None
        self._has_a_single_swap = False

    def score(self, candidates: Edits) -> Asking[Floats]:
        if self.memory.bytes_held > MOST_REMEMBERED_BYTES:
            self.memory.clear()
        keys = self.memory.keys(candidates)
        fresh = self.memory.fresh(keys)
        if len(fresh) == len(keys):
            return (yield from self.spend(candidates, keys))
        if fresh:
            yield from self.spend(candidates.take(np.array(list(fresh.values()))), list(fresh))
        return self.memory.scores(keys)

    def spend(self, candidates: Edits, keys: list[int] | None = None) -> Asking[Floats]:
        """Score the candidates, or as many as the limit allows and then end the search.

        Without their keys, they are not remembered.
        """
        if not len(candidates):
            return np.empty((0, self.victim.classes))
        room = self._take(len(candidates))
        query = self._query(candidates if room == len(candidates) else candidates.take(slice(room)))
        scores = yield Work("scores", self.target, query)
        if self.victim.may_give_no_label:
            self.no_label += int(has_no_label(scores).sum())
        self._remember(query, keys and keys[:room], scores)
        if room < len(candidates):
            raise OutOfQueries
        return scores

    def gradient(self, weights: Floats) -> Asking[Floats]:
        if weights.shape[1:] != self.target.is_option.shape or not len(weights):
            raise ValueError(f"weights must be (count, *{self.target.is_option.shape})")
        if (room := self._take(len(weights))) < len(weights):
            self.queries -= room
            raise OutOfQueries
        weights = np.where(self.target.is_option, weights, 0)
        return (yield Work("gradients", self.target, Mixture(self.target, weights)))

    def fools(self, candidate: Ints) -> Asking[bool]:
        if not (key := self.memory.key(candidate)):  # The original's.
            return False
        if (score := self.memory.score(key)) is None:
            (score,) = yield from self.spend(Edits.of(candidate[None]), [key])
        return bool(self.target.is_wrong(score))

    def conclude(self, candidate: Ints, stopped: Stop) -> Asking[Claim]:
        if not (yield from self.fools(candidate)):
            return Claim(self.target, queries=self.queries, stopped=stopped)
        stopped = "succeeded" if stopped == "finished" else stopped
        return Claim(self.target, self.target.render(candidate), self.queries, stopped)

    def _take(self, wanted: int) -> int:
        room = wanted if self.max_queries is None else min(wanted, self.max_queries - self.queries)
        if room <= 0:
            raise OutOfQueries
        self.queries += room
        return room

    def _query(self, candidates: Edits) -> Query:
        return Query(self.target, candidates, np.zeros(len(candidates), dtype=np.int64))

    def _remember(self, query: Query, keys: list[int] | None, scores: Floats) -> None:
        if keys:
            self.memory.add(keys, scores)
        if self._has_a_single_swap and self.max_queries is None:
            return
        margins = self.target.margin(scores)
        # Without a limit only flips matter, and most requests have none.
        rows = (margins < (0 if self.max_queries is None else np.inf)).nonzero()[0]
        if not len(rows):
            return
        candidates, margins, scores = query.candidates[rows], margins[rows], scores[rows]
        swaps = np.count_nonzero(candidates, axis=1)
        usable = (candidates.min(1) != BLANK) & (swaps > 0) & (swaps <= self.target.max_swaps)
        margins = np.where(usable, margins, np.inf)
        if margins.min() < self._least_margin:
            self.strongest, self._least_margin = candidates[margins.argmin()], margins.min()
            if not keys:
                self.memory.add([self.memory.key(self.strongest)], scores[margins.argmin(), None])
        if margins.min() < 0:
            best = np.lexsort((margins, swaps, margins >= 0))[0]
            if self.shortest is None or swaps[best] < np.count_nonzero(self.shortest):
                self.shortest, self._has_a_single_swap = candidates[best], swaps[best] == 1


class RoundedState(SearchState):
    """Its scores are in lower precision, so the model itself is asked about every close call."""

    is_exact = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._verdicts: dict[int, bool] = {}

    def fools(self, candidate: Ints) -> Asking[bool]:
        if not (key := self.memory.key(candidate)):
            return False
        (rounded,) = yield from self.score(Edits.of(candidate[None]))
        if key not in self._verdicts and self.target.margin(rounded) < ROUNDED_BY:
            text = self.target.example(self.target.render(candidate))
            (exact,) = yield Work("plain", self.target, [text])
            self._verdicts[key] = bool(self.target.is_wrong(exact))
        return self._verdicts.get(key, False)
