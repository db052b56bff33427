"""Boxes of tensors that pass through torch's layers, so that an architecture is written once.

Each rule gives a box that holds every result of inputs from the boxes it was given.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

# Far enough below any score to get no weight in a softmax, yet finite, for the gradient's sake.
NEGLIGIBLE = -1e4


@dataclass(frozen=True)
class Interval:
    """It passes through `nn.Linear`, `nn.Conv1d`, `nn.ReLU` and `torch.cat`, and has the methods
    below. It must stand on the left of an operator. Anything else raises."""

    low: Tensor
    high: Tensor

    @classmethod
    def of(cls, value: "Interval | Tensor") -> "Interval":
        return value if isinstance(value, Interval) else cls(value, value)

    @property
    def shape(self) -> torch.Size:
        return self.low.shape

    @property
    def centre(self) -> Tensor:
        return (self.high + self.low) / 2

    @property
    def radius(self) -> Tensor:
        return (self.high - self.low) / 2

    def monotone(self, function: Callable[[Tensor], Tensor]) -> "Interval":
        """Through a function that never lowers an output when an input rises."""
        return Interval(function(self.low), function(self.high))

    def __getitem__(self, index: Any) -> "Interval":
        return self.monotone(lambda bound: bound[index])

    def transpose(self, one: int, other: int) -> "Interval":
        return self.monotone(lambda bound: bound.transpose(one, other))

    def sum(self, dim: int) -> "Interval":
        return self.monotone(lambda bound: bound.sum(dim))

    def amax(self, dim: int) -> "Interval":
        return self.monotone(lambda bound: bound.amax(dim))

    def abs(self) -> "Interval":
        return Interval(self.low.maximum(-self.high).relu(), self.high.maximum(-self.low))

    def masked_fill(self, mask: Tensor, value: float) -> "Interval":
        return self.monotone(lambda bound: bound.masked_fill(mask, value))

    def relu(self) -> "Interval":
        return self.monotone(torch.relu)

    def sigmoid(self) -> "Interval":
        return self.monotone(torch.sigmoid)

    def tanh(self) -> "Interval":
        return self.monotone(torch.tanh)

    def softmax(self, dim: int) -> "Interval":
        """A weight is least when its own score is at its lowest and all others at their highest."""
        return Interval(
            (self.low - _log_sum_of_others(self.high, dim)).sigmoid(),
            (self.high - _log_sum_of_others(self.low, dim)).sigmoid(),
        )

    def __add__(self, other: "Interval | Tensor") -> "Interval":
        other = Interval.of(other)
        return Interval(self.low + other.low, self.high + other.high)

    def __sub__(self, other: "Interval | Tensor") -> "Interval":
        other = Interval.of(other)
        return Interval(self.low - other.high, self.high - other.low)

    def __mul__(self, other: "Interval | Tensor") -> "Interval":
        factors = (other.low, other.high) if isinstance(other, Interval) else (other,)
        corners = torch.stack([a * b for a in (self.low, self.high) for b in factors])
        return Interval(corners.amin(0), corners.amax(0))

    def __matmul__(self, other: "Interval | Tensor") -> "Interval":
        if isinstance(other, Tensor):
            return _around(self.centre @ other, self.radius @ other.abs())
        centre, radius = other.centre, other.radius
        spread = self.centre.abs() @ radius + self.radius @ (centre.abs() + radius)
        return _around(self.centre @ centre, spread)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> "Interval":
        first, *rest = args
        if function in (functional.linear, functional.conv1d):
            weight, bias, *options = rest
            centre = function(first.centre, weight, bias, *options)
            return _around(centre, function(first.radius, weight.abs(), None, *options))
        if function in (functional.relu, torch.relu, torch.sigmoid, torch.tanh):
            return cls.of(first).monotone(function)
        if function is torch.cat:
            parts = [cls.of(part) for part in first]
            bounds = [part.low for part in parts], [part.high for part in parts]
            return cls(*(torch.cat(bound, *rest, **(kwargs or {})) for bound in bounds))
        raise NotImplementedError(f"there is no interval rule for {function.__name__}")


#: What a layer takes and gives: tensors, or boxes of them.
Values = TypeVar("Values", Tensor, Interval)


def join(*parts: Values) -> Values:
    """Side by side along the last axis."""
    untyped: Any = parts
    joined: Any = torch.cat(untyped, -1)
    return joined  # type: ignore[no-any-return]


def _around(centre: Tensor, radius: Tensor) -> Interval:
    return Interval(centre - radius, centre + radius)


def _log_sum_of_others(scores: Tensor, dim: int) -> Tensor:
    """From both sides, since subtracting one's own term from the total would cancel digits."""

    def of_earlier(values: Tensor) -> Tensor:
        nothing = torch.full_like(values.narrow(dim, 0, 1), 100 * NEGLIGIBLE)
        return torch.cat([nothing, values], dim).logcumsumexp(dim).narrow(dim, 0, values.size(dim))

    return torch.logaddexp(of_earlier(scores), of_earlier(scores.flip(dim)).flip(dim))
