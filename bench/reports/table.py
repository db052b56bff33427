"""A table of results, as every format takes it."""

from collections.abc import Sequence
from dataclasses import dataclass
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

    def __new__(
        cls, text: str, value: Any = None, interval: Any = None, record: Any = None
    ) -> Self:
        cell = super().__new__(cls, text)
        cell.value, cell.interval, cell.record = value, interval, record
        return cell


@dataclass(frozen=True)
class Table:
    title: str
    cells: pd.DataFrame
    notes: Sequence[str]

    @property
    def headers(self) -> list[str]:
        return list(self.cells.columns)

    @property
    def rows(self) -> list[list[str]]:
        return list(self.cells.to_numpy().tolist())

    def by_header(self) -> list[dict[str, str]]:
        return [dict(zip(self.headers, row, strict=True)) for row in self.rows]


@dataclass(frozen=True)
class Results(Table):
    #: One of its records, which says what data and threat the table is on.
    of_record: Record


def as_cells(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> pd.DataFrame:
    """As objects: pandas' own strings drop what a `Shown` adds, and refuse some users' text."""
    return pd.DataFrame(rows, columns=pd.Index([*headers], dtype=object), dtype=object)


def percent(estimate: Estimate | None, interval: bool = True) -> Shown:
    if estimate is None:
        return Shown("-")
    text, span = (
        f"{100 * estimate.value:.1f}",
        f"{100 * estimate.low:.1f}-{100 * estimate.high:.1f}",
    )
    if interval:
        return Shown(f"{text} ({span})", estimate.value)
    return Shown(text, estimate.value, span)


def mean_of(cell: str) -> str:
    """A figure without its spread or interval."""
    if not isinstance(cell, Shown) or cell.value is None:
        return cell or "-"
    return f"{100 * cell.value:.1f}" + (LOWER if cell.endswith(LOWER) else "")
