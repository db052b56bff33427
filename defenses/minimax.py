"""Training on the worst case that the certifier will later look for."""

from collections.abc import Iterator

from numpy.random import Generator
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

import bench
from bench import Batch, Defense, Model, Progress, TrainingBound, Vocabulary


class Minimax(Defense):
    """Trains on a proven bound of its own worst case. With `linear`, every proof is exact."""

    class Settings(bench.Settings):
        kappa: float = Field(1.0, ge=0, le=1)
        """Final weight of the worst-case loss; the clean loss has the rest."""
        ramp: float = Field(0.0, ge=0, le=1)
        """Share of the training over which that weight grows from nothing."""
        swaps: int | None = Field(None, ge=1)
        """Train against at most this many edits of a text, as under --max-swaps."""
        drop: float = Field(0.0, ge=0, lt=1)
        """Share of a text's tokens that a step leaves out of the worst case."""

    version = 1
    needs = Defense.needs | {"windows"}
    train_defaults = {"schedule": "falling"}
    dataset_defaults = {"imdb": {"drop": 0.3}}
    # On its overlapping windows the bound starts so loose that training would ignore the text.
    defaults_with = {"cnn": {"ramp": 0.2}}
    settings: Settings

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        form = model.window_sum(model.embed)
        self.bound = TrainingBound(form, vocabulary.substitutes, settings.swaps)

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        settings = self.settings
        kappa = settings.kappa * (min(1.0, progress.share / settings.ramp) if settings.ramp else 1)
        if kappa < 1:
            yield (1 - kappa) * cross_entropy(self.clean_logits(batch), batch.labels)
        yield kappa * cross_entropy(-self.margins(batch, rng, settings.drop), batch.labels)

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """Whether the bound proves the example."""
        return (self.margins(batch, rng, drop=0) > 0).sum(1) == self.model.classes - 1

    def margins(self, batch: Batch, rng: Generator, drop: float) -> Tensor:
        form = self.model.window_sum(self.model.embed)
        assert form
        dropped = rng.random(batch.words.host_ids.shape) < drop if drop else None
        return self.bound.margins(form, batch.words, batch.classes, dropped)
