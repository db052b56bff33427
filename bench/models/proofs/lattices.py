"""The least sum over a text's windows that any candidate gives, by Viterbi's algorithm.

An *edge* is one window with one option for each of its tokens. A *node* is the options of the
tokens that two neighbouring windows share. So a candidate is a path, with one edge of each window.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from bench.core.arrays import Flags, Ints
from bench.core.devices import to_device

# Costs are taken so few columns at a time that one step holds at most this many numbers.
NUMBERS_AT_ONCE = 2**22


class Lattice:
    """Of one text. Window n ends at token n, and the last starts at the last token."""

    def __init__(self, sizes: Ints, width: int, limit: int | None) -> None:
        """`sizes` are the options of each token, and `limit` the most swaps, if that binds."""
        self.width, self.limit = width, limit
        #: (windows, width). Past either end of the text there is one option.
        self.sizes = sliding_window_view(np.pad(sizes, width - 1, constant_values=1), width)
        self.edges = float(self.sizes.prod(1, dtype=np.float64).sum())

    def choices(self) -> tuple[Ints, Ints]:
        return choices_in(self.sizes)


def choices_in(sizes: Ints) -> tuple[Ints, Ints]:
    """Each edge's window, and its options, (edges, width). The first token's vary fastest."""
    window, number = _numbered(sizes.prod(1))
    choices = np.empty((len(window), sizes.shape[1]), dtype=np.int64)
    for column, its_sizes in enumerate(sizes.T[:-1]):
        number, choices[:, column] = np.divmod(number, its_sizes[window])
    choices[:, -1] = number
    return window, choices


class Options:
    """For each id of a vocabulary: itself, and then its substitutes."""

    def __init__(self, substitutes: Sequence[Sequence[int]]) -> None:
        self.sizes = np.array([1 + len(others) for others in substitutes])
        self._starts = self.sizes.cumsum() - self.sizes
        self._ids = np.array([one for n, others in enumerate(substitutes) for one in (n, *others)])

    def edges(self, windows: Ints) -> tuple[Ints, Ints]:
        """Each edge's window, and its ids, (edges, width). A window's first edge is itself."""
        window, choices = choices_in(self.sizes[windows])
        return window, self._ids[self._starts[windows][window] + choices]


class Paths(NamedTuple):
    """For each column of costs, a cheapest candidate of each text."""

    #: (windows, columns)
    edges: Tensor
    #: (windows, columns): the option of the window's first token.
    choices: Tensor


class _Step(NamedTuple):
    """The windows that are equally far along their chains."""

    most_options: int
    windows: Tensor
    edges: Tensor
    #: (edges, counts of swaps), as rows of the table of least costs.
    sources: Tensor
    ends: Tensor


class Lattices:
    """Of several texts, with their windows and their edges end to end.

    Without a limit on swaps, a text falls apart wherever two windows share no choice. All such
    chains advance together, so the number of steps hardly grows with the length of the texts.
    """

    def __init__(self, texts: Sequence[Lattice], device: torch.device) -> None:
        sizes = np.concatenate([text.sizes for text in texts])
        text_of, place = _numbered(np.array([len(text.sizes) for text in texts]))
        limits = np.array([text.limit or 0 for text in texts])[text_of]
        edges, options = sizes.prod(1), sizes[:, 0]
        nodes_before, nodes = edges // sizes[:, -1], edges // options
        begins = np.where(limits > 0, place == 0, nodes_before == 1)
        chain = begins.cumsum() - 1
        depth = np.arange(len(sizes)) - begins.nonzero()[0][chain]
        # Node 0 starts every chain. A node has a row for each "at most so many swaps", from -1.
        self._rows = rows = int(limits.max()) + 2
        first_node, self._nodes = 1 + nodes.cumsum() - nodes, 1 + int(nodes.sum())
        window, number = _numbered(edges)
        before = np.where(begins, 0, np.roll(first_node, 1))[window] + number % nodes_before[window]
        swaps = (number % options[window] > 0) & (limits[window] > 0)
        sources = before * rows + 1 - swaps
        ends = (first_node[window] + number // options[window]) * rows + 1
        last, counts = np.roll(begins, -1), np.arange(rows - 1)

        def placed(*arrays: Ints | Flags) -> Iterator[Tensor]:
            return (to_device(array.astype(np.int64), device) for array in arrays)

        self._steps = [
            _Step(
                int(options[windows].max()),
                *placed(windows, its, sources[its, None] + counts, ends[its, None] + counts),
            )
            for windows, its in zip(_by_value(depth), _by_value(depth[window]), strict=True)
        ]
        self._edges, self.texts = len(window), len(texts)
        self.first_windows = (place == 0).nonzero()[0]
        self._totals, self._text_of_chain, self._limits, self._chain = placed(
            (first_node * rows + 1 + limits)[last], text_of[last], limits[last], chain
        )
        self._first_edge, self._options, self._nodes_before, self._sources, self._swaps = placed(
            edges.cumsum() - edges, options, nodes_before, sources, swaps
        )

    def least(self, costs: Tensor) -> Tensor:
        """From a cost for each edge, (edges, columns), to the least sums, (texts, columns)."""
        chains = torch.cat([self._forward(part)[self._totals] for part in self._parts(costs)], 1)
        sums = costs.new_zeros(self.texts, costs.shape[1])
        return sums.index_add_(0, self._text_of_chain, chains)

    def cheapest(self, costs: Tensor) -> Paths:
        edges = torch.cat([self._backward(part.contiguous()) for part in self._parts(costs)], 1)
        return Paths(edges, (edges - self._first_edge[:, None]) % self._options[:, None])

    def _parts(self, costs: Tensor) -> Sequence[Tensor]:
        return torch.split(costs, max(1, NUMBERS_AT_ONCE // (self._edges * (self._rows - 1))), 1)

    def _forward(self, costs: Tensor) -> Tensor:
        columns = costs.shape[1]
        least = costs.new_full((self._nodes * self._rows, columns), inf)
        least[1 : self._rows] = 0
        for _, _, edges, sources, ends in self._steps:
            sums = least.index_select(0, sources.flatten()).view(len(edges), -1, columns)
            sums += costs.index_select(0, edges)[:, None]
            least.scatter_reduce_(
                0, ends.view(-1, 1).expand(-1, columns), sums.flatten(0, 1), "amin"
            )
        return least

    def _backward(self, costs: Tensor) -> Tensor:
        least, columns = self._forward(costs), costs.shape[1]
        column = torch.arange(columns, device=costs.device)[:, None]
        node = self._chain.new_zeros(len(self._chain), columns)
        chosen, swaps_left = torch.empty_like(node), self._limits[:, None].repeat(1, columns)
        for most_options, windows, *_ in reversed(self._steps):
            options, first = self._options[windows, None], self._first_edge[windows, None]
            each = torch.arange(most_options, device=costs.device).minimum(options - 1)
            edges = (first + node[windows] * options)[..., None] + each[:, None]
            chains = self._chain[windows]
            rows = self._sources.take(edges) + swaps_left[chains][..., None]
            sums = least.take(rows * columns + column) + costs.take(edges * columns + column)
            chosen[windows] = edge = edges.gather(2, sums.argmin(2, keepdim=True))[..., 0]
            swaps_left[chains] = (swaps_left[chains] - self._swaps.take(edge)).clamp(min=0)
            # Before a chain's first window is another's last, whose only node is 0 too.
            node[windows - 1] = (edge - first) % self._nodes_before[windows, None]
        return chosen


def _numbered(counts: Ints) -> tuple[Ints, Ints]:
    """For groups of these sizes end to end, each member's group and its number in it."""
    group = np.arange(len(counts)).repeat(counts)
    return group, np.arange(len(group)) - (counts.cumsum() - counts)[group]


def _by_value(values: Ints) -> list[Ints]:
    """The places of all the zeros, of all the ones, and so on."""
    order = values.argsort(kind="stable")
    return [order[start:end] for start, end in pairwise([0, *np.bincount(values).cumsum()])]
