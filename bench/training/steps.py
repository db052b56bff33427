"""One batch's passes: in the chosen precision, and in parts if memory is short."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Generic, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from bench.core.arrays import Ints
from bench.core.devices import is_out_of_memory
from bench.core.errors import BenchError
from bench.core.progress import notice
from bench.training.learner import B, Feed, Learner, Progress
from bench.training.settings import TrainSettings

T = TypeVar("T")


class Passes(Generic[B]):
    def __init__(self, learner: Learner[B], settings: TrainSettings) -> None:
        self.learner, self.device = learner, learner.device
        self.in_bfloat16 = settings.precision == "bfloat16"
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
        def work(part: Ints) -> Tensor:
            return self.learner.validate(feed.batch(part), rng)

        scores = [score for rows in feed.in_order() for score in self._in_parts(work, rows)]
        return float(torch.cat(scores).float().mean())

    def _precision(self) -> AbstractContextManager[object]:
        if self.in_bfloat16:
            return torch.autocast(self.device.type, torch.bfloat16)
        return nullcontext()

    def _in_parts(self, work: Callable[[Ints], T], rows: Ints) -> list[T]:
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
