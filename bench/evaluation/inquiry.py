"""One example's search: its memory of scores, its limit, and when it has succeeded."""

from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.stats import fisher_exact

from bench.core.arrays import Floats, Ints
from bench.core.streams import stream
from bench.evaluation.referee import Finding
from bench.evaluation.requests import Fools, Scores, SearchFunction
from bench.models.victim import Query
from bench.records.outcome import Stop
from bench.text.target import BLANK, CHOICE, Target

CHECKS_AT_ONCE = 8
SIGNIFICANCE = 0.05
# A remembered candidate costs its choices and scores, and this much in Python objects.
ENTRY_BYTES = 250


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
        self.target, self.classes, self.max_queries = target, classes, max_queries
        self.queries = 0
        self._search_rng = stream(seed, "search", target.row)
        self._draw_rng = stream(seed, "search draws", target.row)
        self._scores: dict[bytes, Floats] = {}
        self._strongest, self._least_margin = target.original, np.inf

    @property
    def bytes_held(self) -> int:
        each = ENTRY_BYTES + self.target.original.nbytes + 8 * self.classes
        return each * len(self._scores)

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
        steps = search(self.target, self._search_rng)
        answer: Floats | bool | None = None
        while True:
            try:
                request = steps.send(answer)
            except StopIteration as end:
                return self._valid([end.value], lowest=0)[0]  # type: ignore[no-any-return]
            if isinstance(request, Scores):
                answer = yield from self._score(self._valid(request.candidates, lowest=BLANK))
            elif isinstance(request, Fools):
                answer = yield from self._fools(self._valid([request.candidate], lowest=0)[0])
            else:
                raise TypeError(f"a search yields Scores or Fools, not {type(request).__name__}")

    def _valid(self, candidates: object, lowest: int) -> Ints:
        array, sizes = np.asarray(candidates), self.target.sizes
        if array.ndim != 2 or array.shape[1] != len(sizes) or array.dtype.kind not in "iu":
            raise ValueError(f"a candidate of this example is an array of {len(sizes)} integers")
        if ((array < lowest) | (array >= sizes)).any():
            raise ValueError("a candidate chooses an option that its position does not have")
        return np.array(array, dtype=CHOICE, order="C")

    def _score(self, candidates: Ints) -> Generator[Work, Floats, Floats]:
        keys = [candidate.tobytes() for candidate in candidates]
        fresh = {key: row for row, key in enumerate(keys) if key not in self._scores}
        if fresh:
            yield from self._spend(candidates[list(fresh.values())])
        return np.array([self._scores[key] for key in keys]).reshape(len(keys), self.classes)

    def _spend(self, candidates: Ints) -> Generator[Work, Floats, Floats]:
        """Score the candidates, or as many as the limit allows and then end the search."""
        room = len(candidates) if self.max_queries is None else self.max_queries - self.queries
        if room <= 0:
            raise _OutOfQueries
        query = self._query(candidates[:room])
        self.queries += len(query.candidates)
        scores = yield Work(query)
        self._remember(query, scores)
        if room < len(candidates):
            raise _OutOfQueries
        return scores

    def _query(self, candidates: Ints) -> Query:
        return Query(self.target, candidates, self._draw_rng.integers(2**63, size=len(candidates)))

    def _remember(self, query: Query, scores: Floats) -> None:
        candidates = query.candidates
        self._scores.update(zip((row.tobytes() for row in candidates), scores, strict=True))
        swaps = np.count_nonzero(candidates, axis=1)
        usable = (candidates != BLANK).all(1) & (swaps > 0) & (swaps <= self.target.max_swaps)
        margins = np.where(usable, self.target.margin(scores), np.inf)
        if margins.min() < self._least_margin:
            self._strongest, self._least_margin = candidates[margins.argmin()], margins.min()

    def _fools(self, candidate: Ints) -> Generator[Work, Floats, bool]:
        if not candidate.any():
            return False
        if candidate.tobytes() not in self._scores:
            yield from self._spend(candidate[None])
        return bool(self.target.is_wrong(self._scores[candidate.tobytes()]))

    def _conclude(self, candidate: Ints, stopped: Stop) -> Generator[Work, Floats, Finding]:
        if not (yield from self._fools(candidate)):
            return Finding(self.target, queries=self.queries, stopped=stopped)
        stopped = "succeeded" if stopped == "finished" else stopped
        return Finding(self.target, self.target.render(candidate), self.queries, stopped)


