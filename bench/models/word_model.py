"""The base of models over pretrained word vectors, and the layers that they share."""

from abc import abstractmethod
from itertools import chain, pairwise
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn

from bench.models.model import Model, Task
from bench.models.proofs.intervals import Interval, Values, join
from bench.models.proofs.window_sums import Layer
from bench.models.words import Words


class WordModel(Model):
    """Embeds, encodes each sentence, and classifies. A subclass sets `classifier`."""

    class Settings(Model.Settings):
        hidden: int = Field(100, ge=1, le=8192)
        """Units in each layer."""
        dropout: float = Field(0.3, ge=0, lt=1)
        """Dropout on the word vectors."""
        drop_words: bool = False
        """Drop whole words, as DNE's code does, and not single values."""

    classifier: nn.Module
    #: The size of a hypothesis's encoding, in a model that offers `hypothesis`.
    encoding_size: int

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        words, dim = task.vectors.shape
        # No padding_idx, whose sparse gradient makes a GPU wait. Masks give that row none anyway.
        self.embedding = nn.Embedding(words, dim, sparse=True, _weight=task.vectors)

    def embed(self, ids: Tensor) -> Tensor:
        vectors: Tensor = self.embedding(ids)
        return vectors

    @abstractmethod
    def encode(self, vectors: Any, mask: Tensor) -> Any:
        """One sentence of each example, (batch, tokens, width). Padding is False in `mask`."""

    def encode_premise(self, vectors: Any, mask: Tensor) -> Any:
        return self.encode(vectors, mask)

    def head(self, *encodings: Any) -> Any:
        """Logits from the encodings of the premise, if there is one, and of the text."""
        return self.classifier(join(*encodings))

    def new_classifier(self, inputs: int) -> nn.Module:
        """An untrained classifier like its own, on this many inputs."""
        return feed_forward(inputs, self.settings.hidden, self.classes)

    def encodings(self, vectors: Any, words: Words) -> list[Any]:
        """Of the premise, if there is one, and of the text."""
        if self.training:
            vectors = dropout(vectors, self.settings.dropout, self.settings.drop_words)
        if not words.text_start:
            return [self.encode(vectors, words.mask)]
        premise, text = ((vectors[:, s], words.mask[:, s]) for s in words.sentences)
        return [self.encode_premise(*premise), self.encode(*text)]

    def classify(self, vectors: Any, words: Words) -> Any:
        return self.head(*self.encodings(vectors, words))


def feed_forward(*widths: int, between: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers of these widths."""
    layers = [part for shape in pairwise(widths) for part in (nn.Linear(*shape), between())]
    return nn.Sequential(*layers[:-1])


class Dropout(nn.Module):
    """As a layer, which takes boxes too."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Values) -> Values:
        return dropout(values, self.rate if self.training else 0)


def with_dropout(layers: nn.Sequential, rate: float) -> nn.Sequential:
    """Before each of its linear layers. At a rate of 0 the weights keep their names."""
    if not rate:
        return layers
    parts = ([Dropout(rate), one] if isinstance(one, nn.Linear) else [one] for one in layers)
    return nn.Sequential(*chain.from_iterable(parts))


def relu_layers(classifier: nn.Module) -> list[Layer] | None:
    """Its linear layers, if in prediction it is just those with ReLU between them."""
    parts = [part for part in classifier.children() if type(part) is not Dropout]
    kinds = [nn.Linear, nn.ReLU] * (len(parts) // 2) + [nn.Linear]
    if type(classifier) is not nn.Sequential or list(map(type, parts)) != kinds:
        return None
    return [Layer.of(part) for part in parts if isinstance(part, nn.Linear)]


def sum_pool(features: Values, weights: Tensor) -> Values:
    """The weighted sum over the tokens. `weights` is (batch, tokens), and never negative."""
    if isinstance(features, Interval):
        return features.monotone(lambda bound: sum_pool(bound, weights))
    return (weights.to(features.dtype)[:, None] @ features)[:, 0]


def mean_pool(features: Values, mask: Tensor) -> Values:
    """The mean over the tokens that are not padding; zeros for an empty text."""
    return sum_pool(features, mask / mask.sum(1, keepdim=True).clamp(min=1))


def dropout(values: Values, rate: float, whole_vectors: bool = False) -> Values:
    if not rate:
        return values
    like = Interval.of(values).low[..., : 1 if whole_vectors else None]
    if like.device.type == "cpu":
        # On a CPU, torch's dropout spends most of a training step on random numbers. Here each
        # 64-bit draw decides four values.
        draws = like.new_empty((like.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        kept = draws.view(torch.int16)[: like.numel()].view(like.shape) >= int(rate * 2**16) - 2**15
    else:
        kept = torch.rand_like(like) >= rate
    scale = kept.to(like.dtype).div_(1 - rate)
    if isinstance(values, Interval):
        return values.monotone(lambda bound: bound * scale)
    return values * scale
