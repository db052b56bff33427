"""A trained word model as a victim."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from bench.core.arrays import Floats, Ints
from bench.models.model import Model
from bench.models.victim import Query, Victim
from bench.text.target import Target
from bench.text.vocabulary import PADDING, UNKNOWN, Vocabulary, pad

GPU_BATCH_TOKENS = 131_072


class WordVictim(Victim):
    """Reads each word as its vector: the model's own, or its row of `vectors`.

    A defense that predicts in another way overrides `forward`.
    """

    def __init__(self, model: Model, vocabulary: Vocabulary, vectors: Tensor | None = None) -> None:
        super().__init__(model.classes)
        self.model, self.vocabulary, self.vectors = model, vocabulary, vectors
        self.max_tokens: int = model.settings.max_tokens
        if model.device.type != "cpu":
            self.batch_tokens = GPU_BATCH_TOKENS
        self._encoded: WeakKeyDictionary[Target, tuple[Ints, Ints]] = WeakKeyDictionary()

    def forward(self, words: Tensor, seeds: Ints) -> Tensor:
        """Log-probabilities of padded word ids, (batch, tokens)."""
        if self.vectors is None:
            vectors = self.model.embed(words)
        else:
            vectors = torch.nn.functional.embedding(words, self.vectors)
        return self.model.classify(vectors, words != PADDING).log_softmax(-1)

    def predict(self, texts: Sequence[str], seeds: Ints) -> Floats:
        words = pad([self.vocabulary.encode(text, self.max_tokens) for text in texts])
        return self._run(words, seeds)

    def score(self, queries: Sequence[Query]) -> Floats:
        """Goes from choices straight to word ids, touching no string."""
        encoded = [self._encode(query.target) for query in queries]
        counts = [len(query.candidates) for query in queries]
        words = pad([original for original, _ in encoded]).repeat(counts, axis=0)
        blocks = np.split(words, np.cumsum(counts)[:-1])
        for query, (_, options), block in zip(queries, encoded, blocks, strict=True):
            block[:, query.target.positions] = options[np.arange(len(options)), query.candidates]
        return self._run(words, np.concatenate([query.seeds for query in queries]))

    @torch.no_grad()
    def _run(self, words: Ints, seeds: Ints) -> Floats:
        scores = self.forward(torch.from_numpy(words).to(self.model.device), seeds)
        return scores.cpu().numpy().astype(np.float64)

    def _encode(self, target: Target) -> tuple[Ints, Ints]:
        """The ids of the original, and of each position's options."""
        if target not in self._encoded:
            # One column more than any position needs: a blank, -1, picks the unknown word there.
            options = np.full((len(target.options), target.sizes.max(initial=0) + 1), UNKNOWN)
            for position, words in enumerate(target.options):
                options[position, : len(words)] = [self.vocabulary.id_of(word) for word in words]
            self._encoded[target] = self.vocabulary.encode(target.text, self.max_tokens), options
        return self._encoded[target]
