"""A user's data set: one file, or a folder with a file or a folder for each split."""

import re
from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.dataset import Data, Split
from bench.data.files.columns import Columns
from bench.data.files.decoding import content_of, decoded
from bench.data.files.examples import Examples, read_examples
from bench.data.labelled import divide, doubtful_labels, index_labels

SPLIT_WORDS = {
    "train": {"train", "training"},
    "validation": {"validation", "valid", "val", "dev"},
    "test": {"test"},
}
#: Of one split in several formats, the first is read.
SUFFIXES = (".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".txt")
# IMDB's folder of reviews without labels.
UNLABELLED = "unsup"


class UsersData(NamedTuple):
    data: Data
    #: Every example of a single file, in its order.
    whole: Split | None
    warnings: list[str]
    #: Those that had to be named.
    columns: Columns


def read_data(path: Path, columns: Columns) -> UsersData:
    if not path.is_dir():
        labels, splits, warnings = _indexed({"all": (one := read_examples(path, columns))})
        return UsersData(divide(labels, splits["all"]), splits["all"], warnings, one.named)
    places = {name: place for name in SPLIT_WORDS if (place := _place_of(path, name))}
    if "test" not in places:
        raise InputError(
            f"The folder {path} has no file or folder named test. It needs one, and train for "
            "training; validation may join them. Or name a single file."
        )
    if len(set(places.values())) < len(places):
        raise InputError(f"In {path}, one file is named for two splits. Give each its own.")
    notice(f"Reading {', '.join(place.name for place in places.values())} in {path}.")
    parts = {
        n: _by_class(p) if p.is_dir() else read_examples(p, columns) for n, p in places.items()
    }
    if len({part.premises is None for part in parts.values()}) > 1:
        raise InputError(f"In {path}, only some of the files have premises.")
    labels, splits, warnings = _indexed(parts)
    training = splits.get("train", splits["test"].take([]))
    if len({part.columns[-1] for part in parts.values() if part.columns}) > 1:
        used = ", ".join(f"{name} {part.columns[-1:]}" for name, part in parts.items())
        warnings.append(f"The splits take their labels from columns of different names: {used}.")
    if unseen := len(training) and set(splits["test"].classes) - set(training.classes):
        names = ", ".join(repr(labels[index]) for index in sorted(unseen)[:8])
        warnings.append(f"The test split has labels that the training split lacks: {names}.")
    data = Data(labels, training, splits["test"], splits.get("validation"))
    named = {part.named for part in parts.values()}
    return UsersData(data, None, warnings, named.pop() if len(named) == 1 else columns)


def _indexed(parts: Mapping[str, Examples]) -> tuple[list[str], dict[str, Split], list[str]]:
    """All parts number their labels alike."""
    each = list(parts.values())
    labels, whole = index_labels(
        [text for part in each for text in part.texts],
        [label for part in each for label in part.labels],
    )
    ends = accumulate(len(part.texts) for part in each)
    splits = {
        name: Split(part.texts, whole.classes[end - len(part.texts) : end], part.premises)
        for (name, part), end in zip(parts.items(), ends, strict=True)
    }
    warnings = [warning for part in each for warning in part.warnings]
    return labels, splits, warnings + doubtful_labels(labels, whole)


def _place_of(folder: Path, split: str) -> Path | None:
    found: dict[str, list[tuple[int, Path]]] = {}
    for path in _visible(folder):
        name = Path(path.name.lower().removesuffix(".gz"))
        stem, suffix = (name.name, SUFFIXES[0]) if path.is_dir() else (name.stem, name.suffix)
        if suffix in SUFFIXES and SPLIT_WORDS[split] & set(re.split(r"[^a-z]+", stem)):
            found.setdefault(stem, []).append((SUFFIXES.index(suffix), path))
    if len(found) > 1:
        names = " and ".join(sorted(min(paths)[1].name for paths in found.values())[:4])
        raise InputError(f"In {folder}, {names} could each be the {split} split. Keep one there.")
    return next((min(paths)[1] for paths in found.values()), None)


def _by_class(folder: Path) -> Examples:
    """IMDB's format: a folder for each label, and a text file for each example."""
    found = Examples()
    for label in _visible(folder):
        if label.is_dir() and label.name != UNLABELLED:
            for path in _visible(label):
                if path.suffix.lower() != ".txt":
                    raise InputError(f"{path} is no .txt file. Move it out of {label}.")
                found.texts.append(decoded(path, content_of(path), found.warnings))
                found.labels.append(label.name)
    if not found.texts:
        raise InputError(f"{folder} needs a folder of .txt files for each label.")
    del found.warnings[1:]
    return found


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from None
