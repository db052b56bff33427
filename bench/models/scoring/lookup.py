"""What a model's first layer makes of each id."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Ints
from bench.core.devices import to_device

FIRST_ROWS = 4096


class Lookup:
    """A row is computed when its id first occurs, since a sample has few of the vocabulary's."""

    def __init__(self, project: Callable[[Tensor], Tensor], device: torch.device) -> None:
        self._project, self._device, self._used = project, device, 0
        self._row_of = np.empty(0, dtype=np.int64)
        #: Read it after `rows`, which may replace it with a larger one.
        self.table = torch.empty(0, device=device)

    def rows(self, ids: Ints) -> Ints:
        """Where these ids are in `table`."""
        if (lacking := int(ids.max(initial=0)) + 1 - len(self._row_of)) > 0:
            self._row_of = np.concatenate([self._row_of, np.full(lacking, -1)])
        rows = self._row_of.take(ids)
        if rows.min(initial=0) < 0:
            self._add(np.unique(ids[rows < 0]))
            rows = self._row_of.take(ids)
        return rows

    def __getitem__(self, ids: Ints) -> Tensor:
        rows = to_device(self.rows(ids), self._device)
        return torch.nn.functional.embedding(rows, self.table)

    def _add(self, ids: Ints) -> None:
        new = self._project(to_device(ids, self._device))
        start, end = self._used, self._used + len(ids)
        if end > len(self.table):
            larger = new.new_empty(max(FIRST_ROWS, 2 * end), new.shape[1])
            larger[:start] = self.table[:start].view(start, new.shape[1])
            self.table = larger
        self.table[start:end] = new
        self._row_of[ids], self._used = np.arange(start, end), end
