"""A batch of examples as ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Ints
from bench.text.vocabulary import PADDING

#: The ids of an example's sentences: its premise if it has one, then its text.
Encoded = Sequence[Ints]


@dataclass(frozen=True)
class Words:
    """The premises, if any, and then the texts, side by side and each padded at its end."""

    ids: Tensor  # (batch, tokens)
    #: The column at which the texts start; 0 without premises.
    text_start: int = 0

    @classmethod
    def of(cls, examples: Sequence[Encoded], device: torch.device) -> "Words":
        ids, text_start = side_by_side(examples)
        return cls(torch.from_numpy(ids).to(device), text_start)

    @property
    def mask(self) -> Tensor:
        return self.ids != PADDING

    @property
    def editable(self) -> Tensor:
        """The tokens that an attack could touch, which leaves out the premise."""
        columns = torch.arange(self.ids.shape[1], device=self.ids.device)
        return self.mask & (columns >= self.text_start)

    @property
    def sentences(self) -> list[slice]:
        """The columns of each sentence."""
        premise = [slice(self.text_start)] if self.text_start else []
        return [*premise, slice(self.text_start, None)]

    def with_ids(self, ids: Tensor) -> "Words":
        return replace(self, ids=ids)


def side_by_side(examples: Sequence[Encoded]) -> tuple[Ints, int]:
    blocks = [_pad(sentences) for sentences in zip(*examples, strict=True)]
    return np.hstack(blocks), sum(block.shape[1] for block in blocks[:-1])


def _pad(rows: Sequence[Ints]) -> Ints:
    padded = np.full((len(rows), max(1, *map(len, rows))), PADDING, dtype=np.int64)
    for place, row in enumerate(rows):
        padded[place, : len(row)] = row
    return padded
