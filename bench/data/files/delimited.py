"""CSV and TSV, with the separator that gives a header."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bench.core.errors import InputError
from bench.data.files.columns import Columns, NoLabels
from bench.data.files.lines import MARKED, NUMBERED, marked
from bench.data.files.sheet import ROWS_SAMPLED, Rows, Sheet, below_header
from bench.data.files.unnamed import by_content

SEPARATORS = ",;\t|"
QUOTING = "Put a text that holds a separator or a quote in quotes, and double its own quotes."


def read_delimited(path: Path, content: str, columns: Columns) -> Sheet:
    if not content.strip():
        raise InputError(f"{path} is empty.")
    tried = []
    for separator in SEPARATORS:
        with suppress(InputError):  # With the wrong separator, quotes are out of place.
            quoted = separator != "\t" or _is_quoted(content)
            tried.append(below_header(rows_of(path, content, separator, quoted), columns, "line"))
            if columns.is_header(tried[-1].header):
                return tried[-1]
    # From what texts seldom hold by chance to what they often do.
    for way in ("\t", "|", MARKED, ";", ",", NUMBERED):
        with suppress(InputError):
            if isinstance(way, str):
                quoted = way != "\t" or _is_quoted(content, may_join_lines=False)
                sheet = by_content(rows_of(path, content, way, quoted), columns, "line")
            else:
                sheet = None if columns.given() else marked(path, content, way)
            if sheet:
                return sheet
    if not tried:
        raise InputError(f"{path} is not valid CSV. {QUOTING}")
    widest = max(reversed(tried), key=lambda sheet: len(sheet.header))
    if len(" ".join(widest.header).split()) > 3 and not _has_columns(path, content):
        raise NoLabels(
            f"{path} has no columns: no comma, semicolon, tab or | divides its lines alike. "
            "Give each line a text, a tab and a label. Or name it test_text.txt, and put the "
            "labels line for line in test_labels.txt."
        )
    return widest


def _has_columns(path: Path, content: str) -> bool:
    for separator in SEPARATORS:
        widths: list[bool] = []
        with suppress(InputError):  # Up to a stray quote.
            rows = rows_of(path, content, separator, separator != "\t")
            widths.extend(len(cells) > 1 for _, cells in islice(rows, ROWS_SAMPLED))
        if sum(widths) > len(widths) * 2 / 3:
            return True
    return False


def rows_of(path: Path, content: str, separator: str, quoted: bool = True) -> Rows:
    """Those that are not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    lines = io.StringIO(content, newline="")
    reader = csv.reader(
        lines,
        delimiter=separator,
        strict=True,
        skipinitialspace=quoted and _is_spaced(content, separator),
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}, is not valid CSV: {error}. {QUOTING}") from None


def _is_spaced(content: str, separator: str) -> bool:
    """Typed as `pos, "fine, warm"`. Without such quotes, a text keeps the space that starts it."""
    first = re.match(r"\s*([^\r\n]*)", content)
    cells = first[1].split(separator)[1:] if first else []
    is_header_spaced = bool(cells) and all(re.match(r' +"?\w[\w -]{0,30}"? *$', c) for c in cells)
    return is_header_spaced and bool(
        re.search(rf'^[^"\r\n]*\{separator} +"', content, re.MULTILINE)
    )


def _is_quoted(content: str, may_join_lines: bool = True) -> bool:
    """Much TSV, SNLI's for one, quotes nothing: a text may then start with a quote of its own."""
    if '"' not in content:
        return True
    if "\tsentence1_parse\t" in content[:200]:
        return False
    tabs = [line.count("\t") for line in content.split("\n") if line.strip()]
    is_even = len(set(tabs)) == 1
    try:
        rows = sum(1 for _ in rows_of(Path(), content, "\t"))
    except InputError:
        return not is_even
    return may_join_lines or not is_even or rows >= len(tabs)
