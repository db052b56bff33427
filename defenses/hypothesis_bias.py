"""What AdvCls and AdvDat share (Belinkov et al., 2019, ACL S19-1028)."""

from typing import Any

import torch
from torch import Tensor

from bench import Batch, Defense, WordModel


class _ScaledGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, factor: Tensor | float) -> Tensor:
        context.factor = factor
        return values.view_as(values)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * context.factor, None


def scale_gradient(values: Tensor, factor: Tensor | float) -> Tensor:
    """The identity, except that the gradient is multiplied by `factor` on its way back."""
    scaled: Tensor = _ScaledGradient.apply(values, factor)  # type: ignore[no-untyped-call]
    return scaled


class HypothesisDefense(Defense):
    """Steers the hypothesis encoder away from what predicts the label without the premise."""

    trains_on = None
    needs = Defense.needs | {"pairs", "hypothesis"}
    model: WordModel

    def encodings(self, batch: Batch) -> list[Tensor]:
        """Of the premise and of the hypothesis."""
        return self.model.encodings(self.model.embed(batch.words.ids), batch.words)
