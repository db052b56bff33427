"""Examples, their splits, and the plugin that supplies them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from bench.core.digests import digest, text_digest
from bench.core.errors import InputError
from bench.core.plugin import Plugin
from bench.core.settings import Settings

#: What a model classifies: a text, or a premise and a hypothesis.
Example = str | tuple[str, str]


def sentences_of(example: Example) -> tuple[str, ...]:
    return (example,) if isinstance(example, str) else example


def checked_examples(given: Iterable[object]) -> list[Example]:
    """From a caller: texts, or pairs of texts, but no mixture."""
    examples: list[Any] = [] if isinstance(given, str) else list(given)
    if isinstance(given, str | Mapping) or hasattr(given, "columns"):
        raise InputError(f"Give a list of texts, not a {type(given).__name__}.")
    if all(isinstance(example, str) for example in examples):
        return examples
    for row, example in enumerate(examples):
        is_pair = isinstance(example, tuple | list) and len(example) == 2
        if not (is_pair and all(isinstance(text, str) for text in example)):
            row = next((n for n, e in enumerate(examples) if not isinstance(e, str)), row)
            raise InputError(
                f"Give only strings, or only (premise, hypothesis) pairs of them; see text {row}."
            )
    return [(premise, text) for premise, text in examples]


@dataclass(frozen=True)
class Split:
    """Texts, and the class of each as an index into the data's labels.

    In sentence pairs the texts are the hypotheses, and only they are attacked.
    """

    texts: Sequence[str]
    classes: Sequence[int]
    premises: Sequence[str] | None = None
    #: Rows of the source that have no gold label.
    left_out: int = 0
    #: Of a user's data: where each row stands in it.
    places: Sequence[str] | None = field(default=None, compare=False)

    def __len__(self) -> int:
        return len(self.texts)

    def where(self, row: int) -> str:
        """Its place, as a reader can find it: `line 968` of their file, or else `row 224`."""
        return f"row {row}" if self.places is None else self.places[row]

    def places_of(self, rows: Iterable[int]) -> dict[int, str]:
        return {} if self.places is None else {row: self.places[row] for row in sorted(rows)}

    def premise(self, row: int) -> str | None:
        return None if self.premises is None else self.premises[row]

    def example(self, row: int, text: str | None = None) -> Example:
        """The row as a model takes it, with `text` in place of its own if that is given."""
        text = self.texts[row] if text is None else text
        return text if self.premises is None else (self.premises[row], text)

    @property
    def examples(self) -> list[Example]:
        return [self.example(row) for row in range(len(self))]

    def text_hash(self, row: int) -> str:
        return text_digest("\0".join(sentences_of(self.example(row))))

    def take(self, rows: Iterable[int]) -> "Split":
        chosen = list(rows)
        return Split(
            [self.texts[row] for row in chosen],
            [self.classes[row] for row in chosen],
            None if self.premises is None else [self.premises[row] for row in chosen],
            places=None if self.places is None else [self.places[row] for row in chosen],
        )

    @cached_property
    def checksum(self) -> str:
        return digest(self.examples, [int(index) for index in self.classes])


@dataclass(frozen=True)
class Data:
    """A loaded data set. Without a validation split, one is held out of `train`."""

    labels: Sequence[str]
    train: Split
    test: Split
    validation: Split | None = None
    #: Said in the record of every model that is trained on this data.
    training_warnings: Sequence[str] = ()
    #: If neighbouring training rows are related, validation takes runs of this many.
    related_rows: int = 1

    def __post_init__(self) -> None:
        for split in (self.train, self.test, self.validation or self.test):
            stray = set(split.classes) - set(range(len(self.labels)))
            if stray or len(split.classes) != len(split):
                raise InputError(
                    f"A data set must give each text a class from 0 to {len(self.labels) - 1}."
                )


class Dataset(Plugin, ABC):
    """A data set of sentence pairs needs `pairs` in place of `texts`."""

    needs = frozenset({"texts"})
    #: The defaults of --synonyms and --examples.
    synonyms: ClassVar[str] = "wordnet"
    examples: ClassVar[int] = 1000
    #: Whether records may quote a few short examples.
    public: ClassVar[bool] = False
    #: Whether a program wrote the texts. Every table of its results then says so.
    synthetic: ClassVar[bool] = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def load(self) -> Data: ...

    def load_hard(self) -> Split | None:
        """A harder part of the test split, if the data set has one. Read only when asked for."""
        return None
