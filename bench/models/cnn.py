from typing import Annotated, Literal

from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import conv2d

from bench.core.settings import Added
from bench.models.model import Task
from bench.models.proofs.intervals import Interval, Values
from bench.models.proofs.window_sums import Layer, WindowSum
from bench.models.scoring.scorer import Embed, Scorer
from bench.models.scoring.windows import WindowScorer
from bench.models.word_model import WordModel, feed_forward, mean_pool, relu_layers


class Convolution(WordModel):
    """One convolution with ReLU, mean pooling, then one hidden layer."""

    class Settings(WordModel.Settings):
        window: int = Field(3, ge=1, le=64)
        """Tokens that a filter spans."""
        hidden_layer: Annotated[bool, Added(True)] = True
        """A hidden layer after the pooling. The paper has one, and DNE's code has none."""
        pooling: Annotated[Literal["mean", "max"], Added("mean")] = "mean"
        """Of the filters' outputs. The paper does not say, and DNE's code takes the mean."""

    version = 1
    offers = WordModel.offers | {"bounds", "windows"}

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.classifier = self.new_classifier(settings.hidden)
        self.filters = nn.Conv1d(
            task.width, settings.hidden, settings.window, padding=settings.window // 2
        )

    def new_classifier(self, inputs: int) -> nn.Module:
        hidden = [self.settings.hidden] if self.settings.hidden_layer else []
        return feed_forward(inputs, *hidden, self.classes)

    def encode(self, vectors: Values, mask: Tensor) -> Values:
        # Zeroed, so that the last window sees the same in a padded batch as alone.
        if isinstance(vectors, Interval):
            features = self.filters(vectors.masked_fill(~mask[..., None], 0).transpose(1, 2))
        else:
            # As an image of one row with its channels last, torch need not copy it: twice as fast.
            image = (vectors * mask[..., None].to(vectors.dtype)).transpose(1, 2)[:, :, None]
            weight, padding = self.filters.weight[:, :, None], (0, self.settings.window // 2)
            features = conv2d(image, weight, self.filters.bias, padding=padding)[:, :, 0]
        rectified: Values = features[..., : mask.shape[1]].relu()
        if self.settings.pooling == "max":
            return rectified.masked_fill(~mask[:, None], 0).amax(2)
        return mean_pool(rectified.transpose(1, 2), mask)

    def window_sum(self, embed: Embed) -> WindowSum | None:
        is_plain = self.settings.pooling == "mean" and type(self.filters) is nn.Conv1d
        if not (is_plain and (layers := relu_layers(self.classifier))):
            return None
        return WindowSum(embed, Layer.of(self.filters), True, layers)

    def scorer(self, embed: Embed) -> Scorer:
        if self.settings.pooling != "mean":
            return super().scorer(embed)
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
