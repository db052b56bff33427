"""Defenses that train nothing, and go around a victim."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.errors import BenchError
from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.data.dataset import Example
from bench.threats.text.synonyms import Synonyms
from bench.victims.batching import Batcher
from bench.victims.shortcuts import takes_shortcuts
from bench.victims.victim import MeanOfDraws, Query, Victim, Wrapper, layers

MOST_REMEMBERED = 2**16
# It holds for every layer of a stack, though the outer ones reach the inner through `predict`.
_remembers = ContextVar("remembers", default=False)


class WrappingDefense(Plugin, ABC):
    """Wraps any model, or another wrapper. Every query passes through it."""

    #: Whether it reads `synonyms`.
    uses_table: ClassVar[bool] = True
    #: What `learn` gave. It is set after the constructor.
    words: frozenset[str] = frozenset()

    def __init__(self, settings: Settings, synonyms: Synonyms) -> None:
        self.settings, self.synonyms = settings, synonyms

    def learn(self, texts: Iterable[str]) -> Iterable[str]:
        """The words of the training texts that it needs. Records and exports hold them."""
        return ()

    @abstractmethod
    def wrap(self, victim: Victim, labels: Sequence[str]) -> Victim:
        """`labels` are those of the victim's classes."""

    @classmethod
    def passes(cls, settings: Any, length: int) -> int:
        """The most texts that it asks about for one of so many characters."""
        return 1

    @classmethod
    def passes_of_a_proof(cls, settings: Any, length: int) -> int:
        """The same for its own bounds on one example."""
        return 0


class WrappedVictim(Wrapper):
    """`victim` inside a defense. A subclass defines `predict` and `around`."""

    #: Whether it makes no draws of its own.
    is_steady = True

    def __init__(self, victim: Victim) -> None:
        super().__init__(victim)
        self._memory: dict[bool, dict[Example, Floats]] = {False: {}, True: {}}

    @abstractmethod
    def around(self, victim: Victim) -> Victim:
        """The same defense around another victim."""

    @property
    def deterministic(self) -> bool:  # type: ignore[override]
        return self.is_steady and self.victim.deterministic

    def stand_in(self) -> Victim:
        if self.deterministic:
            return self
        around = self.around(self.victim.stand_in())
        if around.deterministic:
            return around
        # One mean covers the draws of all layers. A mean of means would cost their product.
        has_a_mean = any(isinstance(layer, MeanOfDraws) for layer in layers(around))
        return Victim.stand_in(self if has_a_mean else around)

    def score(self, queries: Sequence[Query]) -> Floats:
        with self.remembering():
            return super().score(queries)

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Meanwhile `ask` may answer from memory. The referee's texts never are."""
        token = _remembers.set(True)
        try:
            yield
        finally:
            _remembers.reset(token)

    def ask(self, examples: Sequence[Example], seeds: Ints, may_recur: bool = True) -> Floats:
        """The wrapped victim's scores for any number of examples, in batches that fit it."""
        if not self.victim.deterministic or self.victim.depends_on_batch:
            return self._in_batches(examples, seeds)
        # A search's shortcuts round the scores, and no proof may rest on those.
        known = self._memory[takes_shortcuts()] if may_recur and _remembers.get() else {}
        if len(known) > MOST_REMEMBERED:
            known.clear()
        new = [one for one in dict.fromkeys(examples) if one not in known]
        known.update(zip(new, self._in_batches(new, np.resize(seeds, len(new))), strict=True))
        return np.array([known[one] for one in examples]).reshape(-1, self.classes)

    def _in_batches(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        # With one owner, nothing more is sent after a failure.
        owners = np.zeros(len(examples), np.int64)
        scores, failures = Batcher(self.victim).predict(examples, seeds, owners=owners)
        if failures:
            raise BenchError(failures[0])
        return scores
