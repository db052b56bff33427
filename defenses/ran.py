"""Random substitution, the smoothing baseline of Zhou et al. (2020)."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from bench import Batch, Defense, Model, Progress, Victim, Vocabulary, Words, WordVictim, uniform

from .ensemble import Ensemble, EnsembleSettings, fresh_seeds


class RandomSubstitution(Defense):
    """Replaces every word by a random one of itself and its substitutes, also when predicting."""

    class Settings(EnsembleSettings):
        copies: int = Field(3, ge=1)
        """Random copies of a batch to train on, beside the clean one."""
        stand_in: Literal["mean", "draws"] = "mean"
        """What a search follows: one fixed set of draws, or each word's mean where all have one."""
        plain: int = Field(0, ge=0, le=1024)
        """Copies of the unchanged text that vote beside the draws. DNE's code had 15 and 1 draw."""

    version = 1
    trains_on_copies = True
    prediction_settings = ("draws", "power", "stand_in", "plain")
    settings: Settings

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        self.options: Tensor
        self.sizes: Tensor
        options = torch.from_numpy(vocabulary.options(vocabulary.substitutes))
        self.register_buffer("options", options, persistent=False)
        self.register_buffer("sizes", 1 + (options != options[:, :1]).sum(1), persistent=False)
        self.has_swaps = any(vocabulary.substitutes)

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        yield cross_entropy(self.clean_logits(batch), batch.labels)
        for logits in self._on_copies(batch, rng):
            yield cross_entropy(logits, batch.labels) / self.settings.copies

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """Accuracy on random copies."""
        draws = torch.stack(list(self._on_copies(batch, rng)))
        return (draws.argmax(-1) == batch.labels).float().mean(0)

    def victim(self) -> Victim:
        """It draws only from its table: a text that it disguised or padded would be read worse."""
        return WordEnsemble(self) if self.has_swaps else super().victim()

    def draw(self, words: Words, seeds: Tensor) -> Words:
        # One number a token, so that a swap at one position moves no other position's draw.
        choices = (uniform(words.noise(seeds)) * self.sizes[words.ids]).long()
        return words.with_ids(self.options[words.ids, choices])

    def draw_logits(self, words: Words, seeds: Tensor) -> Tensor:
        drawn = self.draw(words, seeds)
        logits: Tensor = self.model.classify(self.model.embed(drawn.ids), drawn)
        return logits

    def _on_copies(self, batch: Batch, rng: Generator) -> Iterator[Tensor]:
        count = self.settings.copies
        edited = batch.edited_copies(count, rng)
        each = [batch.words] * count if edited is None or self.has_swaps else []
        if edited is not None:
            each += (edited.with_ids(edited.ids[first::count]) for first in range(count))
        for words in each:  # An edited text is drawn from too, as it will be in prediction.
            yield self.draw_logits(words, fresh_seeds(words, rng))


class WordEnsemble(Ensemble):
    def __init__(self, defense: RandomSubstitution) -> None:
        super().__init__(defense.model, defense.vocabulary, defense.settings)
        self.defense, self.plain = defense, defense.settings.plain

    def members(self, words: Words, seeds: NDArray[np.integer[Any]]) -> Tensor:
        drawn = super().members(words, seeds)
        if not self.plain:
            return drawn
        unchanged = WordVictim.forward(self, words, seeds)[:, None]
        return torch.cat([drawn, unchanged.expand(-1, self.plain, -1)], 1)

    def draw_logits(self, words: Words, seeds: Tensor) -> Tensor:
        return self.defense.draw_logits(words, seeds)

    def stand_in(self) -> Victim:
        # Words of several pieces have no mean, and the mean is far from an unchanged text.
        has_mean = self.vocabulary.substitutes == self.vocabulary.vector_substitutes
        follows_mean = has_mean and not self.plain and self.defense.settings.stand_in == "mean"
        return self.at_the_mean if follows_mean else self.with_fixed_draws(1)
