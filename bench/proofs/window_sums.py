"""Models that add up a feature of each window of tokens, and then apply layers with ReLU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, linear

from bench.core.arrays import Ints
from bench.core.devices import to_device
from bench.proofs.lattices import Lattice
from bench.text.vocabulary import PADDING, EncodedTarget

# The allowance for rounding. A layer may be off by so much of the sum of its terms' sizes,
LAYER_ROUNDING = 2.0**-20
# and a sum over a text by so much of its terms' sizes for each token. A float32 is off by 2**-24.
TOKEN_ROUNDING = 2.0**-25


class Layer(NamedTuple):
    weight: Tensor
    bias: Tensor

    @classmethod
    def of(cls, module: nn.Linear | nn.Conv1d) -> "Layer":
        weight, bias = module.weight.detach(), module.bias
        return cls(weight, weight.new_zeros(len(weight)) if bias is None else bias.detach())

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

    @property
    def width(self) -> int:
        return self.filters.weight.shape[2] if self.filters else 1

    def table(self, target: EncodedTarget, lattice: Lattice) -> Table:
        *premises, text = target.sentences
        first, size = self.layers[0], len(target.sentences)
        ids = text[:, None].repeat(target.options.shape[1], axis=1)
        is_read = target.places < len(text)
        ids[target.places[is_read]] = target.options[is_read]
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

    def _features(self, ids: Ints, lattice: Lattice) -> tuple[Tensor, Tensor, Tensor]:
        """Each edge's share of the sentence's encoding, and that encoding's sizes and errors."""
        width, tokens, device = self.width, len(ids), self.layers[0].weight.device
        words, ids = np.unique(np.pad(ids, [(width - 1,) * 2, (0, 0)]), return_inverse=True)
        window, choices = lattice.choices()
        each = ids[window[:, None] + np.arange(width), choices]
        vectors = self.embed(to_device(words, device))
        vectors = vectors * to_device(words != PADDING, device)[:, None]
        errors: Tensor | float = 0.0
        if self.filters:
            weight, bias = self.filters
            terms = (vectors @ weight.permute(1, 2, 0).flatten(1)).view(-1, len(weight))
            rows = to_device(each * width + np.arange(width), device)
            features = embedding_bag(rows, terms, mode="sum").add_(bias).relu_()
            features[to_device(words[each[:, width // 2]] == PADDING, device)] = 0
            errors = Layer(weight.abs().sum(2), bias).error(vectors.abs().amax(0), 0.0)
        else:
            features = vectors[to_device(each[:, 0], device)]
        sizes = features.amax(0).maximum(-features.amin(0))
        errors = errors + TOKEN_ROUNDING * tokens * sizes
        if self.averaged:
            return features.div_(tokens), sizes, errors
        return features, tokens * sizes, tokens * errors
