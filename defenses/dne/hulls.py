"""Convex hulls of word vectors, kept ragged, and points drawn from them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from bench import Vocabulary, Words, random_bits, to_device

from .dirichlet import log_gamma, quantile_table

INNER, OUTER = range(2)


class Hulls(nn.Module):
    """For each word id, its hull's vertices and their concentrations, all laid end to end.

    The word and its substitutes get `inner`. Their substitutes join only if `outer` is given.
    """

    vertices: Tensor
    #: Each vertex's index into `concentrations`.
    kinds: Tensor
    starts: Tensor
    sizes: Tensor
    concentrations: Tensor
    quantiles: Tensor

    def __init__(
        self, substitutes: Sequence[Sequence[int]], inner: float, outer: float | None = None
    ) -> None:
        super().__init__()
        hulls = []
        for word, near in enumerate(substitutes):
            hull = dict.fromkeys([word, *near], INNER)
            if outer is not None:
                hull |= {far: OUTER for s in near for far in substitutes[s] if far not in hull}
            hulls.append({} if word == Vocabulary.PADDING else hull)
        # The host keeps its own, to work out a batch's shapes without waiting for a GPU.
        self.host_sizes = np.array([len(hull) for hull in hulls])
        self.host_starts = self.host_sizes.cumsum() - self.host_sizes
        self.host_vertices = np.array([vertex for hull in hulls for vertex in hull])
        concentrations = [inner, outer or inner]
        buffers = {
            "vertices": self.host_vertices,
            "kinds": np.array([kind for hull in hulls for kind in hull.values()]),
            "starts": self.host_starts,
            "sizes": self.host_sizes,
            "concentrations": np.array(concentrations, dtype=np.float32),
            "quantiles": quantile_table(concentrations).numpy(),
        }
        for name, array in buffers.items():
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    def around(self, words: Words) -> "BatchHulls":
        return BatchHulls(self, words)

    def distinct_vertices(self, words: Words) -> Tensor:
        ids = np.unique(words.host_ids)
        sizes = self.host_sizes[ids]
        shifts = self.host_starts[ids] - (sizes.cumsum() - sizes)
        entries = np.repeat(shifts, sizes) + np.arange(sizes.sum())
        return to_device(np.unique(self.host_vertices[entries]), words.ids.device)


class BatchHulls:
    """The hulls of a batch of words. A flat tensor has one value for each vertex of each token."""

    def __init__(self, hulls: Hulls, words: Words) -> None:
        self.hulls, self.words = hulls, words
        ids, total = words.ids.flatten(), int(hulls.host_sizes[words.host_ids].sum())
        sizes = hulls.sizes[ids]
        self._offsets = sizes.cumsum(0) - sizes
        self._token = torch.repeat_interleave(sizes, output_size=total)
        self._slot = torch.arange(total, device=ids.device) - self._by_vertex(self._offsets)
        self._entries = self._by_vertex(hulls.starts[ids]) + self._slot
        self.distinct_words = distinct = hulls.distinct_vertices(words)
        place_of = ids.new_empty(len(hulls.sizes))
        place_of[distinct] = torch.arange(len(distinct), device=ids.device)
        self._vertices = place_of.index_select(0, hulls.vertices.index_select(0, self._entries))

    def draw(self, seeds: Tensor) -> Tensor:
        """Dirichlet weights, from a seed for each row."""
        hulls = self.hulls
        bits = random_bits(self._by_vertex(self.words.noise(seeds).flatten()), self._slot)
        kinds = hulls.kinds.index_select(0, self._entries)
        return self.softmax(log_gamma(bits, kinds, hulls.concentrations, hulls.quantiles))

    def zeros(self) -> Tensor:
        return torch.zeros_like(self._token, dtype=self.hulls.concentrations.dtype)

    def softmax(self, eta: Tensor) -> Tensor:
        powers = (eta - self._over_hull(eta.detach(), "amax")).exp()
        return powers / self._over_hull(powers, "sum")

    def ascend(self, eta: Tensor, gradient: Tensor, length: float, floor: float = 0.0) -> Tensor:
        """For each token, a step of length · gradient / (‖gradient‖ + floor)."""
        tiny = torch.finfo(gradient.dtype).tiny
        # Scaled first, because the square of a confident model's gradient underflows.
        scale = self._over_hull(gradient.abs(), "amax").clamp(min=tiny)
        scaled = gradient / scale
        norm = self._over_hull(scaled**2, "sum").sqrt().clamp(min=tiny)
        return eta + length * scaled / (norm + floor / scale if floor else norm)

    def mix(self, corners: Tensor, weights: Tensor) -> Tensor:
        """The points, (batch, tokens, dim), from the vectors of `distinct_words`."""
        points = embedding_bag(
            self._vertices, corners, self._offsets, mode="sum", per_sample_weights=weights
        )
        return points.view(*self.words.ids.shape, corners.shape[-1])

    def _over_hull(self, values: Tensor, reduction: str) -> Tensor:
        """For each vertex, the sum or the maximum over the hull that it is in."""
        reduced = values.new_zeros(len(self._offsets)).scatter_reduce(
            0, self._token, values, reduction, include_self=reduction == "sum"
        )
        return self._by_vertex(reduced)

    def _by_vertex(self, by_token: Tensor) -> Tensor:
        return by_token.index_select(0, self._token)
