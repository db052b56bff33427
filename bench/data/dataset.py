"""Examples, their splits, and the plugin that supplies them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from bench.core.digests import digest
from bench.core.plugin import Plugin
from bench.core.settings import Settings


@dataclass(frozen=True)
class Split:
    """Texts, and the class of each as an index into the data's labels."""

    texts: Sequence[str]
    classes: Sequence[int]

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Iterable[int]) -> "Split":
        chosen = list(rows)
        return Split([self.texts[row] for row in chosen], [self.classes[row] for row in chosen])

    @cached_property
    def checksum(self) -> str:
        return digest(list(self.texts), [int(index) for index in self.classes])


@dataclass(frozen=True)
class Data:
    """A loaded data set. Without a validation split, one is held out of `train`."""

    labels: Sequence[str]
    train: Split
    test: Split
    validation: Split | None = None
    #: Said in the record of every model that is trained on this data.
    training_warnings: Sequence[str] = field(default=())


class Dataset(Plugin, ABC):
    #: The defaults of --synonyms, --examples and the `train` settings.
    synonyms: ClassVar[str] = "wordnet"
    examples: ClassVar[int] = 1000
    training: ClassVar[Mapping[str, Any]] = {}
    #: Whether records may quote a few short examples.
    public: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def load(self) -> Data: ...
