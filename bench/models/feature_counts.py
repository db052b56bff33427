"""How many training examples of each class hold a feature, and what its weight is scaled by."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Ints

# These were chosen on the validation split of IMDB.
#: Each class is taken to hold every feature in so many more examples.
PRIOR = 10
#: The scale of a feature that goes with no class, and what each unit of its log-ratio adds.
LEAST, PER_LOG_RATIO = 0.15, 2.0
#: The scale also grows with this power of the feature's count, and is unchanged at that count.
COUNT_POWER, USUAL_COUNT = 0.2, 100


class FeatureCounts(NamedTuple):
    #: The features that occur, each as one number, in order.
    keys: Ints
    counts: Ints  # (keys, classes)
    #: The examples of each class that has any.
    sizes: Ints

    @classmethod
    def of(cls, examples: Sequence[Ints], classes: Sequence[int]) -> Self:
        """From the features of each example. One that an example repeats counts once."""
        held = list(map(np.unique, examples))
        keys, rows = np.unique(np.concatenate(held), return_inverse=True)
        _, columns, sizes = np.unique(classes, return_inverse=True, return_counts=True)
        cells = rows * len(sizes) + columns.repeat(list(map(len, held)))
        counts = np.bincount(cells, minlength=len(keys) * len(sizes))
        return cls(keys, counts.reshape(-1, len(sizes)), sizes)

    def scales(self, keys: Ints) -> Tensor:
        """(keys, 1). They grow with the log-ratio between the classes, as in naive Bayes."""
        counts = np.zeros((len(keys), len(self.sizes)))
        occurs = np.isin(keys, self.keys)
        counts[occurs] = self.counts[np.searchsorted(self.keys, keys[occurs])]
        # As if the classes were equally large.
        ratios = np.ptp(np.log(counts * self.sizes.mean() / self.sizes + PRIOR), axis=1)
        commonness = ((counts.sum(1) + 1) / USUAL_COUNT) ** COUNT_POWER
        return torch.from_numpy((LEAST + PER_LOG_RATIO * ratios) * commonness)[:, None]
