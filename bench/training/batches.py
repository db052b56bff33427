"""Batches of examples for training and validation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Ints
from bench.data.dataset import Example, Split
from bench.models.words import Words
from bench.text.vocabulary import Vocabulary

# Examples are sorted by length within pools of this many batches: little padding, yet new
# company in each epoch.
BATCHES_A_POOL = 50


@dataclass(frozen=True)
class Batch:
    examples: Sequence[Example]
    words: Words
    labels: Tensor  # (batch,)


class Batches:
    def __init__(
        self, split: Split, vocabulary: Vocabulary, max_tokens: int, size: int, device: torch.device
    ) -> None:
        self.examples, self.labels = split.examples, np.array(split.classes, dtype=np.int64)
        self.words = [vocabulary.encode_example(one, max_tokens) for one in self.examples]
        self.lengths = np.array([sum(map(len, words)) for words in self.words])
        self.size, self.device = size, device

    def __len__(self) -> int:
        return -(-len(self.words) // self.size)

    def shuffled(self, rng: np.random.Generator) -> Iterator[Batch]:
        pools = _chunks(rng.permutation(len(self.words)), self.size * BATCHES_A_POOL)
        batches = [rows for pool in pools for rows in self._by_length(pool)]
        return (self._batch(batches[index]) for index in rng.permutation(len(batches)))

    def in_order(self) -> Iterator[Batch]:
        return map(self._batch, self._by_length(np.arange(len(self.words))))

    def _by_length(self, rows: Ints) -> list[Ints]:
        return _chunks(rows[np.argsort(self.lengths[rows], kind="stable")], self.size)

    def _batch(self, rows: Ints) -> Batch:
        return Batch(
            [self.examples[row] for row in rows],
            Words.of([self.words[row] for row in rows], self.device),
            torch.from_numpy(self.labels[rows]).to(self.device),
        )


def _chunks(rows: Ints, size: int) -> list[Ints]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]
