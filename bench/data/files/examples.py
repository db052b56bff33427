"""From a sheet to its examples. A row that cannot be read is an error, and none is dropped."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from bench.core.errors import InputError, NewerWarning
from bench.core.progress import notice
from bench.data.files.columns import COPY_COLUMNS, Columns, NoLabels, key_of
from bench.data.files.delimited import QUOTING, SEPARATORS
from bench.data.files.json_tables import is_named_json
from bench.data.files.sheet import ROWS_SAMPLED, Sheet, is_empty
from bench.data.files.unnamed import is_running_text
from bench.data.labelled import MAX_CHARACTERS, Row, label_key

# How NLI data marks a pair on which the annotators did not agree.
NO_GOLD_LABEL = {"-1", "-"}
# So many lines that look like rows, in one text, are no accident.
SURELY_ROWS = 3
ROWS_NAMED = 10
SPLIT_NAMES = {"train", "training", "test", "testing", "trial", "dev", "val", "valid", "validation"}
ONE_LABEL = "bench measures a model that chooses one label for a text. Keep one."
FORMULA_ERRORS = {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}


class Examples(NamedTuple):
    rows: list[Row]
    warnings: list[str]
    #: The names of those that were read.
    columns: Sequence[str] = ()
    #: Those that had to be named.
    named: Columns = Columns()
    #: Which column was read as what, for the user.
    reading: str = "each .txt file as a text, and its folder as the label"
    #: `columns` as the file spells them, if it names them.
    header: Sequence[str] = ()
    #: Whether `bench augment` wrote it.
    has_copies: bool = False
    #: Its rows, with those that were left out.
    size: int = 0

    @property
    def label_keys(self) -> set[str]:
        return set(map(label_key, {row.label for row in self.rows}))

    def joined(self, other: "Examples") -> "Examples":
        rows = self.rows + [row._replace(position=self.size + row.position) for row in other.rows]
        warnings = self.warnings + other.warnings
        return self._replace(rows=rows, warnings=warnings, size=self.size + other.size)


def examples_in(path: Path, sheet: Sheet, columns: Columns, warnings: list[str]) -> Examples:
    header, places = sheet.header, (sheet.found or columns).places(str(path), sheet.header)
    warnings += [f"In {path.name}, {what} is not read." for what in sheet.skipped]
    each = zip(places, ("premise", "text", "label")[-len(places) :], strict=True)
    reading = ", ".join(f"column {header[at].strip()!r} as the {role}" for at, role in each)
    if sheet.found not in (None, columns):
        notice(f"{path.name} does not name its columns. Reading {reading}.")
    first = list(islice(sheet.rows, ROWS_SAMPLED))
    sheet = sheet._replace(rows=chain(first, sheet.rows))
    # Of each other column, its first cells.
    others = {
        at: [cells[at] for _, cells in first if at < len(cells)]
        for at in range(len(header))
        if at not in places
    }
    marks_at = next((at for at, cells in others.items() if _name_splits(cells)), None)
    rows = _rows_in(path, sheet, places, marks_at, warnings)
    warnings += _unread_columns(path, header, others)
    if not rows:
        raise InputError(f"{path} has a header but no examples.")
    if marks_at is not None and any(training := [row.is_training for row in rows.values()]):
        said = f"In {path.name}, the column {header[marks_at].strip()!r} marks splits. "
        if all(training):
            said += "All rows are training rows, which flatter a model that has seen them."
        else:
            said += "Your own model is measured without its training rows; bench's do not use it."
        warnings.append(NewerWarning(said))
    names = [key_of(header[at]) for at in places]
    named = columns if sheet.found else columns.needed(header)
    found = Examples(list(rows.values()), warnings, names, named, reading, size=len(rows))
    if not sheet.found:
        spelt = [header[at].strip() for at in places]
        found = found._replace(header=spelt, has_copies={*COPY_COLUMNS} <= {*header})
    labels = found.label_keys
    if len(places) == 3:
        found = found._replace(rows=_with_gold_labels(path, found))
    blank = [number for number, row in rows.items() if not row.text.strip()]
    if len(blank) >= len(found.rows):
        raise InputError(f"Every text in {path} is empty. Is {header[places[-2]]!r} right?")
    _require_no_summary(path, found.rows)
    if blank:
        warnings.append(
            f"{len(blank):,} text(s) in {path.name} are empty, the first at {sheet.at(blank[0])}. "
            "They count as examples, and no attack can change them."
        )
    if sheet.unit == "line" and not is_named_json(path):
        warnings += _swallowed_rows(path, rows, labels)
    return found


def _rows_in(
    path: Path, sheet: Sheet, places: Sequence[int], marks_at: int | None, warnings: list[str]
) -> dict[int, Row]:
    """By their numbers."""
    header, (*sentences_at, label_at), least = sheet.header, places, max(places) + 1
    width = max(at for at, name in enumerate(header) if name.strip() or at in places) + 1
    # A text that was cut at a separator runs on into columns that the header leaves unnamed.
    room = len(header) if sentences_at[-1] == width - 1 else width
    key, name_of = cache(label_key), cache(key_of)
    rows, strays, unlabelled = dict[int, Row](), [], []

    def fault(number: int, said: str) -> InputError:
        return InputError(f"{path}, {sheet.at(number)}, {said}")

    def text_in(number: int, cell: Any) -> str:
        if cell is None or isinstance(cell, list | dict | bytes) or cell != cell:
            raise fault(number, "has no text. Give it one, or remove the row.")
        return str(cell)

    for number, cells in sheet.rows:
        if len(cells) != width and (len(cells) < least or not is_empty(cells[width:])):
            if len(cells) < least or not is_empty(cells[room:]):
                top = "the first" if sheet.found else "the header"
                raise fault(number, f"has {len(cells)} cells where {top} has {width}. {QUOTING}")
            strays.append(str(number))
        label = cells[label_at]
        if isinstance(choices := _as_list(label), list):
            if len(choices) > 1:
                raise fault(number, f"has several labels, {str(choices)[:60]}. {ONE_LABEL}")
            label = choices[0] if choices else None
        if not isinstance(label, str | int | float) or label != label or not key(label):
            if not is_empty(cells):
                unlabelled.append(number)
            continue
        if label in FORMULA_ERRORS:
            raise fault(number, f"has a spreadsheet's error as its label, {label}. Mend that cell.")
        premise = text_in(number, cells[sentences_at[0]]) if len(sentences_at) > 1 else None
        text = text_in(number, cells[sentences_at[-1]])
        is_label_header = name_of(str(label)) == name_of(header[label_at])
        if is_label_header and key_of(text) == key_of(header[sentences_at[-1]]):
            raise fault(number, "repeats the header. Remove it.")
        mark = key(str(cells[marks_at])) if marks_at is not None and marks_at < len(cells) else ""
        rows[number] = Row(text, label, sheet.place(number), premise, mark, len(rows))
    if unlabelled:
        error = fault(unlabelled[0], "has no label that is a word or a number. Give it one.")
        raise error if rows else NoLabels(str(error))
    if strays:
        listed = strays if len(strays) <= ROWS_NAMED else [*strays[:ROWS_NAMED], "..."]
        said = f"{len(strays):,} row(s) of {path.name} have stray text in unnamed columns"
        warnings.append(f"{said}, which is not read: {sheet.unit} {', '.join(listed)}.")
    return rows


def _with_gold_labels(path: Path, pairs: Examples) -> list[Row]:
    # Of two classes, -1 is one.
    none = {"-"} if pairs.label_keys - {"-"} == {"-1", "1"} else NO_GOLD_LABEL
    key = cache(label_key)
    if not (kept := [row for row in pairs.rows if key(row.label) not in none]):
        raise NoLabels(f"No pair in {path} has a gold label.")
    if lost := len(pairs.rows) - len(kept):
        pairs.warnings.append(f"{lost:,} pair(s) in {path.name} have no gold label; left out.")
    return kept


def _require_no_summary(path: Path, rows: Sequence[Row]) -> None:
    """A row of units or of totals would be an example, and its cell a class."""
    for row in (rows[0], rows[-1]):
        if row.text.strip().rstrip(":").casefold() in ("", "total", "sum"):
            counts, label = Counter(label_key(one.label) for one in rows), label_key(row.label)
            is_figure = not re.search(r"[^\W\d_]", label)
            if is_figure and counts[label] == 1 and 2 < len(counts) <= len(rows) / 2:
                raise InputError(
                    f"{path}, {row.place}, looks like a row of totals or units: no text has its "
                    f"label {label!r}. Remove it."
                )


def _as_list(label: Any) -> Any:
    """Labelling tools export one choice as a list, which a CSV file holds as its spelling."""
    if type(label) is str and label[:1] == "[" and len(label) < MAX_CHARACTERS:
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(re.sub(r"""(['"]) +(?=['"])""", r"\1, ", label))
    return label


