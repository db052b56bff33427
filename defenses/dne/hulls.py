"""Convex hulls of word vectors, kept ragged, and points drawn from them."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag

from bench import Vocabulary


class Hulls:
    """For each word id, its hull's vertices and their concentrations, all laid end to end.

    The word and its substitutes get `inner`. Their substitutes join only if `outer` is given.
    """

    def __init__(
        self, substitutes: Sequence[Sequence[int]], inner: float, outer: float | None = None
    ) -> None:
        hulls = []
        for word, near in enumerate(substitutes):
            hull = dict.fromkeys([word, *near], inner)
            if outer is not None:
                hull |= {far: outer for s in near for far in substitutes[s] if far not in hull}
            hulls.append({} if word == Vocabulary.PADDING else hull)
        self.sizes = np.array([len(hull) for hull in hulls])
        self.starts = self.sizes.cumsum() - self.sizes
        self.vertices = np.array([vertex for hull in hulls for vertex in hull])
        self.concentrations = np.array([value for hull in hulls for value in hull.values()])

    def around(self, words: Tensor) -> "BatchHulls":
        return BatchHulls(self, words)


class BatchHulls:
    """The hulls of a batch of words. A flat tensor has one value for each vertex of each token."""

    def __init__(self, hulls: Hulls, words: Tensor) -> None:
        self.shape, self.device = words.shape, words.device
        ids = words.cpu().numpy().ravel()
        sizes = hulls.sizes[ids]
        offsets = sizes.cumsum() - sizes
        token = np.repeat(np.arange(len(ids)), sizes)
        entries = (hulls.starts[ids] - offsets)[token] + np.arange(len(token))
        self.concentrations = hulls.concentrations[entries]
        self._starts = offsets
        distinct, vertices = np.unique(hulls.vertices[entries], return_inverse=True)
        self.distinct_words, self._vertices, self._offsets, self._token = (
            torch.from_numpy(array).to(self.device)
            for array in (distinct, vertices, offsets, token)
        )

    def draw(self, rngs: Sequence[Generator]) -> Tensor:
        """Dirichlet weights. Each generator serves an equal share of the batch's rows."""
        cuts = self._starts[:: len(self._starts) // len(rngs)][1:]
        parts = zip(rngs, np.split(self.concentrations, cuts), strict=True)
        logs = np.concatenate([_log_gamma(part, rng) for rng, part in parts])
        return self.softmax(torch.from_numpy(logs.astype(np.float32)).to(self.device))

    def softmax(self, eta: Tensor) -> Tensor:
        powers = (eta - self._over_hull(eta.detach(), "amax")).exp()
        return powers / self._over_hull(powers, "sum")

    def ascend(self, eta: Tensor, gradient: Tensor, length: float) -> Tensor:
        """A step of this length along the gradient, for each token that has one."""
        tiny = torch.finfo(gradient.dtype).tiny
        # Scaled first, because the square of a confident model's gradient underflows.
        scaled = gradient / self._over_hull(gradient.abs(), "amax").clamp(min=tiny)
        return eta + length * scaled / self._over_hull(scaled**2, "sum").sqrt().clamp(min=tiny)

    def mix(self, corners: Tensor, weights: Tensor) -> Tensor:
        """The points, (batch, tokens, dim), from the vectors of `distinct_words`."""
        points = embedding_bag(
            self._vertices, corners, self._offsets, mode="sum", per_sample_weights=weights
        )
        return points.view(*self.shape, corners.shape[-1])

    def _over_hull(self, values: Tensor, reduction: str) -> Tensor:
        """For each vertex, the sum or the maximum over the hull that it is in."""
        reduced = values.new_zeros(len(self._offsets)).scatter_reduce(
            0, self._token, values, reduction, include_self=reduction == "sum"
        )
        return reduced.index_select(0, self._token)


def _log_gamma(shape: NDArray[np.float64], rng: Generator) -> NDArray[np.float64]:
    """Gamma(a) is Gamma(a + 1)·U^(1/a), whose logarithm does not underflow when a is small."""
    return np.log(rng.standard_gamma(shape + 1)) - rng.standard_exponential(len(shape)) / shape
