import torch
from pydantic import Field
from torch import Tensor, nn

from bench.models.model import Task
from bench.models.scoring.edited import Edited, Embed
from bench.models.scoring.scorer import Scorer
from bench.models.scoring.windows import WindowScorer
from bench.models.word_model import WordModel, feed_forward, mean_pool, sum_pool
from bench.proofs.intervals import Values


class BagOfWords(WordModel):
    """The mean of the word vectors, then one hidden layer; on pairs, each sentence's sum."""

    class Settings(WordModel.Settings):
        hidden: int = Field(100, ge=1, le=8192)
        """Units in the hidden layer on single texts."""
        pair_hidden: int = Field(300, ge=1, le=8192)
        """Units in each layer on sentence pairs."""

    version = 1
    offers = WordModel.offers | {"pairs", "bounds", "hypothesis"}

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.encoding_size = settings.pair_hidden
        if self.pairs:
            self.each_word = nn.Linear(task.width, self.encoding_size)
        self.classifier = self.new_classifier(2 * self.encoding_size if self.pairs else task.width)

    def new_classifier(self, inputs: int) -> nn.Module:
        if not self.pairs:
            return super().new_classifier(inputs)
        return feed_forward(inputs, self.encoding_size, self.encoding_size, self.classes)

    def encode(self, vectors: Values, mask: Tensor) -> Values:
        if not self.pairs:
            return mean_pool(vectors, mask)
        features: Values = self.each_word(vectors).relu()
        return sum_pool(features, mask)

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
            return torch.relu(self.each_word(embed(ids)))[:, None]

        return WindowScorer(project, finish, self.device, averaged=False)
