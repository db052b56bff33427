"""The tables that JSON, JSON Lines and Python's own lists and dicts can hold."""

import json
import re
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.data.files.columns import Columns, NoLabels
from bench.data.files.decoding import why_not_json
from bench.data.files.lines import numbered_lines
from bench.data.files.sheet import ROWS_SAMPLED, WHOLE, Sheet, are_splits, splits_named_by
from bench.data.files.unnamed import are_phrases, by_content, is_meaningless

_SHAPE = 'It must hold objects such as {"text": "...", "label": "..."}: in a list, or one a line.'


def is_named_json(path: Path) -> bool:
    return ".json" in "".join(path.suffixes).lower()


def read_json(path: Path, content: str, columns: Columns) -> dict[str, Sheet]:
    # Within one value, a comma would stand between the first line's end and the second's start.
    if re.match(r"\s*+[^\r\n]*[}\]][ \t]*[\r\n]\s*[{\[]", content):
        items = [(number, _parsed(path, line, number)) for number, line in numbered_lines(content)]
        return {WHOLE: _of_items(path, items, "line", columns)}
    return of_values(path, _parsed(path, content.rstrip(), 1), columns)


def _parsed(path: Path, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        said = f"line {first_line + error.lineno - 1}, is not valid JSON: {why_not_json(error)}"
        raise InputError(f"{path}, {said}. {_SHAPE}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}, line {first_line}, cannot be read. {_SHAPE}") from None


def of_values(path: Path, whole: Any, columns: Columns) -> dict[str, Sheet]:
    """One under `WHOLE`, or each split under its key."""
    inner = whole.values() if isinstance(whole, dict) else ()
    wrapped = [one for one in inner if isinstance(one, dict) and are_splits(one)]
    if len(wrapped) == 1 and sum(map(_is_table, inner)) == 1 and _is_table(wrapped[0]):
        whole = wrapped[0]  # {"data": {"train": ..., "test": ...}}
    keys = [k for k in whole if _is_table(whole[k])] if isinstance(whole, dict) else []
    if not are_splits(splits := list(filter(splits_named_by, keys))):
        return {WHOLE: _of_table(path, whole, columns)}
    sheets = {key: _of_table(path, whole[key], columns)._replace(part=repr(key)) for key in splits}
    first = sheets[splits[0]]
    others = [f"what {key!r} holds" for key in keys if key not in splits]
    return sheets | {splits[0]: first._replace(skipped=[*first.skipped, *others])}


def _is_table(value: Any) -> bool:
    inner = list(value.values()) if isinstance(value, dict) else value
    return isinstance(inner, list) and bool(inner) and isinstance(inner[0], list | dict)


def _of_table(path: Path, whole: Any, columns: Columns) -> Sheet:
    if isinstance(whole, list):
        return _of_items(path, list(enumerate(whole, 1)), "item", columns)
    if not isinstance(whole, dict):
        raise InputError(f"{path} is no data file. {_SHAPE}")
    if isinstance(whole.get("columns"), list) and isinstance(whole.get("data"), list):
        header = list(map(str, whole["columns"]))
        rows = list(enumerate((r if isinstance(r, list) else [r] for r in whole["data"]), 1))
        unnamed = is_meaningless(header) and by_content(iter([(0, header), *rows]), columns, "item")
        return unnamed or Sheet(header, iter(rows), "item")
    has_header = columns.is_header(list(whole))
    arrays = [value for value in whole.values() if isinstance(value, list) and value]
    lists = [array for array in arrays if isinstance(array[0], dict)]
    # A single list of objects is a column too, if two or more others stand beside it.
    are_columns = all(isinstance(value, list | dict) for value in whole.values())
    are_columns = are_columns and len(whole) >= (3 if lists else 1)
    if arrays and not lists and not has_header and all(map(_is_table, arrays)):
        lists, are_columns = arrays, False
    if len(lists) > 1:
        raise InputError(f"{path} holds several lists of examples. Save each as a file.")
    if lists and not are_columns:
        return _of_table(path, lists[0], columns)
    if not has_header:
        try:
            columns.places(str(path), list(whole))
        except NoLabels as error:  # Its keys may be labels, or texts.
            raise NoLabels(f"{error} If those are no columns: {_SHAPE}") from None
    return _of_columns(whole) if are_columns else _of_table(path, [whole], columns)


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
    keys = {key: None for column in columns for key in column}
    rows = ([column.get(key) for column in columns] for key in keys)
    return Sheet(list(whole), enumerate(rows, 1), "item")
