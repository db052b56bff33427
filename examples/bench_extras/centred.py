"""A training loss with parameters of its own."""

from collections.abc import Iterator

import torch
from numpy.random import Generator
from pydantic import Field
from torch.nn.functional import cross_entropy, embedding

import bench


class Centred(bench.Defense):
    """A centre loss: pulls the logits of a text and of a swapped copy to their class's centre."""

    class Settings(bench.Settings):
        weight: float = Field(0.1, ge=0)
        """Of the pull, beside the cross-entropy."""

    def __init__(
        self, settings: Settings, model: bench.Model, vocabulary: bench.Vocabulary
    ) -> None:
        super().__init__(settings, model, vocabulary)
        # The one training loop trains and saves these with the model's own.
        self.centres = torch.nn.Parameter(2 * torch.eye(model.classes))
        self.options: torch.Tensor
        options = torch.from_numpy(vocabulary.options(vocabulary.substitutes))
        self.register_buffer("options", options, persistent=False)

    def losses(
        self, batch: bench.Batch, progress: bench.Progress, rng: Generator
    ) -> Iterator[torch.Tensor]:
        ids = batch.words.ids
        choices = bench.to_device(rng.integers(self.options.shape[1], size=ids.shape), ids.device)
        swapped = torch.where(batch.words.editable, self.options[ids, choices], ids)
        for words in (batch.words, batch.words.with_ids(swapped)):
            logits = self.model.classify(self.model.embed(words.ids), words)
            pull = (logits - embedding(batch.labels, self.centres)).square().mean()
            yield cross_entropy(logits, batch.labels) + self.settings.weight * pull
