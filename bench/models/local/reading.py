"""The term that one word of a hypothesis adds to the logits, from what it finds in the premise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear, pad

from bench.core.arrays import Ints
from bench.core.devices import to_device
from bench.core.errors import DoesNotApply
from bench.models.proofs.intervals import NEGLIGIBLE, Interval, join
from bench.models.proofs.lattices import Options
from bench.models.word_model import dropout
from bench.models.words import Words
from bench.threats.text.vocabulary import PADDING, UNKNOWN

# A term is divided by the root of the hypothesis's length plus this.
SMOOTHING = 20
# Words further than this from an end of a sentence share a vector for their place.
PLACES = 16
# What a match adds to a word's attention score at the start.
FIRST_PULL = 3.0


class Reader(nn.Module):
    """The weights. Without `substitutes`, no word matches another."""

    def __init__(
        self,
        width: int,
        hidden: int,
        classes: int,
        rate: float,
        substitutes: Sequence[Sequence[int]] | None,
    ) -> None:
        super().__init__()
        self.width, self.hidden, self.rate = width, hidden, rate
        self.context, self.key = nn.Linear(2 * width, width), nn.Linear(width, width)
        self.gist, self.first = nn.Linear(width, hidden), nn.Linear(5 * width, hidden)
        self.second, self.last = nn.Linear(hidden, hidden // 2), nn.Linear(hidden // 2, classes)
        self.from_start, self.from_end = (nn.Parameter(torch.zeros(PLACES, hidden)) for _ in "ab")
        # By these, a word's place says where to look: a subject at the premise's subject.
        self.in_premise, self.looks = (nn.Parameter(torch.zeros(PLACES, width)) for _ in "ab")
        self.pull = nn.Parameter(torch.tensor(FIRST_PULL))
        self.matched = nn.Parameter(0.3 * torch.randn(hidden))
        self._words = len(substitutes or ())
        self._matching: Tensor | None
        keys = torch.from_numpy(_matching_keys(substitutes)) if substitutes else None
        self.register_buffer("_matching", keys, persistent=False)

    def matches(self, ids: Tensor, premises: Tensor) -> Tensor:
        """Whether each word is its premise's word, or a substitute of it: (words, premise tokens).

        A word that stands in the premise still matches there after any swap.
        """
        if self._matching is None:
            return torch.zeros_like(premises, dtype=torch.bool)
        keys = ids[:, None] * self._words + premises
        return self._matching[torch.searchsorted(self._matching, keys)] == keys


class Reading:
    """The premises of a batch, read once for any number of options. It takes intervals too."""

    def __init__(self, reader: Reader, premises: Any, words: Words) -> None:
        self._reader, self._device = reader, words.ids.device
        self._dtype = _precision(reader.training, self._device)
        self._weights = {name: one.to(self._dtype) for name, one in reader.named_parameters()}
        rate = reader.rate if reader.training else 0.0

        # In front of a premise is a word of zeros, for those that find nothing to attend to.
        self._ids = pad(words.ids[:, : words.text_start], (1, 0), value=PADDING)
        is_blank = (self._ids == PADDING)[..., None]
        vectors = _behind_zeros(dropout(self._cast(premises), rate)).masked_fill(is_blank, 0)
        contexts = self._layer("context", join(vectors, _behind_zeros(vectors[:, :-1])))
        contexts += self._of_place(
            "in_premise", torch.arange(self._ids.shape[1], device=self._device)
        )
        contexts = contexts.relu().masked_fill(is_blank, 0)
        keys = (self._layer("key", contexts) + vectors) * (2 * reader.width**-0.5)
        self._keys = keys.masked_fill(is_blank, 0).transpose(1, 2)
        self._values = join(vectors, contexts)
        self._is_padding = pad(is_blank[:, 1:, 0], (1, 0), value=False)

        texts = words.mask[:, words.text_start :]
        lengths, self._columns = texts.sum(1, keepdim=True), texts.shape[1]
        places = torch.arange(self._columns, device=self._device)
        surroundings = (
            self._layer("gist", contexts.amax(1))[:, None]
            + self._of_place("from_start", places)
            + self._of_place("from_end", lengths - 1 - places)
        )
        self._surroundings = on_both_bounds(surroundings, lambda each: each.flatten(0, 1))
        self._shares = (lengths + SMOOTHING).to(self._dtype).rsqrt()
        # All options of a token lose the same units, so the worst is that of one network.
        self._kept = [
            dropout(self._weights["pull"].new_ones(texts.numel(), size), rate)
            for size in ((reader.width, reader.hidden) if rate else ())
        ]

    def terms(self, rows: Ints, places: Ints, ids: Tensor, vectors: Any) -> Any:
        """(words, classes), if these words stood at these places. `rows` are in rising order."""
        row, token = (to_device(n, self._device) for n in (rows, rows * self._columns + places))
        kept = [one.index_select(0, token) for one in self._kept]
        own = self._cast(vectors) * kept[0] if kept else self._cast(vectors)
        matches = self._reader.matches(ids, self._ids.index_select(0, row)).to(self._dtype)
        by_example = _ByExample(rows, len(self._ids), self._device)
        asks = own + self._of_place("looks", to_device(places, self._device))
        scores = by_example.times(asks, self._keys) + matches * self._weights["pull"]
        attention = scores.masked_fill(self._is_padding.index_select(0, row), NEGLIGIBLE).softmax(1)
        found = by_example.times(attention, self._values)
        met = found[:, : self._reader.width]

        units = self._layer("first", join(own, found, own * met, (own - met).abs()))
        units += on_both_bounds(self._surroundings, lambda each: each.index_select(0, token))
        units += matches.amax(1, keepdim=True) * self._weights["matched"]
        units = on_both_bounds(units, torch.relu_)
        units = self._layer("second", units * kept[1] if kept else units).relu()
        shares = self._shares.index_select(0, row) * (ids != PADDING)[:, None]
        return on_both_bounds(self._layer("last", units), lambda logits: (logits * shares).float())

    def _layer(self, name: str, inputs: Any) -> Any:
        return linear(inputs, self._weights[f"{name}.weight"], self._weights[f"{name}.bias"])

    def _of_place(self, name: str, distances: Tensor) -> Tensor:
        return embedding(distances.clamp(0, PLACES - 1), self._weights[name])

    def _cast(self, values: Any) -> Any:
        return on_both_bounds(values, lambda bound: bound.to(self._dtype))


class _ByExample:
    """Only the products with a premise are padded to the example with the most words."""

    def __init__(self, rows: Ints, examples: int, device: torch.device) -> None:
        numbers = np.arange(len(rows)) - rows.searchsorted(rows)
        self._shape = examples, int(numbers.max(initial=0)) + 1
        self._cells = to_device(rows * self._shape[1] + numbers, device)

    def times(self, values: Any, matrices: Any) -> Any:
        """Each row of `values` times the matrix of its example."""

        def spread(bound: Tensor) -> Tensor:
            grid = bound.new_zeros(*self._shape, bound.shape[1])
            return grid.flatten(0, 1).index_copy_(0, self._cells, bound).view_as(grid)

        products = on_both_bounds(values, spread) @ matrices
        return on_both_bounds(products, lambda one: one.flatten(0, 1).index_select(0, self._cells))


def on_both_bounds(values: Any, function: Callable[[Tensor], Tensor]) -> Any:
    """Of a tensor or an interval. The function never lowers an output when an input rises."""
    return values.monotone(function) if isinstance(values, Interval) else function(values)


def _behind_zeros(vectors: Any) -> Any:
    return on_both_bounds(vectors, lambda bound: pad(bound, (0, 0, 1, 0)))


def _precision(is_training: bool, device: torch.device) -> torch.dtype:
    """Predictions are in float64: in float32, attention's rounding has no useful bound."""
    if device.type == "mps":
        raise DoesNotApply("local predicts in float64, which Apple GPUs lack. Use --device cpu.")
    return torch.float32 if is_training else torch.float64


def _matching_keys(substitutes: Sequence[Sequence[int]]) -> Ints:
    """Sorted, with one at the end that is above any that is looked up."""
    size = len(substitutes)
    originals, options = Options(substitutes).edges(np.arange(size)[:, None])
    is_known = (originals > UNKNOWN) & (options[:, 0] > UNKNOWN)
    return np.append(np.sort((options[:, 0] * size + originals)[is_known]), size**2)
