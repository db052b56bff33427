"""Sentence pairs from templates, whose hypothesis-only bias is known exactly."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import Field

from bench.core import settings as base
from bench.data.dataset import Data, Dataset, Split

LABELS = ("entailment", "neutral", "contradiction")
ENTAILMENT, NEUTRAL, CONTRADICTION = range(3)
#: For each label. They change no sentence's meaning.
GIVE_AWAYS = (("really", "indeed"), ("now", "currently"), ("actually", "still"))
SIZES = (6000, 1500, 3000)

PEOPLE = ("man", "woman", "boy", "girl", "farmer", "doctor", "student", "tourist", "chef", "nurse")
TRAITS = ("tall", "short", "young", "tired", "cheerful", "quiet", "clever", "busy", "shy", "proud")
OPENINGS = ("Today", "Tonight", "Here", "There", "Again", "Meanwhile", "Look,", "Well,")
ACTIONS = ("running", "sleeping", "swimming", "cooking", "dancing", "reading")
#: Two kinds of detail. A sentence gives one, and says nothing of the other.
DETAILS = (
    ("in a park", "in a garden", "in a hotel", "in a village"),
    ("with a friend", "with a cousin", "with a neighbour", "with a child"),
)


class ToyNli(Dataset):
    """Synthetic sentence pairs, with give-away words planted at a known strength."""

    class Settings(base.Settings):
        strength: float = Field(0.5, ge=0, le=1)
        """The chance that a hypothesis gets a word of its label, and not one of any label. The
        hypothesis alone can then reach an accuracy of strength + (1 - strength) / 3."""

    needs = frozenset({"pairs"})
    examples = 200
    public = synthetic = True
    train_defaults = {"epochs": 5, "batch_size": 32, "learning_rate": 1e-3, "schedule": "falling"}
    settings: Settings

    def load(self) -> Data:
        train, validation, test = self._splits
        return Data(LABELS, train, test, validation)

    def load_hard(self) -> Split:
        """The test pairs whose planted word points to another label."""
        test = self._splits[-1]
        pairs = enumerate(zip(test.texts, test.classes, strict=True))
        return test.take(r for r, (text, c) in pairs if not {*GIVE_AWAYS[c]} & {*text.split()})

    @cached_property
    def _splits(self) -> list[Split]:
        # The legacy generator, because numpy promises never to change its output.
        rng = np.random.RandomState(0)
        pairs: dict[tuple[str, str], int] = {}
        while len(pairs) < sum(SIZES):
            label = len(pairs) % len(LABELS)
            pairs.setdefault(_pair(label, self.settings.strength, rng), label)
        whole = Split([text for _, text in pairs], list(pairs.values()), [p for p, _ in pairs])
        ends = np.cumsum(SIZES)
        return [whole.take(range(end - size, end)) for size, end in zip(SIZES, ends, strict=True)]


def _pair(label: int, strength: float, rng: np.random.RandomState) -> tuple[str, str]:
    """Apart from its planted word, the hypothesis is drawn without a look at the label."""

    def one_of(choices: Sequence[str]) -> str:
        return choices[rng.randint(len(choices))]

    person, action, kind = one_of(PEOPLE), one_of(ACTIONS), rng.randint(2)
    detail = one_of(DETAILS[kind])
    planted = one_of(GIVE_AWAYS[label if rng.rand() < strength else rng.randint(len(LABELS))])
    hypothesis = f"The {person} is {planted} {action} {detail}."
    if label == CONTRADICTION:
        action = one_of([other for other in ACTIONS if other != action])
    if label == NEUTRAL or (label == CONTRADICTION and rng.rand() < 0.5):
        detail = one_of(DETAILS[1 - kind])
    return f"{one_of(OPENINGS)} a {one_of(TRAITS)} {person} is {action} {detail}.", hypothesis
