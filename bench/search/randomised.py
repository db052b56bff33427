"""Searches against a randomised model, under each of the two protocols."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.stats import fisher_exact

from bench.core.arrays import Floats, Ints
from bench.core.streams import stream
from bench.results.outcome import Stop
from bench.results.statistics import SIGNIFICANCE
from bench.search.requests import Asking, Claim, Work
from bench.search.state import SearchState
from bench.threats.text.edits import Edits
from bench.victims.victim import Query

CHECKS_AT_ONCE = 8
# Where the usual check draws cannot tell a text from the original, it gets so many times as many.
IN_DOUBT = 4


class _Drawing(SearchState):
    @cached_property
    def _draws(self) -> np.random.Generator:
        return stream(self.seed, "search draws", self.target.row)

    def _drawn(self, candidates: Edits) -> Query:
        return Query(self.target, candidates, self._draws.integers(2**63, size=len(candidates)))


class StandInState(_Drawing):
    """Against the model's stand-in. A flip counts once it survives the real model."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._flips: dict[int, list[bool]] = {}

    def fools(self, candidate: Ints) -> Asking[bool]:
        flipped = yield from super().fools(candidate)
        return flipped and all((yield from self._check(candidate, self.checks, go_on=all)))

    def _check(
        self, candidate: Ints, draws: int, go_on: Callable[[list[bool]], bool] = bool
    ) -> Asking[list[bool]]:
        """Whether it fools each check draw. They are drawn a few at a time, while `go_on`."""
        flips = self._flips.setdefault(self.memory.key(candidate), [])
        while not flips or (go_on(flips) and len(flips) < draws):
            copies = np.tile(candidate, (min(CHECKS_AT_ONCE, draws - len(flips)), 1))
            scores = yield Work("draws", self.target, self._drawn(Edits.of(copies)))
            flips += self.target.is_wrong(scores).tolist()
        return flips

    def conclude(self, candidate: Ints, stopped: Stop) -> Asking[Claim]:
        claim = yield from super().conclude(candidate, stopped)
        is_open = claim.text is None and candidate.any()
        if is_open and (yield from self._is_worth_a_try(candidate)):
            return claim._replace(text=self.target.render(candidate), claimed=False)
        return claim

    def _is_worth_a_try(self, candidate: Ints) -> Asking[bool]:
        """An attacker would send a text that fools most draws, or clearly more than the original.

        Sending any other would only give the model's own noise a second chance to be wrong.
        """
        for draws in (self.checks, IN_DOUBT * self.checks):
            flips = yield from self._check(candidate, draws)
            if not any(flips) or 2 * sum(flips) >= len(flips):
                return any(flips)
            usual = yield from self._check(self.target.original, draws)
            table = np.array([[sum(one), len(one) - sum(one)] for one in (flips, usual)])
            if fisher_exact(table, alternative="greater").pvalue < SIGNIFICANCE:
                return True
            if sum(flips) <= sum(usual):
                break
        return False


class PublishedState(_Drawing):
    """Against the model itself: each query is a new draw, and the latest one counts."""

    repeatable = False
    _seeds: dict[int, int]

    def _query(self, candidates: Edits) -> Query:
        return self._drawn(candidates)

    def score(self, candidates: Edits) -> Asking[Floats]:
        return (yield from self.spend(candidates, self.memory.keys(candidates)))

    def _remember(self, query: Query, keys: list[int] | None, scores: Floats) -> None:
        self.memory.clear()
        self._least_margin = np.inf
        # Strongest last, so that of a candidate's copies it is the one that stays.
        order = np.argsort(-self.target.margin(scores), kind="stable")
        query = Query(self.target, query.candidates.take(order), query.seeds[order])
        keys = self.memory.keys(query.candidates)
        super()._remember(query, keys, scores[order])
        self._seeds = dict(zip(keys, query.seeds.tolist(), strict=True))

    def conclude(self, candidate: Ints, stopped: Stop) -> Asking[Claim]:
        claim = yield from super().conclude(candidate, stopped)
        if claim.text is None:
            return claim
        return claim._replace(draw=self._seeds[self.memory.key(candidate)])
