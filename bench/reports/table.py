"""A table of results, as every format takes it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

from bench.records.record import Estimate, Record

#: After a figure that further attacks have brought down.
LOWER = "‡"


class Shown(str):
    """An entry of a table, with what a richer format can add."""

    #: To sort by.
    value: float | None
    interval: str | None
    #: The id of the record that it comes from.
    record: str | None

    def __new__(
        cls, text: str, value: Any = None, interval: str | None = None, record: str | None = None
    ) -> Self:
        entry = super().__new__(cls, text)
        entry.value, entry.interval, entry.record = value, interval, record
        return entry


@dataclass(frozen=True)
class Table:
    title: str
    headers: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    #: One of its records, which says what data and threat the table is on.
    of_record: Record | None = None

    @classmethod
    def of(
        cls, title: str, rows: list[dict[str, str]], notes: list[str], record: Record | None = None
    ) -> "Table":
        """From rows by header. The first row has them all."""
        cells = [[row.get(header, "") for header in rows[0]] for row in rows]
        return cls(title, list(rows[0]), cells, notes, record)

    def by_header(self) -> list[dict[str, str]]:
        return [dict(zip(self.headers, row, strict=True)) for row in self.rows]


def span(estimate: Estimate) -> str:
    return f"{100 * estimate.low:.1f}-{100 * estimate.high:.1f}"


def percent(estimate: Estimate | None, interval: bool = True) -> Shown:
    if estimate is None:
        return Shown("-")
    text = f"{100 * estimate.value:.1f}"
    if interval:
        return Shown(f"{text} ({span(estimate)})", estimate.value)
    return Shown(text, estimate.value, span(estimate))


def mean_of(cell: str) -> str:
    """A figure without its spread or interval."""
    if not isinstance(cell, Shown) or cell.value is None:
        return "-"
    return f"{100 * cell.value:.1f}" + LOWER * cell.endswith(LOWER)


def footnoted(rows: list[dict[str, str]], said: list[list[str]]) -> list[str]:
    """Gives each of the rows' notes once.

    One that is not for all rows gets a number, which its rows show in a column before `Id`.
    """
    times = Counter(note for notes in said for note in dict.fromkeys(filter(None, notes)))
    numbers = {note: n for n, note in enumerate((n for n in times if times[n] < len(rows)), 1)}
    for row, notes in zip(rows, said, strict=True) if numbers else ():
        own = sorted({numbers[note] for note in notes if note in numbers})
        row |= {"Notes": " ".join(map(str, own)), "Id": row.pop("Id")}
    common = [note for note in times if note not in numbers]
    return [*common, *(f"[{number}] {note}" for note, number in numbers.items())]
