"""Victims: a model as the referee and the attacks see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.core.streams import derive_seed
from bench.text.target import Target

STAND_IN_DRAWS = 8


class Query(NamedTuple):
    """Candidates of one example, (count, positions), each with the seed of its draw."""

    target: Target
    candidates: Ints
    seeds: Ints


#: Log-probabilities of all the queries' candidates, in order: (count, classes).
Scorer = Callable[[Sequence[Query]], Floats]


class Victim(ABC):
    deterministic: bool = True
    #: Whether a seed fixes the draw of a randomised victim.
    seeded: bool = True
    #: How many tokens from the start of a text it reads; None for all.
    max_tokens: int | None = None
    #: How many tokens to give it at once.
    batch_tokens: int = 8192

    def __init__(self, classes: int) -> None:
        self.classes = classes

    @abstractmethod
    def predict(self, texts: Sequence[str], seeds: Ints) -> Floats:
        """Log-probabilities, (texts, classes). A row depends only on its own text and seed."""

    def score(self, queries: Sequence[Query]) -> Floats:
        """What `predict` gives for the candidates. Override it where there is a faster way."""
        texts = [query.target.render(row) for query in queries for row in query.candidates]
        return self.predict(texts, np.concatenate([query.seeds for query in queries]))

    def stand_in(self) -> "Victim":
        """A deterministic model for searches to follow, so that they do not chase noise."""
        return self if self.deterministic else _FixedDraws(self)


class _FixedDraws(Victim):
    """The mean probabilities over a fixed set of draws."""

    def __init__(self, victim: Victim) -> None:
        super().__init__(victim.classes)
        self.victim = victim
        self.max_tokens, self.batch_tokens = victim.max_tokens, victim.batch_tokens

    def predict(self, texts: Sequence[str], seeds: Ints) -> Floats:
        return _mean(lambda seed: self.victim.predict(texts, np.full(len(texts), seed)))

    def score(self, queries: Sequence[Query]) -> Floats:
        return _mean(
            lambda seed: self.victim.score(
                [query._replace(seeds=np.full(len(query.seeds), seed)) for query in queries]
            )
        )


def _mean(draw: Callable[[int], Floats]) -> Floats:
    draws = [draw(derive_seed("stand-in", index)) for index in range(STAND_IN_DRAWS)]
    return np.asarray(np.logaddexp.reduce(draws) - np.log(STAND_IN_DRAWS))
