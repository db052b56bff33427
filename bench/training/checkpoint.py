"""A trained model in one file: its weights, and the words and table that they go with."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from bench.core.errors import InputError
from bench.core.tensor_files import read_cached, tensors_digest, write_tensors
from bench.text.synonyms import Synonyms
from bench.text.vocabulary import Vocabulary

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    weights: dict[str, Tensor]
    vocabulary: Vocabulary
    #: What the record says of the training: rows, scores by epoch, seconds and device.
    training: dict[str, Any]

    @cached_property
    def checksum(self) -> str:
        words = self.vocabulary.checksum + self.vocabulary.synonyms.checksum
        return tensors_digest(self.weights, words)

    @property
    def vectors(self) -> Tensor:
        return self.weights["model.embedding.weight"]

    def write(self, path: Path) -> None:
        synonyms = self.vocabulary.synonyms
        facts = {
            "format": FORMAT,
            "words": self.vocabulary.words,
            "synonyms": {"name": synonyms.name, "entries": synonyms.entries},
            "training": self.training,
        }
        write_tensors(path, self.weights, facts)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint | None":
        """None if the file is missing or damaged."""
        saved = read_cached(path)
        if saved is None:
            return None
        weights, facts = saved
        if facts["format"] > FORMAT:
            raise InputError(f"{path} was written by a newer bench. Upgrade to read it.")
        return cls(
            weights, Vocabulary(facts["words"], Synonyms(**facts["synonyms"])), facts["training"]
        )
