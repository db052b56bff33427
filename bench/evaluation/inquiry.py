"""One example's search: its memory of scores, its limit, and when it has succeeded."""

from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.streams import stream
from bench.evaluation.memory import Memory
from bench.evaluation.referee import Finding
from bench.evaluation.requests import Fools, Scores, SearchFunction, checked, checked_edits
from bench.models.victim import Query
from bench.records.outcome import Stop
from bench.text.edits import Edits
from bench.text.target import BLANK, Target


@dataclass(frozen=True)
class Work:
    """What an inquiry needs scored, by the model that guides the search or by the real one."""

    query: Query
    on_real_model: bool = False


class _OutOfQueries(Exception):
    pass


class Inquiry:
    """Against a deterministic model, where one score says all."""

    def __init__(self, target: Target, classes: int, seed: int, max_queries: int | None) -> None:
        self.target, self.classes, self.seed, self.max_queries = target, classes, seed, max_queries
        self.queries = 0
        self.memory = Memory(target, classes)
        self._strongest, self._least_margin = target.original, np.inf

    def conduct(self, search: SearchFunction) -> Generator[Work, Floats, Finding]:
        if not self.target.positions:
            return Finding(self.target, stopped="nothing-to-swap")
        try:
            candidate = yield from self._follow(search)
            return (yield from self._conclude(candidate, "finished"))
        except _OutOfQueries:
            with suppress(_OutOfQueries):
                return (yield from self._conclude(self._strongest, "max-queries"))
            return Finding(self.target, queries=self.queries, stopped="max-queries")

    def _follow(self, search: SearchFunction) -> Generator[Work, Floats, Ints]:
        steps = search(self.target, stream(self.seed, "search", self.target.row))
        answer: Floats | bool | None = None
        while True:
            try:
                request = steps.send(answer)
            except StopIteration as end:
                return checked(self.target, end.value)
            if isinstance(request, Scores):
                answer = yield from self._score(checked_edits(self.target, request.candidates))
            elif isinstance(request, Fools):
                answer = yield from self._fools(checked(self.target, request.candidate))
            else:
                raise TypeError(f"a search yields Scores or Fools, not {type(request).__name__}")

    def _score(self, candidates: Edits) -> Generator[Work, Floats, Floats]:
        keys = self.memory.keys(candidates)
        fresh = self.memory.fresh(keys)
        if len(fresh) == len(keys):
            return (yield from self._spend(candidates, keys))
        if fresh:
            yield from self._spend(candidates.take(np.array(list(fresh.values()))), list(fresh))
        return self.memory.scores(keys)

    def _spend(self, candidates: Edits, keys: list[int]) -> Generator[Work, Floats, Floats]:
        """Score the candidates, or as many as the limit allows and then end the search."""
        if not keys:
            return np.empty((0, self.classes))
        room = len(keys) if self.max_queries is None else self.max_queries - self.queries
        if room <= 0:
            raise _OutOfQueries
        query = self._query(candidates if room >= len(keys) else candidates.take(slice(room)))
        self.queries += len(query.seeds)
        scores = yield Work(query)
        self._remember(query, keys[:room], scores)
        if room < len(keys):
            raise _OutOfQueries
        return scores

    def _query(self, candidates: Edits) -> Query:
        return Query(self.target, candidates, np.zeros(len(candidates), dtype=np.int64))

    def _remember(self, query: Query, keys: list[int], scores: Floats) -> None:
        self.memory.add(keys, scores)
        if self.max_queries is None:
            return
        # What to submit if the queries run out.
        candidates = query.candidates[:]
        swaps = np.count_nonzero(candidates, axis=1)
        usable = (candidates != BLANK).all(1) & (swaps > 0) & (swaps <= self.target.max_swaps)
        margins = np.where(usable, self.target.margin(scores), np.inf)
        if margins.min() < self._least_margin:
            self._strongest, self._least_margin = candidates[margins.argmin()], margins.min()

    def _fools(self, candidate: Ints) -> Generator[Work, Floats, bool]:
        if not (key := self.memory.key(candidate)):  # The original's.
            return False
        if (score := self.memory.score(key)) is None:
            (score,) = yield from self._spend(Edits.of(candidate[None]), [key])
        return bool(score.argmax() != self.target.label)

    def _conclude(self, candidate: Ints, stopped: Stop) -> Generator[Work, Floats, Finding]:
        if not (yield from self._fools(candidate)):
            return Finding(self.target, queries=self.queries, stopped=stopped)
        stopped = "succeeded" if stopped == "finished" else stopped
        return Finding(self.target, self.target.render(candidate), self.queries, stopped)
