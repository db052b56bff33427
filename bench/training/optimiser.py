"""Adam for the layers, and Adam on only the batch's rows for the word vectors."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from bench.training.settings import TrainSettings

BETAS, EPSILON = (0.9, 0.999), 1e-8
#: From the share of the training that is done to the share of the rate.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "falling": lambda done: 1 - done,
    "triangle": lambda done: min(done / 0.1, (1 - done) / 0.9),
}


class RowAdam:
    """Adam on the rows of a sparse table that have a gradient.

    It is torch's `SparseAdam` without the sparse arithmetic, which takes most of a small step.
    There is no weight decay: under Adam it drags to zero the words that get little gradient.
    """

    def __init__(self, table: Tensor, clip: float) -> None:
        self.table, self.clip = table, clip
        self.state = {
            "mean": torch.zeros_like(table),
            "square": torch.zeros_like(table),
            "step": table.new_zeros(()),
        }

    @torch.no_grad()
    def step(self, rate: float) -> None:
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
            lr=rate,
            weight_decay=0.0,
            eps=EPSILON,
            maximize=False,
        )
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, rows, part)


class Optimiser:
    def __init__(self, module: nn.Module, settings: TrainSettings) -> None:
        tables = [m.weight for m in module.modules() if isinstance(m, nn.Embedding) and m.sparse]
        self.module, self.settings = module, settings
        self.layers = [p for p in module.parameters() if not any(p is table for table in tables)]
        self.adam = torch.optim.Adam(
            self.layers, settings.learning_rate, BETAS, EPSILON, settings.weight_decay, fused=True
        )
        self.row_adams = [RowAdam(table, settings.clip) for table in tables if table.requires_grad]

    def step(self, progress: float) -> None:
        settings = self.settings
        rate = settings.learning_rate * SCHEDULES[settings.schedule](progress)
        if settings.clip_norm:
            nn.utils.clip_grad_norm_(self.layers, settings.clip_norm)
        nn.utils.clip_grad_value_(self.layers, settings.clip)
        self.adam.param_groups[0]["lr"] = rate
        self.adam.step()
        for row_adam in self.row_adams:
            row_adam.step(rate)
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
