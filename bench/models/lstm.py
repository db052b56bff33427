from typing import Annotated, Any, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from bench.core.settings import Added
from bench.models.model import Task
from bench.models.proofs.intervals import Interval, Values
from bench.models.scoring.prefixes import PrefixScorer, SharedLstm
from bench.models.scoring.scorer import Edited, Embed, Scorer
from bench.models.word_model import WordModel, feed_forward, mean_pool
from bench.threats.text.vocabulary import PADDING


class Lstm(WordModel):
    """A left-to-right LSTM, mean pooling, then one hidden layer."""

    class Settings(WordModel.Settings):
        layers: int = Field(2, ge=1, le=16)
        """Stacked LSTM layers."""
        hidden_layer: Annotated[bool, Added(True)] = True
        """A hidden layer after the pooling. The paper has one, and DNE's code has none."""
        pooling: Annotated[Literal["mean", "last"], Added("mean")] = "mean"
        """Of the states. DNE's code takes the last."""

    version = 1
    offers = WordModel.offers | {"bounds"}

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.classifier = self.new_classifier(settings.hidden)
        self.lstm = nn.LSTM(task.width, settings.hidden, settings.layers, batch_first=True)

    def new_classifier(self, inputs: int) -> nn.Module:
        hidden = [self.settings.hidden] if self.settings.hidden_layer else []
        return feed_forward(inputs, *hidden, self.classes)

    def encode(self, vectors: Values, mask: Tensor) -> Values:
        if self.settings.pooling == "last":
            mask = mask & (mask.cumsum(1) == mask.sum(1, keepdim=True))
        return mean_pool(lstm_states(self.lstm, vectors), mask)

    def scorer(self, embed: Embed) -> Scorer:
        if self.device.type != "cpu" or self.settings.pooling != "mean":
            return super().scorer(embed)
        shared = SharedLstm(self.lstm, embed, "sum")

        def logits(edited: Edited) -> Tensor:
            texts = edited.texts()
            lengths = edited.tensor((texts != PADDING).sum(1, keepdims=True).clip(min=1))
            result: Tensor = self.head(shared.pooled(texts) / lengths)
            return result

        return PrefixScorer(logits, self.settings.hidden)


def lstm_states(lstm: nn.LSTM, vectors: Values) -> Values:
    """Padding comes last and never flows back, so nothing needs packing."""
    if isinstance(vectors, Interval):
        return _bound_states(lstm, vectors)
    # cuDNN has no backward pass in eval mode. Without dropout, both modes compute the same.
    lstm.train(torch.is_grad_enabled())
    states: Tensor = lstm(vectors)[0]
    return states


def _bound_states(lstm: nn.LSTM, inputs: Interval) -> Interval:
    """The interval rule of torch's fused LSTM, on that module's own weights."""
    linear: Any = nn.functional.linear
    size = lstm.hidden_size
    layers: Any = lstm.all_weights
    for input_weight, state_weight, input_bias, state_bias in layers:
        projected = linear(inputs, input_weight, input_bias)
        state = cell = Interval.of(projected.low.new_zeros(inputs.shape[0], size))
        states = []
        for low, high in zip(projected.low.unbind(1), projected.high.unbind(1), strict=True):
            gates = Interval(low, high) + linear(state, state_weight, state_bias)
            admit, keep, news, emit = (gates[:, n * size : (n + 1) * size] for n in range(4))
            cell = keep.sigmoid() * cell + admit.sigmoid() * news.tanh()
            state = emit.sigmoid() * cell.tanh()
            states.append(state)
        inputs = Interval(
            torch.stack([s.low for s in states], 1), torch.stack([s.high for s in states], 1)
        )
    return inputs
