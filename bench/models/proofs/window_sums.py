"""Models that add up a feature of each window of tokens, and then apply layers with ReLU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, linear

from bench.core.arrays import Flags, Ints
from bench.core.devices import to_device
from bench.models.proofs.lattices import Lattice
from bench.models.words import Words
from bench.threats.text.vocabulary import PADDING, EncodedTarget

# The allowance for rounding. A layer may be off by so much of the sum of its terms' sizes,
LAYER_ROUNDING = 2.0**-20
# and a sum over a text by so much of its terms' sizes for each token. A float32 is off by 2**-24.
TOKEN_ROUNDING = 2.0**-25
# The model's margin comes from its log-probabilities, which are near log(classes) in size however
# small the logits are. A difference of two may be off by so much of that.
SOFTMAX_ROUNDING = 2.0**-21

#: For each of some windows: from its example's row, its place and its ids, to its features.
Features = Callable[[Ints, Ints, Ints], Tensor]


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor

    @classmethod
    def of(cls, module: nn.Linear | nn.Conv1d) -> "Layer":
        """It passes a gradient on only if it is made while torch records them."""
        weight, bias = module.weight, module.bias
        parts = weight, weight.new_zeros(len(weight)) if bias is None else bias
        return cls(*(part if torch.is_grad_enabled() else part.detach() for part in parts))

    def error(self, sizes: Tensor, errors: Tensor | float) -> Tensor:
        """How far its outputs may be off, for inputs up to these sizes, and off by so much."""
        own = LAYER_ROUNDING * self.bias.abs()
        return linear(errors + LAYER_ROUNDING * sizes, self.weight.abs(), own)


class Table(NamedTuple):
    """The first layer's output for a candidate is `constant` plus the `rows` of its path."""

    rows: Tensor  # (edges, units)
    constant: Tensor
    #: How far rounding may move that sum.
    error: Tensor


def ids_by_place(target: EncodedTarget) -> Ints:
    """(tokens, choices), for each token of the text that the model reads."""
    text = target.sentences[-1]
    ids = text[:, None].repeat(target.options.shape[1], axis=1)
    is_read = target.places < len(text)
    ids[target.places[is_read]] = target.options[is_read]
    return ids


