"""Random substitution, the smoothing baseline of Zhou et al. (2020)."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from bench import Batch, Defense, Model, Progress, Victim, Vocabulary, Words

from .ensemble import Ensemble, EnsembleSettings


class RandomSubstitution(Defense):
    """Replaces every word by a random one of itself and its substitutes, also when predicting."""

    class Settings(EnsembleSettings):
        copies: int = Field(3, ge=1)
        """Random copies of a batch to train on, beside the clean one."""
        stand_in: Literal["mean", "draws"] = "mean"
        """What a search follows: one fixed set of draws, or each word's mean where all have one."""

    prediction_settings = ("draws", "power", "stand_in")
    settings: Settings

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        self.ensemble = WordEnsemble(model, vocabulary, settings)

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        yield cross_entropy(self.clean_logits(batch), batch.labels)
        for _ in range(self.settings.copies):
            logits = self.ensemble.draw_logits(batch.words, [rng])
            yield cross_entropy(logits, batch.labels) / self.settings.copies

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """Accuracy on random copies."""
        draws = [self.ensemble.draw_logits(batch.words, [rng]) for _ in range(self.settings.copies)]
        return (torch.stack(draws).argmax(-1) == batch.labels).float().mean(0)

    def victim(self) -> Victim:
        return self.ensemble


class WordEnsemble(Ensemble):
    def __init__(
        self, model: Model, vocabulary: Vocabulary, settings: RandomSubstitution.Settings
    ) -> None:
        super().__init__(model, vocabulary, settings)
        self.options = vocabulary.options(vocabulary.substitutes)
        self.sizes = np.array([1 + len(others) for others in vocabulary.substitutes])
        self.follows_mean = settings.stand_in == "mean"

    def draw(self, words: Words, rngs: Sequence[Generator]) -> Words:
        """Each generator serves an equal share of the rows, and padding uses none of it."""
        ids = words.ids.cpu().numpy().copy()
        for rows, rng in zip(np.split(ids, len(rngs)), rngs, strict=True):
            real = rows != Vocabulary.PADDING
            originals = rows[real]
            # One number a token, so that a swap at one position moves no other position's draw.
            choices = (rng.random(len(originals)) * self.sizes[originals]).astype(np.int64)
            rows[real] = self.options[originals, choices]
        return words.with_ids(torch.from_numpy(ids).to(words.ids.device))

    def draw_logits(self, copies: Words, rngs: Sequence[Generator]) -> Tensor:
        drawn = self.draw(copies, rngs)
        logits: Tensor = self.model.classify(self.model.embed(drawn.ids), drawn)
        return logits

    def stand_in(self) -> Victim:
        # Words of several pieces have no mean.
        has_mean = self.vocabulary.substitutes == self.vocabulary.vector_substitutes
        return self.at_the_mean() if self.follows_mean and has_mean else self.with_fixed_draws(1)
