"""Our own: training on the worst case that the certifier will later look for."""

from collections.abc import Iterator
from typing import Annotated

from numpy.random import Generator
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

import bench
from bench import Added, Batch, Defense, EditBound, Model, Progress, TrainingBound, Vocabulary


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
        anything: Annotated[bool, Added(False)] = False
        """Train against the threat `any`, on the mean loss over 0 to `swaps` edits."""
        cap: Annotated[float | None, Added(None)] = Field(None, gt=0)
        """The most that a worst case adds to the loss, so that hopeless ones are given up."""

    version = 1
    needs = Defense.needs | {"windows"}
    train_defaults = {"schedule": "falling"}
    dataset_defaults = {"imdb": {"drop": 0.3}}
    # On `cnn`'s overlapping windows the bound starts so loose that training would ignore the text.
    # `local` first has to learn where to attend.
    defaults_with = {"cnn": {"ramp": 0.2}, "local": {"ramp": 0.25}}
    threat_defaults = {
        "any": {"anything": True, "swaps": 3, "drop": 0.1, "cap": 3.0},
        "any on agnews": {"swaps": 5},
        "any on imdb": {"swaps": 4, "drop": 0.5, "cap": 2.0},
    }
    settings: Settings

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        self.bound: TrainingBound | EditBound
        if settings.anything:
            self.bound = EditBound(model.word_weights(model.embed), settings.swaps)
        else:
            form = model.window_sum(model.embed)
            self.bound = TrainingBound(form, vocabulary.substitutes, settings.swaps)

    @property
    def trains_on_anything(self) -> bool:
        return self.settings.anything

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        settings = self.settings
        kappa = settings.kappa * (min(1.0, progress.share / settings.ramp) if settings.ramp else 1)
        if kappa < 1:
            yield (1 - kappa) * cross_entropy(self.clean_logits(batch), batch.labels)
        margins, labels = self.margins(batch, rng, settings.drop), batch.labels
        labels = labels[:, None].expand(-1, margins.shape[2]) if settings.anything else labels
        if settings.cap is None:
            yield kappa * cross_entropy(-margins, labels)
        else:
            losses = cross_entropy(-margins, labels, reduction="none")
            yield kappa * losses.clamp(max=settings.cap).mean()

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """Whether the bound proves the example; under `any`, for what share of the edit counts."""
        is_proven = (self.margins(batch, rng, drop=0) > 0).sum(1) == self.model.classes - 1
        return is_proven.float().mean(1) if self.settings.anything else is_proven

    def margins(self, batch: Batch, rng: Generator, drop: float) -> Tensor:
        """(batch, classes); under `any`, with a third axis for the number of edits."""
        model, words = self.model, batch.words
        dropped = rng.random(words.host_ids.shape) < drop if drop else None
        if isinstance(self.bound, EditBound):
            weights = model.word_weights(model.embed)
            assert weights
            return self.bound.margins(weights, words, batch.labels, dropped)
        form = model.window_sum(model.embed)
        assert form
        return self.bound.margins(form, words, batch.classes, dropped)
