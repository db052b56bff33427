"""What a model learns from: the training and validation rows, and their words."""

from dataclasses import dataclass
from functools import cached_property

from bench.core.digests import digest
from bench.core.errors import InputError
from bench.data.dataset import Split
from bench.data.source import Source
from bench.data.splits import hold_out
from bench.text.synonyms import Synonyms
from bench.text.vocabulary import RESERVED, Vocabulary


@dataclass(frozen=True)
class Corpus:
    source: Source
    #: train.rows
    rows: int | None
    synonyms: Synonyms
    min_count: int

    def require_trainable(self) -> None:
        self.source.require_trainable()
        if self.min_count and len(self.vocabulary) < len(RESERVED) + 2:
            raise InputError(f"threat.min_count={self.min_count} leaves no words. Lower it.")

    @cached_property
    def splits(self) -> tuple[Split, Split]:
        training, validation = self.source.train_and_validation
        return (training if self.rows is None else hold_out(training, self.rows)[0]), validation

    @cached_property
    def vocabulary(self) -> Vocabulary:
        texts = [*self.splits[0].texts, *(self.splits[0].premises or ())]
        return Vocabulary.of_training(texts, self.synonyms, self.min_count)

    @property
    def checksum(self) -> str:
        """Of the rows."""
        return digest([split.checksum for split in self.splits])
