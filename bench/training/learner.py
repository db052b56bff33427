"""What the training loop trains, and what it feeds it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from bench.core.arrays import Ints, chunks

B = TypeVar("B")

# Examples are sorted by length within pools of this many batches: little padding, yet new
# company in each epoch.
BATCHES_A_POOL = 50


class Progress(NamedTuple):
    epoch: int  # from 0
    epochs: int
    #: The share of all steps that is done.
    share: float


class Learner(nn.Module, ABC, Generic[B]):
    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def losses(self, batch: B, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        """The terms of a batch's loss.

        Each term is backpropagated before the next is asked for, so a defense can read the
        gradient that it left on an input, and spend no pass of its own on it.
        """

    @abstractmethod
    def validate(self, batch: B, rng: Generator) -> Tensor:
        """A score for each example. The epoch with the best mean is kept."""

    def warm_up_epochs(self, epochs: int) -> int:
        """How many first epochs train without the defense. None of those is ever the one kept."""
        return 0


class Feed(ABC, Generic[B]):
    """Examples in batches of like length."""

    def __init__(self, lengths: Ints, size: int) -> None:
        self.lengths, self.size = lengths, size

    @abstractmethod
    def batch(self, rows: Ints) -> B: ...

    def __len__(self) -> int:
        return -(-len(self.lengths) // self.size)

    def shuffled(self, rng: Generator) -> list[Ints]:
        """The rows of each batch."""
        pools = chunks(rng.permutation(len(self.lengths)), self.size * BATCHES_A_POOL)
        batches = [rows for pool in pools for rows in self._by_length(pool)]
        return [batches[index] for index in rng.permutation(len(batches))]

    def in_order(self) -> list[Ints]:
        return self._by_length(np.arange(len(self.lengths)))

    def _by_length(self, rows: Ints) -> list[Ints]:
        return chunks(rows[np.argsort(self.lengths[rows], kind="stable")], self.size)
