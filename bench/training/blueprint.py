"""A model under a defense: built anew, or from a checkpoint."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from bench.models.model import Model, Task
from bench.registry import Choice
from bench.text.vocabulary import Vocabulary
from bench.training.checkpoint import Checkpoint
from bench.training.defense import Defense
from bench.training.loop import torch_stream


@dataclass(frozen=True)
class Blueprint:
    model: Choice[Model]
    defense: Choice[Defense]
    labels: Sequence[str]
    device: torch.device

    def build(self, vectors: Tensor, words: Vocabulary, pairs: bool, seed: int) -> Defense:
        model, defense = self.model, self.defense
        vocabulary = model.plugin.vocabulary_for(words, model.resources)
        width = defense.plugin.width(defense.settings, vectors.shape[1])
        task = Task(self.labels, pairs, vocabulary, vectors, width, model.resources)
        # Built on the CPU, so that a seed gives the same first weights on every device.
        with torch_stream(torch.device("cpu"), seed, "first weights"), torch.device("cpu"):
            built = defense.plugin(defense.settings, model.plugin(model.settings, task), vocabulary)
        return built.to(self.device)

    def restore(self, checkpoint: Checkpoint) -> Defense:
        vectors = torch.zeros(checkpoint.vectors_shape, device="cpu")
        defense = self.build(vectors, checkpoint.vocabulary, checkpoint.pairs, seed=0)
        defense.load_state_dict(checkpoint.weights)
        return defense.eval()
