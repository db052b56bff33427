"""A table as a file that bench and pandas read back to the very same texts."""

import csv
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.core.files import replacing, require_writable
from bench.core.progress import notice

#: The cells of each column, by its name.
Cells = Mapping[str, Sequence[Any]]
# UTF-8 has no halves of surrogate pairs, and pandas ends a cell of CSV at a NUL.
_NOT_UTF_8, _NOT_CSV = re.compile("[\ud800-\udfff]"), re.compile("[\0\ud800-\udfff]")


def starts_like_a_formula(text: str) -> bool:
    """A spreadsheet would run it. A whole number such as -1 is none."""
    return text.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"-?\d+", text)


def require_a_place(path: Path, may_replace: bool) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise InputError(f"The name of --output {path} must end in one of {', '.join(_WRITERS)}.")
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long.)
        raise InputError(f"--output {path} is a folder. Name a file.")
    if os.path.lexists(path) and not may_replace:
        raise InputError(f"{path} exists. Name another file, or replace it with --force.")
    require_writable(path.parent, "output to", "Name another place with --output.")


def write_table(path: Path, cells: Cells, may_replace: bool) -> None:
    """In the format of its suffix. The file is never seen half written."""
    with replacing(path) as unfinished:
        _WRITERS[path.suffix.lower()](unfinished, cells)
        with unfinished.open("rb+") as file:
            os.fsync(file.fileno())
        require_a_place(path, may_replace)  # One may have come in the meantime.


def _delimited(separator: str, path: Path, cells: Cells) -> None:
    _require_none(_NOT_CSV, cells)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(cells)
        writer.writerows(zip(*cells.values(), strict=True))
    # A mark in front would keep them text in a spreadsheet, but a model would learn it.
    texts = (cell for column in cells.values() for cell in column if isinstance(cell, str))
    if count := sum(map(starts_like_a_formula, texts)):
        notice(
            f"{count:,} cell(s) start with =, +, - or @, as in your data, and a spreadsheet may "
            "run them as formulas. To look at the file in one, import its columns as text."
        )


def _json_lines(path: Path, cells: Cells) -> None:
    rows = (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))
    with path.open("w", encoding="ascii", newline="") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def _parquet(path: Path, cells: Cells) -> None:
    from pyarrow import parquet, table

    _require_none(_NOT_UTF_8, cells)
    # A column has one type, and labels from JSON may have several.
    typed = {n: c if len({*map(type, c)}) == 1 else [*map(str, c)] for n, c in cells.items()}
    with path.open("wb") as file:
        parquet.write_table(table(typed), file)


def _require_none(unfit: re.Pattern[str], cells: Cells) -> None:
    for name, column in cells.items():
        for cell in column:
            if isinstance(cell, str) and (found := unfit.search(cell)):
                raise InputError(
                    f"The {name} {cell[:40]!r} has the character {found[0]!a}, which would not "
                    "read back from this format. Remove it, or write a .jsonl file."
                )


_WRITERS: dict[str, Callable[[Path, Cells], None]] = {
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
    ".jsonl": _json_lines,
    ".parquet": _parquet,
}
