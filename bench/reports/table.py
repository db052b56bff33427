"""A table, as every format takes it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from bench.core.digests import digest
from bench.results.record import Estimate, Record

#: After a figure that further attacks have brought down.
LOWER = "‡"
#: After the size of a sample that is smaller than the protocol's usual one.
FEWER = "†"
_PLAIN_TITLE = re.compile(r"[a-z0-9 ,():=._-]{1,70}")


class Shown(str):
    """A cell, with what a richer format can add: a value to sort by, and a record to link to."""

    value: float | None
    interval: str | None
    record: str | None

    def __new__(cls, text: str, value: Any = None, span: Any = None, record: Any = None) -> Self:
        cell = super().__new__(cls, text)
        cell.value, cell.interval, cell.record = value, span, record
        return cell

    def followed_by(self, text: str) -> "Shown":
        return Shown(self + text, self.value, self.interval, self.record)


class Hint(str):
    """A note on how to use bench, which has no place in a paper."""


class Table:
    #: Those that the builder made it of. The first says what data and threat it is on.
    records: Sequence[Record] = ()
    #: The header of the column that sets the order, if one does.
    ranked_by = ""
    #: What its figures and its columns mean.
    legend = ""

    def __init__(
        self, title: str, headers: Sequence[str], rows: Sequence[Any], notes: Sequence[str] = ()
    ) -> None:
        self.title, self.headers, self.notes = title, list(headers), list(notes)
        self.rows: list[list[str]] = [list(row) for row in rows]
        #: For each row, its records of all seeds with the lead first, and its notes in full.
        self.row_records: list[Sequence[Record]] = [() for _ in self.rows]
        self.row_notes: list[Sequence[str]] = [() for _ in self.rows]
        #: Those of `notes` that are on no row.
        self.general_notes = list(notes)

    @property
    def label(self) -> str:
        """Its title as a file's name, an anchor or a LaTeX label."""
        words = re.findall(r"[a-z0-9_]+", self.title.lower()[:70])
        is_whole = _PLAIN_TITLE.fullmatch(self.title)
        return "-".join(words if is_whole else [*words, digest(self.title)[:6]])

    @property
    def cells(self) -> pd.DataFrame:
        # As objects: pandas' own strings drop what a `Shown` adds, and refuse some users' text.
        return pd.DataFrame(self.rows, columns=pd.Index(self.headers, dtype=object), dtype=object)

    def new_notes(self, said: set[str]) -> list[str]:
        """What a column means is said under the first table that has it. Adds to `said`."""
        notes = [note for note in self.notes if note not in said]
        said.update(note for note in notes if re.split(": |, ", note)[0] in self.headers)
        return notes

    def by_header(self) -> list[dict[str, str]]:
        return [dict(zip(self.headers, row, strict=True)) for row in self.rows]


def numbered(row_notes: Sequence[Sequence[str]]) -> tuple[list[list[str]], list[str]]:
    """The numbers of each row's notes, and each note once. One on all rows needs no number."""
    times = Counter(note for own in row_notes for note in own)
    common = [note for note in times if times[note] == len(row_notes)]
    numbers = {note: n for n, note in enumerate((n for n in times if n not in common), 1)}
    marks = [[str(n) for note, n in numbers.items() if note in own] for own in row_notes]
    return marks, [*common, *(f"[{n}] {note}" for note, n in numbers.items())]


def percent(estimate: Estimate | None, interval: bool = True, missing: str = "-") -> Shown:
    if estimate is None:
        return Shown(missing)
    text, low, high = (f"{100 * v:.1f}" for v in (estimate.value, estimate.low, estimate.high))
    if interval:
        return Shown(f"{text} ({low}-{high})", estimate.value)
    return Shown(text, estimate.value, f"{low}-{high}")


def mean_of(cell: str) -> str:
    """A figure without its spread or interval."""
    if not isinstance(cell, Shown) or cell.value is None:
        return cell or "-"
    return f"{100 * cell.value:.1f}" + (LOWER if cell.endswith(LOWER) else "")
