from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from bench.core.settings import Added
from bench.models.model import Task
from bench.models.proofs.intervals import Values
from bench.models.proofs.window_sums import Layer, WindowSum
from bench.models.scoring.scorer import Edited, Embed, Scorer
from bench.models.scoring.windows import WindowScorer
from bench.models.word_model import (
    WordModel,
    feed_forward,
    mean_pool,
    relu_layers,
    sum_pool,
    with_dropout,
)


class BagOfWords(WordModel):
    """The mean of the word vectors, then one hidden layer; on pairs, each sentence's sum."""

    class Settings(WordModel.Settings):
        hidden: int = Field(100, ge=1, le=8192)
        """Units in the hidden layer on single texts."""
        pair_hidden: int = Field(300, ge=1, le=8192)
        """Units in each layer on sentence pairs."""
        word_layer: Annotated[bool, Added(True)] = True
        """On pairs, a ReLU layer on each word before the sum."""
        pair_layers: Annotated[int, Added(2)] = Field(2, ge=1, le=16)
        """On pairs, hidden layers after the sum."""
        pair_dropout: Annotated[float, Added(0.0)] = Field(0.0, ge=0, lt=1)
        """On pairs, dropout before each layer after the sum."""

    version = 1
    offers = WordModel.offers | {"pairs", "bounds", "windows", "hypothesis"}

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.encoding_size = settings.pair_hidden if settings.word_layer else task.width
        if self.pairs and settings.word_layer:
            self.each_word = nn.Linear(task.width, self.encoding_size)
        self.classifier = self.new_classifier(2 * self.encoding_size if self.pairs else task.width)

    def new_classifier(self, inputs: int) -> nn.Module:
        if not self.pairs:
            return super().new_classifier(inputs)
        settings = self.settings
        layers = feed_forward(inputs, *[settings.pair_hidden] * settings.pair_layers, self.classes)
        return with_dropout(layers, settings.pair_dropout)

    def encode(self, vectors: Values, mask: Tensor) -> Values:
        if not self.pairs:
            return mean_pool(vectors, mask)
        return sum_pool(self._word_features(vectors), mask)

    def _word_features(self, vectors: Values) -> Values:
        features: Values = self.each_word(vectors).relu() if self.settings.word_layer else vectors
        return features

    def window_sum(self, embed: Embed) -> WindowSum | None:
        layers, filters = relu_layers(self.classifier), None
        if self.pairs and self.settings.word_layer:
            is_own = type(self)._word_features is BagOfWords._word_features
            if not is_own or type(self.each_word) is not nn.Linear:
                return None
            weight, bias = Layer.of(self.each_word)
            filters = Layer(weight[..., None], bias)
        return WindowSum(embed, filters, not self.pairs, layers) if layers else None

    def scorer(self, embed: Embed) -> Scorer:
        if self.pairs:
            return self._pair_scorer(embed)
        # The first layer is linear, so it may come before the mean.
        first, *rest = self.classifier.children()
        head = nn.Sequential(*rest)
        return WindowScorer(
            lambda ids: first(embed(ids))[:, None], lambda _, mean: head(mean), self.device
        )

    def _pair_scorer(self, embed: Embed) -> Scorer:
        def finish(edited: Edited, hypotheses: Tensor) -> Tensor:
            premises = edited.premise_encodings(lambda one: self.encode(embed(one.ids), one.mask))
            logits: Tensor = self.head(premises, hypotheses)
            return logits

        def project(ids: Tensor) -> Tensor:
            return self._word_features(embed(ids))[:, None]

        return WindowScorer(project, finish, self.device, averaged=False)
