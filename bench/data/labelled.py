"""A user's labelled texts, as a data set."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from bench.core.errors import InputError, NewerWarning
from bench.data.dataset import Data, Split
from bench.data.splits import hold_out

TEST_SHARE = 0.2
FEW_EXAMPLES = 3
MAX_CHARACTERS, MAX_CLASSES = 100_000, 10_000
FASTTEXT_MARK = "__label__"
MISSING_VALUES = ("na", "n/a", "#n/a", "nan", "null", "-", "?")


def label_key(label: object) -> str:
    """What is the same in ` Pos` and `pos`, and in `1.0` and `1`."""
    key = " ".join(unicodedata.normalize("NFKC", str(label)).split()).casefold()
    if re.fullmatch(r"[+-]?\d(\.\d+)?e\+0\d", key):  # As numpy.savetxt writes a class.
        key = str(float(key)) if float(key).is_integer() else key
    whole = re.fullmatch(r"([+-]?\d{1,18})(\.0+)?", key)
    return str(int(whole[1])) if whole else key


def index_labels(
    texts: Sequence[str], labels: Sequence[object], premises: Sequence[str] | None = None
) -> tuple[list[str], Split]:
    """The labels' names, sorted as numbers if they all are, and the examples."""
    if (longest := max(map(len, chain(texts, premises or ())))) > MAX_CHARACTERS:
        raise InputError(f"A text has {longest:,} characters, and the limit is {MAX_CHARACTERS:,}.")
    key_of = {
        spelling: label_key(spelling)
        for spelling in islice(set(map(str, labels)), 10 * MAX_CLASSES)
    }
    if len(set(key_of.values())) > MAX_CLASSES:
        raise InputError(
            f"There are over {MAX_CLASSES:,} different labels, which is the limit. "
            "Is that the right column?"
        )
    keys = [key_of.get(spelling) or label_key(spelling) for spelling in map(str, labels)]
    names: dict[str, str] = {}
    for (key, spelling), _ in Counter(zip(keys, map(str, labels), strict=True)).most_common():
        names.setdefault(key, key if is_number(key) else spelling.strip())
    ordered = sorted(names, key=int) if all(map(is_number, names)) else sorted(names)
    index = {key: place for place, key in enumerate(ordered)}
    return [names[key] for key in ordered], Split(texts, [index[key] for key in keys], premises)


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


def divide(labels: Sequence[str], whole: Split) -> Data:
    test, train = hold_out(whole, max(1, round(TEST_SHARE * len(whole))))
    return Data(labels, train, test)


def is_number(key: str) -> bool:
    return bool(re.fullmatch(r"-?\d{1,18}", key))
