"""From one file to its examples. A row that cannot be read is an error, and none is dropped."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

from bench.core.errors import InputError, NewerWarning
from bench.core.progress import notice
from bench.data.files.columns import Columns, NoLabels, key_of
from bench.data.files.decoding import content_of, decoded
from bench.data.files.delimited import QUOTING, SEPARATORS, read_delimited, rows_of
from bench.data.files.lines import fasttext, labels_beside, side_by_side
from bench.data.files.packed import ZIP
from bench.data.files.sheet import ROWS_SAMPLED, Sheet, is_empty
from bench.data.files.structured import read_excel, read_json, read_parquet
from bench.data.files.unnamed import is_running_text
from bench.data.labelled import MAX_CHARACTERS, label_key

# How NLI data marks a pair on which the annotators did not agree.
NO_GOLD_LABEL = {"-1", "-"}
# So many lines that look like rows, in one text, are no accident.
SURELY_ROWS = 3
ROWS_NAMED = 10
SPLIT_NAMES = {"train", "training", "test", "testing", "trial", "dev", "val", "valid", "validation"}
ONE_LABEL = "bench measures a model that chooses one label for a text. Keep one."
FORMULA_ERRORS = {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
CLASS_NAMES = "classes.txt"
# Zstandard, 7-Zip and RAR.
OTHER_ARCHIVES = (b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a")


@dataclass
class Examples:
    texts: list[str] = field(default_factory=list)
    labels: list[object] = field(default_factory=list)
    premises: list[str] | None = None
    #: Where each stands, such as `line 968`.
    places: list[str] = field(default_factory=list)
    #: What a column of splits calls each, if there is one.
    marks: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    #: The names of those that were read.
    columns: list[str] = field(default_factory=list)
    #: Those that had to be named.
    named: Columns = field(default_factory=Columns)
    #: Which column was read as what, for the user.
    reading: str = "each .txt file as a text, and its folder as the label"

    def extend(self, other: "Examples") -> None:
        self.texts += other.texts
        self.labels += other.labels
        self.places += other.places
        self.warnings += other.warnings
        self.premises = self.premises and self.premises + (other.premises or [])

    def leave_out(self, path: Path, unlabelled: list[bool]) -> None:
        kept = [not flag for flag in unlabelled]
        self.texts, self.labels = [*compress(self.texts, kept)], [*compress(self.labels, kept)]
        self.premises = list(compress(self.premises or (), kept))
        self.places, self.marks = [*compress(self.places, kept)], [*compress(self.marks, kept)]
        self.warnings.append(
            f"{sum(unlabelled):,} pair(s) in {path.name} have no gold label; left out."
        )


def read_examples(path: Path, columns: Columns) -> Examples:
    warnings: list[str] = []
    if isinstance(sheet := read_sheets(path, columns, warnings), dict):
        raise InputError(f"{path} holds several splits itself. Name it, and not its folder.")
    return examples_in(path, sheet, columns, warnings)


def examples_in(path: Path, sheet: Sheet, columns: Columns, warnings: list[str]) -> Examples:
    found = Examples(warnings=warnings)
    header, rows, unit, skipped, by_content, *_ = sheet
    found.warnings += [f"In {path.name}, {what} is not read." for what in skipped]
    *sentences_at, label_at = places = (by_content or columns).places(str(path), header)
    sample = list(islice(rows, ROWS_SAMPLED))
    roles = ("premise", "text", "label")[-len(places) :]
    each = zip(places, roles, strict=True)
    found.reading = ", ".join(f"column {header[at].strip()!r} as the {role}" for at, role in each)
    if by_content and by_content != columns:
        notice(f"{path.name} does not name its columns. Reading {found.reading}.")
    width = max(place for place, name in enumerate(header) if name.strip() or place in places) + 1
    premises: list[str] = []
    key, least, label_header = cache(label_key), max(places) + 1, key_of(header[label_at])
    is_label_header = cache(lambda label: key_of(str(label)) == label_header)
    text_header = key_of(header[sentences_at[-1]])
    marks_at = _column_of_splits(header, [cells for _, cells in sample], places)
    blank, spanning, strays = [], [], []
    # A text that was cut at a separator runs on into columns that the header leaves unnamed.
    room = len(header) if sentences_at[-1] == width - 1 else width
    no_label = None

    def fault(number: int, said: str) -> InputError:
        return InputError(f"{path}, {sheet.at(number)}, {said}")

    for number, cells in chain(sample, rows):
        if len(cells) != width and (len(cells) < least or not is_empty(cells[width:])):
            if len(cells) < least or not is_empty(cells[room:]):
                said = f"has {len(cells)} cells where the header has {width}. {QUOTING}"
                raise fault(number, said.replace("the header", "the first") if by_content else said)
            strays.append(number)
        label = cells[label_at]
        if isinstance(choices := _as_list(label), list):
            if len(choices) > 1:
                raise fault(number, f"has several labels, {str(choices)[:60]}. {ONE_LABEL}")
            label = choices[0] if choices else None
        if not isinstance(label, str | int | float) or label != label or not key(label):
            if not is_empty(cells):
                said = "has no label that is a word or a number. Give it one."
                no_label = no_label or fault(number, said)
            continue
        if label in FORMULA_ERRORS:
            raise fault(number, f"has a spreadsheet's error as its label, {label}. Mend that cell.")
        sentences = [_as_text(cells[place]) for place in sentences_at]
        for text in sentences:
            if text is None:
                raise fault(number, "has no text. Give it one, or remove the row.")
            if len(text) > MAX_CHARACTERS:
                raise fault(number, f"has over {MAX_CHARACTERS:,} characters, which is the limit.")
            if "\n" in text and unit == "line":
                spanning.append((number, text))
        if is_label_header(label) and key_of(str(sentences[-1])) == text_header:
            raise fault(number, "repeats the header. Remove it.")
        if len(sentences) > 1:
            premises.append(str(sentences[0]))
        found.texts.append(str(sentences[-1]))
        found.labels.append(label)
        found.places.append(sheet.place(number))
        if marks_at is not None:
            found.marks.append(label_key(cells[marks_at]) if marks_at < len(cells) else "")
        if not found.texts[-1].strip():
            blank.append(number)
    if no_label:
        raise no_label if found.labels else NoLabels(str(no_label))
    if strays:
        lines = ", ".join(map(str, strays[:ROWS_NAMED])) + ", ..." * (len(strays) > ROWS_NAMED)
        said = f"{len(strays):,} row(s) of {path.name} have stray text in unnamed columns"
        found.warnings.append(f"{said}, which is not read: {unit} {lines}.")
    found.warnings += _unread_columns(path, header, [cells for _, cells in sample], places)
    if marks_at is not None and any(map(is_training, found.marks)):
        said = f"In {path.name}, the column {header[marks_at].strip()!r} marks splits. "
        if all(map(is_training, found.marks)):
            said += "All rows are training rows, which flatter a model that has seen them."
        else:
            said += "Your own model is measured without its training rows; bench's do not use it."
        found.warnings.append(NewerWarning(said))
    labels = set(map(key, set(found.labels)))
    found.premises = premises or None
    # Of two classes, -1 is one.
    unlabelled = labels & ({"-"} if labels - {"-"} == {"-1", "1"} else NO_GOLD_LABEL)
    if premises and unlabelled:
        found.leave_out(path, [key(label) in unlabelled for label in found.labels])
    if not found.texts:
        if labels:
            raise NoLabels(f"No pair in {path} has a gold label.")
        raise InputError(f"{path} has a header but no examples.")
    if len(blank) >= len(found.texts):
        raise InputError(f"Every text in {path} is empty. Is {header[sentences_at[-1]]!r} right?")
    _require_no_summary(path, found)
    if blank:
        found.warnings.append(
            f"{len(blank):,} text(s) in {path.name} are empty, the first at "
            f"{sheet.at(blank[0])}. "
            "They count as examples, and no attack can change them."
        )
    if not _is_named_json(path):
        found.warnings += _swallowed_rows(path, spanning, labels)
    found.columns = [key_of(header[place]) for place in places]
    found.named = columns if by_content else columns.needed(header)
    return found


def _require_no_summary(path: Path, found: Examples) -> None:
    """A row of units or of totals would be an example, and its cell a class."""
    for row in (0, -1):
        if found.texts[row].strip().rstrip(":").casefold() in ("", "total", "sum"):
            counts, label = Counter(map(label_key, found.labels)), label_key(found.labels[row])
            is_figure = not re.search(r"[^\W\d_]", label)
            if is_figure and counts[label] == 1 and 2 < len(counts) <= len(found.labels) / 2:
                raise InputError(
                    f"{path}, {found.places[row]}, looks like a row of totals or units: no text "
                    f"has its label {label!r}. Remove it."
                )


def _as_list(label: Any) -> Any:
    """Labelling tools export one choice as a list, which a CSV file holds as its spelling."""
    if type(label) is str and label[:1] == "[" and len(label) < MAX_CHARACTERS:
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError):
            return ast.literal_eval(re.sub(r"""(['"]) +(?=['"])""", r"\1, ", label))
    return label


