"""Tables and text for the terminal. Users' text is never read as markup or escape codes."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from bench.core.progress import printable

if TYPE_CHECKING:  # It imports pandas, which `bench list` does without.
    from bench.reports.table import Table

PIPED_WIDTH = 200
SHORT_ID = 6
#: The columns that say whose row it is. Each part of a wide table starts with them.
_NAMES = ("Model", "Defense", "Attack")
#: A longer word is a name, and may be folded. No figure or id is as long.
_LONGEST_WORD = 18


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


def _parts(headers: Sequence[str], least: Sequence[int], room: int) -> Iterator[list[int]]:
    """The columns' numbers, in as many parts as it takes to keep every figure whole."""
    names = [n for n, header in enumerate(headers) if header in _NAMES] or [0]

    def fits(part: Sequence[int]) -> bool:
        return sum(least[n] for n in (*names, *part)) <= room

    part: list[int] = []
    others = (n for n in range(len(headers)) if n not in names)
    # `Certified at 1`, `Certified at 2` and so on stay together if they can.
    for _, own in groupby(others, lambda n: headers[n].partition(" at ")[0]):
        series = list(own)
        for step in [series] if fits(series) else [[n] for n in series]:
            if part and not fits(part + step):
                yield sorted(names + part)
                part = []
            part += step
    yield sorted(names + part)


def fitted(headers: Sequence[str], rows: Sequence[Sequence[str]], width: int) -> Iterator[Grid]:
    """A table that breaks its cells only between words, in several parts if it is too wide."""
    columns = [[*map(printable, column)] for column in zip(headers, *rows, strict=True)]
    longest = (max(map(cell_len, " ".join(column).split()), default=1) for column in columns)
    least = [min(length, _LONGEST_WORD) for length in longest]
    # Columns move closer if that keeps the table in one part.
    gap = 1 if len(least) - 1 <= width - sum(least) < 2 * (len(least) - 1) else 2
    for part in _parts(headers, [length + gap for length in least], width + gap):
        table = grid([headers[n] for n in part], ([row[n] for n in part] for row in rows))
        table.padding = (0, gap - 1)
        widths = {n: least[n] for n in part}
        spare = width + gap - sum(least[n] + gap for n in part)
        # What room is left goes to whole cells, and then to whole headers.
        for first in (1, 0):
            for n in part:
                more = max(map(cell_len, columns[n][first:]), default=0) - widths[n]
                if 0 < more <= spare:
                    widths[n], spare = widths[n] + more, spare - more
        if spare >= 0:
            for column, own in zip(table.columns, widths.values(), strict=True):
                column.max_width = own
        yield table


def print_tables(console: Console, tables: "Iterable[Table]", legend: str = "") -> None:
    said: set[str] = set()
    for table in tables:
        console.print(plain(table.title, "bold"))
        rows = table.rows
        if table.headers[-1] == "Id" and console.width < 100:
            # The start of an id is enough to name a record.
            rows = [[*row[:-1], row[-1][:SHORT_ID]] for row in rows]
        for number, part in enumerate(fitted(table.headers, rows, console.width)):
            if number:
                console.print()
            console.print(part)
        for note in table.new_notes(said):
            console.print(plain(f"Note: {note}", "yellow"), soft_wrap=True)
        console.print()
    if legend:
        console.print(plain(legend, "dim"))
