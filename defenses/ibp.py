"""Interval bound propagation (Jia et al., 2019, ACL D19-1423)."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, embedding

import bench
from bench import (
    Added,
    Batch,
    Box,
    Defense,
    Interval,
    Model,
    Progress,
    Victim,
    Vocabulary,
    WordVictim,
    to_device,
)

# Jia et al.'s layers. A model takes those of the `model.` settings that it has.
ON_PAIRS = {
    "width": 300,
    "hidden": 0,
    "model.dropout": 0.0,
    "model.pair_dropout": 0.1,
    "model.word_layer": False,
    "model.pair_layers": 3,
    "model.pair_hidden": 600,
    "model.attention": "scalar",
}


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
        train_vectors: Annotated[bool, Added(False)] = False
        """Train the word vectors on that loss too. Jia et al. leave them as they are."""

    version = 2
    predicts_as_version = 1
    needs = Defense.needs | {"bounds"}
    # Epochs, rate, schedule, dropout and the hidden layer were chosen on `mr`'s validation split.
    train_defaults = {
        "epochs": 10,
        "optimiser": "adam",
        "learning_rate": 3e-3,
        "schedule": "falling",
        "clip_norm": 0.25,
    }
    model_defaults = {"dropout": 0.2, "layers": 1, "matches": False}
    settings: Settings

    @classmethod
    def defaults_on_pairs(cls, model: type[Model]) -> Mapping[str, Any]:
        # Their rate too, for `bow`: at ours, its three wide layers learn less.
        is_wide = "pair_layers" in model.Settings.model_fields
        return ON_PAIRS | ({"train.learning_rate": 1e-3} if is_wide else {})

    @classmethod
    def width(cls, settings: Settings, vectors: int) -> int:
        return settings.width

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        for module in model.modules():
            if isinstance(module, nn.Embedding):
                module.requires_grad_(settings.train_vectors)
        dim = model.embed(torch.zeros(1, dtype=torch.long, device=model.device)).shape[-1]
        first = [nn.Linear(dim, settings.hidden), nn.ReLU()] if settings.hidden else []
        self.project = nn.Sequential(*first, nn.Linear(settings.hidden or dim, settings.width))
        self.options = vocabulary.options(vocabulary.substitutes)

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
        # On the host, since a GPU would have to be asked how many there are.
        distinct, inverse = np.unique(batch.words.host_ids, return_inverse=True)
        # A word that stands only in premises needs no box.
        is_attacked = np.isin(distinct, batch.words.host_ids[:, batch.words.text_start :])
        options = np.where(is_attacked[:, None], self.options[distinct], distinct[:, None])
        found = (inverse, *np.unique(options, return_inverse=True))
        word_of, vertices, vertex_of = (to_device(array, self.device) for array in found)
        vectors = self.model.embed(vertices)
        vectors = vectors if self.settings.train_vectors else vectors.detach()
        corners = embedding(vertex_of, self.project(vectors))
        own = corners[:, 0]
        points = embedding(word_of, own.relu())
        side_of = word_of + len(own) * batch.words.editable

        def side(bound: Tensor) -> Tensor:
            return embedding(side_of, torch.cat([own, own.lerp(bound, size)]).relu())

        box = Interval(side(corners.amin(1)), side(corners.amax(1)))
        bounds = self.model.classify(box, batch.words)
        true = batch.labels[:, None] == torch.arange(self.model.classes, device=self.device)
        return self.model.classify(points, batch.words), torch.where(true, bounds.low, bounds.high)


class Certified(WordVictim):
    has_bounds = True

    @torch.no_grad()
    def bounds(self, boxes: Sequence[Box]) -> NDArray[np.floating[Any]]:
        """From each target's own options, so the box holds whatever an attack may try."""
        assert self.vectors is not None
        words, options = self.options_of(boxes)
        low = high = embedding(words.ids, self.vectors)
        for choice in options.unbind(-1):
            vectors = embedding(choice, self.vectors)
            low, high = low.minimum(vectors), high.maximum(vectors)
        logits = self.model.classify(Interval(low, high), words)
        return torch.stack([logits.low, logits.high], 1).cpu().numpy()
