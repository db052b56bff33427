"""A trained model in one file: its weights, and all that is needed to build it again."""

from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import Tensor

from bench.core.errors import InputError
from bench.storage.tensor_files import read_tensors, tensors_digest, write_tensors
from bench.text.synonyms import Synonyms
from bench.text.vocabulary import Vocabulary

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
