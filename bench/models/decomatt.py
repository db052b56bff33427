from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from bench.core.settings import Added
from bench.models.model import Task
from bench.models.proofs.intervals import NEGLIGIBLE, Interval, join
from bench.models.scoring.lookup import Lookup
from bench.models.scoring.scorer import Embed, PlainScorer, Scorer
from bench.models.word_model import WordModel, feed_forward, sum_pool, with_dropout
from bench.models.words import Words


class Sentence(NamedTuple):
    vectors: Any  # (batch, tokens, width), zero at padding; a tensor or an interval
    keys: Any  # (batch, tokens, hidden), or one number a token
    mask: Tensor


class DecomposableAttention(WordModel):
    """Attend, compare, aggregate (Parikh et al., 2016), without attention within a sentence."""

    class Settings(WordModel.Settings):
        attention: Annotated[Literal["dot", "scalar"], Added("dot")] = "dot"
        """`scalar` is Jia et al.'s: one number a word, whose products have far tighter bounds than
        dot products, and a learned null word to attend to."""
        pair_dropout: Annotated[float, Added(0.0)] = Field(0.0, ge=0, lt=1)
        """Dropout before each layer after the sum."""

    version = 1
    offers = WordModel.offers - {"texts"} | {"pairs", "bounds"}

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.is_scalar = settings.attention == "scalar"
        self.attend = nn.Linear(task.width, settings.hidden)
        self.compare = nn.Linear(2 * task.width, settings.hidden)
        self.classifier = self.new_classifier(2 * settings.hidden)
        if self.is_scalar:
            self.score = nn.Linear(settings.hidden, 1)
            self.null = nn.Parameter(torch.zeros(task.width))

    def new_classifier(self, inputs: int) -> nn.Module:
        layers = feed_forward(inputs, self.settings.hidden, self.classes)
        return with_dropout(layers, self.settings.pair_dropout)

    def encode(self, vectors: Any, mask: Tensor) -> Sentence:
        if self.is_scalar:
            vectors, mask = _led_by(self.null, vectors), pad(mask, (1, 0), value=True)
        return Sentence(vectors.masked_fill(~mask[..., None], 0), self._keys(vectors), mask)

    def _keys(self, vectors: Any) -> Any:
        keys = self.attend(vectors).relu()
        return self.score(keys) if self.is_scalar else keys

    def head(self, *encodings: Sentence) -> Any:
        def compare(own: Any, attention: Any, other: Any) -> Any:
            return self.compare(join(own, attention @ other))

        return self._aggregate(*encodings, compare=compare)

    def scorer(self, embed: Embed) -> Scorer:
        """`compare` is linear, so each word's two parts of it are looked up, and mixed after."""
        size, key_size = self.settings.hidden, 1 if self.is_scalar else self.settings.hidden
        own_weight, other_weight = self.compare.weight.chunk(2, dim=1)

        def project(vectors: Tensor) -> Tensor:
            own = linear(vectors, own_weight, self.compare.bias)
            return join(self._keys(vectors), own, linear(vectors, other_weight))

        def compare(own: Tensor, attention: Tensor, other: Tensor) -> Tensor:
            return torch.baddbmm(own[..., :size], attention, other[..., size:])

        def sentence(found: Tensor, mask: Tensor) -> Sentence:
            if self.is_scalar:
                found, mask = _led_by(project(self.null), found), pad(mask, (1, 0), value=True)
            # An empty sentence is attended to as zeros, as in `encode`.
            return Sentence(found[..., key_size:] * mask[..., None], found[..., :key_size], mask)

        def run(words: Words) -> Tensor:
            parts = ((lookup[words.host_ids[:, s]], words.mask[:, s]) for s in words.sentences)
            logits: Tensor = self._aggregate(*(sentence(*part) for part in parts), compare=compare)
            return logits

        lookup = Lookup(lambda ids: project(embed(ids)), self.device)
        return PlainScorer(run)

    def _aggregate(self, *sentences: Sentence, compare: Callable[[Any, Any, Any], Any]) -> Any:
        """Each word beside what it attends to in the other sentence, summed over the words."""

        def compared(own: Sentence, other: Sentence, affinity: Any) -> Any:
            attention = affinity.masked_fill(~other.mask[:, None], NEGLIGIBLE).softmax(2)
            return sum_pool(compare(own.vectors, attention, other.vectors).relu(), own.mask)

        premise, hypothesis = sentences
        keys = premise.keys, hypothesis.keys.transpose(1, 2)
        # For single numbers both are the same, but the bounds of `*` are exact.
        affinity = keys[0] * keys[1] if self.is_scalar else keys[0] @ keys[1]
        return super().head(
            compared(premise, hypothesis, affinity),
            compared(hypothesis, premise, affinity.transpose(1, 2)),
        )


def _led_by(first: Tensor, vectors: Any) -> Any:
    """Each sentence with this vector before its own."""
    if isinstance(vectors, Interval):
        return vectors.monotone(lambda bound: _led_by(first, bound))
    return torch.cat([first.expand(len(vectors), 1, -1), vectors], 1)
