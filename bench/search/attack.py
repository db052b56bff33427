"""The bases of attacks, and the evaluation that an attack is handed."""

from abc import ABC, abstractmethod
from collections import abc
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any, ClassVar, Protocol, TypeVar

import torch
from numpy.random import Generator

from bench.core.plugin import Plugin
from bench.core.progress import track
from bench.core.settings import Settings
from bench.results.outcome import Outcome, Stop
from bench.search.engine import Engine
from bench.search.requests import Claim, SearchFunction, Steps
from bench.threats.target import Target
from bench.threats.threat_model import ThreatModel
from bench.victims.victim import Victim

T = TypeVar("T")


class Verdicts(Protocol):
    """Where an attack's claims go. `submit` and `delegate` give the rows now decided."""

    device: torch.device
    threat: ThreatModel

    def submit(self, claims: list[Claim]) -> list[int]: ...

    def delegate(self, rows: list[int], name: str, attack: "Attack") -> list[int]: ...

    def remembered(self, work: Callable[[], T], *about: object) -> T: ...


class Evaluation:
    """The examples still to attack, and the ways to a verdict on them."""

    def __init__(self, targets: Sequence[Target], engine: Engine, verdicts: Verdicts) -> None:
        #: For any model of the attack's own.
        self.device = verdicts.device
        self.victim: Victim = engine.victim
        #: What searches score: the victim, or the stand-in of a randomised one.
        self.guide: Victim = engine.guide
        self.seed, self.threat = engine.seed, verdicts.threat
        self._open = {target.row: target for target in targets}
        self._engine, self._verdicts = engine, verdicts

    @property
    def targets(self) -> list[Target]:
        """Those without a verdict. The model has each right, and each has a word to swap."""
        return list(self._open.values())

    def queries_left(self, target: Target) -> int | None:
        """Under --max-queries."""
        return self._engine.queries_left(target.row)

    def search(
        self, search: SearchFunction, narrow: Callable[[Target], Target] | None = None
    ) -> None:
        """Run a search on every open example, in shared batches, after `narrow` has seen it."""
        with closing(_narrowed(self.targets, narrow)) as targets:
            for claims in self._engine.run(search, targets):
                self._close(self._verdicts.submit(claims))

    def judge(self, target: Target, text: str | None, queries: int = 0) -> None:
        """Claim that `text` fools the model, or concede with None. An example is judged once."""
        if target.row not in self._open:
            raise ValueError(f"row {target.row} is not open, or was judged already")
        left = self.queries_left(target)
        conceded: Stop = "max-queries" if left is not None and queries >= left else "finished"
        stopped = conceded if text is None else "succeeded"
        self._close(self._verdicts.submit([Claim(target, text, queries, stopped)]))

    def attack(self, name: str, attack: "Attack") -> None:
        """Run another attack on the open examples. Those that it fools or proves are closed."""
        if self._open:
            self._close(self._verdicts.delegate(list(self._open), name, attack))

    def remembered(self, target: Target, work: Callable[[Target], T], *settings: object) -> T:
        """`work(target)`, cached as JSON for all victims. Name the settings that it depends on."""
        example = (target.premise, target.text, target.spans, target.options)
        return self._verdicts.remembered(lambda: work(target), example, settings)

    def _close(self, rows: Sequence[int]) -> None:
        for row in rows:
            del self._open[row]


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
