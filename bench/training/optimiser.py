"""Adam for the layers, and Adam on only the batch's rows for the word vectors."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from bench.training.settings import TrainSettings

BETAS, EPSILON = (0.9, 0.999), 1e-8


class RowAdam:
    """Adam on the rows of a sparse table that have a gradient.

    It is torch's `SparseAdam` without the sparse arithmetic, which takes most of a small step.
    There is no weight decay: under Adam it drags to zero the words that get little gradient.
    """

    def __init__(self, table: Tensor, rate: float, clip: float) -> None:
        self.table, self.rate, self.clip = table, rate, clip
        self.state = {
            "mean": torch.zeros_like(table),
            "square": torch.zeros_like(table),
            "step": table.new_zeros(()),
        }

    @torch.no_grad()
    def step(self) -> None:
        if self.table.grad is None:
            return
        gradient = self.table.grad.coalesce()
        rows = gradient.indices()[0]
        wholes = (self.table, self.state["mean"], self.state["square"])
        weights, mean, square = parts = [whole.index_select(0, rows) for whole in wholes]
        adam(
            [weights],
            [gradient.values().clamp_(-self.clip, self.clip)],
            [mean],
            [square],
            [],
            [self.state["step"]],
            fused=True,
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=self.rate,
            weight_decay=0.0,
            eps=EPSILON,
            maximize=False,
        )
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, rows, part)


class Optimiser:
    def __init__(self, module: nn.Module, settings: TrainSettings) -> None:
        tables = [m.weight for m in module.modules() if isinstance(m, nn.Embedding) and m.sparse]
        self.module, self.clip = module, settings.clip
        self.layers = [p for p in module.parameters() if not any(p is table for table in tables)]
        self.adam = torch.optim.Adam(
            self.layers, settings.learning_rate, BETAS, EPSILON, settings.weight_decay, fused=True
        )
        self.row_adams = [
            RowAdam(table, settings.learning_rate, self.clip)
            for table in tables
            if table.requires_grad
        ]

    def step(self) -> None:
        nn.utils.clip_grad_value_(self.layers, self.clip)
        self.adam.step()
        for row_adam in self.row_adams:
            row_adam.step()
        self.module.zero_grad()

    def state(self) -> dict[str, Tensor]:
        parts = {
            "layer": self.adam.state_dict()["state"],
            "table": dict(enumerate(row_adam.state for row_adam in self.row_adams)),
        }
        return {
            f"{part}.{index}.{name}": value
            for part, states in parts.items()
            for index, state in states.items()
            for name, value in state.items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        saved = self.adam.state_dict()
        for key, value in state.items():
            part, index, name = key.split(".")
            if part == "table":
                self.row_adams[int(index)].state[name].copy_(value)
            else:
                saved["state"].setdefault(int(index), {})[name] = value
        self.adam.load_state_dict(saved)
