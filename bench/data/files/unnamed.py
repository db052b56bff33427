"""Columns whose names say nothing, or that have none, told apart by what they hold."""

import re
from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

from bench.data.files.columns import Columns, key_of
from bench.data.files.sheet import ROWS_SAMPLED, Rows, Sheet
from bench.data.labelled import is_number, label_key

# What programs call a column when nobody has: v1, X2, col_0, or just its number.
_MEANINGLESS = re.compile(r"(v|x|c|col|column|field|var)?\d{1,2}")
# What pandas calls a column that has no name.
_PLACEHOLDER = re.compile(r"^Unnamed: \d+$")
_MOMENT = re.compile(r"\b(1[89]|20)\d\d\b|\d:\d\d|\b\d\d?([-/.])\w+\2\d\d\b|\d \w+ ago$")
MOST_DATE_WORDS = 7
RUNNING_WORDS, MOST_LABEL_WORDS = 3, 4
# In fewer rows than these, a class may well occur only once.
FEW_ROWS = 10


def by_content(rows: Rows, columns: Columns, unit: str) -> Sheet | None:
    """For a table without a header that names the text and the label; None if that leaves doubt."""
    first = list(islice(rows, ROWS_SAMPLED))
    sample = [["" if cell is None else str(cell).strip() for cell in cells] for _, cells in first]
    widths = [sum(map(bool, cells)) for cells in sample]
    start = next((n for n, width in enumerate(widths) if width > 1), None)
    if start is None:
        return None
    top, given = [_PLACEHOLDER.sub("", cell) for cell in sample[start]], columns.given().values()
    has_header = is_meaningless(top)
    if given and (has_header or not all(name.strip().isdecimal() for name in given)):
        return None
    body = [cells for cells in sample[start + has_header :] if len(cells) >= len(top)]
    header = top if has_header else [str(number) for number in range(1, len(top) + 1)]
    if len(body) < max(2, (len(sample) - start) / 2) and not given:
        return None
    if not given:
        held = {name: [cells[n] for cells in body] for n, name in enumerate(header) if name}
        texts = [name for name, cells in held.items() if are_phrases(cells)]
        dates = [name for name, cells in held.items() if _are_dates(cells) and [name] != texts]
        held = {name: cells for name, cells in held.items() if name not in dates}
        texts = [name for name in texts if name in held]
        if len(texts) > 1:  # Labels may be phrases too.
            texts = [name for name in texts if not are_labels(held[name])]
        labels = [name for name in held if name not in texts and any(held[name])]
        if len(labels) > 1:  # Only a column of ids is surely no label.
            labels = [name for name in labels if len(set(held[name])) < len(body)]
            labels = labels if all(len(set(held[name])) > 1 for name in labels) else []
        if len(texts) != 1 or len(labels) != 1 or not are_labels(held[labels[0]]):
            return None
        if not has_header and _may_be_a_header(held[texts[0]], held[labels[0]]):
            return None
        columns = Columns(text_column=texts[0], label_column=labels[0])
    skipped = [f"what stands above {unit} {first[start][0]}"] if start else []
    return Sheet(header, chain(first[start + has_header :], rows), unit, skipped, columns)


def is_running_text(cells: Sequence[Any]) -> bool:
    """Sentences, and not dates or a few names that repeat."""
    texts = [cell for cell in cells if isinstance(cell, str) and cell.strip()]
    running = [
        text
        for text in texts
        if len(re.findall(r"[^\W\d_]+(?:\s|\W*$)", text[:300])) >= RUNNING_WORDS
    ]
    are_names = len(set(running)) <= len(running) / 2 and all(map(str.istitle, running))
    return len(running) >= len(texts) / 2 and not are_names and not _are_dates(texts)


def _are_dates(cells: Sequence[str]) -> bool:
    """In any language: each has a year or a time, and hardly more words than numbers."""

    def is_date(cell: str) -> bool:
        words, numbers = (len(re.findall(one, cell)) for one in (r"[^\W\d_]+", r"\d+"))
        is_terse = words <= min(MOST_DATE_WORDS, 2 * numbers + 1)
        return is_terse and not is_number(cell) and bool(_MOMENT.search(cell))

    filled = [cell[:300] for cell in cells if cell]
    return sum(map(is_date, filled)) >= 0.9 * len(filled) > 0


def is_meaningless(cells: Sequence[str]) -> bool:
    return all(_MEANINGLESS.fullmatch(key_of(cell)) for cell in cells if cell)


def are_phrases(cells: Sequence[str]) -> bool:
    phrases = [cell for cell in cells if re.search(r"[^\W\d].*\s|\s.*[^\W\d]", cell[:300])]
    return len(phrases) >= len(cells) / 2


def are_labels(cells: Sequence[str]) -> bool:
    keys = set(map(label_key, cells)) - {""}
    are_short = all(len(key.split()) <= MOST_LABEL_WORDS for key in keys)
    are_clauses = all(" " in key and key.endswith((".", "!", "?")) for key in keys)
    return are_short and not (keys and are_clauses) and len(keys) <= max(3, len(cells) / 2)


def _may_be_a_header(texts: Sequence[str], labels: Sequence[str]) -> bool:
    first, *others = map(label_key, labels)
    if first in others or is_number(first):
        return False
    is_title = len(texts[0].split()) < RUNNING_WORDS or texts[0].endswith(("?", ":"))
    return is_title or len(others) >= FEW_ROWS or all(map(is_number, others))
