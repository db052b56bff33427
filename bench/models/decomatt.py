from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from bench.models.model import Task
from bench.models.scoring.edited import Embed
from bench.models.scoring.lookup import Lookup
from bench.models.scoring.scorer import PlainScorer, Scorer
from bench.models.word_model import WordModel, sum_pool
from bench.models.words import Words
from bench.proofs.intervals import NEGLIGIBLE, join


class Sentence(NamedTuple):
    vectors: Any  # (batch, tokens, width), zero at padding; a tensor or an interval
    keys: Any  # (batch, tokens, hidden)
    mask: Tensor


class DecomposableAttention(WordModel):
    """Attend, compare, aggregate (Parikh et al., 2016), without attention within a sentence."""

    version = 1
    offers = WordModel.offers - {"texts"} | {"pairs", "bounds"}

    def __init__(self, settings: WordModel.Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.attend = nn.Linear(task.width, settings.hidden)
        self.compare = nn.Linear(2 * task.width, settings.hidden)
        self.classifier = self.new_classifier(2 * settings.hidden)

    def encode(self, vectors: Any, mask: Tensor) -> Sentence:
        return Sentence(vectors.masked_fill(~mask[..., None], 0), self.attend(vectors).relu(), mask)

    def head(self, *encodings: Sentence) -> Any:
        def compare(own: Any, attention: Any, other: Any) -> Any:
            return self.compare(join(own, attention @ other))

        return self._aggregate(*encodings, compare=compare)

    def scorer(self, embed: Embed) -> Scorer:
        """`compare` is linear, so each word's two parts of it are looked up, and mixed after."""
        size = self.settings.hidden
        own_weight, other_weight = self.compare.weight.chunk(2, dim=1)

        def project(ids: Tensor) -> Tensor:
            vectors = embed(ids)
            own = linear(vectors, own_weight, self.compare.bias)
            return join(self.attend(vectors).relu(), own, linear(vectors, other_weight))

        def compare(own: Tensor, attention: Tensor, other: Tensor) -> Tensor:
            return torch.baddbmm(own[..., :size], attention, other[..., size:])

        def run(words: Words) -> Tensor:
            parts = ((lookup[words.host_ids[:, s]], words.mask[:, s]) for s in words.sentences)
            # An empty sentence is attended to as zeros, as in `encode`.
            sentences = [
                Sentence(found[..., size:] * mask[..., None], found[..., :size], mask)
                for found, mask in parts
            ]
            logits: Tensor = self._aggregate(*sentences, compare=compare)
            return logits

        lookup = Lookup(project, self.device)
        return PlainScorer(run)

    def _aggregate(self, *sentences: Sentence, compare: Callable[[Any, Any, Any], Any]) -> Any:
        """Each word beside what it attends to in the other sentence, summed over the words."""

        def compared(own: Sentence, other: Sentence, affinity: Any) -> Any:
            attention = affinity.masked_fill(~other.mask[:, None], NEGLIGIBLE).softmax(2)
            return sum_pool(compare(own.vectors, attention, other.vectors).relu(), own.mask)

        premise, hypothesis = sentences
        affinity = premise.keys @ hypothesis.keys.transpose(1, 2)
        return super().head(
            compared(premise, hypothesis, affinity),
            compared(hypothesis, premise, affinity.transpose(1, 2)),
        )
