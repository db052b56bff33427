"""Matching the columns of a model's output to the labels of the data."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.dataset import Split
from bench.data.labelled import label_key
from bench.victims.answers import class_key

# Another order must be right on this much more of the sample.
LEAST_GAIN = 0.25


def renumbered(split: Split, labels: Sequence[str], columns: Sequence[str]) -> Split:
    """With its classes, which index `labels`, as indices of `columns`."""
    if list(labels) == list(columns):
        return split
    column_of = {label: column for column, label in enumerate(columns)}
    return replace(split, classes=[column_of[labels[index]] for index in split.classes])


def by_name(labels: Sequence[str], columns: Sequence[str]) -> Sequence[str]:
    """A model's own names for its columns, if they leave no doubt which label each is."""
    known = set(map(label_key, labels))
    plain = (
        label_key(column) in known or class_key(column) == label_key(column) for column in columns
    )
    names = [c if stays else class_key(c) for c, stays in zip(columns, plain, strict=True)]
    if known <= set(map(label_key, names)):
        return names
    raise InputError(
        f"The model calls its classes {', '.join(columns[:12])}, and the data calls its labels "
        f"{', '.join(labels[:12])}. Give the data's label for each of the model's classes, in "
        "that order, with --labels. If each class has a probability of its own, name the one to "
        "measure with --threshold."
    )


def match_columns(
    labels: Sequence[str], columns: Sequence[str] | None, width: int
) -> tuple[list[str], list[int]]:
    """The label of each of the model's columns, and the column of each of the data's labels."""
    known = ", ".join(labels[:12])
    remedy = "Name the label of each column, in order, with --labels (in Python, classes=)."
    if columns is None:
        numbers = [str(column) for column in range(width)]
        if set(labels) <= set(numbers):
            columns = numbers
        elif len(labels) == width:
            columns = labels
            notice(f"Reading the model's columns as {known}. If that is wrong, pass --labels.")
        else:
            raise InputError(
                f"The model gives {width} columns, but the data has {len(labels)} label(s): "
                f"{known}. {remedy}"
            )
    keys = [label_key(column) for column in columns]
    if len(keys) != width or len(set(keys)) != width:
        raise InputError(
            f"The model gives {width} columns, so it needs {width} different labels. {remedy}"
        )
    for label in labels:
        if label_key(label) not in keys:
            raise InputError(
                f"The data's label {label!r} is not among the model's: {', '.join(columns)}. "
                f"The data has {known}. {remedy}"
            )
    spelling = {label_key(label): label for label in labels}
    names = [spelling.get(key, column) for key, column in zip(keys, columns, strict=True)]
    return names, [keys.index(label_key(label)) for label in labels]


def misordered(answers: Iterable[tuple[str | None, str]], labels: Sequence[str]) -> str | None:
    """A warning, if reading the columns in another order would be far more accurate."""
    known = [(said, label) for said, label in answers if said is not None]
    seen = sorted({label for pair in known for label in pair}, key=list(labels).index)
    if len({prediction for prediction, _ in known}) < 2:
        return None
    index, confusion = {label: n for n, label in enumerate(seen)}, np.zeros((len(seen),) * 2)
    for prediction, label in known:
        confusion[index[prediction], index[label]] += 1 / len(known)
    rows, columns = linear_sum_assignment(confusion, maximize=True)
    now, best = confusion.trace(), confusion[rows, columns].sum()
    if best - now < max(LEAST_GAIN, 1.5 / np.sqrt(len(known))):
        return None
    order = ",".join(seen[columns[index[label]]] if label in index else label for label in labels)
    return (
        f"The order of the model's columns looks wrong: it is right on {now:.0%} of the clean "
        f"texts, and would be on {best:.0%} with --labels {order}."
    )
