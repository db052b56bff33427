"""A user's data set: one table, or one for each split, in a file or in a folder."""

import re
from collections.abc import Callable, Collection, Mapping
from functools import reduce
from pathlib import Path

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.files.columns import Columns, NoLabels
from bench.data.files.decoding import PACKED_SUFFIXES, content_of, decoded, reading
from bench.data.files.examples import Examples, examples_in
from bench.data.files.formats import read_sheets
from bench.data.files.lines import labels_beside
from bench.data.files.sheet import SPLIT_WORDS, WHOLE, Sheet, splits_named_by
from bench.data.labelled import Row

#: Of one split in several formats, the first is read.
SUFFIXES = (".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".xlsx", ".txt")
# IMDB's folder of reviews without labels.
UNLABELLED = "unsup"
WITHHELD = "-1"
# train-00000-of-00003, and on the hub sometimes a hash after that.
_SHARD = re.compile(r"-(\d{1,9})-of-(\d{1,9})(-[0-9a-f]+)?$")
_LABELS_ONLY = re.compile(r"(?<![a-z])(labels?|y|targets?|gold|answers?)(?![a-z])")
#: One table under `WHOLE`, or else some of train, validation and test, in that order.
Parts = dict[str, Examples]


def read_data(path: Path, columns: Columns) -> Parts:
    if path.is_dir():
        paths = _splits_in(path)
        return _labelled_parts(path, paths, lambda split: _joined(path, paths[split], columns))
    warnings: list[str] = []
    return of_sheets(path, read_sheets(path, columns, warnings), columns, warnings)


def of_sheets(
    path: Path, sheets: Mapping[str, Sheet], columns: Columns, warnings: list[str]
) -> Parts:
    if WHOLE in sheets:
        return {WHOLE: examples_in(path, sheets[WHOLE], columns, warnings)}
    named = {split: [n for n in sheets if split in splits_named_by(n)] for split in SPLIT_WORDS}

    def read(split: str) -> Examples:
        first, *others = (examples_in(path, sheets[name], columns, []) for name in named[split])
        for other in others:
            # CLINC150 keeps one class apart, as `oos_test`. Otherwise they are rival splits.
            if first.label_keys & other.label_keys:
                rivals = " and ".join(map(repr, named[split][:4]))
                raise InputError(f"In {path}, {rivals} could each be the split. Keep one.")
            first = first.joined(other)
        return first

    notice(f"Reading {', '.join(map(repr, sheets))} in {path}.")
    parts = _labelled_parts(path, [split for split in named if named[split]], read)
    next(iter(parts.values())).warnings[:0] = warnings  # Those about the file as a whole.
    return parts


def _labelled_parts(path: Path, splits: Collection[str], read: Callable[[str], Examples]) -> Parts:
    """Without a test split whose labels are withheld, as GLUE's are."""
    parts = {split: read(split) for split in splits if split != "test"}
    known = {key for part in parts.values() for key in part.label_keys}
    try:
        if "test" in splits:
            test = read("test")
            if known and WITHHELD not in known and test.label_keys == {WITHHELD}:
                raise NoLabels(f"Every test label in {path} is -1, which stands for none.")
            parts["test"] = test
    except NoLabels as error:
        if "validation" not in parts:
            raise
        notice(f"The test split is left out. {error}")
    if len({row.premise is None for part in parts.values() for row in part.rows}) > 1:
        raise InputError(f"In {path}, only some of the splits have premises.")
    return parts


def _joined(folder: Path, paths: list[Path], columns: Columns) -> Examples:
    def read(path: Path) -> Examples:
        if path.is_dir():
            return _by_class(folder, path)
        warnings: list[str] = []
        if not (sheet := read_sheets(path, columns, warnings).get(WHOLE)):
            raise InputError(f"{path} holds several splits itself. Name it, and not its folder.")
        found, name = examples_in(path, sheet, columns, warnings), path.relative_to(folder)
        rows = [row._replace(place=f"{row.place} of {name.as_posix()}") for row in found.rows]
        return found._replace(rows=rows)

    first, *others = map(read, paths)
    for path, other in zip(paths[1:], others, strict=True):
        if other.columns != first.columns:
            raise InputError(f"{path} has other columns than {paths[0].name}. Give both the same.")
    return reduce(Examples.joined, others, first)


def _splits_in(folder: Path) -> dict[str, list[Path]]:
    places = _paths_in(folder)
    if not places:  # The hub keeps the files one folder down.
        below = list(filter(None, map(_paths_in, filter(Path.is_dir, _visible(folder)))))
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
    return places


def _paths_in(folder: Path) -> dict[str, list[Path]]:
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
    name = Path(name.stem) if name.suffix in PACKED_SUFFIXES else name
    return name.stem, name.suffix


def _by_class(root: Path, folder: Path) -> Examples:
    """IMDB's format: a folder for each label, and a text file for each example."""
    rows, warnings = list[Row](), list[str]()
    for label in _visible(folder):
        if label.is_dir() and label.name != UNLABELLED:
            for path in _visible(label):
                if path.suffix.lower() != ".txt":
                    raise InputError(f"{path} is no .txt file. Move it out of {label}.")
                text = decoded(path, content_of(path), warnings)
                place = path.relative_to(root).as_posix()
                rows.append(Row(text, label.name, place, position=len(rows)))
    if not rows:
        raise InputError(f"{folder} needs a folder of .txt files for each label.")
    return Examples(rows, warnings[:1], size=len(rows))


def _visible(folder: Path) -> list[Path]:
    with reading(folder, "folder"):
        return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "~$")))
