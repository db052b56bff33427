"""The base of every architecture: embed, encode, classify."""

from abc import ABC, abstractmethod

import torch
from pydantic import Field
from torch import Tensor, nn

from bench.core import settings as base
from bench.core.plugin import Plugin
from bench.text.vocabulary import PADDING


class Model(Plugin, nn.Module, ABC):
    """A classifier that reads word vectors. Which vectors it gets is up to the defense.

    A subclass builds its layers, and an `encode` that gives `hidden` features unless it passes
    another `width`.
    """

    class Settings(base.Settings):
        hidden: int = Field(100, ge=1, le=8192)
        """Units in each layer."""
        dropout: float = Field(0.3, ge=0, lt=1)
        """Dropout on the word vectors."""
        max_tokens: int = Field(300, ge=1)
        """The model reads this many tokens from the start of a text."""

    def __init__(
        self, settings: Settings, vectors: Tensor, classes: int, width: int | None = None
    ) -> None:
        super().__init__()
        self.settings, self.classes = settings, classes
        self.embedding = nn.Embedding(
            len(vectors), vectors.shape[1], padding_idx=PADDING, sparse=True, _weight=vectors
        )
        self.classifier = nn.Sequential(
            nn.Linear(width or settings.hidden, settings.hidden),
            nn.ReLU(),
            nn.Linear(settings.hidden, classes),
        )

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    def embed(self, words: Tensor) -> Tensor:
        vectors: Tensor = self.embedding(words)
        return vectors

    @abstractmethod
    def encode(self, vectors: Tensor, mask: Tensor) -> Tensor:
        """(batch, tokens, dim) to (batch, width). Padding comes last, and is False in `mask`."""

    def head(self, encoding: Tensor) -> Tensor:
        logits: Tensor = self.classifier(encoding)
        return logits

    def classify(self, vectors: Tensor, mask: Tensor) -> Tensor:
        """Logits, (batch, classes)."""
        if self.training and self.settings.dropout:
            vectors = dropout(vectors, self.settings.dropout)
        return self.head(self.encode(vectors, mask))


def mean_pool(features: Tensor, mask: Tensor) -> Tensor:
    """The mean over the tokens that are not padding; zeros for an empty text."""
    weights = mask.to(features.dtype)
    return (weights[:, None] @ features)[:, 0] / weights.sum(1, keepdim=True).clamp(min=1)


def dropout(values: Tensor, rate: float) -> Tensor:
    if values.device.type != "cpu":
        return nn.functional.dropout(values, rate)
    # On a CPU, torch's dropout spends most of a training step on random numbers. Here each
    # 64-bit draw decides four values.
    draws = values.new_empty((values.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    lots = draws.view(torch.int16)[: values.numel()].view(values.shape)
    kept = lots >= int(rate * 2**16) - 2**15
    return values * kept.to(values.dtype).div_(1 - rate)
