"""The base of every defense."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

from numpy.random import Generator
from torch import Tensor, nn

from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.models.model import Model
from bench.models.victim import Victim
from bench.models.word_victim import WordVictim
from bench.text.vocabulary import Vocabulary
from bench.training.batches import Batch


class Progress(NamedTuple):
    epoch: int  # from 0
    epochs: int
    #: The share of all steps that is done.
    share: float


class Defense(Plugin, nn.Module, ABC):
    """Owns a model and any parameters of its own, and says how to train it and predict with it."""

    #: Settings that only `victim` reads, so that changing one does not train again.
    prediction_settings: ClassVar[tuple[str, ...]] = ()
    #: Defaults for the settings of the model, where it has them.
    model_defaults: ClassVar[Mapping[str, Any]] = {}
    needs = frozenset({"training"})

    @classmethod
    def width(cls, settings: Any, vectors: int) -> int:
        """The size of the vectors that it will hand the model, given that of the pretrained."""
        return vectors

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.settings, self.model, self.vocabulary = settings, model, vocabulary

    @abstractmethod
    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        """The terms of a batch's loss.

        Each term is backpropagated before the next is asked for, so a defense can read the
        gradient that it left on an input, and spend no pass of its own on it.
        """

    def warm_up_epochs(self, epochs: int, pairs: bool) -> int:
        """How many first epochs train without the defense. None of those is ever the one kept."""
        return 0

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """A score for each example. The epoch with the best mean is kept."""
        return self.clean_logits(batch).argmax(-1) == batch.labels

    def victim(self) -> Victim:
        """The trained model as it would be deployed."""
        return WordVictim(self.model, self.vocabulary)

    def clean_logits(self, batch: Batch) -> Tensor:
        logits: Tensor = self.model.classify(self.model.embed(batch.words.ids), batch.words)
        return logits
