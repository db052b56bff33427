"""Interval bound propagation (Jia et al., 2019, ACL D19-1423)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding, one_hot

import bench
from bench import Batch, Defense, Interval, Model, Progress, Target, Victim, Vocabulary, WordVictim


class Ibp(Defense):
    """Trains on bounds of the logits over all substitutions, and certifies examples with them."""

    class Settings(bench.Settings):
        width: int = Field(100, ge=1, le=8192)
        """Size of the learned vectors that a box is drawn around."""
        hidden: int = Field(300, ge=0, le=8192)
        """Units of a ReLU layer before them; 0 for none."""
        kappa: float = Field(0.8, ge=0, le=1)
        """Final weight of the worst-case loss; the clean loss has the rest."""
        ramp: float = Field(2 / 3, ge=0, le=1)
        """Share of the training over which that weight and the box grow from nothing."""

    needs = Defense.needs | {"bounds"}
    dataset_defaults = {"snli": {"width": 300}}
    # Epochs, rate, schedule, dropout and the hidden layer were chosen on `mr`'s validation split.
    train_defaults = {
        "epochs": 10,
        "optimiser": "adam",
        "learning_rate": 3e-3,
        "schedule": "falling",
        "clip_norm": 0.25,
    }
    model_defaults = {"dropout": 0.2, "layers": 1}
    settings: Settings

    @classmethod
    def width(cls, settings: Settings, vectors: int) -> int:
        return settings.width

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        for module in model.modules():
            if isinstance(module, nn.Embedding):
                module.requires_grad_(False)
        dim = model.embed(torch.zeros(1, dtype=torch.long, device=model.device)).shape[-1]
        first = [nn.Linear(dim, settings.hidden), nn.ReLU()] if settings.hidden else []
        self.project = nn.Sequential(*first, nn.Linear(settings.hidden or dim, settings.width))
        self.options: Tensor
        options = torch.from_numpy(vocabulary.options(vocabulary.substitutes))
        self.register_buffer("options", options, persistent=False)

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        ramp = min(1.0, progress.share / self.settings.ramp) if self.settings.ramp else 1.0
        clean, worst = self._clean_and_worst(batch, size=ramp)
        kappa = self.settings.kappa * ramp
        losses = cross_entropy(clean, batch.labels), cross_entropy(worst, batch.labels)
        yield (1 - kappa) * losses[0] + kappa * losses[1]

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """Whether the example is certified, with the full box."""
        return self._clean_and_worst(batch, size=1.0)[1].argmax(-1) == batch.labels

    @torch.no_grad()
    def victim(self) -> Victim:
        ids = torch.arange(len(self.vocabulary), device=self.model.device)
        return Certified(self.model, self.vocabulary, self.project(self.model.embed(ids)).relu())

    def _clean_and_worst(self, batch: Batch, size: float) -> tuple[Tensor, Tensor]:
        distinct, word_of = torch.unique(batch.words.ids, return_inverse=True)
        vertices, vertex_of = torch.unique(self.options[distinct], return_inverse=True)
        corners = embedding(vertex_of, self.project(self.model.embed(vertices)))
        own = corners[:, 0]
        points = embedding(word_of, own.relu())

        def side(bound: Tensor) -> Tensor:
            scaled = embedding(word_of, own.lerp(bound, size).relu())
            return torch.where(batch.words.editable[..., None], scaled, points)

        box = Interval(side(corners.amin(1)), side(corners.amax(1)))
        bounds = self.model.classify(box, batch.words)
        true = one_hot(batch.labels, self.model.classes).bool()
        return self.model.classify(points, batch.words), torch.where(true, bounds.low, bounds.high)


class Certified(WordVictim):
    has_bounds = True

    @torch.no_grad()
    def bounds(self, targets: Sequence[Target]) -> NDArray[np.floating[Any]]:
        """From each target's own options, so the box holds whatever an attack may try."""
        assert self.vectors is not None
        words, options = self.options_of(targets)
        low = high = embedding(words.ids, self.vectors)
        for choice in options.unbind(-1):
            vectors = embedding(choice, self.vectors)
            low, high = low.minimum(vectors), high.maximum(vectors)
        logits = self.model.classify(Interval(low, high), words)
        return torch.stack([logits.low, logits.high], 1).cpu().numpy()
