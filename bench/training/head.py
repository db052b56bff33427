"""A small classifier on fixed features, as a probe trains on a frozen encoder's output."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from bench.core.arrays import Floats, Ints
from bench.core.devices import to_device
from bench.models.word_model import feed_forward
from bench.training.learner import Feed, Learner, Progress
from bench.training.loop import torch_stream, train
from bench.training.settings import TrainSettings

BATCH_SIZE, LEARNING_RATE = 256, 2e-3
# Small data gets more epochs, so that the head is never undertrained.
LEAST_STEPS = 600
DROPOUT = 0.1
ROWS_AT_ONCE = 8192


class Encodings(NamedTuple):
    """A split as features. Examples with the same text share a row of `table`."""

    table: Floats
    rows: Ints
    classes: Ints


class _Features(Feed[tuple[Tensor, Tensor]]):
    def __init__(self, encodings: Encodings, device: torch.device) -> None:
        super().__init__(np.zeros_like(encodings.rows), BATCH_SIZE)
        self.encodings, self.device = encodings, device

    def batch(self, rows: Ints) -> tuple[Tensor, Tensor]:
        table, row_of, classes = self.encodings
        # The table stays on the host: at the paper's size it is 9 GB.
        return to_device(table[row_of[rows]], self.device), to_device(classes[rows], self.device)


class Head(Learner[tuple[Tensor, Tensor]]):
    """Standardises first: a defense may shrink a feature, yet leave all that it tells."""

    def __init__(self, training: Encodings, classes: int, hidden: int) -> None:
        super().__init__()
        spread, mean = torch.std_mean(torch.from_numpy(training.table), 0, correction=0)
        self.mean = nn.Buffer(mean)
        self.scale = nn.Buffer(torch.where(spread > 1e-12, 1 / spread, 0))
        self.layers = nn.Sequential(
            nn.Dropout(DROPOUT), feed_forward(len(mean), hidden, hidden, classes)
        )

    @classmethod
    def fitted(
        cls,
        splits: tuple[Encodings, Encodings],
        classes: int,
        hidden: int,
        epochs: int,
        seed: int,
        device: torch.device,
    ) -> "Head":
        """Trained on the first split, at the epoch that is best on the second."""
        with torch_stream(torch.device("cpu"), seed, "head"), torch.device("cpu"):
            head = cls(splits[0], classes, hidden).to(device)
        training, validation = (_Features(split, device) for split in splits)
        settings = TrainSettings(
            epochs=max(epochs, LEAST_STEPS // len(training)),
            learning_rate=LEARNING_RATE,
            schedule="falling",
        )
        train(head, training, validation, settings, seed, None)
        return head

    def forward(self, features: Tensor) -> Tensor:
        logits: Tensor = self.layers((features - self.mean) * self.scale)
        return logits

    def losses(
        self, batch: tuple[Tensor, Tensor], progress: Progress, rng: Generator
    ) -> Iterator[Tensor]:
        yield cross_entropy(self(batch[0]), batch[1])

    def validate(self, batch: tuple[Tensor, Tensor], rng: Generator) -> Tensor:
        return self.forward(batch[0]).argmax(-1) == batch[1]

    @torch.no_grad()
    def predict(self, encodings: Encodings) -> Ints:
        parts = torch.split(torch.from_numpy(encodings.table), ROWS_AT_ONCE)
        best = torch.cat([self.forward(part.to(self.device)).argmax(-1) for part in parts])
        return best.cpu().numpy()[encodings.rows]
