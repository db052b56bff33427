"""Text files that are no tables: a label at one end of each line, or in a file of its own."""

import re
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from bench.core.errors import InputError
from bench.data.files.columns import Columns
from bench.data.files.decoding import content_of, decoded
from bench.data.files.sheet import ROWS_SAMPLED, Rows, Sheet
from bench.data.files.unnamed import are_labels, are_phrases
from bench.data.labelled import FASTTEXT_MARK

HEADER = ("text", "label")
_FASTTEXT_LABEL = re.compile(rf"(?<!\S){FASTTEXT_MARK}(\S+)")
_LABEL, _MARK = r"(?P<label>[\w+-]+(?: [\w+-]+){0,3})", r" ?(?::{2,3}|#{2,3}|=>) ?"
#: Each with an example. After a space, `@name` is a mention.
MARKED = {
    rf"(?P<text>.*\S)@{_LABEL}\s*": "a text@label",
    rf"(?P<text>.*[^\s:#]){_MARK}{_LABEL}\s*": "a text :: label",
    rf"{_LABEL}{_MARK}(?P<text>[^\s:#].*)": "label :: a text",
}
NUMBERED = {r"(?P<label>[+-]?\d{1,2}) +(?P<text>[^\t]+)": "1 a text"}
#: Of a file's lines, so many must fit a form. The others are then faults.
MOST = 0.75
_TEXT_WORD = re.compile(r"(?<![a-z])(texts?|sentences?|tweets?)(?![a-z])", re.IGNORECASE)
_PLAIN_SUFFIXES = ("", ".txt", ".text", ".texts", ".sentences")


def numbered_lines(content: str) -> list[tuple[int, str]]:
    """Those that are not empty."""
    return [(n, line) for n, line in enumerate(re.split(r"\r\n?|\n", content), 1) if line.strip()]


def is_fasttext(content: str) -> bool:
    """`__label__spam Win now`"""
    return bool(re.match(rf"\s*{FASTTEXT_MARK}[^\s,;]+\s|[^\n\r\t]* {FASTTEXT_MARK}\S+\s", content))


def fasttext_rows(path: Path, content: str) -> Rows:
    for number, line in numbered_lines(content):
        if not (labels := _FASTTEXT_LABEL.findall(line)):
            raise InputError(f"{path}, line {number}, has no {FASTTEXT_MARK}. Give it one.")
        yield number, [_FASTTEXT_LABEL.sub("", line).strip().removeprefix(", "), labels]


def marked(path: Path, content: str, forms: Mapping[str, str]) -> Sheet | None:
    """`Sales rose , it said .@positive`, as in the Financial PhraseBank, and its like."""
    lines = numbered_lines(content)

    def rows(form: str) -> Rows:
        for number, line in lines:
            if not (found := re.fullmatch(form, line)):
                said = f"does not read like the others, as {forms[form]!r}. Give it its label."
                raise InputError(f"{path}, line {number}, {said}")
            yield number, [found["text"], found["label"]]

    # From the whole file, which may be sorted by its labels.
    sample = [line for _, line in lines[:: len(lines) // ROWS_SAMPLED + 1]]
    return next((Sheet(HEADER, rows(form)) for form in forms if _fits(form, sample)), None)


def _fits(form: str, lines: Sequence[str]) -> bool:
    found = list(filter(None, (re.fullmatch(form, line) for line in lines)))
    labels, texts = [one["label"] for one in found], [one["text"] for one in found]
    repeat = len(set(labels)) < len(labels) or form not in NUMBERED
    return len(found) >= MOST * len(lines) and repeat and are_labels(labels) and are_phrases(texts)


def labels_beside(path: Path) -> Path | None:
    """`test_labels.txt` for `test_text.txt`, as TweetEval has them."""
    if path.suffix.lower() not in _PLAIN_SUFFIXES or not _TEXT_WORD.search(path.name):
        return None
    words = ("labels", "label", "Labels", "Label")
    others = (path.with_name(_TEXT_WORD.sub(word, path.name, 1)) for word in words)
    return next(filter(Path.is_file, others), None)


def side_by_side(path: Path, content: str, other: Path, warnings: list[str]) -> Sheet:
    """Line for line. A text may hold a carriage return, so that ends no line among line feeds."""
    texts, labels = (
        re.split(r"\r?\n" if "\n" in one else "\r", one.rstrip("\r\n"))
        for one in (content, decoded(other, content_of(other), warnings).rstrip())
    )
    if len(labels) > len(texts) or any(map(str.strip, texts[len(labels) :])):
        raise InputError(
            f"{path} has {len(texts):,} lines, and {other.name} has {len(labels):,}. Give each "
            "text one line, and its label the same line of the other file."
        )
    rows = list(enumerate(zip_longest(texts, labels), 1))
    return Sheet(HEADER, iter(rows[1:] if Columns().is_header(rows[0][1]) else rows))
