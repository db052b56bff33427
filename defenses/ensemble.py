"""Prediction by a weighted mean over random draws, as DNE and RAN do it."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor
from torch.nn.functional import embedding_bag

from bench import Model, Settings, Victim, Vocabulary, Words, WordVictim, random_bits, to_device

# Without it, all weights are 0 when every draw is a tie.
LEAST_WEIGHT = 1e-6


class EnsembleSettings(Settings):
    draws: int = Field(16, ge=1, le=1024)
    """Size k of the ensemble; 1 is the ablation without one."""
    power: float = Field(3.0, ge=0)
    """Exponent r of the ensemble's CBW-D weights."""


def fresh_seeds(words: Words, rng: Generator) -> Tensor:
    """One for each row, which is all that a draw takes from the host."""
    return to_device(rng.integers(2**63, size=len(words.ids)), words.ids.device)


def cbw_d(draws: Tensor, power: float) -> Tensor:
    """Log-probabilities (texts, draws, classes) to (texts, classes); sure draws weigh more."""
    ranked = draws.exp().sort(-1, descending=True).values
    weights = ((ranked[..., :1] - ranked[..., 1:]) ** power).sum(-1, keepdim=True) + LEAST_WEIGHT
    return (draws + (weights / weights.sum(1, keepdim=True)).log()).logsumexp(1)


class Ensemble(WordVictim):
    deterministic = False

    def __init__(self, model: Model, vocabulary: Vocabulary, settings: EnsembleSettings) -> None:
        super().__init__(model, vocabulary)
        self.draws, self.power = settings.draws, settings.power
        self.batch_tokens //= self.draws

    @abstractmethod
    def draw_logits(self, words: Words, seeds: Tensor) -> Tensor:
        """One draw for each row, from its seed."""

    def forward(self, words: Words, seeds: NDArray[np.integer[Any]]) -> Tensor:
        return cbw_d(self.members(words, seeds), self.power)

    def members(self, words: Words, seeds: NDArray[np.integer[Any]]) -> Tensor:
        """Log-probabilities, (texts, draws, classes)."""
        device = words.ids.device
        keys = to_device(seeds.astype(np.int64), device)[:, None]
        each = random_bits(keys, torch.arange(self.draws, device=device))
        logits = self.draw_logits(words.repeated(self.draws), each.flatten())
        return logits.log_softmax(-1).view(len(seeds), self.draws, -1)

    def stand_in(self) -> Victim:
        return self.at_the_mean

    def hypothesis_encoder(self) -> Callable[[Sequence[str]], NDArray[np.floating[Any]]] | None:
        return self.at_the_mean.hypothesis_encoder()

    @cached_property
    @torch.no_grad()
    def at_the_mean(self) -> Victim:
        """The model at the mean of each word and its substitutes: one pass, not one a draw."""
        sets = [[word, *others] for word, others in enumerate(self.vocabulary.vector_substitutes)]
        device = self.model.device
        members = torch.tensor([word for words in sets for word in words], device=device)
        offsets = torch.tensor([0, *map(len, sets[:-1])], device=device).cumsum(0)
        vectors = self.model.embed(torch.arange(len(sets), device=device))
        means = embedding_bag(members, vectors, offsets, mode="mean")
        return WordVictim(self.model, self.vocabulary, means)
