"""Where a run's examples come from: a plugin, a user's file, or lists in memory."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from bench import registry
from bench.core import cache
from bench.core.errors import BenchError, InputError, unknown_name
from bench.core.files import write_atomically
from bench.data.csv_file import read_csv
from bench.data.dataset import Data, Dataset, Split
from bench.data.labelled import divide, index_labels
from bench.data.splits import train_and_validation
from bench.runner.choice import Choice

WHOLE = "all"
MIN_ROWS_TO_TRAIN = 10


@dataclass(frozen=True)
class Source:
    name: str
    kind: Literal["plugin", "file", "memory"]
    data: Data
    #: Every example of a user's data, in its order.
    whole: Split | None = None
    path: Path | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    #: The class that gives the defaults.
    traits: type[Dataset] = Dataset

    @classmethod
    def open(cls, reference: str, overrides: Mapping[str, Mapping[str, Any]]) -> "Source":
        if reference.lower() in registry.names("dataset"):
            choice = Choice.of("dataset", Dataset, reference, overrides)
            data = choice.plugin(choice.settings).load()
            settings = choice.settings.to_dict()
            return cls(choice.name, "plugin", data, settings=settings, traits=choice.plugin)
        path = Path(reference).expanduser()
        if not path.exists() and not path.suffix and len(path.parts) <= 1:
            raise unknown_name("dataset", reference, [*registry.names("dataset"), "FILE.csv"])
        labels, whole = read_csv(path)
        return cls(path.name, "file", divide(labels, whole), whole, path)

    @classmethod
    def in_memory(cls, texts: Sequence[str], labels: Sequence[object]) -> "Source":
        if len(texts) != len(labels) or not texts:
            raise InputError(
                f"There are {len(texts)} texts and {len(labels)} labels; give one each."
            )
        for row, (text, label) in enumerate(zip(texts, labels, strict=True)):
            if not isinstance(text, str):
                raise InputError(f"Text {row} is a {type(text).__name__}, not a string.")
            if str(label) in ("None", "nan", "<NA>") and not isinstance(label, str):
                raise InputError(f"Text {row} has no label. Give it one, or leave it out.")
        names, whole = index_labels(texts, labels)
        return cls("texts", "memory", divide(names, whole), whole)

    @cached_property
    def train_and_validation(self) -> tuple[Split, Split]:
        return train_and_validation(self.data)

    def split(self, name: str) -> Split:
        if name == WHOLE and self.whole is not None:
            return self.whole
        return self.train_and_validation[1] if name == "validation" else self.data.test

    def require_trainable(self) -> None:
        if self.whole is None:
            return
        rows, classes = len(self.whole), len(self.data.labels)
        if classes < 2 or classes > rows / 2 or rows < MIN_ROWS_TO_TRAIN:
            raise InputError(
                f"{self.name} has {rows:,} example(s) with {classes:,} different label(s). "
                f"Training needs {MIN_ROWS_TO_TRAIN} examples, and two or more labels that repeat."
            )

    def remember_place(self, checksum: str) -> None:
        """A record holds no path, so the cache notes where `bench show` can find the texts."""
        if self.path is not None:
            with suppress(BenchError):
                write_atomically(_place_file(checksum), bytes(self.path.resolve()))


def remembered_place(checksum: str) -> str | None:
    with suppress(OSError, ValueError):
        path = _place_file(checksum).read_text()
        return path if Path(path).is_file() else None
    return None


def _place_file(checksum: str) -> Path:
    return cache.entry("places", checksum, ".path")
