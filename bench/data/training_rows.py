"""The rows of a data set that a user may train on, as they wrote them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.files import users_path
from bench.data import frames
from bench.data.dataset import Dataset, Example, Split
from bench.data.files.columns import COPY_COLUMNS, Columns, key_of
from bench.data.files.layout import Parts, read_data
from bench.data.files.sheet import WHOLE, splits_named_by
from bench.data.labelled import Row, doubtful_labels, index_labels
from bench.data.source import Source, plain_form, traits_of


@dataclass(frozen=True)
class TrainingRows:
    name: str
    labels: Sequence[str]
    split: Split
    #: For each row of the split: its label in its own spelling, and its number in its table.
    spellings: Sequence[object]
    positions: Sequence[int]
    #: The examples of the other splits.
    held_out: Sequence[Example]
    warnings: Sequence[str]
    #: The user's names for the columns of the premise, if there is one, the text and the label.
    own_header: Sequence[str] = ()

    @classmethod
    def open(cls, reference: str, settings: Mapping[str, Any]) -> "TrainingRows":
        """Takes what `Source.open` takes."""
        if traits_of(reference) is not Dataset:
            return cls._of_named(Source.open(reference, settings))
        path, columns = users_path(reference), Columns(*map(settings.get, Columns._fields))
        if parts := frames.read_frame(reference, columns):
            return cls._of_parts(f"the {frames.NAME}", parts)
        try:
            return cls._of_parts(path.resolve().name, read_data(path, columns))
        except MemoryError:
            raise InputError(f"{path} does not fit in memory. Save a sample of it.") from None

    @classmethod
    def _of_named(cls, source: Source) -> "TrainingRows":
        """Without its validation rows too, so that settings can still be chosen on those."""
        (train, validation), labels = source.train_and_validation, source.data.labels
        spellings = [labels[one] for one in train.classes]
        held_out = [*validation.examples, *source.data.test.examples]
        return cls(source.name, labels, train, spellings, range(len(train)), held_out, [])

    @classmethod
    def _of_parts(cls, name: str, parts: Parts) -> "TrainingRows":
        part = parts.get(WHOLE) or parts.get("train")
        rows = part.rows if part else []
        others = [row for other in parts.values() if other is not part for row in other.rows]
        if WHOLE in parts and any(row.mark for row in rows):
            others = [row for row in rows if not row.is_training]
            rows = [row for row in rows if row.is_training]
        if not (part and rows):
            raise InputError(
                f"{name} has no training rows, and copies of its other rows would spoil what is "
                "measured on them. Name your training data."
            )
        if part.has_copies:
            raise InputError(
                f"{name} has copies from bench augment already, and copies of those would lose "
                "their source. Augment the original data, with --threat A,B for several threats."
            )
        labels, split = index_labels(name, rows)
        warnings = [*part.warnings, *doubtful_labels(labels, split)]
        if not others:
            warnings.append(_on_undivided(name))
        spellings, positions = [row.label for row in rows], [row.position for row in rows]
        if len(spelt := sorted(set(map(str, spellings)))) > len(labels):
            said = f"{name} spells {len(labels):,} label(s) in {len(spelt):,} ways, which are kept"
            warnings.append(
                f"{said}: {str(spelt[:8])[1:-1]}. Your model may take each for a class."
            )
        held_out = list(map(_example, others))
        return cls(name, labels, split, spellings, positions, held_out, warnings, part.header)

    @property
    def header(self) -> Sequence[str]:
        keys = set(map(key_of, self.own_header))
        if keys and keys.isdisjoint(["", *map(key_of, COPY_COLUMNS)]):
            return self.own_header
        return ("text", "label") if self.split.premises is None else ("premise", "text", "label")

    def is_held_out(self, example: Example) -> bool:
        """Whatever its letter case and spacing."""
        return bool(self.held_out) and plain_form(example) in self._held_out

    @cached_property
    def _held_out(self) -> set[tuple[str, ...]]:
        return set(map(plain_form, self.held_out))


def _example(row: Row) -> Example:
    return row.text if row.premise is None else (row.premise, row.text)


def _on_undivided(name: str) -> str:
    if (named := splits_named_by(Path(name).stem)) and "train" not in named:
        return f"{name} is named like a {named[-1]} split. If it is one, do not train on it."
    return f"All rows of {name} count as training rows. Test your model on other rows."
