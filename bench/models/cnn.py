from pydantic import Field
from torch import Tensor, nn

from bench.models.intervals import Values
from bench.models.model import Task
from bench.models.scoring.edited import Embed
from bench.models.scoring.scorer import Scorer
from bench.models.scoring.windows import WindowScorer
from bench.models.word_model import WordModel, mean_pool


class Convolution(WordModel):
    """One convolution with ReLU, mean pooling, then one hidden layer."""

    class Settings(WordModel.Settings):
        window: int = Field(3, ge=1, le=64)
        """Tokens that a filter spans."""

    offers = WordModel.offers | {"bounds"}

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.classifier = self.new_classifier(settings.hidden)
        self.filters = nn.Conv1d(
            task.width, settings.hidden, settings.window, padding=settings.window // 2
        )

    def encode(self, vectors: Values, mask: Tensor) -> Values:
        # Zeroed, so that the last window sees the same in a padded batch as alone.
        channels = vectors.masked_fill(~mask[..., None], 0).transpose(1, 2)
        features: Values = self.filters(channels)[..., : mask.shape[1]].relu()
        return mean_pool(features.transpose(1, 2), mask)

    def scorer(self, embed: Embed) -> Scorer:
        width = self.settings.window
        taps, bias = self.filters.weight.permute(1, 2, 0).flatten(1), self.filters.bias
        assert bias is not None

        def project(ids: Tensor) -> Tensor:
            terms = (embed(ids) @ taps).view(len(ids), width, -1)
            terms[:, width // 2] += bias
            return terms

        return WindowScorer(
            project, lambda _, mean: self.head(mean), self.device, width=width, rectified=True
        )
