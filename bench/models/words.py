"""A batch of examples as ids."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Ints
from bench.core.devices import to_device
from bench.core.noise import random_bits
from bench.threats.text.vocabulary import PADDING

#: The ids of an example's sentences: its premise if it has one, then its text.
Encoded = Sequence[Ints]


@dataclass(frozen=True)
class Words:
    """The premises, if any, and then the texts, side by side and each padded at its end."""

    ids: Tensor  # (batch, tokens)
    #: The column at which the texts start; 0 without premises.
    text_start: int = 0
    _host_ids: Ints | None = None

    @classmethod
    def of(cls, examples: Sequence[Encoded], device: torch.device) -> "Words":
        return cls.from_host(*side_by_side(examples), device)

    @classmethod
    def from_host(cls, ids: Ints, text_start: int, device: torch.device) -> "Words":
        return cls(to_device(ids, device), text_start, ids)

    @property
    def host_ids(self) -> Ints:
        """For working out shapes without waiting for a GPU; after `with_ids`, it does wait."""
        return self.ids.cpu().numpy() if self._host_ids is None else self._host_ids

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
        return Words(ids, self.text_start)

    def repeated(self, times: int) -> "Words":
        """An example's copies are neighbours."""
        ids = self.ids[:, None].expand(-1, times, -1).flatten(0, 1)
        return Words(ids, self.text_start, self.host_ids.repeat(times, axis=0))

    def noise(self, seeds: Tensor) -> Tensor:
        """Random bits for each token, from its example's seed and its place in its sentence."""
        columns = torch.arange(self.ids.shape[1], device=self.ids.device)
        places = torch.where(columns < self.text_start, -1 - columns, columns - self.text_start)
        return random_bits(seeds[:, None], places)


def side_by_side(examples: Sequence[Encoded]) -> tuple[Ints, int]:
    blocks = [padded(sentences) for sentences in zip(*examples, strict=True)]
    return np.hstack(blocks), sum(block.shape[1] for block in blocks[:-1])


def padded(rows: Sequence[Ints]) -> Ints:
    block = np.full((len(rows), max(1, *map(len, rows))), PADDING, dtype=np.int64)
    for place, row in enumerate(rows):
        block[place, : len(row)] = row
    return block
