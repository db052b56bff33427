"""Training on a path of points that climbs the loss, as ADV and DNE do."""

from abc import abstractmethod
from collections.abc import Generator, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from bench import Batch, Defense, Progress

#: Yields a point's logits and the tensor that places it, and is sent the loss's gradient there.
Ascent = Generator[tuple[Tensor, Tensor], Tensor, None]


class AscendingDefense(Defense):
    #: Points after the first.
    steps: int

    @abstractmethod
    def ascend(self, batch: Batch, rng: np.random.Generator) -> Ascent:
        """A path without end, of which `steps + 1` points are taken."""

    def losses(
        self, batch: Batch, progress: Progress, rng: np.random.Generator
    ) -> Iterator[Tensor]:
        """The first point counts once, and the later ones once together.

        A term's backward pass also gives the step to the next point, so each point is one pass.
        """
        path = self.ascend(batch, rng)
        logits, place = next(path)
        for step in range(self.steps + 1):
            if step < self.steps:
                place.retain_grad()
            yield cross_entropy(logits, batch.labels) / (self.steps if step else 1)
            if step < self.steps:
                assert place.grad is not None
                logits, place = path.send(place.grad)

    @torch.enable_grad()
    def validate(self, batch: Batch, rng: np.random.Generator) -> Tensor:
        """Half for being right at the first point, and half for staying right at all.

        The second half alone would often choose a model that always gives one label.
        """
        path = self.ascend(batch, rng)
        logits, place = next(path)
        first = always = logits.argmax(-1) == batch.labels
        for _ in range(self.steps):
            (gradient,) = torch.autograd.grad(cross_entropy(logits, batch.labels), place)
            logits, place = path.send(gradient)
            always = always & (logits.argmax(-1) == batch.labels)
        return (first.float() + always) / 2
