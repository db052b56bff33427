"""Keeps many searches in flight, and answers all their requests in shared batches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from bench.core.arrays import Floats
from bench.core.errors import describe
from bench.evaluation.conduct import conduct
from bench.evaluation.inquiry import Inquiry
from bench.evaluation.protocol import ProtocolSettings
from bench.evaluation.randomised import PublishedInquiry, StandInInquiry
from bench.evaluation.referee import Finding
from bench.evaluation.requests import SearchFunction
from bench.evaluation.work import Asking, Desk, Work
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
    steps: Asking[Finding]
    work: Work
    tokens: float


class Engine:
    def __init__(
        self,
        victim: Victim,
        protocol: ProtocolSettings,
        seed: int,
        queries_left: Callable[[int], int | None],
    ) -> None:
        self.victim, self.protocol, self.seed = victim, protocol, seed
        #: For a row.
        self.queries_left = queries_left
        real = Batcher(victim)
        direct = victim.deterministic or protocol.randomised == "published"
        self._desk = Desk(real, real if direct else Batcher(victim.stand_in()))
        self.guide = self._desk.guide.victim
        self._flights: list[_Flight] = []
        self._findings: list[Finding] = []

    def run(self, search: SearchFunction, targets: Iterable[Target]) -> Iterator[list[Finding]]:
        """The findings of the searches that ended, round by round."""
        waiting, more = iter(targets), True
        while more or self._flights:
            more = more and self._take_on(search, waiting)
            # If their memories have outgrown the budget, the youngest wait for the oldest to end.
            by_kind: dict[str, list[_Flight]] = defaultdict(list)
            paused: list[_Flight] = []
            held = 0
            for flight in self._flights:
                is_oldest = flight is self._flights[0]
                held += flight.inquiry.memory.bytes_held
                (by_kind[flight.work.kind] if is_oldest or held < MAX_BYTES else paused).append(
                    flight
                )
            self._flights = []
            for flights in by_kind.values():
                self._serve(flights)
            self._flights += paused
            if self._findings:
                findings, self._findings = self._findings, []
                yield findings

    def _take_on(self, search: SearchFunction, waiting: Iterator[Target]) -> bool:
        """Start searches until the round is full. Says whether any may still be waiting."""
        tokens = sum(flight.tokens for flight in self._flights)
        held = sum(flight.inquiry.memory.bytes_held for flight in self._flights)
        while not self._flights or (
            len(self._flights) < MAX_SEARCHES
            and tokens < BATCHES_A_ROUND * self.guide.batch_tokens
            and held < MAX_BYTES // 2
        ):
            if (target := next(waiting, None)) is None:
                return False
            inquiry, flying = self._inquiry(target), len(self._flights)
            self._advance(inquiry, conduct(inquiry, search), None)
            tokens += sum(flight.tokens for flight in self._flights[flying:])
        return True

    def _inquiry(self, target: Target) -> Inquiry:
        shared = (target, self.victim, self.seed, self.queries_left(target.row))
        if self.victim.deterministic:
            return Inquiry(*shared)
        if self.protocol.randomised == "published":
            return PublishedInquiry(*shared)
        return StandInInquiry(*shared, self.protocol.checks)

    def _serve(self, flights: list[_Flight]) -> None:
        answers, failures = self._desk.answer([flight.work for flight in flights])
        for index, (flight, answer) in enumerate(zip(flights, answers, strict=True)):
            if index in failures:
                self._fail(flight.inquiry, failures[index])
            else:
                self._advance(flight.inquiry, flight.steps, answer)

    def _advance(self, inquiry: Inquiry, steps: Asking[Finding], answer: Floats | None) -> None:
        try:
            work = next(steps) if answer is None else steps.send(answer)
        except StopIteration as end:
            self._findings.append(end.value)
        except (Exception, SystemExit) as error:
            self._fail(inquiry, f"the attack raised {describe(error)}")
        else:
            self._flights.append(_Flight(inquiry, steps, work, self._desk.tokens(work)))

    def _fail(self, inquiry: Inquiry, error: str) -> None:
        self._findings.append(Finding(inquiry.target, queries=inquiry.queries, error=error))
