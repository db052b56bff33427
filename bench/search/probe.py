"""Probes: attacks that question a model on whole splits, and edit no text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Protocol, TypeVar

import numpy as np
from numpy.random import Generator
from pydantic import BaseModel

from bench.core.arrays import Ints
from bench.core.digests import digest
from bench.core.errors import BenchError
from bench.core.storage.journal import remembered
from bench.core.streams import stream
from bench.data.dataset import Split
from bench.results.metrics import accuracy
from bench.results.record import Estimate, Indicator
from bench.search.attack import AnyAttack
from bench.search.evaluator import Evaluator
from bench.training.head import Encodings, Head
from bench.victims.victim import Encoder, Victim

T = TypeVar("T")


class Undefended(Protocol):
    """The victim's model without its defense."""

    @property
    def key(self) -> str:
        """Covers all that determines it."""

    def fit(self, edit: Callable[[Split], Split] = ...) -> Victim:
        """Trained on the rows as `edit` leaves them, or taken from the cache."""

    def untrained(self) -> Victim: ...


class Report(BaseModel):
    #: Added to the record's.
    metrics: dict[str, Estimate]
    indicators: list[Indicator] = []
    warnings: list[str] = []


@dataclass
class Study:
    """What a probe is handed."""

    _evaluator: Evaluator
    _version: str
    split_name: str
    #: Those of `train`, `validation` and `hard` that the data has.
    splits: Mapping[str, Split]
    #: None for a user's model.
    undefended: Undefended | None
    is_defended: bool

    def __post_init__(self) -> None:
        self.victim, self.labels = self._evaluator.victim, self._evaluator.labels
        #: The whole of the evaluated split.
        self.split = self._evaluator.split

    def rng(self, purpose: str) -> Generator:
        return stream(self._evaluator.seed, "probe", purpose)

    def predict(self, victim: Victim, split: Split) -> Ints:
        """The class that a victim gives each example."""
        evaluator = replace(self._evaluator, split=split)
        if victim is not self.victim:
            evaluator = replace(evaluator, victim=victim, fingerprint=None)
        classes, error = evaluator.predictions()
        if error:
            raise BenchError(
                f"The model failed on {error}. A probe needs an answer to every example, "
                "also with an empty or another premise."
            )
        return classes

    def accuracy(self, predictions: Ints | Sequence[int], split: Split | None = None) -> Estimate:
        return accuracy(predictions, (split or self.split).classes)

    def fit_head(self, encoder: Encoder, hidden: int, epochs: int) -> Ints:
        """Train a classifier on the encoded training texts, and give its classes for `split`."""
        training, validation = (_encoded(encoder, self.splits[s]) for s in ("train", "validation"))
        seed, device = self._evaluator.seed, self._evaluator.device
        head = Head.fitted((training, validation), len(self.labels), hidden, epochs, seed, device)
        is_validation = self.split_name == "validation"
        return head.predict(validation if is_validation else _encoded(encoder, self.split))

    def shared(self, work: Callable[[], T], *names: object) -> T:
        """`work()`, cached as JSON for every defense of the model. Name what it depends on."""
        assert self.undefended is not None
        key = digest(self._version, self.undefended.key, self.split.checksum, names)
        return remembered(key, work)


def _encoded(encoder: Encoder, split: Split) -> Encodings:
    row_of: dict[str, int] = {}
    rows = [row_of.setdefault(text, len(row_of)) for text in split.texts]
    table = encoder(list(row_of))
    if not np.isfinite(table).all():
        raise BenchError("The model's hypothesis encoder gave NaN or infinity.")
    return Encodings(table, np.array(rows), np.array(split.classes, dtype=np.int64))


class Probe(AnyAttack, ABC):
    #: Which way each of its metrics is better. The gate compares those that are named here.
    better: ClassVar[Mapping[str, Literal["higher", "lower"]]] = {}

    @classmethod
    def reads_hard(cls, settings: Any) -> bool:
        """Whether to fetch the data set's hard split for it."""
        return False

    @abstractmethod
    def measure(self, study: Study) -> Report: ...
