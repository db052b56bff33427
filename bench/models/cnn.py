from pydantic import Field
from torch import Tensor, nn

from bench.models.model import Model, mean_pool


class Convolution(Model):
    """One convolution with ReLU, mean pooling, then one hidden layer."""

    class Settings(Model.Settings):
        window: int = Field(3, ge=1, le=64)
        """Tokens that a filter spans."""

    def __init__(self, settings: Settings, vectors: Tensor, classes: int) -> None:
        super().__init__(settings, vectors, classes)
        self.filters = nn.Conv1d(
            vectors.shape[1], settings.hidden, settings.window, padding=settings.window // 2
        )

    def encode(self, vectors: Tensor, mask: Tensor) -> Tensor:
        # Zeroed, so that the last window sees the same in a padded batch as alone.
        channels = (vectors * mask[..., None]).transpose(1, 2)
        features = self.filters(channels)[..., : mask.shape[1]].relu()
        return mean_pool(features.transpose(1, 2), mask)
