"""AdvDat (Belinkov et al., 2019, ACL S19-1028)."""

from collections.abc import Iterator, Sequence

from numpy.random import Generator
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

import bench
from bench import Batch, InputError, Progress, to_device

from .hypothesis_bias import HypothesisDefense, scale_gradient


class AdvDat(HypothesisDefense):
    """Gives some pairs a random premise, and reverses their hypothesis encoder's gradient."""

    class Settings(bench.Settings):
        lambda_rand: float = Field(0.4, ge=0, le=1)
        """The chance that a pair gets the premise of another."""
        lambda_enc: float = Field(1.0, ge=0, le=1e3)
        """Such a pair's gradient reaches the hypothesis encoder times minus this."""
        spare_neutral: bool = False
        """Leave neutral pairs alone, which another premise may leave neutral."""

    version = 1
    settings: Settings

    @classmethod
    def check(cls, settings: Settings, labels: Sequence[str]) -> None:
        if settings.spare_neutral and _neutral(labels) is None:
            raise InputError(
                f"advdat.spare_neutral needs a label 'neutral', and the data has "
                f"{', '.join(labels[:12])}. Rename that label, or leave the setting out."
            )

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        chosen = rng.random(len(batch.classes)) < self.settings.lambda_rand
        if self.settings.spare_neutral:
            chosen &= batch.classes != _neutral(self.model.labels)
        premise, hypothesis = self.encodings(batch.with_other_premises(chosen, rng))
        swapped = to_device(chosen, premise.device).to(premise.dtype)[:, None]
        logits = self.model.head(
            scale_gradient(premise, 1 - swapped),
            scale_gradient(hypothesis, 1 - swapped - self.settings.lambda_enc * swapped),
        )
        yield cross_entropy(logits, batch.labels)


def _neutral(labels: Sequence[str]) -> int | None:
    return next((index for index, label in enumerate(labels) if label.lower() == "neutral"), None)
