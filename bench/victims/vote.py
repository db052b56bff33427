"""A model that predicts by a vote over random copies of a text."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Literal

import numpy as np
from numpy.random import Generator, default_rng
from pydantic import Field

from bench.core.arrays import Floats, Ints
from bench.core.settings import Settings
from bench.data.dataset import Example, sentences_of
from bench.threats.target import Target
from bench.threats.text.tokens import token_texts
from bench.victims.victim import Encoder, Victim
from bench.victims.word_victim import ONE_UNKNOWN_TOKEN, WordVictim
from bench.victims.wrapping import WrappedVictim


class VoteSettings(Settings):
    draws: int = Field(100, ge=1, le=10_000)
    """Random copies that vote in a prediction."""
    copies: int = Field(1000, ge=0, le=100_000)
    """Further copies that vote for a certificate; 0 for no certificates."""
    confidence: float = Field(0.999, ge=0.5, lt=1)
    """The chance, at least, that an example gets no false certificate."""
    stand_in: Literal["plain", "draws"] = "plain"
    """What a search follows: the model on the text as it is, or the vote of one fixed set of
    copies, which costs `draws` times as much."""


class Noise(ABC):
    """How copies are drawn, and how far edits can move their vote."""

    @abstractmethod
    def copies(self, tokens: Sequence[str], count: int, rng: Generator) -> Iterable[Iterable[str]]:
        """Independent random copies of the tokens that the model reads of a text."""

    @abstractmethod
    def covers(self, target: Target) -> bool:
        """Whether `least_share` holds for every edit that the threat allows of this example."""

    @abstractmethod
    def least_share(self, target: Target, share: float, edits: int) -> float:
        """If a class gets this share of all copies' votes: the least that so many edits leave."""

    def copies_of(
        self, example: Example, count: int, max_tokens: int, rng: Generator
    ) -> list[Example]:
        """A premise stays as it is."""
        *premise, text = sentences_of(example)
        texts = list(map(" ".join, self.copies(token_texts(text)[:max_tokens], count, rng)))
        if len(texts) != count:
            raise ValueError(f"the defense gave {len(texts):,} copies, and not {count:,}")
        return [(premise[0], one) if premise else one for one in texts]


class Vote(WrappedVictim):
    """A class's probability is its share of the votes."""

    is_steady = False
    blank = ONE_UNKNOWN_TOKEN
    max_tokens: int

    def __init__(self, victim: WordVictim, noise: Noise, settings: VoteSettings) -> None:
        super().__init__(victim)
        self.noise, self.settings, self.max_tokens = noise, settings, victim.max_tokens

    def around(self, victim: Victim) -> Victim:
        twin = copy(self)
        twin.victim = victim
        return twin

    @property
    def multiply_adds(self) -> float:  # type: ignore[override]
        return self.settings.draws * self.victim.multiply_adds

    def batches(self, lengths: Ints | Floats) -> Iterator[Ints]:
        return self.victim.batches(lengths * self.settings.draws)

    def predict(self, examples: Sequence[Example], seeds: Ints) -> Floats:
        scores = self._on_copies(examples, seeds, self.settings.draws)
        # One more vote is shared out by the mean probabilities. It breaks ties, and no lead.
        shares = (self._tally(scores) + np.exp(scores).mean(1)) / (self.settings.draws + 1)
        return np.asarray(np.log(shares.clip(np.finfo(float).tiny)))

    def votes(self, example: Example, seed: int) -> Ints:
        """For a certificate: how many of `settings.copies` copies each class gets."""
        (votes,) = self._tally(self._on_copies([example], np.array([seed]), self.settings.copies))
        return np.asarray(votes)

    def stand_in(self) -> Victim:
        return self.victim if self.settings.stand_in == "plain" else self.with_fixed_draws(1)

    def hypothesis_encoder(self) -> Encoder | None:
        return self.victim.hypothesis_encoder()

    def _on_copies(self, examples: Sequence[Example], seeds: Ints, count: int) -> Floats:
        """Log-probabilities, (examples, count, classes)."""
        copies = [
            one
            for example, seed in zip(examples, seeds.tolist(), strict=True)
            for one in self.noise.copies_of(example, count, self.max_tokens, default_rng(seed))
        ]
        scores = self.ask(copies, seeds.repeat(count), may_recur=False)
        return scores.reshape(len(examples), count, self.classes)

    def _tally(self, scores: Floats) -> Ints:
        return np.asarray((scores.argmax(2)[..., None] == np.arange(self.classes)).sum(1))
