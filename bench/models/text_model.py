"""The base of models that read a whole text, and fit themselves."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

from numpy.random import Generator
from torch import Tensor

from bench.core import settings as base
from bench.core.arrays import Floats
from bench.data.dataset import Split
from bench.models.model import Model
from bench.models.words import Words
from bench.threats.threat import Slot


class TextModel(Model):
    """It has no vector for a token, so no defense can train it, and it gives no gradients."""

    Settings = base.Settings  # type: ignore[assignment]
    offers = frozenset({"texts"})
    takes_vectors = False

    @classmethod
    def is_transformer(cls) -> bool:
        return False

    @abstractmethod
    def fit(self, training: Split, validation: Split, rng: Generator) -> None:
        """What it learns must be in its `state_dict`."""

    @abstractmethod
    def logits(self, texts: Sequence[str]) -> Floats:
        """(texts, classes)"""

    @abstractmethod
    def bounds(self, text: str, slots: Sequence[Slot], most: int) -> Floats:
        """The least and the greatest logits, (2, classes), if up to `most` of the slots change.

        An empty slot at either end may take any text.
        """

    @abstractmethod
    def reading(self, part: str) -> Hashable:
        """Equal only for parts of a text that can stand for each other, whatever is beside them."""

    def embed(self, ids: Tensor) -> Tensor:
        raise TypeError(f"{type(self).__name__} reads texts, and no ids")

    def classify(self, vectors: Any, words: Words) -> Any:
        return self.embed(words.ids)
