"""Keeps many searches in flight, and answers all their requests in shared batches."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bench.core.errors import UnsoundError, describe
from bench.data.dataset import Example
from bench.search.driver import run_search
from bench.search.randomised import PublishedState, StandInState
from bench.search.requests import Asking, Claim, SearchFunction, Work
from bench.search.state import RoundedState, SearchState
from bench.threats.target import Target
from bench.threats.threat_model import ProtocolSettings
from bench.victims.batching import BACKWARD_COST, Batcher
from bench.victims.shortcuts import WithShortcuts
from bench.victims.victim import Query, Victim

# Enough waiting work that the last, part-filled batch of a round matters little. More would only
# delay outcomes, and lose more to a kill.
BATCHES_A_ROUND = 4
MAX_SEARCHES, MAX_SLOW_SEARCHES = 128, 16
SLOW_MULTIPLY_ADDS = 5_000_000
MAX_BYTES = 256 * 2**20


def searches_at_once(victim: Victim) -> int:
    """Few where passes are slow, so that the first examples end soon. A GPU needs many."""
    is_slow = (
        victim.multiply_adds > SLOW_MULTIPLY_ADDS and victim.batch_tokens <= Victim.batch_tokens
    )
    return MAX_SLOW_SEARCHES if is_slow else MAX_SEARCHES


class _Flight(NamedTuple):
    state: SearchState
    steps: Asking[Claim]
    work: Work
    tokens: float


class Engine:
    def __init__(
        self,
        victim: Victim,
        protocol: ProtocolSettings,
        seed: int,
        trial: Example | None = None,
        drive: Callable[[SearchState, SearchFunction], Asking[Claim]] = run_search,
    ) -> None:
        """With a `trial` example to test them on, it takes shortcuts through a transformer."""
        self.victim, self.protocol, self.seed, self._drive = victim, protocol, seed, drive
        direct = victim.deterministic or protocol.randomised == "published"
        self.guide = victim if direct else victim.stand_in()
        is_repeated = not victim.deterministic and direct  # The referee repeats the very draw.
        if trial is not None and self.guide.costly_network is not None and not is_repeated:
            self.guide = WithShortcuts(self.guide, trial)
        self._real, self._guide = Batcher(victim), Batcher(self.guide)
        self._flights: list[_Flight] = []
        self._claims: list[Claim] = []

    def run(
        self,
        search: SearchFunction,
        targets: Iterable[Target],
        queries_left: Callable[[Target], int | None],
    ) -> Iterator[list[Claim]]:
        """The claims of the searches that ended, round by round."""
        waiting, more = (self._state(target, queries_left(target)) for target in targets), True
        while more or self._flights:
            more = more and self._take_on(search, waiting)
            # If their memories have outgrown the budget, the youngest wait for the oldest to end.
            by_kind: dict[str, list[_Flight]] = defaultdict(list)
            paused: list[_Flight] = []
            held = 0
            for flight in self._flights:
                held += flight.state.memory.bytes_held + self._answer_bytes(flight.work)
                goes_on = flight is self._flights[0] or held < MAX_BYTES
                (by_kind[flight.work.kind] if goes_on else paused).append(flight)
            self._flights = []
            for flights in by_kind.values():
                self._serve(flights)
            self._flights += paused
            if self._claims:
                claims, self._claims = self._claims, []
                yield claims

    def _serve(self, flights: Sequence[_Flight]) -> None:
        """A method of its own, so that its answers are freed before the next ones are made."""
        answers, failures = self._answer([flight.work for flight in flights])
        for index, (flight, answer) in enumerate(zip(flights, answers, strict=True)):
            if index in failures:
                self._fail(flight.state, failures[index])
            else:
                self._advance(flight.state, flight.steps, answer)

    def _take_on(self, search: SearchFunction, waiting: Iterator[SearchState]) -> bool:
        """Start searches until the round is full. Says whether any may still be waiting."""
        tokens = sum(flight.tokens for flight in self._flights)
        held = sum(flight.state.memory.bytes_held for flight in self._flights)
        while not self._flights or (
            len(self._flights) < searches_at_once(self.victim)
            and tokens < BATCHES_A_ROUND * self.guide.batch_tokens
            and held < MAX_BYTES // 2
        ):
            if (state := next(waiting, None)) is None:
                return False
            flying = len(self._flights)
            self._advance(state, self._drive(state, search), None)
            tokens += sum(flight.tokens for flight in self._flights[flying:])
        return True

    def _state(self, target: Target, max_queries: int | None) -> SearchState:
        kind: type[SearchState] = SearchState
        if not self.victim.deterministic:
            kind = PublishedState if self.protocol.randomised == "published" else StandInState
        elif isinstance(self.guide, WithShortcuts) and self.guide.is_rounded:
            kind = RoundedState
        return kind(target, self.victim, self.seed, max_queries, self.protocol.checks)

    def _advance(self, state: SearchState, steps: Asking[Claim], answer: Any) -> None:
        try:
            work = steps.send(answer)
        except StopIteration as end:
            self._claims.append(end.value._replace(no_label=state.no_label))
        except UnsoundError:
            raise
        except (Exception, SystemExit) as error:
            self._fail(state, f"the attack raised {describe(error)}")
        else:
            self._flights.append(_Flight(state, steps, work, self._tokens(work)))

    def _fail(self, state: SearchState, error: str) -> None:
        self._claims.append(Claim(state.target, queries=state.queries, error=error))

    def _answer_bytes(self, work: Work) -> int:
        """With the copy that its search is handed."""
        rows = len(work.item.seeds) if isinstance(work.item, Query) else 0
        return 2 * rows * self.victim.classes * np.dtype(np.float64).itemsize

    def _tokens(self, work: Work) -> float:
        """How much of a round it takes."""
        if isinstance(work.item, Query):
            return len(work.item.seeds) * self.guide.cost(work.item)
        is_gradient = work.kind == "gradients"
        count = BACKWARD_COST * len(work.item.weights) if is_gradient else len(work.item)
        return count * self.guide.read_of(work.target)

    def _answer(self, works: Sequence[Work]) -> tuple[Sequence[object], dict[int, str]]:
        """An answer to each of these works of one kind, and why any failed."""
        kind, items = works[0].kind, [work.item for work in works]
        if kind == "gradients":
            return self._guide.gradients(items)
        if kind == "relaxation":
            return self._real.relaxations([one for (one,) in items])
        if kind in ("scores", "draws"):
            scores, failures = (self._guide if kind == "scores" else self._real).score(items)
            ends = np.cumsum([len(query.seeds) for query in items]).tolist()
        else:
            flat = [one for item in items for one in item]
            if kind == "bounds":
                scores, failures = self._real.least_margins(flat)
            else:
                # Other seeds than a search's, so that a model that does draw is found out.
                scores, failures = self._real.predict(flat, np.ones(len(flat), dtype=np.int64))
            ends = np.cumsum(list(map(len, items))).tolist()
            failures = {int(np.searchsorted(ends, n, "right")): why for n, why in failures.items()}
        # Copies, or one search's rows would keep the whole round's scores alive.
        spans = zip([0, *ends], ends, strict=False)
        return [scores[start:end].copy() for start, end in spans], failures
