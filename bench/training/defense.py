"""The base of every defense."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

from numpy.random import Generator
from torch import Tensor

from bench.core.plugin import Plugin
from bench.core.settings import Settings
from bench.data.dataset import Split
from bench.models.model import Model
from bench.models.text_model import TextModel
from bench.threats.text.vocabulary import Vocabulary
from bench.training.batches import Batch, Batches
from bench.training.copies import Editor
from bench.training.learner import Learner
from bench.victims.text_victim import TextVictim
from bench.victims.victim import Victim
from bench.victims.word_victim import WordVictim


class Defense(Plugin, Learner[Batch]):
    """Owns a model and any parameters of its own, and says how to train it and predict with it."""

    #: Settings that only `victim` reads, so that changing one does not train again.
    prediction_settings: ClassVar[tuple[str, ...]] = ()
    #: Which of the vocabulary's swaps it trains on, if any.
    trains_on: ClassVar[Literal["substitutes", "vector_substitutes"] | None] = "substitutes"
    #: Whether it also trains on `Batch.edited_copies`, and so on options of several tokens.
    trains_on_copies: ClassVar[bool] = False
    #: Defaults for the settings of the model, where it has them.
    model_defaults: ClassVar[Mapping[str, Any]] = {}
    #: Its own defaults that differ with a model: {model: {setting: value}}.
    defaults_with: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    needs = frozenset({"training"})

    @classmethod
    def width(cls, settings: Any, vectors: int) -> int:
        """The size of the vectors that it will hand the model, given that of the pretrained."""
        return vectors

    @classmethod
    def defaults_on_pairs(cls, model: type[Model]) -> Mapping[str, Any]:
        """Other defaults with this model on sentence pairs: its own, `model.` and `train.` ones."""
        return {}

    @classmethod
    def check(cls, settings: Any, labels: Sequence[str]) -> None:
        """Raise `InputError` if the settings do not fit data with these labels."""

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.settings, self.model, self.vocabulary = settings, model, vocabulary

    @property
    def is_costly(self) -> bool:
        return self.model.is_transformer()

    @property
    def trains_on_anything(self) -> bool:
        """Whether it trains against every edit of the threat `any`, and needs no options."""
        return False

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """Clean accuracy."""
        return self.clean_logits(batch).argmax(-1) == batch.labels

    def victim(self) -> Victim:
        """The trained model as it would be deployed."""
        if isinstance(self.model, TextModel):
            return TextVictim(self.model)
        return WordVictim(self.model, self.vocabulary)

    def clean_logits(self, batch: Batch) -> Tensor:
        logits: Tensor = self.model.classify(self.model.embed(batch.words.ids), batch.words)
        return logits

    def batches(self, split: Split, size: int, editor: Editor | None = None) -> Batches:
        return Batches(split, self.vocabulary, self.model, size, self.device, editor)
