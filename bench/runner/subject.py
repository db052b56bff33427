"""What is attacked: a model that bench trains under a defense, or a user's ready one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bench.data.dataset import Split
from bench.evaluation.choice import Choice
from bench.models.victim import Victim
from bench.records.record import PluginFacts, TrainingFacts
from bench.text.synonyms import Synonyms


@dataclass(frozen=True)
class Prepared:
    victim: Victim
    #: The examples to evaluate on, their classes numbered as the victim's outputs are.
    split: Split
    labels: Sequence[str]
    synonyms: Synonyms
    model: PluginFacts
    defense: PluginFacts
    warnings: Sequence[str] = ()
    #: Their checksum; None if they cannot be seen, and then nothing is cached.
    weights: str | None = None
    #: Without weights, what tells this loading of the model from another.
    loading: str | None = None
    #: The rest is known only of a model that bench trained.
    checkpoint: str | None = None
    adapter: str | None = None
    training: TrainingFacts | None = None
    train_seconds: float = 0.0
    #: Whether to predict the whole split too. A transformer is slow; a function may cost money.
    is_cheap: bool = False


class Subject(ABC):
    """Checked when it is made, so that bad input shows before any long work."""

    split_name: str

    @property
    @abstractmethod
    def names(self) -> tuple[str, str]:
        """Of the model and the defense."""

    @property
    def choices(self) -> Sequence[Choice[Any]]:
        return ()

    @property
    def core(self) -> "Subject":
        """The model itself, without a purifier."""
        return self

    def cached(self, seed: int) -> tuple[str | None, Prepared | None]:
        """Whether its weights are: yes, with the model; partly; no; or None if it has none."""
        return None, None

    def renumbered(self, split: Split) -> Split:
        """With its classes numbered as the victim's outputs are."""
        return split

    def fetch(self, seed: int) -> None:  # noqa: B027
        """Get what training it will need, so that a fault there shows before any training."""

    @abstractmethod
    def prepare(self, seed: int) -> Prepared: ...