@dataclass(frozen=True)
class WindowSum:
    """How an architecture describes itself to the relaxation."""

    embed: Callable[[Tensor], Tensor]
    #: (features, vector size, width), followed by ReLU. None if the vectors are the features.
    filters: Layer | None
    #: Whether a sentence's sum is divided by its length.
    averaged: bool
    #: With ReLU between them. The first reads the premise's sum, if any, and then the text's.
    layers: Sequence[Layer]

    #: Whether a window's features depend on its place and on the premise, which then has no sum.
    is_contextual: ClassVar[bool] = False

    @property
    def width(self) -> int:
        return self.filters.weight.shape[2] if self.filters else 1

    def table(self, target: EncodedTarget, lattice: Lattice) -> Table:
        premises, ids = target.sentences[:-1], ids_by_place(target)
        first, size = self.layers[0], len(target.sentences)
        # An empty premise adds nothing, as one of padding does.
        fixed = (one if len(one) else np.full(1, PADDING) for one in premises)
        sentences = [
            self._features(one[:, None], Lattice(np.ones_like(one), self.width, None))
            for one in fixed
        ]
        features, sizes, errors = zip(*sentences, self._features(ids, lattice), strict=True)
        *of_premises, of_text = first.weight.tensor_split(size, dim=1)
        constant = first.bias
        for weight, premise in zip(of_premises, features, strict=False):
            constant = constant + weight @ premise.sum(0)
        error = first.error(torch.cat(sizes), torch.cat(errors))
        return Table(features[-1] @ of_text.T, constant, error)

    def features(self, windows: Ints) -> Tensor:
        """Of windows of ids, (windows, width), with padding past either end of a sentence."""
        words, each = np.unique(windows, return_inverse=True)
        return self._of_windows(words, self._vectors(words), each)

    def features_in(self, words: Words) -> Features:
        """Of windows that might stand in these examples' texts. Their rows are in rising order."""
        return lambda rows, places, windows: self.features(windows)

    def shares(self, places: Tensor, tokens: Tensor) -> Tensor:
        """The weight in the sum of the window at each place, in a sentence of so many tokens."""
        return 1 / tokens.clamp(min=1) if self.averaged else torch.ones_like(places)

    def _features(self, ids: Ints, lattice: Lattice) -> tuple[Tensor, Tensor, Tensor]:
        """Each edge's share of the sentence's encoding, and that encoding's sizes and errors."""
        tokens = len(ids)
        words, places = np.unique(np.append(PADDING, ids), return_inverse=True)
        vectors = self._vectors(words)
        each = self._edges(places[1:].reshape(ids.shape), lattice)[1]
        features = self._of_windows(words, vectors, each)
        errors: Tensor | float = 0.0
        if self.filters:
            weight, bias = self.filters
            errors = Layer(weight.abs().sum(2), bias).error(vectors.abs().amax(0), 0.0)
        sizes = features.amax(0).maximum(-features.amin(0))
        errors = errors + TOKEN_ROUNDING * tokens * sizes
        if self.averaged:
            return features.div_(tokens), sizes, errors
        return features, tokens * sizes, tokens * errors

    def _edges(self, options: Ints, lattice: Lattice) -> tuple[Ints, Ints]:
        """Each edge's window, and its entries of `options`, which is (tokens, choices)."""
        window, choices = lattice.choices()
        options = np.pad(options, [(self.width - 1,) * 2, (0, 0)], constant_values=PADDING)
        return window, options[window[:, None] + np.arange(self.width), choices]

    def _vectors(self, words: Ints) -> Tensor:
        return self.embed(self._sent(words)) * self._sent(words != PADDING)[:, None]

    def _of_windows(self, words: Ints, vectors: Tensor, each: Ints) -> Tensor:
        """`each` has the windows, as places among `words`."""
        if not self.filters:
            return vectors.index_select(0, self._sent(each[:, 0].copy()))
        (weight, bias), width = self.filters, self.width
        terms = (vectors @ weight.permute(1, 2, 0).flatten(1)).view(-1, len(weight))
        sums = embedding_bag(self._sent(each * width + np.arange(width)), terms, mode="sum")
        is_outside = self._sent(words[each[:, width // 2]] == PADDING)
        return sums.add_(bias).masked_fill_(is_outside[:, None], 0).relu_()

    def _sent(self, array: Ints | Flags) -> Tensor:
        return to_device(array, self.layers[0].weight.device)


@dataclass(frozen=True)
class LinearSum(WindowSum):
    """A window's features are logits already, so the least sum is the exact worst case."""

    #: From windows of ids to their logits.
    logits: Callable[[Tensor], Tensor]
    weigh: Callable[[Tensor, Tensor], Tensor]
    span: int

    @property
    def width(self) -> int:
        return self.span

    def features(self, windows: Ints) -> Tensor:
        return self.logits(self._sent(windows))

    def shares(self, places: Tensor, tokens: Tensor) -> Tensor:
        return self.weigh(places, tokens)

    def _features(self, ids: Ints, lattice: Lattice) -> tuple[Tensor, Tensor, Tensor]:
        window, edges = self._edges(ids, lattice)
        places = self._sent(window)
        shares = self.shares(places.float(), torch.full_like(places, len(ids)).float())
        features = self.features(edges) * shares[:, None]
        # Its parts may cancel, so a window's size is that of the words and of the rest.
        words = self.embed(self._sent(edges)).abs().mean(1) * shares[:, None]
        sizes = (
            features.new_zeros(len(lattice.sizes), features.shape[1])
            .scatter_reduce(
                0, places[:, None].expand_as(features), features.abs() + 2 * words, "amax"
            )
            .sum(0)
        )
        return features, sizes, TOKEN_ROUNDING * len(lattice.sizes) * sizes
