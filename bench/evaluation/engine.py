"""Keeps many searches in flight, and answers all their requests in shared batches."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from bench.core.arrays import Floats
from bench.core.errors import describe
from bench.evaluation.inquiry import Inquiry, PublishedInquiry, StandInInquiry, Work
from bench.evaluation.protocol import ProtocolSettings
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
            while more and self._has_room():
                if (target := next(waiting, None)) is None:
                    more = False
                    break
                inquiry = self._inquiry(target)
                self._advance(inquiry, inquiry.conduct(search), None)
            # If their memories have outgrown the budget, the youngest wait for the oldest to end.
            held = np.cumsum([flight.inquiry.bytes_held for flight in self._flights])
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

    def _has_room(self) -> bool:
        queries = [flight.work.query for flight in self._flights]
        tokens = sum(len(query.candidates) * len(query.target.tokens) for query in queries)
        return not self._flights or (
            len(self._flights) < MAX_SEARCHES
            and tokens < BATCHES_A_ROUND * self.guide.victim.batch_tokens
            and sum(flight.inquiry.bytes_held for flight in self._flights) < MAX_BYTES // 2
        )

    def _serve(self, batcher: Batcher, flights: list[_Flight]) -> None:
        if not flights:
            return
        queries = [flight.work.query for flight in flights]
        scores, failures = batcher.score(queries)
        answers = np.split(scores, np.cumsum([len(query.candidates) for query in queries])[:-1])
        for index, (flight, answer) in enumerate(zip(flights, answers, strict=True)):
            if index in failures:
                self._fail(flight.inquiry, failures[index])
            else:
                # A copy, or one remembered row would keep the whole round's scores alive.
                self._advance(flight.inquiry, flight.steps, answer.copy())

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
