"""Batches of examples for training and validation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Flags, Ints
from bench.data.dataset import Example, Split
from bench.models.words import Words
from bench.text.vocabulary import Vocabulary
from bench.training.learner import Feed


@dataclass(frozen=True)
class Batch:
    examples: Sequence[Example]
    words: Words
    labels: Tensor  # (batch,)
    #: The labels again, for choices that are made on the host.
    classes: Ints
    _rows: Ints
    _source: "Batches"

    def with_other_premises(self, chosen: Flags, rng: np.random.Generator) -> "Batch":
        """Each chosen pair gets the premise of another, drawn uniformly from the whole split."""
        count = len(self._source.examples)
        others = (self._rows + rng.integers(1, max(2, count), len(self._rows))) % count
        return self._source.batch(self._rows, np.where(chosen, others, self._rows))


class Batches(Feed[Batch]):
    def __init__(
        self, split: Split, vocabulary: Vocabulary, max_tokens: int, size: int, device: torch.device
    ) -> None:
        self.examples, self.classes = split.examples, np.array(split.classes, dtype=np.int64)
        self.words = [vocabulary.encode_example(one, max_tokens) for one in self.examples]
        self.device = device
        super().__init__(np.array([sum(map(len, words)) for words in self.words]), size)

    def batch(self, rows: Ints, premise_rows: Ints | None = None) -> Batch:
        examples, words = [self.examples[r] for r in rows], [self.words[r] for r in rows]
        if premise_rows is not None:
            pairs = list(zip(premise_rows, rows, strict=True))
            examples = [(self.examples[p][0], self.examples[r][1]) for p, r in pairs]
            words = [[self.words[p][0], self.words[r][1]] for p, r in pairs]
        classes = self.classes[rows]
        labels = torch.from_numpy(classes).to(self.device)
        return Batch(examples, Words.of(words, self.device), labels, classes, rows, self)
