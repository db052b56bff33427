"""The board as Markdown and CSV. Users' text stays text in both."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from bench.core.progress import printable
from bench.records.record import Record
from bench.reports.rows import COLUMNS, LEGEND, flat_rows, tables


def as_markdown(records: Sequence[Record]) -> str:
    lines = []
    for table in tables(records):
        lines += [
            f"### {_escaped(table.title)}",
            "",
            _row(table.headers),
            "|" + "---|" * len(table.headers),
        ]
        lines += [*map(_row, table.rows), ""]
        lines += [*(f"- {_escaped(note)}" for note in table.notes), ""] if table.notes else []
    return "\n".join([*lines, LEGEND, ""]) if lines else ""


def as_csv(records: Sequence[Record]) -> str:
    output = io.StringIO()
    writer = csv.DictWriter(output, COLUMNS, lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _inert(v) for name, v in row.items()} for row in flat_rows(records))
    return output.getvalue()


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$]|\b_|_\b)", r"\\\1", printable(text))


def _inert(value: object) -> object:
    """A spreadsheet would run a cell that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
