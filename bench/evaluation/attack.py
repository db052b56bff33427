"""The bases of attacks, and the evaluation that an attack is handed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from numpy.random import Generator

from bench.core.digests import digest
from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.evaluation.engine import Engine
from bench.evaluation.journal import remembered
from bench.evaluation.referee import Finding
from bench.evaluation.requests import SearchFunction, Steps
from bench.models.victim import Victim
from bench.text.target import Target

T = TypeVar("T")


class Evaluation:
    """The examples still to attack, and the two ways to a verdict on them."""

    def __init__(
        self,
        targets: Sequence[Target],
        engine: Engine,
        submit: Callable[[list[Finding]], None],
        device: torch.device,
        version: str | None,
    ) -> None:
        #: For any model of the attack's own.
        self.device = device
        self._version = version
        self.victim: Victim = engine.victim
        self.seed, self.max_queries = engine.seed, engine.max_queries
        self._open = {target.row: target for target in targets}
        self._engine, self._submit = engine, submit

    @property
    def targets(self) -> list[Target]:
        """Those without a verdict. The model has each right, and each has a word to swap."""
        return list(self._open.values())

    def search(
        self, search: SearchFunction, narrow: Callable[[Target], Target] = lambda target: target
    ) -> None:
        """Run a search on every open example, in shared batches, after `narrow` has seen it."""
        for findings in self._engine.run(search, map(narrow, self.targets)):
            self._close(findings)

    def judge(self, target: Target, text: str | None, queries: int = 0) -> None:
        """Claim that `text` fools the model, or concede with None. An example is judged once."""
        if target.row not in self._open:
            raise ValueError(f"row {target.row} is not open, or was judged already")
        self._close([Finding(target, text, queries, "finished" if text is None else "succeeded")])

    def remembered(self, target: Target, work: Callable[[Target], T], *settings: object) -> T:
        """`work(target)`, cached as JSON for all victims. Name the settings that it depends on."""
        example = (target.premise, target.text, target.positions, target.options)
        key = self._version and digest(self._version, example, settings)
        return remembered(key, lambda: work(target))

    def _close(self, findings: list[Finding]) -> None:
        self._submit(findings)
        for finding in findings:
            del self._open[finding.target.row]


class AnyAttack(Plugin):
    """What --attack names: an `Attack` on texts, or a `Probe` of the model."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings


class Attack(AnyAttack, ABC):
    """An attack that takes the whole evaluation. Most are simpler to write as a `Search`."""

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
