"""Dirichlet Neighborhood Ensemble (Zhou et al., 2020, arXiv:2006.11627).

A word's weights over its hull are softmax(η), with η from a Dirichlet draw. Each adversarial step
moves η along the normalised gradient. The paper's equation 6 prints only the gradient's norm, so
the step follows the authors' code.
"""

from collections.abc import Iterator, Mapping
from itertools import count
from typing import Annotated, Any, Literal

from numpy.random import Generator
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from bench import Added, Batch, Model, Progress, Victim, Vocabulary, Words

from ..ascent import AscendingDefense, Ascent
from ..ensemble import Ensemble, EnsembleSettings, fresh_seeds
from .hulls import Hulls

# Keeps every vertex within reach of the adversarial steps, however small its drawn weight.
WEIGHT_FLOOR = 1e-6
# The authors add this to the norm that divides a step, so a word with less gradient hardly moves.
STEP_FLOOR = 1e-6


class Dne(AscendingDefense):
    """Dirichlet Neighborhood Ensemble: each word is a random point among its substitutes."""

    class Settings(EnsembleSettings):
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
        warm_up: int = Field(2, ge=0)
        """On sentence pairs, the first epochs are on clean text; never more than half of all. A
        transformer has none by default."""
        predict: Annotated[Literal["ensemble", "mean"], Added("ensemble")] = "ensemble"
        """With `mean`, each word is the mean of its hull: one pass, no noise, and open to proofs.
        It reuses the trained weights."""

    version = 2
    predicts_as_version = 1
    trains_on = "vector_substitutes"
    model_defaults = {"whole_words": True}
    dataset_defaults = {name: {"alpha": 1.0, "lambda": 0.5} for name in ("agnews", "snli")}
    prediction_settings = ("draws", "power", "predict")
    settings: Settings

    @classmethod
    def defaults_on_pairs(cls, model: type[Model]) -> Mapping[str, Any]:
        return {"warm_up": 0} if model.is_transformer() else {}

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        outer = settings.alpha * settings.lambda_ if settings.hops == 2 else None
        self.hulls = Hulls(vocabulary.vector_substitutes, settings.alpha, outer)
        self.steps = settings.steps

    def warm_up_epochs(self, epochs: int) -> int:
        return min(self.settings.warm_up, epochs // 2) if self.model.pairs else 0

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        if progress.epoch < self.warm_up_epochs(progress.epochs):
            yield cross_entropy(self.clean_logits(batch), batch.labels)
        else:
            yield from super().losses(batch, progress, rng)

    def ascend(self, batch: Batch, rng: Generator) -> Ascent:
        hulls = self.hulls.around(batch.words)
        eta = (hulls.draw(fresh_seeds(batch.words, rng)) + WEIGHT_FLOOR).log()
        settings = self.settings
        for step in count():
            corners = self.model.embed(hulls.distinct_words)
            weights = hulls.softmax(eta.requires_grad_())
            if settings.coordinated or not step:
                points = hulls.mix(corners, weights)
            else:
                own = self.model.embed(batch.words.ids)
                points = own + (hulls.mix(corners.detach(), weights) - own.detach())
            gradient = yield self.model.classify(points, batch.words), eta
            # In training a later point has only its share of the loss, and so of the gradient.
            floor = STEP_FLOOR / (self.steps if step and self.training else 1)
            eta = hulls.ascend(eta.detach(), gradient, settings.step_size, floor)

    def victim(self) -> Victim:
        ensemble = HullEnsemble(self.model, self.vocabulary, self.settings)
        return ensemble.at_the_mean if self.settings.predict == "mean" else ensemble


class HullEnsemble(Ensemble):
    """Draws from the one-hop hulls."""

    def __init__(self, model: Model, vocabulary: Vocabulary, settings: Dne.Settings) -> None:
        super().__init__(model, vocabulary, settings)
        self.hulls = Hulls(vocabulary.vector_substitutes, settings.alpha).to(model.device)

    def draw_logits(self, words: Words, seeds: Tensor) -> Tensor:
        hulls = self.hulls.around(words)
        points = hulls.mix(self.model.embed(hulls.distinct_words), hulls.draw(seeds))
        logits: Tensor = self.model.classify(points, words)
        return logits
