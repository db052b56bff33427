"""The bases of attacks, and the evaluation that an attack is handed."""

from abc import ABC, abstractmethod
from collections import abc, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import torch
from numpy.random import Generator

from bench.core.digests import digest
from bench.core.errors import BenchError, describe
from bench.core.plugin import Plugin
from bench.core.progress import track
from bench.core.settings import Settings
from bench.core.storage.journal import remembered
from bench.results.outcome import Outcome, Stop
from bench.search.engine import Engine
from bench.search.outcome_log import OutcomeLog
from bench.search.referee import Referee
from bench.search.requests import Claim, SearchFunction, Steps
from bench.threats.target import Target
from bench.victims.victim import Victim

T = TypeVar("T")


@dataclass(eq=False)
class Evaluation:
    """What an attack is handed: the examples still to attack, and the ways to a verdict on them."""

    _name: str
    #: Of the attack; None if it may cache no work of its own.
    _version: str | None
    #: By row.
    _open: dict[int, Target]
    #: The queries that each row used before this attack.
    _spent: Mapping[int, int]
    _engine: Engine
    _referee: Referee
    _log: OutcomeLog
    #: Gives another attack's outcomes and seconds, on the rows that have spent these queries.
    _run_member: Callable[[str, "Attack", Mapping[int, int]], tuple[list[Outcome], float]]
    #: For any model of the attack's own.
    device: torch.device

    def __post_init__(self) -> None:
        self.victim, self.seed = self._engine.victim, self._engine.seed
        #: What searches score: the victim, or the stand-in of a randomised one.
        self.guide, self.threat = self._engine.guide, self._referee.threat
        #: The outcomes of the members that have left a row open.
        self._earlier: dict[int, list[Outcome]] = defaultdict(list)

    @property
    def targets(self) -> list[Target]:
        """Those without a verdict. The model has each right, and each has a word to swap."""
        return list(self._open.values())

    def queries_left(self, target: Target) -> int | None:
        """Under --max-queries."""
        limit = self._referee.threat.max_queries
        return None if limit is None else limit - self._queries_used(target.row)

    def search(
        self, search: SearchFunction, narrow: Callable[[Target], Target] | None = None
    ) -> None:
        """Run a search on every open example, in shared batches, after `narrow` has seen it."""
        with closing(_narrowed(self.targets, narrow)) as targets:
            for claims in self._engine.run(search, targets, self.queries_left):
                self._submit(claims)

    def judge(self, target: Target, text: str | None, queries: int = 0) -> None:
        """Claim that `text` fools the model, or concede with None. An example is judged once."""
        if target.row not in self._open:
            raise ValueError(f"row {target.row} is not open, or was judged already")
        left = self.queries_left(target)
        conceded: Stop = "max-queries" if left is not None and queries >= left else "finished"
        self._submit([Claim(target, text, queries, conceded if text is None else "succeeded")])

    def attack(self, name: str, attack: "Attack") -> None:
        """Run another attack on the open examples. Those that it fools or proves are closed."""
        if not self._open:
            return
        spent = {row: self._queries_used(row) for row in self._open}
        outcomes, seconds = self._run_member(name, attack, spent)
        # Its time counts as it was measured, also if its outcomes came from the cache.
        self._log.charge(outcomes, seconds)
        self._close([outcome for outcome in outcomes if not outcome.stands or outcome.proof])
        for outcome in outcomes:
            if outcome.row in self._open:
                self._earlier[outcome.row].append(outcome)

    def remembered(self, target: Target, work: Callable[[Target], T], *settings: object) -> T:
        """`work(target)`, cached as JSON for all victims. Name the settings that it depends on."""
        example = (target.premise, target.text, target.spans, target.options)
        key = self._version and digest(self._version, example, settings)
        return remembered(key, lambda: work(target))

    def carry_out(self, attack: "Attack") -> None:
        """For the harness. An example that the attack leaves without a verdict is an error."""
        cause = "the attack gave no verdict"
        try:
            attack.run(self)
        except BenchError:
            raise
        except (Exception, SystemExit) as error:
            cause = f"the attack raised {describe(error)}"
        self._submit([Claim(target, error=cause) for target in self.targets])

    def _queries_used(self, row: int) -> int:
        return self._spent.get(row, 0) + sum(o.queries for o in self._earlier.get(row, ()))

    def _submit(self, claims: list[Claim]) -> None:
        replay = self._engine.protocol.randomised == "published"
        self._close(self._referee.judge(claims, self._name, replay))

    def _close(self, outcomes: list[Outcome]) -> None:
        self._log.add([_after(outcome, self._earlier.pop(outcome.row, [])) for outcome in outcomes])
        for outcome in outcomes:
            del self._open[outcome.row]


