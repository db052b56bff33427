"""The base of every model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from bench.core import settings as base
from bench.core.plugin import Plugin
from bench.models.proofs.window_sums import WindowSum
from bench.models.proofs.word_sums import WordWeights
from bench.models.scoring.scorer import Embed, PlainScorer, Scorer
from bench.models.words import Encoded, Words
from bench.threats.text.vocabulary import Vocabulary

_FORWARD = {"classify", "encodings", "encode", "encode_premise", "head", "new_classifier"}
_SHORTCUTS = {"scorer", "window_sum", "word_weights"}


@dataclass(frozen=True)
class Task:
    """What a model is built for."""

    labels: Sequence[str]
    pairs: bool
    vocabulary: Vocabulary
    #: Pretrained vectors, (words, dim); empty for a model that brings its own.
    vectors: Tensor
    #: The size of the vectors that the defense will hand it.
    width: int
    #: What the model's `resources` gave when it was trained.
    resources: Mapping[str, Any] = field(default_factory=dict)

    @property
    def classes(self) -> int:
        return len(self.labels)


class Model(Plugin, nn.Module, ABC):
    """A classifier that reads one vector for each id. Which vectors is up to the defense."""

    class Settings(base.Settings):
        max_tokens: int = Field(300, ge=1)
        """The model reads this many tokens from the start of a sentence."""

    offers = frozenset({"texts", "training", "gradients"})
    #: Whether it starts from --vectors.
    takes_vectors: ClassVar[bool] = True
    #: Whether its matrices are large enough to gain from training in bfloat16 on a GPU.
    gains_from_bfloat16: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        # An inherited shortcut would score, or prove, the parent's function, not this one.
        if _FORWARD & vars(cls).keys():
            for shortcut in _SHORTCUTS - vars(cls).keys():
                setattr(cls, shortcut, getattr(Model, shortcut))

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__()
        self.settings, self.pairs = settings, task.pairs
        self.labels, self.classes = task.labels, task.classes

    @classmethod
    def is_transformer(cls) -> bool:
        """Whether it reads word pieces, and is costly to ask."""
        return not cls.takes_vectors

    @classmethod
    def vocabulary_for(cls, words: Vocabulary, resources: Mapping[str, Any]) -> Vocabulary:
        """The ids that it reads, given those of the training words and the table."""
        return words

    @classmethod
    def vector_size(cls, settings: Any, pretrained: int) -> int:
        """Of the vectors that `embed` gives, if it starts from vectors of this size."""
        return pretrained

    def load_pretrained(self) -> None:
        """Called once before training, and not when trained weights are restored."""

    def choose_features(self, examples: Iterable[Encoded], classes: Sequence[int]) -> None:
        """Called once before training too, with the training examples and their classes."""

    def packed(self) -> dict[str, Tensor]:
        """Smaller forms of some weights, to be stored. Loaded, they give the same predictions."""
        return {}

    def inputs(self, words: Words) -> tuple[Tensor, Tensor, Callable[[Tensor], Tensor]]:
        """All vectors that it reads, which of them are no padding, and the way on to logits."""
        return self.embed(words.ids), words.mask, lambda vectors: self.classify(vectors, words)

    def scorer(self, embed: Embed) -> Scorer:
        """What `classify` gives on these vectors, for a search's candidates.

        Override it where candidates can share work. The weights no longer change.
        """
        return PlainScorer(lambda words: self.classify(embed(words.ids), words))

    def window_sum(self, embed: Embed) -> WindowSum | None:
        """What `classify` gives on these vectors, if it has the form that the relaxation proves."""
        return None

    def word_weights(self, embed: Embed) -> WordWeights | None:
        """The same, if a word's weight depends on nothing but the word and the text's length."""
        return None

    def cuts(self, example: Encoded) -> bool:
        """Whether it leaves some of these ids unread."""
        return False

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def embed(self, ids: Tensor) -> Tensor:
        """A vector for each id."""

    @abstractmethod
    def classify(self, vectors: Any, words: Words) -> Any:
        """Logits, (batch, classes), from (batch, tokens, width).

        A model that offers `bounds` also takes an `Interval`, and then gives one.
        """
