"""CSV and TSV, with the separator that gives a header."""

import csv
import io
from contextlib import suppress
from pathlib import Path

from bench.core.errors import InputError
from bench.data.files.columns import Columns
from bench.data.files.sheet import Rows, Sheet, below_header

SEPARATORS = ",;\t|"
QUOTING = "Put a text that holds a separator or a quote in quotes, and double its own quotes."


def read_delimited(path: Path, content: str, columns: Columns) -> Sheet:
    if not content.strip():
        raise InputError(f"{path} is empty.")
    tried = []
    for separator in SEPARATORS:
        with suppress(InputError):  # With the wrong separator, quotes are out of place.
            quoted = separator != "\t" or _is_quoted(content)
            sheet, found = below_header(rows_of(path, content, separator, quoted), columns, "line")
            if found:
                return sheet
            tried.append(sheet)
    if not tried:
        raise InputError(f"{path} is not valid CSV. {QUOTING}")
    return max(tried, key=lambda sheet: len(sheet.header))


def rows_of(path: Path, content: str, separator: str, quoted: bool = True) -> Rows:
    """Those that are not empty."""
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    lines = io.StringIO(content, newline="")
    reader = csv.reader(
        lines,
        delimiter=separator,
        strict=True,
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


def _is_quoted(content: str) -> bool:
    """Much TSV, SNLI's for one, quotes nothing: a text may then start with a quote of its own."""
    if '"' not in content:
        return True
    if "\tsentence1_parse\t" in content[:200]:
        return False
    try:
        for _ in rows_of(Path(), content, "\t"):
            pass
    except InputError:
        widths = {line.count("\t") for line in content.split("\n") if line.strip()}
        return len(widths) > 1
    return True
