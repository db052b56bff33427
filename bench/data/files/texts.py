"""Texts that an attacker may use, from a user's file: named columns of a table, or lines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.files.columns import Columns, NoLabels, key_of
from bench.data.files.decoding import read_users_file
from bench.data.files.delimited import QUOTING
from bench.data.files.formats import read_sheets
from bench.data.files.sheet import is_empty
from bench.data.labelled import MAX_CHARACTERS


class _Named(Columns):
    """Just the columns of these names, of which none is a label."""

    def is_header(self, cells: Sequence[str]) -> bool:
        return set(self.given().values()) <= set(map(key_of, cells))

    def places(self, source: str, header: Sequence[str]) -> list[int]:
        keys = list(map(key_of, header))
        for name in self.given().values():
            if keys.count(name) > 1:
                raise InputError(f"{source} has two columns named {name!r}. Rename one.")
        if not self.is_header(header):
            raise NoLabels
        return [keys.index(name) for name in self.given().values()]


def read_lines(path: Path, role: str) -> list[str]:
    return [line.strip() for line in read_users_file(path, role).split("\n") if line.strip()]


def read_columns(path: Path, first: str, second: str | None = None) -> Iterator[tuple[str, ...]]:
    """For each row that is not empty, its place and then its text in each of these columns."""
    columns, warnings = _Named(text_column=first, label_column=second), list[str]()
    try:
        sheets = [
            (sheet, columns.places(str(path), sheet.header))
            for sheet in read_sheets(path, columns, warnings).values()
        ]
    except NoLabels:
        names = " and ".join(map(repr, columns.given().values()))
        raise InputError(f"{path} needs a header that names {names}. Add that row.") from None
    for warning in warnings:
        notice(warning)
    for sheet, places in sheets:
        for number, cells in sheet.rows:
            place = f"{path}, {sheet.at(number)},"
            if not is_empty(cells[len(sheet.header) :]):
                remedy = QUOTING if second else f"{QUOTING} Or give a .txt file, with one a line."
                raise InputError(f"{place} has more cells than the header. {remedy}")
            own = [cells[at] if at < len(cells) else None for at in places]
            if any(isinstance(cell, list | dict | bytes) for cell in own):
                raise InputError(f"{place} has a cell that is no text. Give each text its own row.")
            texts = ["" if cell is None or cell != cell else str(cell) for cell in own]
            if max(map(len, texts)) > MAX_CHARACTERS:
                raise InputError(f"{place} has a text of over {MAX_CHARACTERS:,} characters.")
            if not is_empty(texts):
                yield place, *texts
