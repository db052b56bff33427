"""The fixed shuffles behind every split and sample. No --seed moves them."""

from collections.abc import Sequence

import numpy as np

from bench.data.dataset import Data, Split

TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1
MAX_VALIDATION_ROWS = 2500
MIN_VALIDATION_BLOCKS = 20


def fixed_shuffle(count: int) -> list[int]:
    # The legacy generator, because numpy promises never to change its output.
    rows: list[int] = np.random.RandomState(0).permutation(count).tolist()
    return rows


def stratified_shuffle(classes: Sequence[int]) -> list[int]:
    """A fixed order of the rows in which every prefix has the classes in proportion."""
    rows = np.array(fixed_shuffle(len(classes)), dtype=np.int64)
    shuffled = np.asarray(classes, dtype=np.int64)[rows]
    place = np.empty(len(rows))
    for index in np.unique(shuffled):
        members = np.flatnonzero(shuffled == index)
        place[members] = (np.arange(len(members)) + 0.5) / len(members)
    return [int(row) for row in rows[np.argsort(place, kind="stable")]]


def hold_out(split: Split, count: int, block: int = 1) -> tuple[Split, Split]:
    """`count` rows and the rest, each in the order of the original.

    Rows are chosen in runs of `block` neighbours.
    """
    starts = np.array(stratified_shuffle(split.classes[::block]), dtype=np.int64) * block
    order = (starts[:, None] + np.arange(block)).ravel()
    order = order[order < len(split)]
    return split.take(np.sort(order[:count]).tolist()), split.take(np.sort(order[count:]).tolist())


def divide(labels: Sequence[str], whole: Split) -> Data:
    test, train = hold_out(whole, max(1, round(TEST_SHARE * len(whole))))
    return Data(labels, train, test)


def train_and_validation(data: Data) -> tuple[Split, Split]:
    if data.validation is not None:
        return data.train, data.validation
    count = min(max(1, round(VALIDATION_SHARE * len(data.train))), MAX_VALIDATION_ROWS)
    block = max(1, min(data.related_rows, count // MIN_VALIDATION_BLOCKS))
    validation, train = hold_out(data.train, count, block)
    return train, validation


def evaluation_sample(split: Split, size: int) -> list[int]:
    """The same rows for every model and seed, and a small sample is part of a large one."""
    return fixed_shuffle(len(split))[:size]
