"""Our own: a model of sentence pairs that relates the two, and is still proven exactly."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import embedding_bag, normalize

from bench.core.arrays import Ints
from bench.core.devices import to_device
from bench.core.errors import DoesNotApply
from bench.models.local.reading import Reader, Reading, on_both_bounds
from bench.models.model import Model, Task
from bench.models.proofs.intervals import Interval
from bench.models.proofs.local_sums import LocalSum
from bench.models.proofs.window_sums import Features, Layer
from bench.models.scoring.scorer import Embed, Scorer
from bench.models.scoring.terms import TermScorer
from bench.models.words import Words
from bench.threats.text.vocabulary import PADDING

# The root mean square of the vectors' values at the start.
SPREAD = 0.5
# Outside training each value is a whole number of these steps, and is stored in one byte.
STEP, MOST_STEPS = 1 / 16, 127
_VECTORS = "embedding.weight"


class Local(Model):
    """Each word of the hypothesis attends to the premise alone. Its worst case is known exactly."""

    class Settings(Model.Settings):
        components: int = Field(100, ge=1, le=8192)
        """The word vectors start as at most this many principal components of --vectors."""
        hidden: int = Field(200, ge=2, le=8192)
        """Units in the first layer on each word. The second has half as many."""
        dropout: float = Field(0.1, ge=0, lt=1)
        """Dropout on the word vectors and on that layer."""
        matches: bool = True
        """Tell each word which words of the premise it equals, or is a substitute of."""
        smoothed: bool = True
        """Start each word's vector halfway to the mean of its substitutes' vectors."""

    version = 1
    offers = Model.offers - {"texts"} | {"pairs", "windows", "bounds"}
    train_defaults = {
        "epochs": 5,
        "batch_size": 128,
        "learning_rate": 2e-3,
        "vector_rate": 5.0,
        "schedule": "falling",
        "weight_decay": 0.0,
    }

    @classmethod
    def vector_size(cls, settings: Settings, pretrained: int) -> int:
        return min(settings.components, pretrained)

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self._pretrained, self._substitutes = task.vectors, task.vocabulary.substitutes
        zeros = torch.zeros(len(task.vectors), self.vector_size(settings, task.vectors.shape[1]))
        self.embedding = nn.Embedding(len(zeros), zeros.shape[1], sparse=True, _weight=zeros)
        substitutes = self._substitutes if settings.matches else None
        self.reader = Reader(
            task.width, settings.hidden, task.classes, settings.dropout, substitutes
        )
        self.bias = nn.Parameter(torch.zeros(task.classes))
        self.register_load_state_dict_pre_hook(_unpack)  # type: ignore[no-untyped-call]

    @torch.no_grad()
    def load_pretrained(self) -> None:
        vectors, size = self._pretrained.double(), self.embedding.embedding_dim
        if self.settings.smoothed:
            vectors = _smoothed(vectors, self._substitutes)
        if size < vectors.shape[1]:
            axes = torch.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -size:]
            # An axis may point either way, and processors differ in which they give.
            vectors = vectors @ (axes * axes.gather(0, axes.abs().argmax(0)[None]).sign())
        spread = vectors.square().mean().sqrt().clamp(min=1e-30)
        self.embedding.weight.copy_(vectors * (SPREAD / spread))

    def packed(self) -> dict[str, Tensor]:
        return {_VECTORS: _in_steps(self.embedding.weight.detach()).to(torch.int8)}

    def embed(self, ids: Tensor) -> Tensor:
        vectors: Tensor = self.embedding(ids)
        return vectors if self.training else _in_steps(vectors) * STEP

    def classify(self, vectors: Any, words: Words) -> Any:
        if isinstance(vectors, Interval) and self.settings.matches:
            raise DoesNotApply(
                "Interval bounds cover a word's vector, but not which words it matches. "
                "Set local.matches=false, or use the defense minimax."
            )
        start, size = words.text_start, len(words.ids)
        # A GPU would have to be waited for to learn which tokens are padding.
        is_read = np.ones((size, words.ids.shape[1] - start), bool)
        if self.device.type == "cpu":
            is_read = words.host_ids[:, start:] != PADDING
        rows, places = is_read.nonzero()
        at = to_device(rows, self.device), to_device(start + places, self.device)
        reading = Reading(self.reader, vectors[:, :start], words)
        terms = reading.terms(rows, places, words.ids[at], vectors[at])
        zeros = self.bias.new_zeros(size, self.classes)
        return on_both_bounds(terms, lambda each: zeros.index_add(0, at[0], each)) + self.bias

    def window_sum(self, embed: Embed) -> LocalSum:
        def read(words: Words) -> Features:
            reading = Reading(self.reader, embed(words.ids[:, : words.text_start]), words)

            def terms(rows: Ints, places: Ints, windows: Ints) -> Any:
                ids = to_device(windows[:, 0].copy(), self.device)
                return reading.terms(rows, places, ids, embed(ids))

            return terms

        bias = self.bias if torch.is_grad_enabled() else self.bias.detach()
        layer = Layer(torch.eye(self.classes, device=self.device), bias)
        return LocalSum(embed, None, False, [layer], read)

    def scorer(self, embed: Embed) -> Scorer:
        return TermScorer(self.window_sum(embed))


def _smoothed(vectors: Tensor, substitutes: Sequence[Sequence[int]]) -> Tensor:
    """Training sees few of the substitutes, so the others have to start near their words."""
    bags = [others or [word] for word, others in enumerate(substitutes)]
    ids, starts = np.concatenate(bags), np.cumsum([0, *map(len, bags[:-1])])
    ids_there, starts_there = (to_device(array, vectors.device) for array in (ids, starts))
    means = embedding_bag(ids_there, vectors, starts_there, mode="mean")
    lengths: Tensor = vectors.norm(dim=1, keepdim=True)
    return normalize(vectors + means) * lengths


def _in_steps(vectors: Tensor) -> Tensor:
    return (vectors / STEP).round().clamp(-MOST_STEPS, MOST_STEPS)


def _unpack(model: Local, weights: dict[str, Tensor], prefix: str, *_: Any) -> None:
    if (vectors := weights[prefix + _VECTORS]).dtype == torch.int8:
        weights[prefix + _VECTORS] = vectors * STEP