def _unread_columns(
    path: Path, header: Sequence[str], sample: Sequence[Sequence[Any]], read: Sequence[int]
) -> Iterator[str]:
    for place, name in enumerate(header):
        cells = [row[place] for row in sample if place < len(row)]
        # SNLI's files have each sentence again, parsed.
        if place in read or not name.strip() or key_of(name).endswith("parse"):
            continue
        said = f"In {path.name}, the column {name.strip()!r}"
        if is_running_text(cells):
            yield NewerWarning(
                f"{said} holds running text too, and is not read. If the model reads it, name it "
                "with --premise-column, or with --text-column to attack it."
            )


def _column_of_splits(
    header: Sequence[str], sample: Sequence[Sequence[Any]], read: Sequence[int]
) -> int | None:
    for place in (place for place in range(len(header)) if place not in read):
        marks = {label_key(row[place]) for row in sample if place < len(row)} - {""}
        if marks and marks <= SPLIT_NAMES:
            return place
    return None


def is_training(mark: str) -> bool:
    return mark.startswith("train")


def _is_named_json(path: Path) -> bool:
    return ".json" in "".join(path.suffixes).lower()


def _as_text(value: Any) -> str | None:
    if type(value) is str:
        return value
    if value is None or isinstance(value, list | dict | bytes) or value != value:
        return None
    return str(value)