class StandInInquiry(Inquiry):
    """Against a randomised model's stand-in. A flip counts once it survives the real model."""

    def __init__(
        self, target: Target, classes: int, seed: int, max_queries: int | None, checks: int
    ) -> None:
        super().__init__(target, classes, seed, max_queries)
        self.checks = checks
        self._flips: dict[bytes, list[bool]] = {}

    def _fools(self, candidate: Ints) -> Generator[Work, Floats, bool]:
        flipped = yield from super()._fools(candidate)
        return flipped and all((yield from self._check(candidate, go_on=all)))

    def _check(
        self, candidate: Ints, go_on: Callable[[list[bool]], bool]
    ) -> Generator[Work, Floats, list[bool]]:
        """Whether it fools each check draw. They are drawn a few at a time, while `go_on`."""
        flips = self._flips.setdefault(candidate.tobytes(), [])
        while not flips or (go_on(flips) and len(flips) < self.checks):
            copies = np.tile(candidate, (min(CHECKS_AT_ONCE, self.checks - len(flips)), 1))
            scores = yield Work(self._query(copies), on_real_model=True)
            flips += self.target.is_wrong(scores).tolist()
        return flips

    def _conclude(self, candidate: Ints, stopped: Stop) -> Generator[Work, Floats, Finding]:
        finding = yield from super()._conclude(candidate, stopped)
        if (
            finding.text is None
            and candidate.any()
            and (yield from self._is_worth_a_try(candidate))
        ):
            return finding._replace(text=self.target.render(candidate), claimed=False)
        return finding

    def _is_worth_a_try(self, candidate: Ints) -> Generator[Work, Floats, bool]:
        """An attacker would send a text that fools most draws, or clearly more than the original.

        Sending any other would only give the model's own noise a second chance to be wrong.
        """
        flips = yield from self._check(candidate, go_on=any)
        if not any(flips) or 2 * sum(flips) >= len(flips):
            return any(flips)
        usual = yield from self._check(self.target.original, go_on=lambda _: True)
        table = np.array([[sum(draws), len(draws) - sum(draws)] for draws in (flips, usual)])
        return bool(fisher_exact(table, alternative="greater").pvalue < SIGNIFICANCE)


class PublishedInquiry(Inquiry):
    """Against a randomised model itself: each query is a new draw, and the latest one counts."""

    _seeds: dict[bytes, int]

    def _score(self, candidates: Ints) -> Generator[Work, Floats, Floats]:
        if not len(candidates):
            return np.empty((0, self.classes))
        return (yield from self._spend(candidates))

    def _remember(self, query: Query, scores: Floats) -> None:
        self._scores, self._least_margin = {}, np.inf
        # Strongest last, so that of a candidate's copies it is the one that stays.
        order = np.argsort(-self.target.margin(scores), kind="stable")
        query = Query(self.target, query.candidates[order], query.seeds[order])
        super()._remember(query, scores[order])
        draws = zip(query.candidates, query.seeds, strict=True)
        self._seeds = {candidate.tobytes(): int(seed) for candidate, seed in draws}

    def _conclude(self, candidate: Ints, stopped: Stop) -> Generator[Work, Floats, Finding]:
        finding = yield from super()._conclude(candidate, stopped)
        if finding.text is None:
            return finding
        return finding._replace(draw=self._seeds[candidate.tobytes()])
