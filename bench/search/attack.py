"""The bases of attacks, and the evaluation that an attack is handed."""

from abc import ABC, abstractmethod
from collections import abc
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from numpy.random import Generator

from bench.core.arrays import Floats, Ints
from bench.core.digests import digest
from bench.core.errors import BenchError, describe
from bench.core.plugin import Plugin
from bench.core.progress import track
from bench.core.settings import Settings
from bench.core.storage.journal import remembered
from bench.results.outcome import Outcome, Stop
from bench.search.engine import Engine
from bench.search.lexicon import Lexicon
from bench.search.outcome_log import OutcomeLog, after
from bench.search.referee import Referee
from bench.search.requests import Claim, SearchFunction, Steps
from bench.threats.target import CHOICE, Target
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
    #: By row, what the attacks before this one made of it.
    _before: Mapping[int, Outcome]
    _engine: Engine
    _referee: Referee
    _log: OutcomeLog
    #: Gives another attack's outcomes and seconds, on these rows, after these outcomes.
    _run_member: Callable[
        [str, "Attack", list[int], Mapping[int, Outcome]], tuple[list[Outcome], float]
    ]
    _lexicon: Lexicon
    #: For any model of the attack's own.
    device: torch.device

    def __post_init__(self) -> None:
        self.victim, self.seed = self._engine.victim, self._engine.seed
        #: What searches score: the victim, or the stand-in of a randomised one.
        self.guide, self.threat = self._engine.guide, self._referee.threat
        #: For each row that its members have left open, their joint outcome.
        self._so_far: dict[int, Outcome] = {}
        #: The queries that a row has spent on the lexicon.
        self._paid: dict[int, int] = {}

    @property
    def targets(self) -> list[Target]:
        """Those without a verdict. The model has each right, and each has a word to swap."""
        return list(self._open.values())

    def queries_left(self, target: Target) -> int | None:
        """Under --max-queries."""
        limit = self._referee.threat.max_queries
        if limit is None:
            return None
        known = self._known(target.row)
        return limit - self._paid.get(target.row, 0) - (known.queries if known else 0)

    def start(self, target: Target) -> Ints:
        """The candidate that the last attack which `continues` ended on, or else the original."""
        known = self._known(target.row)
        return np.array(known.candidate, CHOICE) if known and known.candidate else target.original

    def lexicon(self, target: Target) -> Floats:
        """The odds against the goal of each option as a text of its own: (positions, choices).

        All examples share the model's answers. They are NaN where it has none. Call it before the
        example's search, since under --max-queries it takes up to a third of them.
        """
        known = self._known(target.row)
        if not (known and known.candidate):  # Or an attack that handed one on has paid.
            self._paid.pop(target.row, None)
            price, left = self._lexicon.price(target), self.queries_left(target)
            self._paid[target.row] = price if left is None else min(price, left)
        return self._lexicon.odds(target, self.guide)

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
        before = {row: known for row in self._open if (known := self._known(row))}
        outcomes, seconds = self._run_member(name, attack, list(self._open), before)
        # Its time counts as it was measured, also if its outcomes came from the cache.
        self._log.charge(outcomes, seconds)
        self._close([outcome for outcome in outcomes if not outcome.stands or outcome.proof])
        for outcome in outcomes:
            if outcome.row in self._open:
                self._so_far[outcome.row] = after(outcome, self._so_far.get(outcome.row))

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

    def _known(self, row: int) -> Outcome | None:
        own, before = self._so_far.get(row), self._before.get(row)
        return after(own, before) if own else before

    def _submit(self, claims: list[Claim]) -> None:
        claims = [c._replace(queries=c.queries + self._paid.get(c.target.row, 0)) for c in claims]
        replay = self._engine.protocol.randomised == "published"
        self._close(self._referee.judge(claims, self._name, replay))

    def _close(self, outcomes: list[Outcome]) -> None:
        self._log.add([after(one, self._so_far.pop(one.row, None)) for one in outcomes])
        for outcome in outcomes:
            del self._open[outcome.row]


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
    #: Whether it tries the fewest edits first, as the standard attack does where they count.
    seeks_fewest: ClassVar[bool] = False
    #: Whether it edits texts by rules of its own. The referee then checks only the prediction.
    own_threat: ClassVar[bool] = False
    #: Whether its scores on a transformer may be in lower precision. `Fools` stays exact.
    takes_shortcuts: bool = False
    #: Whether it asks for the relaxation, so that its records say where that did not apply.
    relaxes: bool = False
    #: Whether its searches go on from `evaluation.start`, and hand on the candidate they end on.
    continues: bool = False
    #: Whether the engine undoes the needless swaps of each success, at a query for each swap.
    prunes: bool = True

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
