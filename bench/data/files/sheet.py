"""What every format is read into."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from bench.data.files.columns import Columns

ROWS_SEARCHED_FOR_HEADER = 20
#: Enough to tell what a column holds.
ROWS_SAMPLED = 200
#: In place of a split's name, for a file that is one table.
WHOLE = "all"
SPLIT_WORDS = {
    "train": {"train", "training"},
    "validation": {"validation", "valid", "val", "dev"},
    "test": {"test"},
}
#: Each with the number of the line, row or item at which it starts.
Rows = Iterator[tuple[int, Sequence[Any]]]


class Sheet(NamedTuple):
    header: Sequence[str]
    rows: Rows
    #: What the numbers of its rows count.
    unit: str = "line"
    #: What else in the file may hold examples.
    skipped: Sequence[str] = ()
    #: The columns to read, if they were found without a header's help.
    found: Columns | None = None
    #: Whether only programs show it, which count from 0.
    has_index: bool = False
    #: Which part of the file it is, if that has several.
    part: str = ""

    def at(self, number: int, aside: str = "") -> str:
        return f"{self.unit} {number}{aside}" + (f" of {self.part}" if self.part else "")

    def place(self, number: int) -> str:
        has_index = self.has_index or self.unit == "item"
        return self.at(number, f" (index {number - 1})" if has_index else "")


def splits_named_by(name: str) -> list[str]:
    words = set(re.split(r"[^a-z]+", name.lower()))
    return [split for split, own in SPLIT_WORDS.items() if own & words]


def are_splits(names: Iterable[str]) -> bool:
    """Whether each names one split, and not all the same."""
    each = list(map(splits_named_by, names))
    return all(len(one) == 1 for one in each) and len({one[0] for one in each}) > 1


def is_empty(cells: Iterable[Any]) -> bool:
    return not any(cell is not None and (type(cell) is not str or cell.strip()) for cell in cells)


def below_header(rows: Rows, columns: Columns, unit: str) -> Sheet:
    """From the first row that names the text and the label. If none does, the widest at the top."""
    headers = []
    for number, cells in islice(rows, ROWS_SEARCHED_FOR_HEADER):
        headers.append(["" if cell is None else str(cell) for cell in cells])
        if columns.is_header(headers[-1]):
            *above, width = (sum(map(bool, cells)) for cells in headers)
            skipped = [f"what stands above the header at {unit} {number}"] if width in above else []
            return Sheet(headers[-1], rows, unit, skipped)
    # pandas leaves the header's first cell empty, above its index.
    widest = max(headers[:3], key=lambda cells: bool(cells) + sum(map(bool, cells[1:])), default=[])
    return Sheet(widest, rows, unit)
