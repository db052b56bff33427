"""A table, as every format takes it."""

from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from bench.results.record import Estimate, Record

#: After a figure that further attacks have brought down.
LOWER = "‡"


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


class Table:
    #: Those that the builder made it of. The first says what data and threat it is on.
    records: Sequence[Record] = ()

    def __init__(
        self, title: str, headers: Sequence[str], rows: Sequence[Any], notes: Sequence[str] = ()
    ) -> None:
        self.title, self.headers, self.notes = title, list(headers), list(notes)
        self.rows: list[list[str]] = [list(row) for row in rows]

    @property
    def cells(self) -> pd.DataFrame:
        # As objects: pandas' own strings drop what a `Shown` adds, and refuse some users' text.
        return pd.DataFrame(self.rows, columns=pd.Index(self.headers, dtype=object), dtype=object)

    def new_notes(self, said: set[str]) -> list[str]:
        """What a column means is said under the first table that has it. Adds to `said`."""
        notes = [note for note in self.notes if note not in said]
        said.update(note for note in notes if note.partition(": ")[0] in self.headers)
        return notes

    def by_header(self) -> list[dict[str, str]]:
        return [dict(zip(self.headers, row, strict=True)) for row in self.rows]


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
