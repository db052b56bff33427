"""Matching the columns of a model's output to the labels of the data.

Of a multi-label model, which gives each label a probability of its own, one column is measured.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from bench.core.arrays import Floats
from bench.core.errors import InputError
from bench.core.progress import notice
from bench.data.dataset import Split
from bench.data.labelled import label_key
from bench.victims.answers import class_key
from bench.victims.scales import NOISE, Scale

# Another order must be right on this much more of the sample.
LEAST_GAIN = 0.25
# Training under a softmax leaves the mean of a text's logits near 0: never as far as the first,
# and mostly within the second, as a share of their range.
OFF_CENTRE, CENTRED = 1.5, 0.1
#: What transformers calls the only output of a model that was given no names.
UNNAMED = "label_0"
_NO_AND_YES = (("0", "1"), ("false", "true"), ("no", "yes"))


class Asked(NamedTuple):
    """What the data and the flags say of a model's answers."""

    #: The data's.
    labels: Sequence[str] = ("0", "1")
    #: --labels.
    given: Sequence[str] | None = None
    #: The labels that the goal names, the threshold's first.
    about: Sequence[str] = ()
    has_threshold: bool = False
    #: --scores.
    scale: Scale | None = None

    @property
    def expected(self) -> Sequence[str]:
        """The classes of a model that does not name its own."""
        return self.given or (["0", "1"] if {*self.labels} < {"0", "1"} else self.labels)

    def are_among(self, names: Sequence[str]) -> bool:
        return {*map(class_key, self.labels)} <= {*map(class_key, names)}

    def can_be_classes(self, names: Sequence[str]) -> bool:
        """Whether each of the data's labels can be told to be one of a model's names."""
        return len(self.given) == len(names) if self.given else self.are_among(names)


class Output(NamedTuple):
    """The label of a multi-label model that is measured."""

    column: int
    name: str

    def understanding(self, gives: str) -> "Understanding":
        rule = f"whether the probability of {self.name} is above 0.5"
        return Understanding(gives, rule, [f"not {self.name}", self.name], self)

    def labels_in(self, asked: Asked) -> Sequence[str]:
        """What the data calls a text without this label, and one with it."""
        spelt, given = {label_key(label): label for label in asked.labels}, asked.given or ()
        own = label_key(self.name)
        if len(given) == 2 and own not in map(label_key, given):
            return given
        if own not in spelt and len(given) > max(2, self.column):  # They name every column.
            own = label_key(given[self.column])
        elif len(given) == 2:
            spelt = {label_key(label): label for label in given}
        if own in spelt and len(spelt) <= 2:
            without = next((v for key, v in spelt.items() if key != own), f"not {self.name}")
            return [without, spelt[own]]
        for pair in _NO_AND_YES:
            if spelt.keys() <= {*pair}:
                return [spelt.get(key, key) for key in pair]
        raise InputError(
            f"The model says whether a text is {self.name}, and the data's labels are "
            f"{', '.join(asked.labels[:12])}. The data needs two labels. Name them with --labels: "
            f"first the one for texts that are not {self.name}, then the one for those that are."
        )


class Understanding(NamedTuple):
    """What a user's model gives, and what of that decides."""

    gives: str = "a score for each class"
    decided_by: str = "the greatest score"
    #: What it calls its classes, if it says.
    labels: Sequence[str] | None = None
    output: Output | None = None


def named_output(names: Sequence[str], about: Sequence[str]) -> Output | None:
    """The first of `about` that is one of the model's labels."""
    columns = {label_key(name): column for column, name in enumerate(names)}
    found = (columns[key] for key in map(label_key, about) if key in columns)
    return next((Output(column, names[column]) for column in found), None)


def chosen_output(names: Sequence[str], asked: Asked) -> Output:
    """Of a model that is known to have a probability for each label."""
    if output := named_output(names, asked.about):
        return output
    is_plain = asked.given or label_key(names[0]) in (UNNAMED, *map(label_key, asked.labels))
    if len(names) == 1 and is_plain:
        return Output(0, names[0])
    raise InputError(
        "This model does not choose one of several classes: each of its labels has a probability "
        f"of its own. They are {', '.join(names[:24])}. Name the one to measure, as in "
        f"--threshold {names[0]}=0.5."
    )


def may_be_alone(names: Sequence[str], asked: Asked) -> bool:
    """Whether the goal names one of a model's labels, and the data only says if it applies."""
    is_yes_or_no = len(asked.labels) < 2 or (len(asked.labels) == 2 and not asked.are_among(names))
    return is_yes_or_no and named_output(names, asked.about) is not None


def output_of_logits(names: Sequence[str], asked: Asked, logits: Floats) -> Output | None:
    """Where a label `may_be_alone`: that one, unless these logits seem meant for a softmax."""
    output = named_output(names, asked.about)
    if np.allclose(np.logaddexp.reduce(logits, axis=1), 0, atol=NOISE):  # A softmax's logarithms.
        return None
    # One logit may be held fixed, as in [0, s], and the others measured from it.
    has_reference = not logits.any(0).all() or (len(names) == 2 and sum(np.ptp(logits, 0) > 0) == 1)
    offsets = np.abs(logits.mean(1))
    if offsets.max() > OFF_CENTRE and not has_reference:
        return output
    if len(names) == 2 or asked.can_be_classes(names):
        return None
    spread = np.ptp(logits, axis=1).max()
    is_centred = spread > OFF_CENTRE and offsets.max() <= CENTRED * spread
    picks_one = np.ptp(logits.argmax(1)) or (logits > OFF_CENTRE).sum(1).max() < 2
    return None if is_centred and picks_one else output


def renumbered(split: Split, labels: Sequence[str], columns: Sequence[str]) -> Split:
    """With its classes, which index `labels`, as indices of `columns`."""
    if list(labels) == list(columns):
        return split
    column_of = {label: column for column, label in enumerate(columns)}
    return replace(split, classes=[column_of[labels[index]] for index in split.classes])


def by_name(
    labels: Sequence[str], columns: Sequence[str], about: Sequence[str] = ()
) -> Sequence[str]:
    """A model's own names for its columns, if they leave no doubt which label each is."""
    known = set(map(label_key, labels))
    plain = (
        label_key(column) in known or class_key(column) == label_key(column) for column in columns
    )
    names = [c if stays else class_key(c) for c, stays in zip(columns, plain, strict=True)]
    if known <= set(map(label_key, names)):
        return names
    remedy = "name the one to measure in --threshold, by the model's name for it"
    if output := named_output(columns, about):
        remedy = f"wrap the model in a function that returns that of {output.name}"
    raise InputError(
        f"The model calls its classes {', '.join(columns[:12])}, and the data calls its labels "
        f"{', '.join(labels[:12])}. Give the data's label for each of the model's classes, in "
        f"that order, with --labels. If each class has a probability of its own, {remedy}."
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
