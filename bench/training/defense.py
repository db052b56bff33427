"""The base of every defense."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

from numpy.random import Generator
from torch import Tensor, nn

from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.models.model import Model
from bench.models.victim import Victim
from bench.models.word_victim import WordVictim
from bench.text.vocabulary import Vocabulary
from bench.training.batches import Batch


class Defense(Plugin, nn.Module, ABC):
    """Owns a model and any parameters of its own, and says how to train it and predict with it."""

    #: Settings that only `victim` reads, so that changing one does not train again.
    prediction_settings: ClassVar[tuple[str, ...]] = ()
    #: Whether it adds nothing to a model, so that a user's ready model can stand under its name.
    undefended: ClassVar[bool] = False

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.settings, self.model, self.vocabulary = settings, model, vocabulary

    @abstractmethod
    def losses(self, batch: Batch, progress: float, rng: Generator) -> Iterator[Tensor]:
        """The terms of a batch's loss. `progress` runs from 0 to 1 over the training.

        Each term is backpropagated before the next is asked for, so a defense can read the
        gradient that it left on an input, and spend no pass of its own on it.
        """

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """A score for each example. The epoch with the best mean is kept."""
        return self.clean_logits(batch).argmax(-1) == batch.labels

    def victim(self) -> Victim:
        """The trained model as it would be deployed."""
        return WordVictim(self.model, self.vocabulary)

    def clean_logits(self, batch: Batch) -> Tensor:
        return self.model.classify(self.model.embed(batch.words), batch.mask)
