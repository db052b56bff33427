"""Tables and text for the terminal. Users' text is never read as markup or escape codes."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bench.core.progress import printable
from bench.records.record import Record
from bench.reports.rows import LEGEND, tables

PIPED_WIDTH = 200
SHORT_ID = 6


def open_console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def grid(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        # Folded, because a figure or an id with its end cut off would be a wrong one.
        table.add_column(header, overflow="fold", no_wrap=header == "Id")
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def print_board(console: Console, records: Sequence[Record]) -> None:
    for table in tables(records):
        console.print(plain(table.title, "bold"))
        # The start of an id is enough to name a record.
        id_length = None if console.width >= 100 else SHORT_ID
        console.print(grid(table.headers, [[*row[:-1], row[-1][:id_length]] for row in table.rows]))
        for note in table.notes:
            console.print(plain(f"Note: {note}", "yellow"), soft_wrap=True)
        console.print()
    console.print(plain(LEGEND, "dim"))
