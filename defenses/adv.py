"""Adversarial training on first-order word swaps (Michel et al., 2019, ACL N19-1314)."""

from collections.abc import Iterator
from typing import Annotated

import torch
from numpy.random import Generator
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

import bench
from bench import Added, Batch, Model, Progress, Vocabulary, Words, to_device

from .ascent import AscendingDefense, Ascent


class Adversarial(AscendingDefense):
    """Trains on each batch and on copies with the swaps that the gradient says hurt most."""

    class Settings(bench.Settings):
        copies: int = Field(3, ge=1)
        """Adversarial copies of a batch; each adds its swaps to the one before."""
        share: float = Field(0.3, gt=0, le=1)
        """Share of a text's tokens that each copy swaps, rounded up."""
        tries: Annotated[int, Added(8)] = Field(8, ge=1, le=256)
        """Where options are several tokens: edited copies of a text, of which the worst is kept."""

    version = 1
    trains_on = "vector_substitutes"
    trains_on_copies = True
    settings: Settings

    def __init__(self, settings: Settings, model: Model, vocabulary: Vocabulary) -> None:
        super().__init__(settings, model, vocabulary)
        self.steps = settings.copies
        self.options: Tensor
        options = vocabulary.options(vocabulary.vector_substitutes)
        self.register_buffer("options", torch.from_numpy(options), persistent=False)
        self.allowed = options != options[:, :1]
        self.allowed[:, 0] = self.allowed.any(1)
        self.has_swaps = bool(self.allowed.any())

    def losses(self, batch: Batch, progress: Progress, rng: Generator) -> Iterator[Tensor]:
        worst = self.worst_copies(batch, rng)
        if worst is None or self.has_swaps:
            yield from super().losses(batch, progress, rng)
        else:
            yield cross_entropy(self.clean_logits(batch), batch.labels)
        if worst is not None:
            yield cross_entropy(self._logits(worst), batch.labels)

    def validate(self, batch: Batch, rng: Generator) -> Tensor:
        """The worst edited copy is one more point at which to stay right."""
        scores = super().validate(batch, rng)
        if (worst := self.worst_copies(batch, rng)) is None:
            return scores
        is_right = self._logits(worst).argmax(-1) == batch.labels
        return torch.where(is_right, scores, scores.clamp(max=0.5))

    @torch.no_grad()
    def worst_copies(self, batch: Batch, rng: Generator) -> Words | None:
        """Of each example's edited copies, that of the highest loss."""
        tries, was_training = self.settings.tries, self.model.training
        if (copies := batch.edited_copies(tries, rng)) is None:
            return None
        ids = copies.ids.view(len(batch.labels), tries, -1)
        self.model.eval()  # Or dropout would choose.
        try:
            each = (self._logits(copies.with_ids(one)).float() for one in ids.unbind(1))
            losses = torch.stack([cross_entropy(z, batch.labels, reduction="none") for z in each])
        finally:
            self.model.train(was_training)
        return copies.with_ids(ids[torch.arange(len(ids), device=ids.device), losses.argmax(0)])

    def _logits(self, words: Words) -> Tensor:
        logits: Tensor = self.model.classify(self.model.embed(words.ids), words)
        return logits

    def ascend(self, batch: Batch, rng: Generator) -> Ascent:
        words = batch.words
        while True:
            vectors = self.model.embed(words.ids).requires_grad_()  # The table may be frozen.
            gradient = yield self.model.classify(vectors, words), vectors
            words = self.swap(batch.words, words, gradient)

    @torch.no_grad()
    def swap(self, original: Words, current: Words, gradient: Tensor) -> Words:
        """Make the swaps that raise the loss most, to first order."""
        # The original word's options, so that copies do not drift from synonym to synonym.
        options = self.options[original.ids]  # (batch, tokens, choices)
        rows, columns, _ = places = self._swaps_in(original)
        height = gradient.new_full(options.shape, -torch.inf)
        height[places] = (self.model.embed(options[places]) * gradient[rows, columns]).sum(-1)
        best, choice = height.max(-1)
        gain = best - (self.model.embed(current.ids) * gradient).sum(-1)

        swapped = options.gather(-1, choice[..., None])[..., 0]
        gain = gain.masked_fill(swapped == current.ids, -torch.inf)
        quota = (self.settings.share * original.editable.sum(1, keepdim=True) - 1e-4).ceil()
        chosen = (gain.argsort(dim=1, descending=True).argsort(1) < quota) & (gain > 0)
        return current.with_ids(torch.where(chosen, swapped, current.ids))

    def _swaps_in(self, words: Words) -> tuple[Tensor, ...]:
        """The row, column and choice of each. Found on the host, so that a GPU need not wait."""
        allowed = self.allowed[words.host_ids]
        allowed[:, : words.text_start] = False
        return tuple(to_device(index.copy(), words.ids.device) for index in allowed.nonzero())
