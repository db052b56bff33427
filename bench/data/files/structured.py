"""JSON, JSON Lines, Parquet and Excel."""

import io
import json
from collections.abc import Iterable
from itertools import zip_longest
from math import inf
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from bench.core.errors import InputError, describe
from bench.data.files.columns import Columns, NoLabels
from bench.data.files.decoding import why_not_json
from bench.data.files.lines import numbered_lines
from bench.data.files.packed import require_modest
from bench.data.files.sheet import (
    ROWS_SAMPLED,
    Sheet,
    are_splits,
    below_header,
    is_empty,
    splits_named_by,
)
from bench.data.files.unnamed import are_phrases, by_content, is_meaningless

PARQUET_ROWS = 1024
_SHAPE = 'It must hold objects such as {"text": "...", "label": "..."}: in a list, or one a line.'


def read_json(path: Path, content: str, columns: Columns) -> Sheet | dict[str, Sheet]:
    try:
        whole = json.loads(content)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise _invalid(path, error.lineno, error) from None
        items = [(number, _line(path, number, line)) for number, line in numbered_lines(content)]
        return _of_items(path, items, "line", columns)
    except (ValueError, RecursionError):
        raise InputError(f"{path} is no data file. {_SHAPE}") from None
    return of_values(path, whole, columns)


def of_values(path: Path, whole: Any, columns: Columns) -> Sheet | dict[str, Sheet]:
    """Of what JSON can hold. If that is several splits, each by its key."""
    inner = whole.values() if isinstance(whole, dict) else ()
    wrapped = [one for one in inner if isinstance(one, dict) and are_splits(one)]
    if len(wrapped) == 1 and sum(map(_is_table, inner)) == 1 and _is_table(wrapped[0]):
        whole = wrapped[0]  # {"data": {"train": ..., "test": ...}}
    keys = [k for k in whole if _is_table(whole[k])] if isinstance(whole, dict) else []
    if not are_splits(splits := list(filter(splits_named_by, keys))):
        return _of_table(path, whole, columns)
    sheets = {key: _of_table(path, whole[key], columns)._replace(part=repr(key)) for key in splits}
    first = sheets[splits[0]]
    others = [f"what {key!r} holds" for key in keys if key not in splits]
    return sheets | {splits[0]: first._replace(skipped=[*first.skipped, *others])}


def _is_table(value: Any) -> bool:
    inner = list(value.values()) if isinstance(value, dict) else value
    return isinstance(inner, list) and bool(inner) and isinstance(inner[0], list | dict)


def _of_table(path: Path, whole: Any, columns: Columns) -> Sheet:
    if isinstance(whole, dict):
        values, has_header = list(whole.values()), columns.is_header(list(whole))
        lists = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
        if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
            header = list(map(str, whole["columns"]))
            rows = list(enumerate((r if isinstance(r, list) else [r] for r in whole["data"]), 1))
            unnamed = is_meaningless(header) and by_content(
                iter([(0, header), *rows]), columns, "item"
            )
            return unnamed or Sheet(header, iter(rows), "item")
        arrays = [value for value in values if isinstance(value, list) and value]
        if arrays and not lists and all(map(_is_table, arrays)) and not has_header:
            values = lists = arrays
        if len(lists) > 1:
            raise InputError(f"{path} holds several lists of examples. Save each as a file.")
        are_columns = values and all(isinstance(value, list | dict) for value in values)
        is_flat = are_columns and len(values) > len(lists) + bool(lists)
        if not has_header and (is_flat or not lists):
            try:
                columns.places(str(path), list(whole))
            except NoLabels as error:  # Its keys may be labels, or texts.
                raise NoLabels(f"{error} If those are no columns: {_SHAPE}") from None
        if is_flat:
            return _of_columns(whole)
        whole = lists[0] if lists else [whole]
    if not isinstance(whole, list):
        raise InputError(f"{path} is no data file. {_SHAPE}")
    return _of_items(path, list(enumerate(whole, 1)), "item", columns)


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


def read_excel(path: Path, content: bytes, columns: Columns) -> Sheet | dict[str, Sheet]:
    from openpyxl import load_workbook

    try:
        with ZipFile(io.BytesIO(content)) as archive:
            require_modest(path, len(content), sum(one.file_size for one in archive.infolist()))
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
    except (InputError, MemoryError):
        raise
    except Exception as error:  # The zip, XML and cell readers each have errors of their own.
        raise InputError(f"{path} is no whole Excel workbook. {describe(error)}") from None
    found = [title for title, (_, has_header) in sheets.items() if has_header]
    if are_splits(found):
        return {title: sheets[title][0]._replace(part=f"the sheet {title!r}") for title in found}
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
    return InputError(f"{path}, line {line}, is not valid JSON: {why_not_json(error)}. {_SHAPE}")


def _of_items(path: Path, items: list[tuple[int, Any]], unit: str, columns: Columns) -> Sheet:
    if items and all(isinstance(item, list) for _, item in items):
        return _of_lists(items, unit, columns)
    for number, item in items:
        if not isinstance(item, dict):
            raise InputError(f"{path}, {unit} {number}, is no object. {_SHAPE}")
    header = list({key: None for _, item in items for key in item})
    return Sheet(header, ((n, list(map(item.get, header))) for n, item in items), unit)


def _of_lists(rows: list[tuple[int, list[Any]]], unit: str, columns: Columns) -> Sheet:
    """`[text, label]`, with or without a header."""
    header = list(map(str, rows[0][1]))
    if columns.is_header(header):
        return Sheet(header, iter(rows[1:]), unit)
    if unnamed := by_content(iter(rows), columns, unit):
        return unnamed
    numbers = [str(number) for number in range(1, len(header) + 1)]
    sample = [list(map(str, cells)) for _, cells in rows[:ROWS_SAMPLED] if len(cells) == 2]
    # In a small split, no label need repeat.
    texts = [n for n, held in enumerate(zip(*sample, strict=True)) if are_phrases(held)]
    if len(header) == 2 and len(texts) == 1 and not columns.given():
        text, label = texts[0], 1 - texts[0]
        # Otherwise the first row may be a header.
        if " " in header[text] or header[label] in (cells[label] for cells in sample[1:]):
            columns = Columns(text_column=numbers[text], label_column=numbers[label])
    return Sheet(numbers, iter(rows), unit, found=columns)


def _of_columns(whole: dict[str, Any]) -> Sheet:
    """Each column as a list, or by row number as pandas writes it."""
    columns = [dict(enumerate(c)) if isinstance(c, list) else c for c in whole.values()]
    keys: Iterable[Any] = {key: None for column in columns for key in column}
    rows = ([column.get(key) for column in columns] for key in keys)
    return Sheet(list(whole), enumerate(rows, 1), "item")
