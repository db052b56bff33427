from collections.abc import Iterator

from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import cross_entropy

from bench import Batch, Defense, Progress


class Undefended(Defense):
    """No defense: cross-entropy on clean text."""

    version = 1
    trains_on = None
    # It adds nothing to a model, so a user's ready one stands under its name too.
    needs = frozenset()

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        yield cross_entropy(self.clean_logits(batch), batch.labels)
