"""Tables and text for the terminal. Users' text is never read as markup or escape codes."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from bench.core.progress import printable

if TYPE_CHECKING:  # It imports pandas, which `bench list` does without.
    from bench.reports.table import Table

PIPED_WIDTH = 200
SHORT_ID = 6


def open_console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def grid(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> Grid:
    table = Grid(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        # Folded, because a figure or an id with its end cut off would be a wrong one.
        table.add_column(plain(header), overflow="fold", no_wrap=header == "Id")
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def print_tables(console: Console, tables: "Iterable[Table]", legend: str = "") -> None:
    said: set[str] = set()
    for table in tables:
        console.print(plain(table.title, "bold"))
        rows = table.rows
        if table.headers[-1] == "Id" and console.width < 100:
            # The start of an id is enough to name a record.
            rows = [[*row[:-1], row[-1][:SHORT_ID]] for row in rows]
        console.print(grid(table.headers, rows))
        for note in table.new_notes(said):
            console.print(plain(f"Note: {note}", "yellow"), soft_wrap=True)
        console.print()
    if legend:
        console.print(plain(legend, "dim"))
