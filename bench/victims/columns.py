"""Matching the columns of a model's output to the labels of the data."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.dataset import Split
from bench.data.labelled import label_key


def renumbered(split: Split, labels: Sequence[str], columns: Sequence[str]) -> Split:
    """With its classes, which index `labels`, as indices of `columns`."""
    if list(labels) == list(columns):
        return split
    column_of = {label: column for column, label in enumerate(columns)}
    return replace(split, classes=[column_of[labels[index]] for index in split.classes])


def by_name(labels: Sequence[str], columns: Sequence[str]) -> Sequence[str]:
    """A model's own names for its columns, if they leave no doubt which label each is."""
    # LABEL_0 is what transformers calls a class that was given no name.
    names = [re.sub(r"^LABEL_(?=\d+$)", "", column) for column in columns]
    if set(map(label_key, labels)) <= set(map(label_key, names)):
        return names
    raise InputError(
        f"The model calls its classes {', '.join(columns[:12])}, and the data calls its labels "
        f"{', '.join(labels[:12])}. Give the data's label for each of the model's classes, in "
        "that order, with --labels."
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
