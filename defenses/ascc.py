"""Adversarial sparse convex combination (Dong et al., 2021, arXiv:2107.13541)."""

from collections.abc import Iterator

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div

import bench
from bench import Batch, Defense, Model, Progress, Vocabulary, Words

from .dne.hulls import Hulls

# Adam's usual ones.
MOMENTUM, SQUARES, EPSILON = 0.9, 0.999, 1e-8


class Ascc(Defense):
    """Keeps its prediction steady at the worst mixture of each word's substitutes."""

    class Settings(bench.Settings):
        steps: int = Field(10, ge=1)
        """Adam's steps on the mixtures."""
        rate: float = Field(10.0, gt=0)
        """The rate of those steps."""
        sparsity: float = Field(15.0, ge=0)
        """Weight of the mixtures' entropy, which pushes each towards a single word."""
        beta: float = Field(4.0, ge=0)
        """Weight of the divergence from the clean prediction, beside the clean loss."""

    version = 1
    trains_on = "vector_substitutes"
    model_defaults = {"whole_words": True}
    settings: Settings

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        self.hulls = Hulls(vocabulary.vector_substitutes, inner=1.0)

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        worst, clean = self.worst_logits(batch.words), self.clean_logits(batch)
        yield cross_entropy(clean, batch.labels) + self.settings.beta * divergence(clean, worst)

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """Half for being right on the text, and half for staying right at the worst mixture."""
        clean = self.clean_logits(batch).argmax(-1) == batch.labels
        worst = self.worst_logits(batch.words).argmax(-1) == batch.labels
        return (clean.float() + (clean & worst)) / 2

    def worst_logits(self, words: Words) -> Tensor:
        hulls, settings, model = self.hulls.around(words), self.settings, self.model
        model.eval()  # Dropout would drown the divergence that the steps follow.
        with torch.no_grad():
            corners = model.embed(hulls.distinct_words)
            clean = model.classify(model.embed(words.ids), words)
        eta = mean = square = hulls.zeros()
        for step in range(1, settings.steps + 1):
            with torch.enable_grad():
                weights = hulls.softmax(eta := eta.detach().requires_grad_())
                # A mean over all places, padding too, as in the authors' code.
                entropy = -(weights * weights.clamp(min=1e-30).log()).sum() / words.ids.numel()
                mixed = model.classify(hulls.mix(corners, weights), words)
                aim = divergence(clean, mixed) - settings.sparsity * entropy
                (gradient,) = torch.autograd.grad(aim, eta)
            mean = mean.detach().lerp(gradient, 1 - MOMENTUM)
            square = square.detach().lerp(gradient**2, 1 - SQUARES)
            spread = (square / (1 - SQUARES**step)).sqrt() + EPSILON
            eta = eta.detach() + settings.rate * mean / (1 - MOMENTUM**step) / spread
        model.train(self.training)
        points = hulls.mix(model.embed(hulls.distinct_words), hulls.softmax(eta))
        logits: Tensor = model.classify(points, words)
        return logits


def divergence(clean: Tensor, other: Tensor) -> Tensor:
    """KL(clean ‖ other) of two batches of logits, as the mean over the examples."""
    logs = other.log_softmax(-1), clean.log_softmax(-1)
    return kl_div(*logs, reduction="batchmean", log_target=True)
