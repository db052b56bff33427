"""From a file to its sheets. Its content tells its format, since a name can mislead."""

import io
import re
from itertools import chain, zip_longest
from math import inf
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from bench.core.errors import InputError, describe
from bench.data.files import lines
from bench.data.files.columns import Columns
from bench.data.files.decoding import ZIP, content_of, decoded, require_modest
from bench.data.files.delimited import read_delimited, rows_of
from bench.data.files.json_tables import is_named_json, read_json
from bench.data.files.sheet import WHOLE, Sheet, are_splits, below_header, is_empty
from bench.data.files.unnamed import by_content
from bench.data.labelled import label_key

PARQUET_ROWS = 1024
# Zstandard, 7-Zip and RAR.
OTHER_ARCHIVES = (b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a")


def read_sheets(path: Path, columns: Columns, warnings: list[str]) -> dict[str, Sheet]:
    """One under `WHOLE`, or each of the file's splits under its own name."""
    content = content_of(path)
    if content.startswith(b"PAR1"):
        return {WHOLE: _parquet(path, content, columns)}
    if content.startswith(ZIP):
        return _workbook(path, content, columns)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is in Excel's old format. Save it as .xlsx or as CSV.")
    if content[257:263] in (b"ustar\0", b"ustar ") or content.startswith(OTHER_ARCHIVES):
        raise InputError(f"{path} is an archive. Unpack it, and name its file or folder.")
    text = decoded(path, content, warnings)
    if text.lstrip().startswith("```") and text.rstrip().endswith("```"):
        raise InputError(f"{path} is inside a code fence. Remove its first and last line.")
    if labels := lines.labels_beside(path):
        return {WHOLE: lines.side_by_side(path, text, labels, warnings)}
    if re.match(r'\s*(\{\s*["}]|\[\s*([{\]]|\[\s*"))', text) or is_named_json(path):
        return read_json(path, text, columns)
    classes = path.with_name("classes.txt")
    if re.match(r'"?\d+"?,', text) and not columns.given() and classes.is_file():
        return {WHOLE: _ag_news(path, text, classes)}
    if lines.is_fasttext(text):
        return {WHOLE: Sheet(lines.HEADER, lines.fasttext_rows(path, text))}
    return {WHOLE: read_delimited(path, text, columns)}


def _ag_news(path: Path, text: str, classes: Path) -> Sheet:
    """Zhang et al.'s format: no header; a class from 1, and then the parts of the text."""
    listed = decoded(classes, content_of(classes), []).strip().splitlines()
    names = {str(number): name.strip() for number, name in enumerate(listed, 1)}
    rows = rows_of(path, text, ",")
    examples = ((n, [" ".join(parts), names.get(label_key(one))]) for n, (one, *parts) in rows)
    return Sheet(lines.HEADER, examples)


def parquet_table(path: Path, content: bytes) -> Any:
    from pyarrow import ArrowException, BufferReader, Table, parquet

    try:
        file, batches, size = parquet.ParquetFile(BufferReader(content)), [], 0
        # Its own account of its size counts a repeated text once.
        for batch in file.iter_batches(PARQUET_ROWS):
            require_modest(path, len(content), size := size + batch.nbytes, most=inf)
            batches.append(batch)
        return Table.from_batches(batches, file.schema_arrow)
    except (ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {error}") from None


def _parquet(path: Path, content: bytes, columns: Columns) -> Sheet:
    table = parquet_table(path, content)
    wanted = columns.places(str(path), table.column_names)
    # Other columns may be large. They matter only as running text, or as the names of splits.
    cells = (
        chain.from_iterable(chunk.to_pylist() for chunk in column.chunks)
        if n in wanted or "string" in str(column.type)
        else ()
        for n, column in enumerate(table.columns)
    )
    return Sheet(table.column_names, enumerate(zip_longest(*cells), 1), "row", has_index=True)


def _workbook(path: Path, content: bytes, columns: Columns) -> dict[str, Sheet]:
    from openpyxl import load_workbook

    try:
        with ZipFile(io.BytesIO(content)) as archive:
            require_modest(path, len(content), sum(one.file_size for one in archive.infolist()))
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = {page.title: _worksheet(page, columns) for page in book.worksheets}
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The zip, XML and cell readers each have errors of their own.
        raise InputError(f"{path} is no whole Excel workbook. {describe(error)}") from None
    found = [title for title, s in sheets.items() if not s.found and columns.is_header(s.header)]
    if are_splits(found):
        return {title: sheets[title] for title in found}
    if len(found) > 1:
        raise InputError(f"{path} has examples on the sheets {', '.join(found)}. Save each alone.")
    sheet = sheets.pop(found[0] if found else next(iter(sheets)))
    skipped = [*sheet.skipped, *(other.part for other in sheets.values() if len(other.header) > 1)]
    return {WHOLE: sheet._replace(skipped=skipped, part=sheet.part if sheets else "")}


def _worksheet(page: Any, columns: Columns) -> Sheet:
    page.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
    rows = [row for row in enumerate(page.values, 1) if not is_empty(row[1])]
    width = max((len(cells) for _, cells in rows), default=0)
    # An empty cell is an empty text, as it would be in CSV.
    rows = [(n, ["" if c is None else c for c in r] + [""] * (width - len(r))) for n, r in rows]
    sheet = below_header(iter(rows), columns, "row")
    if not columns.is_header(sheet.header):
        sheet = by_content(iter(rows), columns, "row") or sheet
    return sheet._replace(part=f"the sheet {page.title!r}")
