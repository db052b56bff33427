"""Free large-batch adversarial training (Zhu et al., 2020, arXiv:1909.11764)."""

from collections.abc import Iterator

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

import bench
from bench import Batch, Defense, Progress


class FreeLb(Defense):
    """Trains along a short climb of the loss in the space of vectors. It knows no synonyms."""

    class Settings(bench.Settings):
        """The defaults are those of Li et al. (2021)."""

        steps: int = Field(5, ge=1)
        """Points of the climb; 10 to 30 is FreeLB++."""
        start: float = Field(0.05, ge=0)
        """Bound on the norm of the first, random perturbation, which is about 1/√3 of it."""
        step_size: float = Field(0.03, gt=0)
        """Norm of a step. Nothing limits the sum of the steps."""

    version = 2
    predicts_as_version = 1
    trains_on = None
    settings: Settings

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        """The gradients of the points add up, and each also gives the step to the next."""
        settings, shift = self.settings, None
        for _ in range(settings.steps):
            vectors, mask, classify = self.model.inputs(batch.words)
            if shift is None:
                noise = (2 * torch.rand_like(vectors) - 1) * mask[..., None]
                numbers = mask.sum(1).clamp(min=1) * vectors.shape[-1]
                shift = settings.start * noise / numbers.sqrt()[:, None, None]
            shift.requires_grad_()
            yield cross_entropy(classify(vectors + shift), batch.labels) / settings.steps
            assert shift.grad is not None
            shift = shift.detach() + settings.step_size * unit(shift.grad * mask[..., None])


def unit(vectors: Tensor) -> Tensor:
    """All vectors of each example together get the norm 1, unless they are all zero."""
    tiny = torch.finfo(vectors.dtype).tiny
    # Scaled first, because the square of a confident model's gradient underflows.
    scaled = vectors / vectors.abs().amax((1, 2), keepdim=True).clamp(min=tiny)
    return scaled / scaled.square().sum((1, 2), keepdim=True).sqrt().clamp(min=tiny)
