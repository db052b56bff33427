"""A user's data set: one table, or one for each split, in a file or in a folder."""

import re
from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from bench.core.errors import InputError, NewerWarning
from bench.core.progress import notice
from bench.data.dataset import Data, Split
from bench.data.files import packed
from bench.data.files.columns import Columns, NoLabels
from bench.data.files.decoding import content_of, decoded
from bench.data.files.examples import Examples, Row, examples_in, read_examples, read_sheets
from bench.data.files.lines import labels_beside
from bench.data.files.sheet import SPLIT_WORDS, Sheet, splits_named_by
from bench.data.labelled import divide, doubtful_labels, index_labels

#: Of one split in several formats, the first is read.
SUFFIXES = (".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".txt")
# IMDB's folder of reviews without labels.
UNLABELLED = "unsup"
WITHHELD = "-1"
# train-00000-of-00003, and on the hub sometimes a hash after that.
_SHARD = re.compile(r"-(\d{1,9})-of-(\d{1,9})(-[0-9a-f]+)?$")
_LABELS_ONLY = re.compile(r"(?<![a-z])(labels?|y|targets?|gold|answers?)(?![a-z])")
#: By split.
Readers = Mapping[str, Callable[[], Examples]]


class UsersData(NamedTuple):
    data: Data
    #: Every example of a single file, in its order.
    whole: Split | None
    warnings: list[str]
    #: Those that had to be named.
    columns: Columns
    #: Which column was read as what.
    reading: str
    #: Where a column of a single file marks training rows: its test rows, or else all the others.
    held_out: Split | None = None


def read_data(path: Path, columns: Columns) -> UsersData:
    try:
        if path.is_dir():
            return _of_splits(path, _readers_in(path, columns), columns)
        warnings: list[str] = []
        return of_sheets(path, read_sheets(path, columns, warnings), columns, warnings)
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Save a sample of it.") from None


def of_sheets(
    path: Path, sheets: Sheet | Mapping[str, Sheet], columns: Columns, warnings: list[str]
) -> UsersData:
    if isinstance(sheets, Sheet):
        one = examples_in(path, sheets, columns, warnings)
        labels, splits, warnings = _indexed({"all": one})
        whole = splits["all"]
        others = [n for n, row in enumerate(one.rows) if not row.is_training]
        tested = [n for n in others if one.rows[n].mark.startswith("test")] or others
        held_out = whole.take(tested) if 0 < len(others) < len(whole) else None
        return UsersData(divide(labels, whole), whole, warnings, one.named, one.reading, held_out)

    def read(names: list[str]) -> Examples:
        first, *others = (examples_in(path, sheets[name], columns, []) for name in names)
        for other in others:
            # CLINC150 keeps one class apart, as `oos_test`. Otherwise they are rival splits.
            if first.label_keys & other.label_keys:
                said = f"{' and '.join(map(repr, names[:4]))} could each be the split. Keep one."
                raise InputError(f"In {path}, {said}")
            first = first.joined(other)
        return first

    notice(f"Reading {', '.join(map(repr, sheets))} in {path}.")
    named = {split: [n for n in sheets if split in splits_named_by(n)] for split in SPLIT_WORDS}
    readers = {split: partial(read, names) for split, names in named.items() if names}
    found = _of_splits(path, readers, columns)
    return found._replace(warnings=warnings + found.warnings)


def _of_splits(path: Path, readers: Readers, columns: Columns) -> UsersData:
    parts = _labelled_parts(path, readers)
    if len({row.premise is None for part in parts.values() for row in part.rows}) > 1:
        raise InputError(f"In {path}, only some of the splits have premises.")
    labels, splits, warnings = _indexed(parts)
    evaluated = "test" if "test" in parts else "validation"
    training, test = (splits.get(name, splits[evaluated].take([])) for name in ("train", "test"))
    if len({part.columns[-1] for part in parts.values() if part.columns}) > 1:
        used = ", ".join(f"{name} {list(part.columns[-1:])}" for name, part in parts.items())
        warnings.append(f"The splits take their labels from columns of different names: {used}.")
    if unseen := len(training) and set(test.classes) - set(training.classes):
        names = ", ".join(repr(labels[index]) for index in sorted(unseen)[:8])
        warnings.append(f"The test split has labels that the training split lacks: {names}.")
    if len(set(test.classes)) == 1 < min(len(test), len(labels)):
        said = f"Every test text has the label {labels[test.classes[0]]!r}."
        warnings.append(NewerWarning(f"{said} If that is a placeholder, use --split validation."))
    data = Data(labels, training, test, splits.get("validation"))
    named = {part.named for part in parts.values()}
    needed = named.pop() if len(named) == 1 else columns
    return UsersData(data, None, warnings, needed, parts[evaluated].reading)


def _readers_in(folder: Path, columns: Columns) -> Readers:
    places = _places_in(folder)
    if not places:  # The hub keeps the files one folder down.
        below = list(filter(None, map(_places_in, filter(Path.is_dir, _visible(folder)))))
        if len(below) > 1:
            inner = sorted({paths[0].parent.name for one in below for paths in one.values()})
            raise InputError(f"{folder} holds several data sets: {', '.join(inner[:8])}. Name one.")
        places = below[0] if below else {}
    if not places.keys() & {"test", "validation"}:
        raise InputError(
            f"The folder {folder} has no file or folder named test. It needs one, and train for "
            "training; validation may join them. Or name a single file."
        )
    if len({paths[0] for paths in places.values()}) < len(places):
        raise InputError(f"In {folder}, one file is named for two splits. Give each its own.")
    each = places.values()
    names = (f"{one.name} and {len(more)} more" if more else one.name for one, *more in each)
    notice(f"Reading {', '.join(names)} in {folder}.")
    return {split: partial(_joined, folder, paths, columns) for split, paths in places.items()}


def _labelled_parts(path: Path, readers: Readers) -> dict[str, Examples]:
    """Without a test split whose labels are withheld, as GLUE's are."""
    parts = {split: read() for split, read in readers.items() if split != "test"}
    if "test" not in readers:
        return parts
    try:
        test = readers["test"]()
        known = {key for part in parts.values() for key in part.label_keys}
        if known and WITHHELD not in known and test.label_keys == {WITHHELD}:
            raise NoLabels(f"Every test label in {path} is -1, which stands for none.")
    except NoLabels as error:
        if "validation" not in parts:
            raise
        notice(f"The test split is left out. {error}")
        return parts
    return parts | {"test": test}


def _joined(folder: Path, paths: list[Path], columns: Columns) -> Examples:
    def read(path: Path) -> Examples:
        if path.is_dir():
            return _by_class(folder, path)
        found, name = read_examples(path, columns), path.relative_to(folder).as_posix()
        return found._replace(rows=[r._replace(place=f"{r.place} of {name}") for r in found.rows])

    first, *others = map(read, paths)
    for path, other in zip(paths[1:], others, strict=True):
        if other.columns != first.columns:
            raise InputError(f"{path} has other columns than {paths[0].name}. Give both the same.")
    return reduce(Examples.joined, others, first)


def _indexed(parts: Mapping[str, Examples]) -> tuple[list[str], dict[str, Split], list[str]]:
    """All parts number their labels alike."""
    rows = [row for part in parts.values() for row in part.rows]
    labels, whole = index_labels([row.text for row in rows], [row.label for row in rows])
    classes, splits = iter(whole.classes), {}
    for name, (own, *_) in parts.items():
        texts, _, places, premises, _ = map(list, zip(*own, strict=True))
        pairs = None if own[0].premise is None else premises
        splits[name] = Split(texts, list(islice(classes, len(own))), pairs, places=places)
    warnings = [warning for part in parts.values() for warning in part.warnings]
    return labels, splits, [*warnings, *doubtful_labels(labels, whole)]


def _places_in(folder: Path) -> dict[str, list[Path]]:
    return {split: paths for split in SPLIT_WORDS if (paths := _files_of(folder, split))}


def _files_of(folder: Path, split: str) -> list[Path]:
    """One file, its shards, or a folder for each label."""
    found: dict[str, dict[int, list[Path]]] = {}
    labels = {path: labels_beside(path) for path in _visible(folder)}
    for path in sorted(labels.keys() - {*labels.values()}):
        stem, suffix = (path.name.lower(), SUFFIXES[0]) if path.is_dir() else _stem_and_suffix(path)
        stem, suffix = _SHARD.sub("", stem), ".txt" if labels[path] else suffix
        if suffix in SUFFIXES and split in splits_named_by(stem):
            found.setdefault(stem, {}).setdefault(SUFFIXES.index(suffix), []).append(path)
    each = [formats[min(formats)] for formats in found.values()]
    if len(each) > 1:
        names = " and ".join(sorted(paths[0].name for paths in each)[:4])
        if any(_LABELS_ONLY.search(stem) for stem in found):
            raise InputError(
                f"In {folder}, {names} may be the texts and the labels of the {split} split. If "
                "so, join them into one table with the columns text and label, or save them line "
                f"for line as {split}_text.txt and {split}_labels.txt. Keep only that there."
            )
        raise InputError(f"In {folder}, {names} could each be the {split} split. Keep one there.")
    paths = each[0] if each else []
    if paths and paths[0].is_dir() and not any(map(Path.is_dir, inside := _visible(paths[0]))):
        if any(one.suffix == ".arrow" for one in inside):
            raise InputError(f"{folder} is from `save_to_disk`. Save each split with `to_parquet`.")
        by_format = ([p for p in inside if _stem_and_suffix(p)[1] == s] for s in SUFFIXES[:-1])
        paths = next(filter(None, by_format), list(filter(labels_beside, inside)) or paths)
    shards = [shard for path in paths if (shard := _SHARD.search(_stem_and_suffix(path)[0]))]
    if not shards:
        return paths if paths and paths[0].parent != folder else paths[:1]
    if {int(shard[2]) for shard in shards} != {len(paths), len({shard[1] for shard in shards})}:
        raise InputError(
            f"{paths[0]} is one of {int(shards[0][2])} shards, and its folder has {len(paths)} "
            f"file(s) for the {split} split. Put each shard there once."
        )
    return paths


def _stem_and_suffix(path: Path) -> tuple[str, str]:
    name = Path(path.name.lower())
    name = Path(name.stem) if name.suffix in packed.SUFFIXES else name
    return name.stem, name.suffix


def _by_class(root: Path, folder: Path) -> Examples:
    """IMDB's format: a folder for each label, and a text file for each example."""
    rows, warnings = [], list[str]()
    for label in _visible(folder):
        if label.is_dir() and label.name != UNLABELLED:
            for path in _visible(label):
                if path.suffix.lower() != ".txt":
                    raise InputError(f"{path} is no .txt file. Move it out of {label}.")
                text = decoded(path, content_of(path), warnings)
                rows.append(Row(text, label.name, path.relative_to(root).as_posix()))
    if not rows:
        raise InputError(f"{folder} needs a folder of .txt files for each label.")
    return Examples(rows, warnings[:1])


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
    except OSError as error:
        raise InputError(f"Cannot read the folder {folder}: {error.strerror}.") from None
