"""A model under a defense: how it is built, and the one file that builds it again."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.core.errors import InputError
from bench.core.registry import Choice
from bench.core.storage.tensor_files import read_tensors, tensors_digest, write_tensors
from bench.models.model import Model, Task
from bench.threats.text.synonyms import Synonyms
from bench.threats.text.vocabulary import Vocabulary
from bench.training.defense import Defense
from bench.training.loop import torch_stream

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    weights: dict[str, Tensor]
    vocabulary: Vocabulary
    vectors_shape: list[int]
    pairs: bool
    #: What the model's `resources` gave.
    resources: dict[str, Any]
    #: What the record says of the training.
    training: dict[str, Any]
    seconds: float

    @cached_property
    def checksum(self) -> str:
        words = self.vocabulary.checksum + self.vocabulary.synonyms.checksum
        return tensors_digest(self.weights, words)

    def with_table(self, synonyms: Synonyms) -> "Checkpoint":
        return replace(self, vocabulary=Vocabulary(self.vocabulary.words, synonyms))

    def write(self, path: Path) -> None:
        facts = {field.name: getattr(self, field.name) for field in fields(self)}
        words = facts.pop("vocabulary")
        facts |= {"format": FORMAT, "words": words.words, "synonyms": words.synonyms.entries}
        write_tensors(path, facts.pop("weights"), facts)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Raises `DamagedFile`, also for one that is missing."""
        weights, facts = read_tensors(path)
        if facts.pop("format") > FORMAT:
            raise InputError(f"{path} was written by a newer bench. Upgrade to read it.")
        synonyms = Synonyms("the checkpoint's", facts.pop("synonyms"))
        return cls(weights, Vocabulary(facts.pop("words"), synonyms), **facts)


@dataclass(frozen=True)
class Blueprint:
    model: Choice[Model]
    defense: Choice[Defense]
    labels: Sequence[str]
    device: torch.device

    def build(self, vectors: Tensor, words: Vocabulary, pairs: bool, seed: int) -> Defense:
        model, defense = self.model, self.defense
        vocabulary = model.plugin.vocabulary_for(words, model.resources)
        size = model.plugin.vector_size(model.settings, vectors.shape[1])
        width = defense.plugin.width(defense.settings, size)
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