def _unread_columns(
    path: Path, header: Sequence[str], others: Mapping[int, Sequence[Any]]
) -> Iterator[str]:
    for at, cells in others.items():
        # SNLI's files have each sentence again, parsed.
        name = header[at].strip()
        if name and not key_of(name).endswith("parse") and is_running_text(cells):
            yield NewerWarning(
                f"In {path.name}, the column {name!r} holds running text too, and is not read. If "
                "the model reads it, name it with --premise-column, or with --text-column to "
                "attack it."
            )


def _name_splits(cells: Sequence[Any]) -> bool:
    marks = {label_key(cell) for cell in cells if cell is not None} - {""}
    return bool(marks) and marks <= SPLIT_NAMES


def _swallowed_rows(path: Path, rows: Mapping[int, Row], labels: set[str]) -> list[str]:
    texts = ((line, text) for line, row in rows.items() for text in (row.premise or "", row.text))
    for line, text in (one for one in texts if "\n" in one[1]):
        inner = (re.split(f"[{SEPARATORS}]", part) for part in text.splitlines())
        likely = sum(len(row) > 1 and not labels.isdisjoint(map(label_key, row)) for row in inner)
        if likely >= SURELY_ROWS:
            raise InputError(
                f"{path}, line {line}, has a text with {likely:,} lines that look like rows, so it "
                f"starts with a stray quote. {QUOTING} If it is one text, save the file as JSON."
            )
        if likely:
            return [
                f"The text at line {line} of {path.name} holds lines that look like rows. "
                "If they are, it starts with a stray quote."
            ]
    return []
