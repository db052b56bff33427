"""A user's labelled texts, as a data set."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bench.core.errors import InputError, NewerWarning
from bench.data.dataset import Split

FEW_EXAMPLES = 3
MAX_CHARACTERS, MAX_CLASSES = 100_000, 10_000
FASTTEXT_MARK = "__label__"
MISSING_VALUES = ("na", "n/a", "#n/a", "nan", "null", "-", "?")


class Row(NamedTuple):
    text: str
    label: object
    #: Where it stands, such as `line 968`.
    place: str
    premise: str | None = None
    #: What a column of splits calls it, if there is one.
    mark: str = ""
    #: Among the rows of its table, from 0. A pair without a gold label counts too.
    position: int = 0

    @property
    def is_training(self) -> bool:
        return self.mark.startswith("train")


def label_key(label: object) -> str:
    """What is the same in ` Pos` and `pos`, and in `1.0` and `1`."""
    key = " ".join(unicodedata.normalize("NFKC", str(label)).split()).casefold()
    if re.fullmatch(r"[+-]?\d(\.\d+)?e\+0\d", key):  # As numpy.savetxt writes a class.
        key = str(float(key)) if float(key).is_integer() else key
    whole = re.fullmatch(r"([+-]?\d{1,18})(\.0+)?", key)
    return str(int(whole[1])) if whole else key


def index_labels(source: object, rows: Sequence[Row]) -> tuple[list[str], Split]:
    """The labels' names, sorted as numbers if they all are, and the examples."""
    for row in rows:
        if max(len(row.text), len(row.premise or "")) > MAX_CHARACTERS:
            said = f"has over {MAX_CHARACTERS:,} characters, which is the limit."
            raise InputError(f"{source}, {row.place}, {said}")
    texts, labels, places, premises, *_ = map(list, zip(*rows, strict=True))
    key_of, names = {}, dict[str, str]()
    # A class is named by its commonest spelling.
    for spelling, _ in Counter(map(str, labels)).most_common():
        key = key_of[spelling] = label_key(spelling)
        names.setdefault(key, key if is_number(key) else spelling.strip())
        if len(names) > MAX_CLASSES:
            said = f"There are over {MAX_CLASSES:,} different labels, which is the limit."
            raise InputError(f"{said} Is that the right column?")
    ordered = sorted(names, key=int) if all(map(is_number, names)) else sorted(names)
    index = {key: place for place, key in enumerate(ordered)}
    classes = [index[key_of[str(label)]] for label in labels]
    whole = Split(texts, classes, None if premises[0] is None else premises, places=places)
    return [names[key] for key in ordered], whole


def doubtful_labels(labels: Sequence[str], whole: Split) -> Iterator[str]:
    """Warnings, if some labels look like slips and not like classes."""
    counts = Counter(whole.classes)
    common = max(counts.values()) >= 10 * FEW_EXAMPLES
    keys = set(map(label_key, labels))
    if doubtful := [
        f"{label!r} ({counts[index]:,})"
        for index, label in enumerate(labels)
        if label_key(label) in MISSING_VALUES
        or (label[-1:] in ".,;" and label_key(label[:-1]) in keys)
        or (common and counts[index] < FEW_EXAMPLES)
    ]:
        yield f"These labels count as classes, but may be slips: {', '.join(doubtful[:8])}."
    parts = {one: re.split("[,;#|]", one) for one in labels}
    if joined := [one for one, own in parts.items() if own[1:] and {*map(label_key, own)} <= keys]:
        yield NewerWarning(
            f"Each of these counts as one class, but looks like several: {str(joined[:8])[1:-1]}. "
            "bench measures a model that chooses one label for a text."
        )


def is_number(key: str) -> bool:
    return bool(re.fullmatch(r"-?\d{1,18}", key))
