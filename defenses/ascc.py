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
# The authors' code adds up the divergences of 64 texts, and takes the mean entropy of their 400
# places each. With that divisor fixed, a text's mixtures do not depend on our batch or padding.
PLACES = 64 * 400
# Of the mixtures' logits: their standard deviation at the start, and their weight decay.
START, DECAY = 0.01, 2e-5


class Ascc(Defense):
    """Keeps its prediction steady at the worst mixture of each word's substitutes."""

    class Settings(bench.Settings):
        steps: int = Field(10, ge=1)
        """Adam's steps on the mixtures."""
        rate: float = Field(10.0, gt=0)
        """The rate of those steps."""
        sparsity: float = Field(15.0, ge=0)
        """Weight of the mixtures' entropy (per 25,600 words), which pushes each to one word."""
        beta: float = Field(4.0, ge=0)
        """Weight of the divergence from the clean prediction, beside the clean loss."""

    version = 2
    predicts_as_version = 1
    trains_on = "vector_substitutes"
    model_defaults = {"whole_words": True}
    settings: Settings

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        self.hulls = Hulls(vocabulary.vector_substitutes, inner=1.0)

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        worst, clean = self.worst_logits(batch.words), self.clean_logits(batch)
        drift = divergences(clean, worst).mean()
        yield cross_entropy(clean, batch.labels) + self.settings.beta * drift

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
        mean = square = hulls.zeros()
        eta = START * torch.randn_like(mean)
        for step in range(1, settings.steps + 1):
            with torch.enable_grad():
                weights = hulls.softmax(eta := eta.detach().requires_grad_())
                entropy = -(weights * weights.clamp(min=1e-30).log()).sum() / PLACES
                mixed = model.classify(hulls.mix(corners, weights), words)
                aim = divergences(clean, mixed).sum() - settings.sparsity * entropy
                (gradient,) = torch.autograd.grad(aim, eta)
            gradient = gradient - DECAY * eta.detach()
            mean = mean.detach().lerp(gradient, 1 - MOMENTUM)
            square = square.detach().lerp(gradient**2, 1 - SQUARES)
            spread = (square / (1 - SQUARES**step)).sqrt() + EPSILON
            eta = eta.detach() + settings.rate * mean / (1 - MOMENTUM**step) / spread
        model.train(self.training)
        points = hulls.mix(model.embed(hulls.distinct_words), hulls.softmax(eta))
        logits: Tensor = model.classify(points, words)
        return logits


def divergences(clean: Tensor, other: Tensor) -> Tensor:
    """KL(clean ‖ other) for each example, from two batches of logits."""
    logs = other.log_softmax(-1), clean.log_softmax(-1)
    return kl_div(*logs, reduction="none", log_target=True).sum(-1)
