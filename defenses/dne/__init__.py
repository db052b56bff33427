"""Dirichlet Neighborhood Ensemble (Zhou et al., 2020, arXiv:2006.11627)."""

from collections.abc import Iterator

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

import bench
from bench import Batch, Defense, Model, Victim, Vocabulary

from .ensemble import Ensemble
from .hulls import BatchHulls, Hulls

# Keeps every vertex within reach of the adversarial steps, however small its drawn weight.
WEIGHT_FLOOR = 1e-6


class Dne(Defense):
    """Dirichlet Neighborhood Ensemble: each word is a random point among its substitutes."""

    class Settings(bench.Settings):
        alpha: float = Field(0.1, ge=1e-6, le=1e6)
        """Concentration of a word and its substitutes; small values draw points near a vertex."""
        lambda_: float = Field(0.1, ge=1e-6, le=1, alias="lambda")
        """Concentration of the substitutes' substitutes, as a share of alpha."""
        hops: int = Field(2, ge=1, le=2)
        """Reach of the training hull; 1 is the ablation without expansion."""
        steps: int = Field(3, ge=0)
        """Adversarial steps from each drawn point; 0 is the ablation without them."""
        step_size: float = Field(10.0, gt=0)
        """Length of an adversarial step, for each word."""
        coordinated: bool = True
        """Update the vectors of all vertices; false is the ablation that updates the word's."""
        draws: int = Field(16, ge=1, le=1024)
        """Size k of the ensemble; 1 is the ablation without one."""
        power: float = Field(3.0, ge=0)
        """Exponent r of the ensemble's CBW-D weights."""

    dataset_defaults = {"agnews": {"alpha": 1.0, "lambda": 0.5}}
    prediction_settings = ("draws", "power")
    settings: Settings

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        outer = settings.alpha * settings.lambda_ if settings.hops == 2 else None
        self.hulls = Hulls(vocabulary.substitutes, settings.alpha, outer)

    def losses(self, batch: Batch, progress: float, rng: Generator) -> Iterator[Tensor]:
        hulls = self.hulls.around(batch.words)
        eta = self._draw(hulls, rng)
        for step in range(self.settings.steps + 1):
            is_last = step == self.settings.steps
            logits = self._logits(batch, hulls, eta.requires_grad_(not is_last))
            # The drawn point counts once, and the later points once together.
            yield cross_entropy(logits, batch.labels) / (self.settings.steps if step else 1)
            if eta.grad is not None:
                eta = hulls.ascend(eta.detach(), eta.grad, self.settings.step_size)

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """Half for being right at the drawn point, and half for staying right at every step.

        The second half alone would often choose a model that always gives one label.
        """
        hulls = self.hulls.around(batch.words)
        eta = self._draw(hulls, rng)
        right = []
        for step in range(self.settings.steps + 1):
            with torch.set_grad_enabled(step < self.settings.steps):
                logits = self._logits(batch, hulls, eta.requires_grad_())
                right.append(logits.argmax(-1) == batch.labels)
                if logits.requires_grad:
                    (gradient,) = torch.autograd.grad(cross_entropy(logits, batch.labels), eta)
                    eta = hulls.ascend(eta.detach(), gradient, self.settings.step_size)
        return (right[0].float() + torch.stack(right).all(0)) / 2

    def victim(self) -> Victim:
        settings = self.settings
        return Ensemble(self.model, self.vocabulary, settings.alpha, settings.draws, settings.power)

    def _draw(self, hulls: BatchHulls, rng: Generator) -> Tensor:
        return (hulls.draw([rng]) + WEIGHT_FLOOR).log()

    def _logits(self, batch: Batch, hulls: BatchHulls, eta: Tensor) -> Tensor:
        corners, weights = self.model.embed(hulls.distinct_words), hulls.softmax(eta)
        if self.settings.coordinated:
            points = hulls.mix(corners, weights)
        else:
            own = self.model.embed(batch.words)
            points = own + (hulls.mix(corners.detach(), weights) - own.detach())
        return self.model.classify(points, batch.mask)
