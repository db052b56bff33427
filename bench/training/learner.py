"""What the training loop trains, what it feeds it, and the passes over one batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from bench.core.arrays import Ints, chunks
from bench.core.devices import is_out_of_memory
from bench.core.errors import BenchError
from bench.core.progress import notice
from bench.training.settings import TrainSettings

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

    @property
    def is_costly(self) -> bool:
        """Whether its time goes into large matrices, so that a few rows tell that of an epoch."""
        return False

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


class Passes(Generic[B]):
    """In the chosen precision, and in parts if memory is short."""

    def __init__(self, learner: Learner[B], settings: TrainSettings) -> None:
        self.learner, self.device = learner, learner.device
        in_bfloat16 = partial(torch.autocast, self.device.type, torch.bfloat16)
        self._precision = in_bfloat16 if settings.precision == "bfloat16" else nullcontext
        self._most_rows: int | None = None

    def backpropagate(
        self, feed: Feed[B], rows: Ints, progress: Progress, rng: Generator
    ) -> Tensor:
        """Leave the batch's gradient on the parameters, and give its loss."""

        def work(part: Ints) -> Tensor:
            terms = iter(self.learner.losses(feed.batch(part), progress, rng))
            total = torch.zeros((), device=self.device)
            while True:
                # Only the forward pass: autograd must run outside autocast.
                with self._precision():
                    loss = next(terms, None)
                if loss is None:
                    return total
                loss = loss if len(part) == len(rows) else loss * (len(part) / len(rows))
                torch.autograd.backward(loss)
                total += loss.detach()

        return torch.stack(self._in_parts(work, rows)).sum()

    def validate(self, feed: Feed[B], rng: Generator) -> float:
        scores = [part for rows in feed.in_order() for part in self.scores(feed, rows, rng)]
        return float(torch.cat(scores).float().mean())

    @torch.no_grad()
    def scores(self, feed: Feed[B], rows: Ints, rng: Generator) -> list[Tensor]:
        return self._in_parts(lambda part: self.learner.validate(feed.batch(part), rng), rows)

    def _in_parts(self, work: Callable[[Ints], Tensor], rows: Ints) -> list[Tensor]:
        while True:
            size = min(len(rows), self._most_rows or len(rows))
            try:
                return [work(part) for part in np.array_split(rows, -(-len(rows) // size))]
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error):
                    raise
            # Outside the handler, whose traceback holds on to the batch's memory.
            if size == 1:
                raise BenchError(
                    "Training ran out of memory on a single example. Use a smaller model, lower "
                    "its max_tokens, or use a device with more memory."
                )
            self.learner.zero_grad()
            self._most_rows = size // 2
            notice(f"Out of memory; adding up each step from parts of {size // 2} example(s).")
