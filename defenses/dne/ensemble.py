"""DNE's prediction: a weighted mean over random points of the one-hop hulls."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from bench import Model, Victim, Vocabulary, WordVictim

from .hulls import Hulls

# Without it, all weights are 0 when every draw is a tie.
LEAST_WEIGHT = 1e-6


def cbw_d(draws: Tensor, power: float) -> Tensor:
    """Log-probabilities (texts, draws, classes) to (texts, classes); sure draws weigh more."""
    ranked = draws.exp().sort(-1, descending=True).values
    weights = ((ranked[..., :1] - ranked[..., 1:]) ** power).sum(-1, keepdim=True) + LEAST_WEIGHT
    return (draws + (weights / weights.sum(1, keepdim=True)).log()).logsumexp(1)


class Ensemble(WordVictim):
    deterministic = False

    def __init__(
        self, model: Model, vocabulary: Vocabulary, alpha: float, draws: int, power: float
    ) -> None:
        super().__init__(model, vocabulary)
        self.hulls = Hulls(vocabulary.substitutes, alpha)
        self.draws, self.power = draws, power
        self.batch_tokens //= draws

    def forward(self, words: Tensor, seeds: NDArray[np.integer[Any]]) -> Tensor:
        copies = words.repeat_interleave(self.draws, dim=0)
        hulls = self.hulls.around(copies)
        weights = hulls.draw([np.random.default_rng(seed) for seed in seeds])
        points = hulls.mix(self.model.embed(hulls.distinct_words), weights)
        logits = self.model.classify(points, copies != Vocabulary.PADDING)
        return cbw_d(logits.log_softmax(-1).view(len(words), self.draws, -1), self.power)

    @torch.no_grad()
    def stand_in(self) -> Victim:
        """The model at the mean of each hull: one pass instead of one for each draw."""
        hulls = self.hulls.around(torch.arange(len(self.vocabulary), device=self.model.device))
        corners = self.model.embed(hulls.distinct_words)
        even = hulls.softmax(corners.new_zeros(len(hulls.concentrations)))
        return WordVictim(self.model, self.vocabulary, hulls.mix(corners, even))