def read_sheets(path: Path, columns: Columns, warnings: list[str]) -> Sheet | dict[str, Sheet]:
    """By its content first, since a name can mislead. Several, if the file holds splits."""
    content = content_of(path)
    if content.startswith(b"PAR1"):
        return read_parquet(path, content, columns)
    if content.startswith(ZIP):
        return read_excel(path, content, columns)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is in Excel's old format. Save it as .xlsx or as CSV.")
    if content[257:263] in (b"ustar\0", b"ustar ") or content.startswith(OTHER_ARCHIVES):
        raise InputError(f"{path} is an archive. Unpack it, and name its file or folder.")
    text = decoded(path, content, warnings)
    if text.lstrip().startswith("```") and text.rstrip().endswith("```"):
        raise InputError(f"{path} is inside a code fence. Remove its first and last line.")
    if labels := labels_beside(path):
        return side_by_side(path, text, labels, warnings)
    if re.match(r'\s*(\{\s*["}]|\[\s*([{\]]|\[\s*"))', text) or _is_named_json(path):
        return read_json(path, text, columns)
    is_numbered = re.match(r'"?\d+"?,', text) and not columns.given()
    if is_numbered and path.with_name(CLASS_NAMES).is_file():
        return _ag_news(path, text)
    return fasttext(path, text) or read_delimited(path, text, columns)


def _ag_news(path: Path, text: str) -> Sheet:
    """Zhang et al.'s format: no header; a class from 1, and then the parts of the text."""
    listing = path.with_name(CLASS_NAMES)
    lines = decoded(listing, content_of(listing), []).strip().splitlines()
    names = {str(number): name.strip() for number, name in enumerate(lines, 1)}
    rows = (
        (n, [names.get(label_key(cells[0])), " ".join(cells[1:])])
        for n, cells in rows_of(path, text, ",")
    )
    return Sheet(["label", "text"], rows)


def _swallowed_rows(path: Path, texts: list[tuple[int, str]], labels: set[str]) -> list[str]:
    for line, text in texts:
        rows = (re.split(f"[{SEPARATORS}]", part) for part in text.splitlines())
        likely = sum(len(row) > 1 and not labels.isdisjoint(map(label_key, row)) for row in rows)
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
