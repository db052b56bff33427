"""Reading a CSV file of labelled texts or sentence pairs."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from bench.core.errors import InputError
from bench.core.files import read_users_file
from bench.data.dataset import Split
from bench.data.labelled import doubtful_labels, index_labels, label_key

SEPARATORS = ",;\t|"
LAYOUTS = (("premise", "hypothesis", "label"), ("premise", "text", "label"), ("text", "label"))
# How NLI data marks a pair on which the annotators did not agree.
NO_GOLD_LABEL = ("-1", "-")
ROWS_SEARCHED_FOR_HEADER = 20
_QUOTING = "Put a text that holds a separator or a quote in quotes, and double its own quotes."


def read_csv(path: Path) -> tuple[list[str], Split, list[str]]:
    """The names of the labels, every example, and warnings. Only empty rows go uncounted."""
    content = read_users_file(path, "data file")
    csv.field_size_limit(max(csv.field_size_limit(), len(content)))
    header, rows = _find_header(path, content)
    columns = _layout(header)
    for column in columns:
        if header.count(column) > 1:
            raise InputError(f"{path} has two columns named {column!r}. Rename one.")
    *sentences_at, label_at = places = [header.index(column) for column in columns]
    examples, labels, lines, left_out = [], [], [], 0
    for line, cells in rows:
        if _names(cells) == header:
            raise InputError(f"{path}, line {line}, repeats the header. Remove that line.")
        if len(cells) <= max(places) or any(map(str.strip, cells[len(header) :])):
            raise InputError(
                f"{path}, line {line}, has {len(cells)} cells where the header has "
                f"{len(header)}. {_QUOTING}"
            )
        if not cells[label_at].strip():
            raise InputError(f"{path}, line {line}, has no label. Give it one, or remove the row.")
        if len(sentences_at) > 1 and label_key(cells[label_at]) in NO_GOLD_LABEL:
            left_out += 1
            continue
        lines.append(line)
        examples.append([cells[place] for place in sentences_at])
        labels.append(cells[label_at])
    if not examples:
        raise InputError(f"{path} has a header but no examples.")
    *premises, texts = map(list, zip(*examples, strict=True))
    names, split = index_labels(texts, labels, *premises)
    warnings = doubtful_labels(names, split)
    if left_out:
        warnings.append(f"{left_out:,} pair(s) labelled -1 or - have no gold label; left out.")
    keys = set(map(label_key, names))
    for line, sentences in zip(lines, examples, strict=True):
        if any("\n" in text and _holds_rows(text, keys) for text in sentences):
            warnings.append(
                f"The text at line {line} of {path.name} holds lines that look like rows. "
                "If they are, it starts with a stray quote."
            )
            break
    return names, split, warnings


def _layout(header: list[str]) -> tuple[str, ...]:
    return next((columns for columns in LAYOUTS if set(columns) <= set(header)), ())


def _holds_rows(text: str, labels: set[str]) -> bool:
    rows = (re.split(f"[{SEPARATORS}]", line) for line in text.splitlines())
    return any(len(row) > 1 and {label_key(row[0]), label_key(row[-1])} & labels for row in rows)


def _names(cells: list[str]) -> list[str]:
    names = [cell.strip().casefold() for cell in cells]
    while not names[-1]:
        names.pop()
    return names


def _rows(path: Path, content: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the line on which it starts."""
    reader = csv.reader(io.StringIO(content, newline=""), delimiter=separator, strict=True)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}, is not valid CSV: {error}. {_QUOTING}") from None


def _find_header(path: Path, content: str) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    first_rows = []
    for separator in SEPARATORS:
        rows = _rows(path, content, separator)
        with suppress(InputError):  # With the wrong separator, quotes are out of place.
            for place, (_, cells) in enumerate(islice(rows, ROWS_SEARCHED_FOR_HEADER)):
                if _layout(_names(cells)):
                    return _names(cells), rows
                if place == 0:
                    first_rows.append(cells)
    if not content.strip():
        raise InputError(f"{path} is empty.")
    found = ", ".join(repr(cell[:40]) for cell in max(first_rows, key=len, default=[])[:12])
    raise InputError(
        f"{path} needs a header with the columns 'text' and 'label', or 'premise', "
        "'hypothesis' and 'label'. "
        f"Its first row has {found or 'no valid CSV'}. Rename the columns, or add a header."
    )
