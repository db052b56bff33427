"""Weights of words, or of pairs of words, that swaps cannot take away."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.arrays import Ints
from bench.core.devices import to_device
from bench.models.proofs.lattices import Options


class SharedWeights(nn.Module):
    """An *anchor* is a window of words. Its weight is added to every window that it can become.

    One step on that weight then raises the anchor's worst case, where a weight for each window
    would need a step for each of them in turn.
    """

    anchors: Tensor  # (anchors, width)
    #: The windows that have any weight, each as one number, in order.
    keys: Tensor
    #: For each window that an anchor can become: that anchor, and the window's place in `keys`.
    sources: Tensor
    places: Tensor
    #: (anchors, 1): if it `is_scaled`, what each weight is multiplied by.
    scales: Tensor

    def __init__(self, options: Options, width: int, columns: int, is_scaled: bool) -> None:
        super().__init__()
        self.is_scaled = is_scaled
        self.options, self.words = options, len(options.sizes)
        self.weight = nn.Parameter(torch.zeros(0, columns))
        self.anchor_at(np.zeros((0, width), dtype=np.int64))
        self.register_load_state_dict_pre_hook(_take_the_stored_anchors)  # type: ignore[no-untyped-call]

    def anchor_at(self, anchors: Ints) -> None:
        """Their weights start at zero."""
        sources, windows = self.options.edges(anchors)
        keys, places = np.unique(self._keys_of(windows), return_inverse=True)
        device = self.weight.device
        self.register_buffer("anchors", to_device(anchors.astype(np.int32), device))
        for name, array in {"keys": keys, "sources": sources, "places": places}.items():
            self.register_buffer(name, to_device(array, device), persistent=False)
        if self.is_scaled:
            self.register_buffer("scales", self.weight.new_ones(len(anchors), 1))
        if len(anchors) != len(self.weight):
            self.weight = nn.Parameter(self.weight.new_zeros(len(anchors), self.weight.shape[1]))

    def table(self) -> Tensor:
        """The whole weight of each of `keys`."""
        weights = self.weight * self.scales if self.is_scaled else self.weight
        # Class by class: torch adds up single numbers several times faster than short rows.
        zeros = self.weight.new_zeros(len(self.keys))
        columns = (column.gather(0, self.sources) for column in weights.T.contiguous())
        return torch.stack([zeros.scatter_add(0, self.places, one) for one in columns], 1)

    def looked_up(self, table: Tensor, windows: Tensor) -> Tensor:
        """The rows of `table` for these windows, (..., width), and zeros where there is none."""
        if not len(self.keys):
            return table.new_zeros(*windows.shape[:-1], table.shape[1])
        keys: Tensor = self._keys_of(windows)
        places = torch.searchsorted(self.keys, keys.contiguous()).clamp(max=len(self.keys) - 1)
        return rows_of(table, places) * (self.keys[places] == keys)[..., None]

    def _keys_of(self, windows: Any) -> Any:
        if windows.shape[-1] == 1:
            return windows[..., 0]
        return windows[..., 0] * self.words + windows[..., 1]


def rows_of(table: Tensor, rows: Tensor) -> Tensor:
    """As `embedding`, whose gradient is slow on rows of a few numbers."""
    index = rows.reshape(-1, 1).expand(-1, table.shape[1])
    return table.gather(0, index).view(*rows.shape, table.shape[1])


def _take_the_stored_anchors(
    module: SharedWeights, state: Mapping[str, Tensor], prefix: str, *_: Any
) -> None:
    stored = state[f"{prefix}anchors"].cpu()
    if not torch.equal(stored, module.anchors.cpu()):
        module.anchor_at(stored.numpy().astype(np.int64))
