"""A bound on the worst case of a whole batch, with its gradient. See docs/methods.md.

It is the relaxation without its search, and with each window free to take its own worst options.
Where windows do not overlap and there is no hidden layer, it is exact.
"""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn.functional import linear, one_hot

from bench.core.arrays import Flags, Ints
from bench.core.devices import to_device
from bench.core.errors import DoesNotApply
from bench.models.proofs.intervals import Interval
from bench.models.proofs.lattices import Options
from bench.models.proofs.linear_bounds import Units, line_below
from bench.models.proofs.window_sums import WindowSum
from bench.models.words import Words
from bench.threats.text.vocabulary import PADDING

#: Of a window of ordinary words. Past this, one batch would not fit in memory.
MOST_EDGES = 5_000


class TrainingBound:
    def __init__(
        self, model: WindowSum | None, substitutes: Sequence[Sequence[int]], swaps: int | None
    ) -> None:
        """`model` is as `Model.window_sum` gives it. `swaps` is the most in a candidate."""
        if model is None:
            raise DoesNotApply(
                "Training on a bound needs a model that adds up its windows. Use linear, local, "
                "bow, or cnn with cnn.pooling=mean."
            )
        self.options, self.swaps = Options(substitutes), swaps
        sizes = self.options.sizes[self.options.sizes > 1]
        if len(sizes) and sizes.mean() ** model.width > MOST_EDGES:
            raise DoesNotApply(
                f"A window of {model.width} words has too many combinations of substitutes to "
                f"train on (over {MOST_EDGES:,}). Use a narrower window (linear.neighbours=false, "
                "cnn.window=1), or a table with fewer substitutes."
            )

    def margins(
        self, model: WindowSum, words: Words, classes: Ints, dropped: Flags | None = None
    ) -> Tensor:
        """(batch, classes): no candidate brings the true class's lead over a class below this.

        The windows that are centred on a `dropped` token are left out of the sum.
        """
        first, *later = model.layers
        summed = words.sentences[-1:] if model.is_contextual else words.sentences
        *premises, text = (words.host_ids[:, columns] for columns in summed)
        *of_premises, of_text = first.weight.tensor_split(len(summed), dim=1)
        each, start = np.arange(len(text)), first.bias.expand(len(text), -1)
        for premise, weight in zip(premises, of_premises, strict=True):
            fixed = _Windows(model, premise, 0 * each, None)
            start = start + fixed.total(model.features(fixed.distinct)) @ weight.T

        # Examples share a window's worst case if they weigh its features alike.
        windows = _Windows(model, text, each if later else classes, dropped)
        owners, edges = self.options.edges(windows.distinct)
        features = model.features_in(words)

        def outputs(owners: Ints, edges: Ints) -> Tensor:
            return features(windows.rows[owners], windows.places[owners], edges) @ of_text.T

        if not later and torch.is_grad_enabled() and start.device.type == "cpu":
            # Few edges are ever the worst, and only those need a gradient. A GPU would have to be
            # waited for to learn which.
            with torch.no_grad():
                matter = _are_worst(outputs(owners, edges), owners, windows.groups, self.swaps)
            owners, edges = owners[matter], edges[matter]
        rows = outputs(owners, edges)
        owner, group, own, labels = (
            to_device(array, rows.device)
            for array in (owners, windows.groups[owners], _firsts(owners), classes)
        )

        def least(costs: Tensor) -> Tensor:
            """From a cost for each edge, (edges, columns), to the least sums, (batch, columns)."""
            worst = costs.new_zeros(len(own), costs.shape[1]).scatter_reduce(
                0, owner[:, None].expand_as(costs), costs, "amin", include_self=False
            )
            if self.swaps is None:
                return windows.total(worst)
            # A swap changes only the windows that hold it.
            clean = costs.index_select(0, own)
            return windows.total(clean) + windows.total(worst - clean, self.swaps * model.width)

        if not later:
            leads = start.gather(1, labels[:, None]) - start
            return leads + least(rows.gather(1, group[:, None]) - rows)

        box = Interval(start + least(rows), start - least(-rows))
        units = []
        for layer in later:
            units.append(Units.between(box.low[:, None], box.high[:, None]))
            box = linear(box.relu(), *layer)  # type: ignore[arg-type, assignment]
        count = len(later[-1].bias)
        leads = one_hot(labels, count)[:, None] - torch.eye(count, device=rows.device)
        line = line_below(leads, later, units)
        costs = (line.weights.index_select(0, group) * rows[:, None]).sum(-1)
        return line.constant + (line.weights * start[:, None]).sum(-1) + least(costs)


class _Windows:
    """Those of one sentence of each example. Equal ones of a group of examples are one."""

    def __init__(self, model: WindowSum, ids: Ints, groups: Ints, dropped: Flags | None) -> None:
        width, device = model.width, model.layers[0].weight.device
        spread = sliding_window_view(np.pad(ids, [(0, 0), (width - 1,) * 2]), width, axis=1)
        counts = (spread != PADDING).any(2)
        if dropped is not None:
            counts[:, width // 2 : width // 2 + ids.shape[1]] &= ~dropped[:, -ids.shape[1] :]
        counts[:, 0] |= ~counts.any()  # So that there is a window, if only one of padding.
        row, place = counts.nonzero()
        windows = spread[row, place]
        number = np.arange(len(row)) if model.is_contextual else groups[row]
        for column in windows.T:
            _, first, number = np.unique(
                number * (ids.max() + 1) + column, return_index=True, return_inverse=True
            )
        self.distinct, self.groups = windows[first], groups[row[first]]
        self.rows, self.places = row[first], place[first]
        tokens = (ids != PADDING).sum(1)[row]
        self._row, self._place, self._number, lengths = (
            to_device(array.copy(), device) for array in (row, place, number, tokens)
        )
        self._shares = model.shares(self._place.float(), lengths.float())[:, None]
        self._shape = counts.shape

    def total(self, values: Tensor, lowest: int | None = None) -> Tensor:
        """Of a value for each distinct window: each example's sum, or that of its `lowest`."""
        terms = values.index_select(0, self._number) * self._shares
        if lowest is None:
            return terms.new_zeros(self._shape[0], terms.shape[1]).index_add(0, self._row, terms)
        table = terms.new_zeros(*self._shape, terms.shape[1])
        table = table.index_put((self._row, self._place), terms)
        return table.topk(min(lowest, self._shape[1]), dim=1, largest=False).values.sum(1)


def _firsts(owners: Ints) -> Ints:
    return np.flatnonzero(np.diff(owners, prepend=-1))


def _are_worst(logits: Tensor, owners: Ints, classes: Ints, swaps: int | None) -> Ints:
    """The edges that give their window's class its least lead over another.

    Under a limit on swaps a window may have to stay as it is, so the unedited count too.
    """
    own, columns = _firsts(owners), logits.T.float().contiguous().numpy()
    sizes = np.diff(own, append=len(owners))
    true = classes.repeat(sizes)
    of_true = np.take_along_axis(columns, true[None], 0)[0]
    found = np.zeros(len(owners), bool)
    found[own] = swaps is not None
    for other, column in enumerate(columns):
        leads = of_true - column
        # Not `==`, so that a window keeps its edges when training has diverged to NaN.
        found |= ~(leads > np.minimum.reduceat(leads, own).repeat(sizes)) & (true != other)
    return np.flatnonzero(found)
