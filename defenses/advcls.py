"""AdvCls (Belinkov et al., 2019, ACL S19-1028)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import bench
from bench import Batch, Progress, Victim, Vocabulary, WordModel, Words, WordVictim

from .hypothesis_bias import HypothesisDefense, scale_gradient


class AdvCls(HypothesisDefense):
    """Trains the hypothesis encoder against a classifier that sees only its output."""

    class Settings(bench.Settings):
        lambda_loss: float = Field(1.0, ge=0, le=1e3)
        """Weight of the adversary's loss."""
        lambda_enc: float = Field(1.0, ge=0, le=1e3)
        """The adversary's gradient reaches the encoder times minus this."""

    version = 1
    settings: Settings

    def __init__(self, settings: Settings, model: WordModel, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        self.adversary = model.new_classifier(model.encoding_size)

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        premise, hypothesis = self.encodings(batch)
        loss = cross_entropy(self.model.head(premise, hypothesis), batch.labels)
        if self.settings.lambda_loss:
            guess = self.adversary(scale_gradient(hypothesis, -self.settings.lambda_enc))
            loss = loss + self.settings.lambda_loss * cross_entropy(guess, batch.labels)
        yield loss

    def victim(self) -> Victim:
        victim = super().victim()
        victim.adversary = Adversary(self.model, self.vocabulary, self.adversary)
        return victim


class Adversary(WordVictim):
    model: WordModel

    def __init__(self, model: WordModel, vocabulary: Vocabulary, classifier: nn.Module) -> None:
        super().__init__(model, vocabulary)
        self.classifier = classifier

    def forward(self, words: Words, seeds: NDArray[np.integer[Any]]) -> Tensor:
        text = words.sentences[-1]
        encoding = self.model.encode(self.embed(words.ids[:, text]), words.mask[:, text])
        logits: Tensor = self.classifier(encoding)
        return logits.log_softmax(-1)
