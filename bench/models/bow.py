from pydantic import Field
from torch import Tensor, nn

from bench.models.intervals import Values
from bench.models.model import Task
from bench.models.word_model import WordModel, feed_forward, mean_pool, sum_pool


class BagOfWords(WordModel):
    """The mean of the word vectors, then one hidden layer; on pairs, each sentence's sum."""

    class Settings(WordModel.Settings):
        pair_hidden: int = Field(300, ge=1, le=8192)
        """Units in each layer on sentence pairs."""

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
