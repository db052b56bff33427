"""Adam or SGD on the layers, and the same on only the batch's rows of the word vectors."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from bench.training.settings import TrainSettings

BETAS, EPSILON = (0.9, 0.999), 1e-8
_PLAIN: dict[str, Any] = {"fused": True, "amsgrad": False, "maximize": False, "weight_decay": 0.0}


class RowSgd:
    """Steps on the rows of a sparse table that have a gradient.

    There is no weight decay: it would drag to zero the words that get little gradient.
    """

    def __init__(self, table: Tensor, clip: float) -> None:
        self.table, self.clip = table, clip
        self.state: dict[str, Tensor] = {}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        if self.table.grad is not None:
            rows, gradient = summed_by_row(self.table.grad, self.table.device.type == "cpu")
            clipped = gradient.clamp_(-self.clip, self.clip) if self.clip else gradient
            self._move(rows, clipped, rate)

    def _move(self, rows: Tensor, gradient: Tensor, rate: float) -> None:
        moved = self.table.index_select(0, rows).add_(gradient, alpha=-rate)
        self.table.index_copy_(0, rows, moved)


def summed_by_row(gradient: Tensor, distinct: bool) -> tuple[Tensor, Tensor]:
    """The rows of a sparse gradient, each with its whole gradient.

    Unless `distinct`, a row is repeated as often as it occurred: a GPU would have to be waited for
    to learn how many differ. Its copies get the same step, so writing them all does no harm.
    """
    rows, values = gradient._indices()[0], gradient._values()
    if distinct:
        rows, place = torch.unique(rows, return_inverse=True)
        return rows, values.new_zeros(len(rows), values.shape[1]).index_add_(0, place, values)
    place_of = rows.new_empty(len(gradient))
    place_of[rows] = torch.arange(len(rows), device=rows.device)
    place = place_of[rows]
    return rows, torch.zeros_like(values).index_add_(0, place, values)[place]


class RowAdam(RowSgd):
    """torch's `SparseAdam` without the sparse arithmetic, which takes most of a small step."""

    def __init__(self, table: Tensor, clip: float) -> None:
        super().__init__(table, clip)
        self.state = {name: torch.zeros_like(table) for name in ("mean", "square")}
        self.state["step"] = table.new_zeros(())

    def _move(self, rows: Tensor, gradient: Tensor, rate: float) -> None:
        wholes = (self.table, self.state["mean"], self.state["square"])
        weights, mean, square = parts = [whole.index_select(0, rows) for whole in wholes]
        steps = [self.state["step"]]
        rates: dict[str, Any] = {"lr": rate, "beta1": BETAS[0], "beta2": BETAS[1], "eps": EPSILON}
        adam([weights], [gradient], [mean], [square], [], steps, **rates, **_PLAIN)
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, rows, part)


class Optimiser:
    def __init__(self, module: nn.Module, settings: TrainSettings) -> None:
        tables = [m.weight for m in module.modules() if isinstance(m, nn.Embedding) and m.sparse]
        self.module, self.settings = module, settings
        self.layers = [p for p in module.parameters() if not any(p is table for table in tables)]
        rate, decay = settings.learning_rate, settings.weight_decay
        self.dense: torch.optim.Optimizer
        if settings.optimiser == "adam":
            self.dense = torch.optim.Adam(self.layers, rate, BETAS, EPSILON, decay, fused=True)
        else:
            self.dense = torch.optim.SGD(self.layers, rate, weight_decay=decay)
        by_row = RowAdam if settings.optimiser == "adam" else RowSgd
        self.sparse = [by_row(table, settings.clip) for table in tables if table.requires_grad]

    def step(self, rate: float) -> None:
        if self.settings.clip_norm:
            nn.utils.clip_grad_norm_(self.layers, self.settings.clip_norm)
        if self.settings.clip:
            nn.utils.clip_grad_value_(self.layers, self.settings.clip)
        self.dense.param_groups[0]["lr"] = rate
        self.dense.step()
        for rows in self.sparse:
            rows.step(rate * self.settings.vector_rate)
        self.module.zero_grad()

    def state(self) -> dict[str, Tensor]:
        parts = {
            "layer": self.dense.state_dict()["state"],
            "table": dict(enumerate(rows.state for rows in self.sparse)),
        }
        return {
            f"{part}.{index}.{name}": value
            for part, states in parts.items()
            for index, state in states.items()
            for name, value in state.items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        saved = self.dense.state_dict()
        for key, value in state.items():
            part, index, name = key.split(".")
            if part == "table":
                self.sparse[int(index)].state[name].copy_(value)
            else:
                saved["state"].setdefault(int(index), {})[name] = value
        self.dense.load_state_dict(saved)
