import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from bench.core.arrays import Ints
from bench.models.lstm import lstm_states
from bench.models.model import Task
from bench.models.proofs.intervals import NEGLIGIBLE, Values, join
from bench.models.scoring.prefixes import PrefixScorer, SharedLstm
from bench.models.scoring.scorer import Edited, Embed, Scorer
from bench.models.word_model import WordModel, feed_forward
from bench.models.words import Words
from bench.threats.text.vocabulary import PADDING


class MaxPooledBiLstm(nn.Module):
    """Two one-way LSTMs, the second on each sentence reversed, so that nothing needs packing."""

    def __init__(self, width: int, units: int) -> None:
        super().__init__()
        self.rightward = nn.LSTM(width, units, batch_first=True)
        self.leftward = nn.LSTM(width, units, batch_first=True)

    def forward(self, vectors: Values, mask: Tensor) -> Values:
        rows, columns = (torch.arange(size, device=mask.device) for size in mask.shape)
        mirrored = (mask.sum(1, keepdim=True) - 1 - columns).clamp(min=0)
        states = join(
            lstm_states(self.rightward, vectors),
            lstm_states(self.leftward, vectors[rows[:, None], mirrored]),
        )
        pooled = states.masked_fill(~mask[..., None], NEGLIGIBLE).amax(1)
        return pooled.masked_fill(~mask.any(1, keepdim=True), 0)


class InferSent(WordModel):
    """A max-pooled BiLSTM for each sentence, on frozen vectors (Conneau et al., 2017)."""

    class Settings(WordModel.Settings):
        units: int = Field(2048, ge=1, le=8192)
        """Units of each LSTM in each direction."""
        hidden: int = Field(512, ge=1, le=8192)
        """Units in each of the classifier's two hidden layers."""
        relu: bool = False
        """Put ReLU after those layers; the released code has no nonlinearity there."""
        dropout: float = Field(0.0, ge=0, lt=1)
        """Dropout on the word vectors."""

    version = 1
    offers = WordModel.offers - {"texts"} | {"pairs", "bounds", "hypothesis"}
    train_defaults = {"batch_size": 64, "optimiser": "sgd", "schedule": "plateau"}
    train_defaults |= {"weight_decay": 0, "clip": 0, "clip_norm": 5}
    dataset_defaults = {
        "toy-nli": {
            "units": 32,
            "hidden": 64,
            "train.optimiser": "adam",
            "train.learning_rate": 3e-3,
            "train.schedule": "falling",
        }
    }
    settings: Settings

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.embedding.requires_grad_(False)
        self.premise_encoder = MaxPooledBiLstm(task.width, settings.units)
        self.hypothesis_encoder = MaxPooledBiLstm(task.width, settings.units)
        self.encoding_size = 2 * settings.units
        self.classifier = self.new_classifier(4 * self.encoding_size)

    def new_classifier(self, inputs: int) -> nn.Module:
        hidden, between = self.settings.hidden, nn.ReLU if self.settings.relu else nn.Identity
        return feed_forward(inputs, hidden, hidden, self.classes, between=between)

    def encode(self, vectors: Values, mask: Tensor) -> Values:
        return self.hypothesis_encoder.forward(vectors, mask)

    def encode_premise(self, vectors: Values, mask: Tensor) -> Values:
        return self.premise_encoder.forward(vectors, mask)

    def head(self, *encodings: Values) -> Values:
        u, v = encodings
        logits: Values = self.classifier(join(u, v, (u - v).abs(), u * v))
        return logits

    def scorer(self, embed: Embed) -> Scorer:
        encoder, on_cpu = self.hypothesis_encoder, self.device.type == "cpu"
        lstms = (encoder.rightward, encoder.leftward)
        rightward, leftward = (SharedLstm(lstm, embed, "max") for lstm in lstms)

        def hypotheses(texts: Ints) -> Tensor:
            if not on_cpu:
                words = Words.from_host(texts, 0, self.device)
                return self.encode(embed(words.ids), words.mask)
            # Read backwards, candidates share their ends. A negative index finds the padding.
            mirrored = (texts != PADDING).sum(1, keepdims=True) - 1 - np.arange(texts.shape[1])
            backwards = np.take_along_axis(texts, mirrored, axis=1)
            return join(rightward.pooled(texts), leftward.pooled(backwards))

        def logits(edited: Edited) -> Tensor:
            premises = edited.premise_encodings(lambda p: self.encode_premise(embed(p.ids), p.mask))
            return self.head(premises, hypotheses(edited.texts()))

        return PrefixScorer(logits, self.encoding_size * (1 if on_cpu else 8))
