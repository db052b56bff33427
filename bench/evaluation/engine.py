"""Keeps many searches in flight, and answers all their requests in shared batches."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bench.core.arrays import Floats
from bench.core.errors import describe
from bench.evaluation.inquiry import Inquiry, Work
from bench.evaluation.protocol import ProtocolSettings
from bench.evaluation.randomised import PublishedInquiry, StandInInquiry
from bench.evaluation.referee import Finding
from bench.evaluation.requests import SearchFunction
from bench.models.batching import Batcher
from bench.models.victim import Victim
from bench.text.target import Target

# Enough waiting work that the last, part-filled batch of a round matters little. More would only
# delay outcomes, and lose more to a kill.
BATCHES_A_ROUND = 4
MAX_SEARCHES = 128
MAX_BYTES = 256 * 2**20


@dataclass
class _Flight:
    inquiry: Inquiry
    steps: Generator[Work, Floats, Finding]
    work: Work


@dataclass
class _Load:
    """What a round has taken on."""

    victim: Victim
    searches: int = 0
    tokens: float = 0
    bytes_held: int = 0

    def add(self, flights: list[_Flight]) -> None:
        for flight in flights:
            self.searches += 1
            self.tokens += len(flight.work.query.seeds) * self.victim.cost(flight.work.query)
            self.bytes_held += flight.inquiry.memory.bytes_held

    @property
    def has_room(self) -> bool:
        return not self.searches or (
            self.searches < MAX_SEARCHES
            and self.tokens < BATCHES_A_ROUND * self.victim.batch_tokens
            and self.bytes_held < MAX_BYTES // 2
        )


class Engine:
    def __init__(
        self, victim: Victim, protocol: ProtocolSettings, seed: int, max_queries: int | None
    ) -> None:
        self.victim, self.protocol, self.seed = victim, protocol, seed
        self.max_queries = max_queries
        self.real = Batcher(victim)
        direct = victim.deterministic or protocol.randomised == "published"
        self.guide = self.real if direct else Batcher(victim.stand_in())
        self._flights: list[_Flight] = []
        self._findings: list[Finding] = []

    def run(self, search: SearchFunction, targets: Iterable[Target]) -> Iterator[list[Finding]]:
        """The findings of the searches that ended, round by round."""
        waiting, more = iter(targets), True
        while more or self._flights:
            load = _Load(self.guide.victim)
            load.add(self._flights)
            while more and load.has_room:
                if (target := next(waiting, None)) is None:
                    more = False
                    break
                inquiry, flying = self._inquiry(target), len(self._flights)
                self._advance(inquiry, inquiry.conduct(search), None)
                load.add(self._flights[flying:])
            # If their memories have outgrown the budget, the youngest wait for the oldest to end.
            held = np.cumsum([flight.inquiry.memory.bytes_held for flight in self._flights])
            served = max(1, int(np.searchsorted(held, MAX_BYTES)))
            flights, paused, self._flights = self._flights[:served], self._flights[served:], []
            self._serve(self.guide, [f for f in flights if not f.work.on_real_model])
            self._serve(self.real, [f for f in flights if f.work.on_real_model])
            self._flights += paused
            if self._findings:
                findings, self._findings = self._findings, []
                yield findings

    def _inquiry(self, target: Target) -> Inquiry:
        shared = (target, self.victim.classes, self.seed, self.max_queries)
        if self.victim.deterministic:
            return Inquiry(*shared)
        if self.protocol.randomised == "published":
            return PublishedInquiry(*shared)
        return StandInInquiry(*shared, self.protocol.checks)

    def _serve(self, batcher: Batcher, flights: list[_Flight]) -> None:
        if not flights:
            return
        queries = [flight.work.query for flight in flights]
        scores, failures = batcher.score(queries)
        end = 0
        for index, flight in enumerate(flights):
            start, end = end, end + len(flight.work.query.seeds)
            if index in failures:
                self._fail(flight.inquiry, failures[index])
            else:
                # A copy, or one search's rows would keep the whole round's scores alive.
                self._advance(flight.inquiry, flight.steps, scores[start:end].copy())

    def _advance(
        self, inquiry: Inquiry, steps: Generator[Work, Floats, Finding], answer: Floats | None
    ) -> None:
        try:
            work = next(steps) if answer is None else steps.send(answer)
        except StopIteration as end:
            self._findings.append(end.value)
        except (Exception, SystemExit) as error:
            self._fail(inquiry, f"the attack raised {describe(error)}")
        else:
            self._flights.append(_Flight(inquiry, steps, work))

    def _fail(self, inquiry: Inquiry, error: str) -> None:
        self._findings.append(Finding(inquiry.target, queries=inquiry.queries, error=error))
