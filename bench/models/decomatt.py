from typing import Any, NamedTuple

from torch import Tensor, nn

from bench.models.intervals import NEGLIGIBLE, join
from bench.models.model import Task
from bench.models.word_model import WordModel, sum_pool


class Sentence(NamedTuple):
    vectors: Any  # (batch, tokens, width), zero at padding; a tensor or an interval
    keys: Any  # (batch, tokens, hidden)
    mask: Tensor


class DecomposableAttention(WordModel):
    """Attend, compare, aggregate (Parikh et al., 2016), without attention within a sentence."""

    offers = frozenset({"pairs", "training", "bounds"})

    def __init__(self, settings: WordModel.Settings, task: Task) -> None:
        super().__init__(settings, task)
        self.attend = nn.Linear(task.width, settings.hidden)
        self.compare = nn.Linear(2 * task.width, settings.hidden)
        self.classifier = self.new_classifier(2 * settings.hidden)

    def encode(self, vectors: Any, mask: Tensor) -> Sentence:
        return Sentence(vectors.masked_fill(~mask[..., None], 0), self.attend(vectors).relu(), mask)

    def head(self, *encodings: Sentence) -> Any:
        premise, hypothesis = encodings
        affinity = premise.keys @ hypothesis.keys.transpose(1, 2)
        return super().head(
            self._compared(premise, hypothesis, affinity),
            self._compared(hypothesis, premise, affinity.transpose(1, 2)),
        )

    def _compared(self, own: Sentence, other: Sentence, affinity: Any) -> Any:
        """Each word beside what it attends to in the other sentence, summed over the words."""
        attention = affinity.masked_fill(~other.mask[:, None], NEGLIGIBLE).softmax(2)
        return sum_pool(self.compare(join(own.vectors, attention @ other.vectors)).relu(), own.mask)