def _after(outcome: Outcome, earlier: list[Outcome]) -> Outcome:
    """With what the attacks before it spent on the example, and any limit or refusal they met."""
    if not earlier:
        return outcome
    update: dict[str, object] = {
        count: sum(getattr(one, count) for one in (*earlier, outcome))
        for count in ("queries", "no_label")
    }
    if outcome.status == "held":
        if not outcome.proof and any(one.stopped == "max-queries" for one in earlier):
            update["stopped"] = "max-queries"
        if refused := next((one.refused for one in earlier if one.refused), None):
            # A model that flipped for a search and not for the referee may not repeat itself.
            update |= {"claimed": True, "refused": refused, "proof": None}
            update |= {"stopped": "undecided"} if outcome.proof else {}
    return outcome.model_copy(update=update)


def _narrowed(
    targets: Sequence[Target], narrow: Callable[[Target], Target] | None
) -> abc.Generator[Target, None, None]:
    """With a progress of its own, since it can take minutes before the first verdict."""
    if narrow is None:
        yield from targets
        return
    with track("Narrowing the substitutes", len(targets)) as advance:
        for target in targets:
            yield narrow(target)
            advance(1)


class AnyAttack(Plugin):
    """What --attack names: an `Attack` on texts, or a `Probe` of the model."""

    #: Defaults of its settings that differ on a costly model.
    costly_defaults: ClassVar[Mapping[str, Any]] = {}

    def __init__(self, settings: Settings) -> None:
        self.settings = settings


class Attack(AnyAttack, ABC):
    """An attack that takes the whole evaluation. Most are simpler to write as a `Search`."""

    #: Whether it asks for proofs, so that its records have a certified accuracy.
    proves: ClassVar[bool] = False
    #: Whether it runs other attacks, each of which remembers only its own queries.
    has_members: ClassVar[bool] = False
    #: Whether scores guide it. One that enumerates, draws blindly or reads labels says False.
    follows_scores: ClassVar[bool] = True
    #: Whether the board ranks by it.
    is_standard: ClassVar[bool] = False
    #: Whether it edits texts by rules of its own. The referee then checks only the prediction.
    own_threat: ClassVar[bool] = False
    #: Whether its scores on a transformer may be in lower precision. `Fools` stays exact.
    takes_shortcuts: bool = False
    #: Whether it asks for the relaxation, so that its records say where that did not apply.
    relaxes: bool = False

    def caveats(self, outcomes: Sequence[Outcome], victim: Victim) -> list[str]:
        """Warnings for the record."""
        return []

    @abstractmethod
    def run(self, evaluation: Evaluation) -> None:
        """Bring every one of `evaluation.targets` to a verdict."""


class Search(Attack):
    """An attack on one example at a time. The engine batches, remembers and limits its queries."""

    @abstractmethod
    def search(self, target: Target, rng: Generator) -> Steps:
        """Yield `Scores` and `Fools` requests, and return the strongest candidate."""

    def run(self, evaluation: Evaluation) -> None:
        evaluation.search(self.search)
