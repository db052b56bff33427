"""The base of defenses that train on random copies, and predict and certify by their vote."""

from collections.abc import Iterator
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import cross_entropy

from bench.models.words import Words
from bench.training.batches import Batch
from bench.training.defense import Defense
from bench.training.learner import Progress
from bench.victims.victim import Victim
from bench.victims.vote import Noise, Vote, VoteSettings
from bench.victims.word_victim import WordVictim

VALIDATION_COPIES = 4


class Smoothing(Defense, Noise):
    """A subclass defines `copies`, `covers` and `least_share`. Settings extend `VoteSettings`."""

    Settings = VoteSettings
    version = 1
    prediction_settings = tuple(VoteSettings.model_fields)
    settings: Any

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        yield cross_entropy(self.logits_of_a_copy(batch, rng), batch.labels)

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """The true class's share of a few copies' votes, on which a certificate rests."""
        said = (self.logits_of_a_copy(batch, rng).argmax(-1) for _ in range(VALIDATION_COPIES))
        return torch.stack([one == batch.labels for one in said]).float().mean(0)

    def victim(self) -> Victim:
        return Vote(WordVictim(self.model, self.vocabulary), self, self.settings)

    def logits_of_a_copy(self, batch: Batch, rng: Generator) -> Tensor:
        most = self.model.settings.max_tokens
        copies = (self.copies_of(example, 1, most, rng)[0] for example in batch.examples)
        words = Words.of([self.vocabulary.encode_example(one, most) for one in copies], self.device)
        logits: Tensor = self.model.classify(self.model.embed(words.ids), words)
        return logits
