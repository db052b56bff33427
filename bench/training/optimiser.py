"""Adam for the layers, and Adam on only the batch's rows for the word vectors."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from bench.training.settings import TrainSettings


class Optimiser:
    def __init__(self, module: nn.Module, settings: TrainSettings) -> None:
        tables = [m.weight for m in module.modules() if isinstance(m, nn.Embedding) and m.sparse]
        if not settings.vector_rate:
            for table in tables:
                table.requires_grad_(False)
        self.module, self.clip = module, settings.clip
        self.tables = [table for table in tables if table.requires_grad]
        self.layers = [p for p in module.parameters() if not any(p is table for table in tables)]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.Adam(
                self.layers, settings.learning_rate, weight_decay=settings.weight_decay
            )
        ]
        if self.tables:
            # No decay: under Adam it would drag to zero the words that get little gradient.
            self.parts.append(torch.optim.SparseAdam(self.tables, settings.vector_rate))

    def step(self) -> None:
        nn.utils.clip_grad_value_(self.layers, self.clip)
        for table in self.tables:
            if table.grad is not None:
                table.grad = table.grad.coalesce()
                table.grad.values().clamp_(-self.clip, self.clip)
        for part in self.parts:
            part.step()
        self.module.zero_grad()

    def state(self) -> dict[str, Tensor]:
        return {
            f"{number}.{index}.{name}": torch.as_tensor(value)
            for number, part in enumerate(self.parts)
            for index, values in part.state_dict()["state"].items()
            for name, value in values.items()
        }

    def restore(self, state: Mapping[str, Tensor]) -> None:
        whole = [part.state_dict() for part in self.parts]
        for key, value in state.items():
            number, index, name = key.split(".")
            # SparseAdam counts its steps in a plain integer.
            restored = value if value.is_floating_point() else int(value)
            whole[int(number)]["state"].setdefault(int(index), {})[name] = restored
        for part, saved in zip(self.parts, whole, strict=True):
            part.load_state_dict(saved)
