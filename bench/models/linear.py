from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import pad

from bench.core.arrays import Ints
from bench.core.settings import Added
from bench.models.feature_counts import FeatureCounts
from bench.models.model import Model, Task
from bench.models.proofs.lattices import Options
from bench.models.proofs.window_sums import Layer, LinearSum, WindowSum
from bench.models.proofs.word_sums import WordWeights
from bench.models.scoring.scorer import Embed
from bench.models.shared_weights import SharedWeights, rows_of
from bench.models.word_model import sum_pool
from bench.models.words import Encoded, Words
from bench.threats.text.named import ANY_THREAT
from bench.threats.text.vocabulary import PADDING, UNKNOWN

# A text's sum is divided by the root of its length plus this.
SMOOTHING = 20
# Under `ends`: the extra weight of the first and the last word, and the words over which it fades.
OPENING, CLOSING, FADING = 0.5, 1.0, 40
# Beside shared weights, a word's own counts for this much, and so costs more to use.
OWN_SHARE = 0.5
# Under `bounded`, a weight is at most this in size, before the scale.
BOUND = 0.5
# From a larger scale, edits cost so much at first that training learns to ignore the text.
FIRST_SCALE = 0.2
_ON_MANY_ROWS = {"train.epochs": 12, "train.batch_size": 4096, "train.learning_rate": 0.15}


