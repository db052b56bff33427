"""Records as Python gives them: a list that shows as a table, and gives frames and a report."""

from collections.abc import Iterator
from io import StringIO
from pathlib import Path
from typing import Any

import pandas as pd
from rich.console import Console

from bench.core.errors import InputError
from bench.core.files import users_path
from bench.core.progress import printable
from bench.reports import certificates, rows
from bench.reports.doubts import doubts_on, figures_beside
from bench.reports.site.findings import subjects_of
from bench.reports.site.rendering import rendered
from bench.reports.site.report import write_report
from bench.reports.table import Table, percent
from bench.reports.terminal import PIPED_WIDTH, plain, print_tables
from bench.results.board import Board
from bench.results.names import is_probe
from bench.results.record import Record
from bench.results.texts import Texts

RECORDS_IN_A_REPR = 20
_METRICS = (*rows.METRICS, "false_alarms", *certificates.METRICS.values())
_FIGURES = [*(f"{name}{end}" for name in _METRICS for end in ("", "_low", "_high")), "open_share"]
_OF_AN_EXAMPLE = (
    *("id", "model", "defense", "attack", "threat", "row", "place", "label", "prediction"),
    *("status", "premise", "text", "adversarial", "adversarial_prediction", "edits", "queries"),
    *("proof", "error"),
)


class Results(list[Record]):
    """A list of records. A notebook shows it as a table, and so does `print`."""

    def to_frame(self) -> pd.DataFrame:
        """A row for each record, with the columns of `bench.leaderboard`. Figures are fractions."""
        by_id = {row["id"]: row for row in rows.flat_rows(self)}
        frame = pd.DataFrame([by_id[record.id] for record in self], columns=list(rows.COLUMNS))
        return frame.astype(dict.fromkeys(_FIGURES, float))

    def examples_frame(self) -> pd.DataFrame:
        """A row for each example of each record, with its text and what fooled the model."""
        # As objects: pandas' own strings refuse some users' text.
        frame = pd.DataFrame(self._examples(), columns=list(_OF_AN_EXAMPLE), dtype=object)
        return frame.astype(dict.fromkeys(("row", "edits", "queries"), int))

    def report(self, path: str | Path = "report.html") -> Path:
        """Write the page of `bench report` on these records, with the texts of its examples."""
        if not self:
            raise InputError("There are no records to report on.")
        return write_report(subjects_of(self), Texts(), users_path(path))

    def save(self, board: str | Path | None = None) -> Path:
        """Put the records on a board, by default ./leaderboards/local. Gives its folder."""
        (store := Board(board)).require_writable()
        for record in self:
            store.save(record)
        return store.write_folder

    def _tables(self) -> list[Table]:
        return rows.tables(self)

    def _closing(self) -> list[str]:
        """The lines under the tables."""
        if not self:
            return ["There are no records."]
        return [] if all(map(is_probe, self)) else [rows.LEGEND]

    def _examples(self) -> Iterator[list[Any]]:
        for record in self:
            attack = record.attack and record.attack.name
            own = {"id": record.id, "model": record.model.name, "defense": record.defense.name}
            own |= {"attack": attack or "", "threat": record.threat.name}
            for one in record.outcomes:
                more = {"place": record.where(one.row), "adversarial": one.adversarial}
                cells = own | dict(one) | more | {"edits": len(one.swaps)}
                yield [cells[name] for name in _OF_AN_EXAMPLE]

    def _repr_html_(self) -> str:
        said: set[str] = set()
        tables = [(table, table.new_notes(said)) for table in self._tables()]
        return rendered("notebook.html", tables=tables, closing=self._closing()).decode()

    def __str__(self) -> str:
        # A kernel sets FORCE_COLOR, and a string must be plain.
        text = StringIO()
        console = Console(file=text, width=PIPED_WIDTH, force_jupyter=False, color_system=None)
        print_tables(console, self._tables())
        for line in self._closing():
            console.print(plain(line), soft_wrap=True)
        return "\n".join(line.rstrip() for line in text.getvalue().rstrip().split("\n"))

    def __repr__(self) -> str:
        lines = list(map(_in_a_line, self[:RECORDS_IN_A_REPR]))
        if len(self) > len(lines):
            lines.append(f"... and {len(self) - len(lines):,} more")
        return "[" + ",\n ".join(lines) + "]"


def _in_a_line(record: Record) -> str:
    """With all that must be read beside its robust accuracy."""
    figures = {name: record.metrics.get(metric) for metric, name in rows.SAMPLE_METRICS.items()}
    figures |= figures_beside(record)
    parts = [f"{name.lower()} {percent(one, False)}%" for name, one in figures.items() if one]
    if count := len([*doubts_on(record)]):
        parts.append(f"{count} warning(s)")
    said = f"{record.spec}; {record.examples:,} examples, {', '.join(parts)}"
    return printable(f"<Record {record.id}: {said}>")
