"""Where a run's examples come from: a plugin, a user's file, or lists in memory."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from bench.core import registry
from bench.core.errors import BenchError, InputError, NewerWarning, unknown_name
from bench.core.files import is_bare_name, users_path, write_atomically
from bench.core.held import held
from bench.core.registry import Choice
from bench.core.storage import cache
from bench.data import frames
from bench.data.dataset import Data, Dataset, Example, Split, checked_examples, sentences_of
from bench.data.files import sheet
from bench.data.files.columns import Columns
from bench.data.files.layout import Parts, read_data
from bench.data.labelled import Row, doubtful_labels, index_labels
from bench.data.splits import divide, train_and_validation

#: The splits of a single file for a model that bench did not train on it.
WHOLE, HELD_OUT = sheet.WHOLE, "held-out"
MIN_ROWS_TO_TRAIN = 10


def traits_of(reference: str) -> type[Dataset]:
    """The class that says what a data set needs, and gives its defaults. Loads no data."""
    known = registry.names("dataset")
    if reference.lower() in known:
        return registry.load("dataset", reference, Dataset)
    if is_bare_name(reference):
        raise unknown_name("dataset", reference, [*known, "FILE.csv"])
    return Dataset


@dataclass(frozen=True)
class Source:
    name: str
    data: Data
    plugin: Dataset | None = None
    #: Every example of a user's data, in its order.
    whole: Split | None = None
    path: Path | None = None
    warnings: Sequence[str] = ()
    columns: Columns = field(default_factory=Columns)
    #: Which column of a file was read as what.
    reading: str | None = None
    #: Its rows that are not for training, if a column says which are.
    held_out: Split | None = None
    _repeats: dict[object, tuple[int, int, int]] = field(default_factory=dict, compare=False)

    @classmethod
    def open(cls, reference: str, settings: Mapping[str, Any]) -> "Source":
        """`settings` are a plugin's own, or the names of a file's columns."""
        if isinstance(ready := held(reference), Source):
            return ready
        if traits_of(reference) is not Dataset:
            choice = Choice.of("dataset", Dataset, reference, settings)
            plugin = choice.plugin(choice.settings)
            said = f"{choice.name} is synthetic: its figures show a method at work, and no more."
            warnings = [said] if plugin.synthetic else []
            return cls(choice.name, plugin.load(), plugin, warnings=warnings)
        path, columns = users_path(reference), Columns(*map(settings.get, Columns._fields))
        if parts := frames.read_frame(reference, columns):
            return cls._of_parts(frames.NAME, None, parts, columns)
        name = path.resolve().name if path.is_dir() else path.name
        try:
            return cls._of_parts(name, path, read_data(path, columns), columns)
        except MemoryError:
            raise InputError(f"{path} does not fit in memory. Save a sample of it.") from None

    @classmethod
    def _of_parts(cls, name: str, path: Path | None, parts: Parts, given: Columns) -> "Source":
        rows = [row for part in parts.values() for row in part.rows]
        labels, whole = index_labels(path or name, rows)  # So all parts number their labels alike.
        warnings = [warning for part in parts.values() for warning in part.warnings]
        warnings += doubtful_labels(labels, whole)
        *_, evaluated = parts.values()
        if evaluated.has_copies:
            said = (
                f"{name} has copies that bench augment made of training rows, so a model that was "
                "trained on any of it is flattered here. Test on rows that were never augmented."
            )
            warnings.append(NewerWarning(said))
        columns = evaluated.named if len({part.named for part in parts.values()}) == 1 else given
        source = partial(cls, name, path=path, columns=columns, reading=evaluated.reading)
        if WHOLE in parts:
            others = [n for n, row in enumerate(rows) if not row.is_training]
            tested = [n for n in others if rows[n].mark.startswith("test")] or others
            held_out = whole.take(tested) if 0 < len(others) < len(whole) else None
            return source(divide(labels, whole), warnings=warnings, whole=whole, held_out=held_out)
        numbers = iter(range(len(whole)))
        splits = {key: whole.take(islice(numbers, len(part.rows))) for key, part in parts.items()}
        training, test = (splits.get(split, whole.take([])) for split in ("train", "test"))
        data = Data(labels, training, test, splits.get("validation"))
        return source(data, warnings=[*warnings, *_doubtful_splits(data, parts)])

    @classmethod
    def in_memory(cls, texts: Iterable[object], labels: Iterable[object]) -> "Source":
        examples, given = checked_examples(texts), list(labels)
        if len(examples) != len(given) or not examples:
            raise InputError(f"There are {len(examples)} texts and {len(given)} labels.")
        rows = []
        for n, (example, label) in enumerate(zip(examples, given, strict=True)):
            # An element of an array or a tensor becomes its Python value.
            label = label.tolist() if hasattr(label, "tolist") else label
            if not isinstance(label, str | int | float) or label != label:
                raise InputError(f"The label of text {n} is {label!r}, not a word or a number.")
            *premise, text = sentences_of(example)
            rows.append(Row(text, label, f"index {n}", premise[0] if premise else None))
        names, whole = index_labels("The list of texts", rows)
        return cls("texts", divide(names, whole), whole=whole)

    @property
    def kind(self) -> Literal["plugin", "file", "memory"]:
        return "plugin" if self.plugin else "file" if self.path else "memory"

    @property
    def traits(self) -> type[Dataset]:
        return Dataset if self.plugin is None else type(self.plugin)

    @property
    def settings(self) -> dict[str, Any]:
        return self.columns.given() if self.plugin is None else self.plugin.settings.stored()

    @cached_property
    def train_and_validation(self) -> tuple[Split, Split]:
        return train_and_validation(self.data)

    @cached_property
    def hard(self) -> Split | None:
        return self.plugin.load_hard() if self.plugin else None

    def split(self, name: str) -> Split:
        if name == WHOLE and self.whole is not None:
            return self.whole
        if name == HELD_OUT and self.held_out is not None:
            return self.held_out
        if name == "validation" and not self.train_and_validation[1]:
            raise InputError(f"{self.name} has no validation split, nor train rows to give one.")
        if name == "test" and not self.data.test:
            raise InputError(
                f"{self.name} has no test split with labels. Use its labelled dev or validation "
                "file with --split validation."
            )
        if name != "hard":
            return self.train_and_validation[1] if name == "validation" else self.data.test
        if not self.hard:
            raise InputError(f"{self.name} has no hard split. Use --split test or validation.")
        return self.hard

    def repeats(self, name: str, training: Split | None) -> tuple[int, int, int]:
        """Texts of the split that repeat an earlier one, and that repeat one of `training`: letter
        for letter, and only with other letter case or spacing.
        """
        if (key := (name, training.checksum if training else None)) not in self._repeats:
            examples, seen = self.split(name).examples, set(training.examples if training else ())
            plain, plain_seen = list(map(plain_form, examples)), set(map(plain_form, seen))
            same = sum(example in seen for example in examples)
            alike = sum(example in plain_seen for example in plain) - same
            self._repeats[key] = len(plain) - len(set(plain)), same, alike
        return self._repeats[key]

    def require_trainable(self) -> None:
        if self.plugin is not None:
            return
        if self.whole is None and not self.data.train:
            raise InputError(f"{self.name} has no train split, so only a ready model can use it.")
        rows, classes = len(self.whole or self.data.train), len(self.data.labels)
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


def _doubtful_splits(data: Data, parts: Parts) -> Iterator[str]:
    labels, tested = data.labels, set(data.test.classes)
    if len({part.columns[-1] for part in parts.values() if part.columns}) > 1:
        used = ", ".join(f"{name} {list(part.columns[-1:])}" for name, part in parts.items())
        yield f"The splits take their labels from columns of different names: {used}."
    if data.train and (unseen := tested - set(data.train.classes)):
        names = ", ".join(repr(labels[index]) for index in sorted(unseen)[:8])
        yield f"The test split has labels that the training split lacks: {names}."
    if len(tested) == 1 < min(len(data.test), len(labels)):
        said = f"Every test text has the label {labels[tested.pop()]!r}."
        yield NewerWarning(f"{said} If that is a placeholder, use --split validation.")


def plain_form(example: Example) -> tuple[str, ...]:
    return tuple(" ".join(sentence.casefold().split()) for sentence in sentences_of(example))


def remembered_place(checksum: str) -> str | None:
    with suppress(OSError, ValueError):
        path = os.fsdecode(_place_file(checksum).read_bytes())
        return path if Path(path).exists() else None
    return None


def _place_file(checksum: str) -> Path:
    return cache.entry("places", checksum, ".path")
