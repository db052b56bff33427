"""Embedding interval bound constraint (Wang et al., 2023, Findings of ACL 2023)."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from pydantic import Field
from torch import Tensor

from bench import Batch, Model, Progress, Vocabulary, to_device

from .ibp import Ibp


class Eibc(Ibp):
    """IBP on word vectors that are trained to draw synonyms together, so the boxes are small."""

    class Settings(Ibp.Settings):
        width: int = Field(200, ge=1, le=8192)
        """Size of the learned vectors that a box is drawn around."""
        hidden: int = Field(0, ge=0, le=8192)
        """Units of a ReLU layer before them; 0 for none."""
        kappa: float = Field(1.0, ge=0, le=1)
        """Final weight of the worst-case loss; the clean loss has the rest."""
        strangers: int = Field(8, ge=1, le=1024)
        """Random words that each word is kept away from."""
        distance: float = Field(10.0, ge=0)
        """The L1 distance from a random word that is far enough."""

    version = 1
    settings: Settings

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        model.requires_grad_(True)  # By default only their own loss reaches the vectors.

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        yield from super().losses(batch, progress, rng)
        yield self.vectors_loss(batch, rng)

    def vectors_loss(self, batch: Batch, rng: Generator) -> Tensor:
        """The mean over the batch's tokens. The copies of a word share its strangers."""
        ids, settings = batch.words.host_ids, self.settings
        words, counts = np.unique(ids[ids != Vocabulary.PADDING], return_counts=True)
        strangers = rng.integers(1, len(self.vocabulary), (len(words), settings.strangers))
        near, far = (
            self.model.embed(to_device(each, self.device))
            for each in (self.options[words], strangers)
        )
        own = near[:, :1]
        spread = (near - own).abs().amax(1).sum(-1)
        distance = (far - own).abs().sum(-1).clamp(max=settings.distance).mean(1)
        shares = to_device((counts / counts.sum()).astype(np.float32), self.device)
        return shares @ (spread - distance + settings.distance)
