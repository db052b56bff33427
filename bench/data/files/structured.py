"""JSON, JSON Lines, Parquet and Excel."""

import io
import json
import re
from collections.abc import Iterable
from itertools import zip_longest
from pathlib import Path
from typing import Any

from bench.core.errors import InputError, describe
from bench.data.files.columns import Columns
from bench.data.files.sheet import ROWS_SAMPLED, Sheet, below_header, is_empty
from bench.data.files.unnamed import by_content

_SHAPE = 'It must hold objects such as {"text": "...", "label": "..."}: in a list, or one a line.'


def read_json(path: Path, content: str) -> Sheet:
    try:
        whole = json.loads(content)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise _invalid(path, error.lineno, error) from None
        lines = enumerate(re.split(r"\r\n?|\n", content), 1)
        return _of_objects(path, [(n, _line(path, n, s)) for n, s in lines if s.strip()], "line")
    except (ValueError, RecursionError):
        raise InputError(f"{path} is no data file. {_SHAPE}") from None
    if isinstance(whole, dict):
        values = list(whole.values())
        lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
            rows = (row if isinstance(row, list) else [row] for row in whole["data"])
            return Sheet(list(map(str, whole["columns"])), enumerate(rows, 1), "item")
        if len(lists) > 1:
            raise InputError(f"{path} holds several lists of examples. Save each as a file.")
        are_columns = values and all(isinstance(value, list | dict) for value in values)
        if are_columns and len(values) > len(lists) + bool(lists):
            return _of_columns(whole)
        whole = lists[0] if lists else [whole]
    if not isinstance(whole, list):
        raise InputError(f"{path} is no data file. {_SHAPE}")
    return _of_objects(path, list(enumerate(whole, 1)), "item")


def parquet_table(path: Path, content: bytes) -> Any:
    from pyarrow import ArrowException, BufferReader, parquet

    try:
        return parquet.read_table(BufferReader(content))
    except (ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {error}") from None


def read_parquet(path: Path, content: bytes, columns: Columns) -> Sheet:
    table = parquet_table(path, content)
    wanted = columns.places(str(path), table.column_names)
    # The other columns may be large, and are only searched for running text.
    cells = (
        (one if n in wanted else one[: ROWS_SAMPLED * ("string" in str(one.type))]).to_pylist()
        for n, one in enumerate(table.columns)
    )
    rows = zip_longest(*cells)
    return Sheet(table.column_names, enumerate(rows, 1), "row", has_index=True)


def read_excel(path: Path, content: bytes, columns: Columns) -> Sheet:
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(content), read_only=True, data_only=True)
        sheets = {}
        for page in book.worksheets:
            page.reset_dimensions()  # Some programs write a wrong size, which would cut rows off.
            rows = [row for row in enumerate(page.values, 1) if not is_empty(row[1])]
            width = max((len(cells) for _, cells in rows), default=0)
            # An empty cell is an empty text, as it would be in CSV.
            filled = [
                (n, ["" if c is None else c for c in cells] + [""] * (width - len(cells)))
                for n, cells in rows
            ]
            sheet, has_header = below_header(iter(filled), columns, "row")
            unnamed = None if has_header else by_content(iter(filled), columns, "row")
            sheets[page.title] = unnamed or sheet, has_header
    except Exception as error:  # The zip, XML and cell readers each have errors of their own.
        raise InputError(f"{path} is no whole Excel workbook. {describe(error)}") from None
    found = [title for title, (_, has_header) in sheets.items() if has_header]
    if len(found) > 1:
        raise InputError(f"{path} has examples on the sheets {', '.join(found)}. Save each alone.")
    sheet = sheets.pop(chosen := found[0] if found else next(iter(sheets)))[0]
    others = [f"the sheet {title!r}" for title, (one, _) in sheets.items() if len(one.header) > 1]
    part = f"the sheet {chosen!r}" if sheets else ""
    return sheet._replace(skipped=[*sheet.skipped, *others], part=part)


def _line(path: Path, number: int, line: str) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise _invalid(path, number, error) from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}, line {number}, cannot be read. {_SHAPE}") from None


def _invalid(path: Path, line: int, error: json.JSONDecodeError) -> InputError:
    return InputError(f"{path}, line {line}, is not valid JSON: {error.msg}. {_SHAPE}")


def _of_objects(path: Path, items: list[tuple[int, Any]], unit: str) -> Sheet:
    for number, item in items:
        if not isinstance(item, dict):
            raise InputError(f"{path}, {unit} {number}, is no object. {_SHAPE}")
    header = list({key: None for _, item in items for key in item})
    return Sheet(header, ((n, list(map(item.get, header))) for n, item in items), unit)


def _of_columns(whole: dict[str, Any]) -> Sheet:
    """Each column as a list, or by row number as pandas writes it."""
    columns = [dict(enumerate(c)) if isinstance(c, list) else c for c in whole.values()]
    keys: Iterable[Any] = {key: None for column in columns for key in column}
    rows = ([column.get(key) for column in columns] for key in keys)
    return Sheet(list(whole), enumerate(rows, 1), "item")
