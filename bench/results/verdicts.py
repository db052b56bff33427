"""What the gate and `bench verify` say of a record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.results.names import seeds, title
from bench.results.outcome import Outcome
from bench.results.record import Record

ROWS_NAMED = 10


@dataclass
class Verdict:
    name: str
    #: The id of the record that was judged, if there is one.
    record: str | None = None
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: The examples that newly fail.
    rows: list[int] = field(default_factory=list)
    #: Of `bench verify`: the steps that ran, and for each that applies but could not, the reason.
    checked: list[str] = field(default_factory=list)
    unchecked: dict[str, str] = field(default_factory=dict)

    @classmethod
    def on(cls, record: Record) -> "Verdict":
        attack = record.attack.name if record.attack else "no attack"
        names = f"{record.model.name} with {record.defense.name} under {attack}"
        return cls(f"{names}, seed {seeds(record)}, on {title(record)}", record.id)

    @classmethod
    def unreadable(cls, path: Path, fault: str) -> "Verdict":
        return cls(str(path), failures=[f"It is no record: {fault}. Restore it, or remove it."])

    @property
    def result(self) -> str:
        return "FAILED" if self.failures else "passed"


def places(record: Record, rows: Sequence[int], most: int = ROWS_NAMED) -> str:
    return ", ".join(map(record.where, rows[:most])) + (" and more" if len(rows) > most else "")


def failing_rows(record: Record, fault: str, outcomes: Sequence[Outcome]) -> Iterator[str]:
    if outcomes:
        yield f"{len(outcomes):,} example(s) {fault}: {places(record, [o.row for o in outcomes])}."
