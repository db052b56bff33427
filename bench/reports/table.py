"""A table of results, as every format takes it."""

from dataclasses import dataclass, field
from typing import Any, Self

from bench.records.record import Estimate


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

    @classmethod
    def of(cls, title: str, rows: list[dict[str, str]], notes: list[str]) -> "Table":
        """From rows by header. The first row has them all."""
        return cls(title, list(rows[0]), [[row.get(h, "") for h in rows[0]] for row in rows], notes)


def span(estimate: Estimate) -> str:
    return f"{100 * estimate.low:.1f}-{100 * estimate.high:.1f}"


def percent(estimate: Estimate | None, interval: bool = True) -> Shown:
    if estimate is None:
        return Shown("-")
    text = f"{100 * estimate.value:.1f}"
    if interval:
        return Shown(f"{text} ({span(estimate)})", estimate.value)
    return Shown(text, estimate.value, span(estimate))


def shared_notes(notes_by_id: dict[str, list[str]]) -> list[str]:
    """Each note once, with the ids that it is for unless it is for all."""
    ids: dict[str, list[str]] = {}
    for name, notes in notes_by_id.items():
        for note in dict.fromkeys(filter(None, notes)):
            ids.setdefault(note, []).append(name)
    return [
        note if len(those) == len(notes_by_id) else f"{', '.join(those)}: {note}"
        for note, those in ids.items()
    ]
