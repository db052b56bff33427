from torch import Tensor

from bench.models.model import Model, mean_pool


class BagOfWords(Model):
    """The mean of the word vectors, then one hidden layer."""

    def __init__(self, settings: Model.Settings, vectors: Tensor, classes: int) -> None:
        super().__init__(settings, vectors, classes, width=vectors.shape[1])

    def encode(self, vectors: Tensor, mask: Tensor) -> Tensor:
        return mean_pool(vectors, mask)
