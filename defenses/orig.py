from collections.abc import Iterator

from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import cross_entropy

from bench import Batch, Defense


class Undefended(Defense):
    """No defense: cross-entropy on clean text."""

    undefended = True

    def losses(self, batch: Batch, progress: float, rng: Generator) -> Iterator[Tensor]:
        yield cross_entropy(self.clean_logits(batch), batch.labels)