class Linear(Model):
    """A weight for each word and class, added up. Its worst case is known exactly."""

    class Settings(Model.Settings):
        max_tokens: int = Field(2048, ge=1)
        """The model reads this many tokens from the start of a sentence."""
        shared: bool = False
        """Each word also has a weight that it shares with its substitutes."""
        neighbours: bool = False
        """Pairs of neighbouring words have weights too, shared with their substitutes' pairs."""
        min_texts: int = Field(10, ge=1)
        """A pair gets a weight if it stands in this many training examples."""
        ends: bool = False
        """The words near either end of a text count for more."""
        scaled: Annotated[bool, Added(False)] = False
        """A word or a pair learns more freely if it is common, and goes with one class."""
        bounded: Annotated[bool, Added(False)] = False
        """No word's weight passes a learnt limit, and the sum is not divided by the length."""

    scales: Tensor
    version = 1
    offers = Model.offers | {"pairs", "windows"}
    takes_vectors = False
    # All were chosen for `minimax` on validation data.
    train_defaults = {
        "epochs": 20,
        "batch_size": 256,
        "learning_rate": 0.05,
        "schedule": "falling",
        "weight_decay": 2e-6,
    }
    dataset_defaults = {
        "imdb": {
            **{"shared": True, "neighbours": True, "ends": True, "scaled": True},
            **{"train.epochs": 4, "train.batch_size": 512},
            **{"train.learning_rate": 0.02, "train.weight_decay": 1e-5},
        },
        **dict.fromkeys(("agnews", "snli"), _ON_MANY_ROWS),
    }
    threat_defaults = {
        ANY_THREAT: {
            "bounded": True,
            **dict.fromkeys(("shared", "neighbours", "ends", "scaled"), False),
        },
        f"{ANY_THREAT} on agnews": {
            **{"train.epochs": 4, "train.batch_size": 1024},
            **{"train.learning_rate": 0.1, "train.weight_decay": 0.0},
        },
        f"{ANY_THREAT} on imdb": {"train.epochs": 6, "train.weight_decay": 0.0},
    }

    @classmethod
    def is_transformer(cls) -> bool:
        return False

    def __init__(self, settings: Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.width, self.sentences = 1 + settings.neighbours, 1 + task.pairs
        # A word of a premise has weights of its own.
        size, columns = len(task.vocabulary), self.sentences * task.classes
        self.weight = nn.Parameter(torch.zeros(size, columns))
        self.bias = nn.Parameter(torch.zeros(task.classes))
        if settings.scaled:
            self.register_buffer("scales", torch.ones(size, 1))
        if settings.bounded:
            self.log_scale = nn.Parameter(torch.tensor(FIRST_SCALE).log())
        # Under typos nearly every word can become the unknown one, which would add up all weights.
        substitutes = [[s for s in own if s != UNKNOWN] for own in task.vocabulary.substitutes]
        options = Options(substitutes)
        self.of_words, self.of_pairs = (
            SharedWeights(options, width, columns, settings.scaled) for width in (1, 2)
        )
        if settings.shared:
            self.of_words.anchor_at(np.flatnonzero(options.sizes > 1)[:, None])
        self._tables: tuple[Tensor, Tensor] | None = None
        self.register_load_state_dict_post_hook(_forget_tables)  # type: ignore[no-untyped-call]

    def choose_features(self, examples: Iterable[Encoded], classes: Sequence[int]) -> None:
        if not (self.settings.neighbours or self.settings.scaled):
            return
        size, encoded = len(self.weight), list(examples)

        def counted(keys_of: Callable[[Ints], Ints]) -> FeatureCounts:
            keys = [np.concatenate(list(map(keys_of, sentences))) for sentences in encoded]
            return FeatureCounts.of(keys, classes)

        if self.settings.neighbours:
            pairs = counted(lambda ids: ids[:-1] * size + ids[1:])
            common = pairs.keys[pairs.counts.sum(1) >= self.settings.min_texts]
            self.of_pairs.anchor_at(np.stack(np.divmod(common, size), 1))
            if self.settings.scaled:
                self.of_pairs.scales.copy_(pairs.scales(common))
        if self.settings.scaled:
            self.scales.copy_(counted(lambda ids: ids).scales(np.arange(size)))
            self.of_words.scales.copy_(self.scales[self.of_words.anchors[:, 0]])
        self._tables = None

    def train(self, mode: bool = True) -> Self:
        self._tables = None
        return super().train(mode)

    def embed(self, ids: Tensor) -> Tensor:
        table = self._word_table() if self.training else self._fixed_tables()[0]
        return rows_of(table, ids)

    def classify(self, vectors: Tensor, words: Words) -> Tensor:
        logits: Tensor = self.bias
        for sentence, columns in enumerate(words.sentences):
            ids, mask, reach = words.ids[:, columns], words.mask[:, columns], self.width - 1
            terms = pad(vectors[:, columns] * mask[..., None], (0, 0, reach, reach))
            terms = terms.unfold(1, self.width, 1).mean(-1)
            if self.settings.neighbours:
                terms = terms + self._pair_logits(pad(ids, (1, 1)).unfold(1, 2, 1))
            places = torch.arange(terms.shape[1], device=terms.device, dtype=terms.dtype)
            total = sum_pool(terms, self._shares(places, mask.sum(1, keepdim=True).to(terms.dtype)))
            logits = logits + total.tensor_split(self.sentences, dim=1)[sentence]
        return logits

    def window_sum(self, embed: Embed) -> WindowSum | None:
        def logits(windows: Tensor) -> Tensor:
            words = (embed(ids) * ((ids != PADDING) / self.width)[:, None] for ids in windows.T)
            terms: Tensor = reduce(torch.add, words)
            return terms + self._pair_logits(windows) if self.settings.neighbours else terms

        each = torch.eye(self.weight.shape[1], device=self.device).tensor_split(self.sentences)
        bias = self.bias if torch.is_grad_enabled() else self.bias.detach()
        layers = [Layer(torch.cat(each, 1), bias)]
        return LinearSum(embed, None, False, layers, logits, self._shares, self.width)

    def word_weights(self, embed: Embed) -> WordWeights | None:
        if self.settings.neighbours or self.settings.ends:
            return None
        table = embed(torch.arange(len(self.weight), device=self.device))
        bound = 2 * BOUND * self.log_scale.exp() if self.settings.bounded else None
        return WordWeights(
            table.view(len(table), self.sentences, -1), self.bias, self._share, bound
        )

    def _share(self, tokens: Tensor) -> Tensor:
        return torch.ones_like(tokens) if self.settings.bounded else (tokens + SMOOTHING).rsqrt()

    def _shares(self, places: Tensor, tokens: Tensor) -> Tensor:
        weights = torch.ones_like(places)
        if self.settings.ends:
            left = (tokens + self.width - 2 - places).clamp(min=0)
            weights = 1 + OPENING * (-places / FADING).exp() + CLOSING * (-left / FADING).exp()
        return weights * self._share(tokens)

    def _word_table(self) -> Tensor:
        if self.settings.bounded and self.training:
            # A weight that a step took past the limit would get no gradient again.
            self.weight.data.clamp_(-BOUND, BOUND)
        table = self.weight * self.scales if self.settings.scaled else self.weight
        if self.settings.shared:
            table = (OWN_SHARE * table).index_add(0, self.of_words.keys, self.of_words.table())
        return table.clamp(-BOUND, BOUND) * self.log_scale.exp() if self.settings.bounded else table

    def _pair_logits(self, pairs: Tensor) -> Tensor:
        table = self.of_pairs.table() if self.training else self._fixed_tables()[1]
        return self.of_pairs.looked_up(table, pairs)

    def _fixed_tables(self) -> tuple[Tensor, Tensor]:
        """Outside training the weights stand still, so what they add up to is kept."""
        if self._tables is None:
            with torch.inference_mode(False), torch.no_grad():
                self._tables = self._word_table().detach(), self.of_pairs.table()
        return self._tables


def _forget_tables(model: Linear, _: Any) -> None:
    model._tables = None
