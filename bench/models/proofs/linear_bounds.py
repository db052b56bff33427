"""A linear function below a network's output, for inputs in known ranges.

After Zhang et al. (2018), with the free slopes of Xu et al. (2021) and the splits of Wang et al.
(2021). Tensors are (examples, bounds, units).
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from bench.models.proofs.window_sums import Layer


class Units(NamedTuple):
    """The inputs of one layer of ReLUs, and the choices that a bound is free to make there."""

    low: Tensor
    high: Tensor
    #: Of the line below each ReLU, from 0 to 1.
    slopes: Tensor
    #: Where a split has fixed an input's sign: that sign, times a multiplier of at least 0.
    pulls: Tensor | float = 0.0

    @classmethod
    def between(cls, low: Tensor, high: Tensor) -> "Units":
        """With the slope that leaves the least area under each ReLU."""
        return cls(low, high, (high > -low).to(low.dtype))

    @property
    def is_loose(self) -> Tensor:
        return (self.low < 0) & (self.high > 0)

    def chords(self) -> tuple[Tensor, Tensor]:
        """The slope and the height at 0 of the line above each ReLU."""
        # A range of one point would give the unused branch, and so the gradient, a NaN.
        widths = torch.where(self.is_loose, self.high - self.low, 1)
        slopes = torch.where(self.is_loose, self.high / widths, self.low >= 0)
        return slopes, -self.low.clamp(max=0) * slopes


class Line(NamedTuple):
    """`weights` times the input of the first ReLUs, plus `constant`."""

    weights: Tensor
    constant: Tensor
    #: For each layer of ReLUs, the weight of their outputs.
    on_outputs: list[Tensor]


def line_below(weights: Tensor, layers: Sequence[Layer], units: Sequence[Units]) -> Line:
    """Below `weights` times the last layer's output. Each layer follows one of `units`."""
    constant, on_outputs = weights.new_zeros(weights.shape[:2]), []
    for layer, relus in zip(reversed(layers), reversed(units), strict=True):
        above, heights = relus.chords()
        outputs = weights @ layer.weight
        constant = constant + weights @ layer.bias + (outputs.clamp(max=0) * heights).sum(-1)
        slopes = torch.where(relus.is_loose & (outputs >= 0), relus.slopes, above)
        weights = outputs * slopes - relus.pulls
        on_outputs.append(outputs)
    return Line(weights, constant, on_outputs[::-1])
