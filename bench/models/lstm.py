import torch
from pydantic import Field
from torch import Tensor, nn

from bench.models.model import Model, mean_pool


class Lstm(Model):
    """A left-to-right LSTM, mean pooling, then one hidden layer."""

    class Settings(Model.Settings):
        layers: int = Field(2, ge=1, le=16)
        """Stacked LSTM layers."""

    def __init__(self, settings: Settings, vectors: Tensor, classes: int) -> None:
        super().__init__(settings, vectors, classes)
        self.lstm = nn.LSTM(vectors.shape[1], settings.hidden, settings.layers, batch_first=True)

    def encode(self, vectors: Tensor, mask: Tensor) -> Tensor:
        # cuDNN has no backward pass in eval mode. Without dropout, both modes compute the same.
        self.lstm.train(torch.is_grad_enabled())
        # Padding comes last and never flows back, so nothing needs packing.
        states, _ = self.lstm(vectors)
        return mean_pool(states, mask)
