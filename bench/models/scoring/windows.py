"""Models that add up a feature of each window of tokens. A swap changes only its own windows."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn.functional import embedding_bag

from bench.core.arrays import Ints, places_of
from bench.core.devices import to_device
from bench.models.scoring.lookup import Lookup
from bench.models.scoring.scorer import Edited, Scorer
from bench.threats.text.edits import Edits
from bench.threats.text.vocabulary import PADDING

# Under ReLU, this at its centre makes a window of padding add nothing.
_OFF = -1e30


class WindowScorer(Scorer):
    """`project` gives each id's term at each place of a window, (ids, width, features).

    A window's feature is the sum of its terms, under ReLU if `rectified`. `finish` gives the logits
    from the sum of a text's features, or from their mean if `averaged`.
    """

    def __init__(
        self,
        project: Callable[[Tensor], Tensor],
        finish: Callable[[Edited, Tensor], Tensor],
        device: torch.device,
        *,
        width: int = 1,
        rectified: bool = False,
        averaged: bool = True,
    ) -> None:
        assert rectified or width == 1

        def terms(ids: Tensor) -> Tensor:
            projected = project(ids).mul_((ids != PADDING).to(torch.float32)[:, None, None])
            if rectified:
                projected[:, width // 2] += _OFF * (ids == PADDING)[:, None]
            return projected.flatten(1)

        self.lookup, self.finish, self.device = Lookup(terms, device), finish, device
        self.width, self.rectified, self.averaged = width, rectified, averaged

    def cost(self, tokens: int, candidates: Edits) -> float:
        bases = candidates.bases
        shared = self.width * np.count_nonzero(bases) + len(bases) * tokens / 32
        return (self.width + shared / len(candidates)) / 2

    def logits(self, edited: Edited) -> Tensor:
        # Room for every window that holds a token.
        originals, bases = (
            _margined(ids, self.width - 1) for ids in (edited.originals, edited.bases)
        )
        sums = edited.once("sum", lambda new: self._whole(originals[new]))
        sums = sums.index_select(0, edited.tensor(edited.owners))
        self._add_swaps(sums, originals[edited.owners], bases)
        sums = sums.index_select(0, edited.tensor(edited.source))
        self._add_edits(sums, bases, edited)
        if self.averaged:
            lengths = np.maximum((edited.originals != PADDING).sum(1), 1)[edited.target_of]
            sums /= to_device(lengths.astype(np.float32), self.device)[:, None]
        return self.finish(edited, sums)

    def _whole(self, texts: Ints) -> Tensor:
        windows = sliding_window_view(texts, self.width, axis=1)
        rows, starts = places_of(windows[..., self.width // 2] != PADDING)
        return self._summed(self._features(windows[rows, starts]), rows, len(texts))

    def _add_swaps(self, sums: Tensor, originals: Ints, bases: Ints) -> None:
        changed = originals != bases
        starts_a_change = changed[:, : changed.shape[1] - self.width + 1].copy()
        for place in range(1, self.width):
            starts_a_change |= changed[:, place : place + starts_a_change.shape[1]]
        rows, starts = places_of(starts_a_change)
        if len(rows):
            tokens = (rows * bases.shape[1] + starts)[:, None] + np.arange(self.width)
            change = self._features(bases.take(tokens)).sub_(self._features(originals.take(tokens)))
            sums += self._summed(change, rows, len(sums))

    def _add_edits(self, sums: Tensor, bases: Ints, edited: Edited) -> None:
        places = np.arange(self.width)
        firsts = edited.source * bases.shape[1] + edited.columns
        # Neighbours that edit one token of one base take away the same windows.
        is_new = np.concatenate([[True], firsts[1:] != firsts[:-1]])
        run_of = is_new.cumsum() - 1
        before = bases.take(firsts[is_new][:, None, None] + places[:, None] + places)
        after = before.take(run_of, axis=0)
        after[:, places, places[::-1]] = edited.ids[:, None]
        sums += self._around(after)
        sums -= self._around(before).index_select(0, edited.tensor(run_of))

    def _around(self, windows: Ints) -> Tensor:
        """From (tokens, width, width), the sum over each token's windows."""
        features = self._features(windows.reshape(-1, self.width))
        return features if self.width == 1 else features.view(*windows.shape[:2], -1).sum(1)

    def _features(self, windows: Ints) -> Tensor:
        rows = to_device(
            self.lookup.rows(windows) * self.width + np.arange(self.width), self.device
        )
        table = self.lookup.table
        if self.width == 1:
            features = table.index_select(0, rows[:, 0])
        else:
            features = embedding_bag(rows, table.view(len(table) * self.width, -1), mode="sum")
        return features.relu_() if self.rectified else features

    def _summed(self, features: Tensor, sorted_rows: Ints, count: int) -> Tensor:
        starts = to_device(np.searchsorted(sorted_rows, np.arange(count)), self.device)
        every = torch.arange(len(features), device=self.device)
        return embedding_bag(every, features, starts, mode="sum")


def _margined(ids: Ints, margin: int) -> Ints:
    if not margin:
        return ids
    wider = np.full((len(ids), ids.shape[1] + 2 * margin), PADDING, dtype=ids.dtype)
    wider[:, margin:-margin] = ids
    return wider
