"""From a model's answers to log-probabilities, and to the class that it decided on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from bench.core.arrays import Floats, Ints
from bench.core.errors import InputError
from bench.data.labelled import is_number, label_key
from bench.victims import scales
from bench.victims.answers import Named, Parsed, class_key
from bench.victims.columns import UNNAMED, Output, Understanding
from bench.victims.scales import CERTAIN, Scale

#: What a function gives for a text: a row of numbers, scores by name, one label with its score,
#: one number, or a label. `answers` are an adapter's finished scores.
Form = Literal["rows", "named", "top", "number", "labels", "answers"]

# The most by which a class that was decided on, and lacks the best score, is put ahead.
SLIVER = 1e-4
# By which float32 probabilities miss a sum of 1.
SUM_NOISE = 3e-7
#: What each form gives, and what decides.
_GIVES: dict[Form, tuple[str, str]] = {
    "rows": ("a score for each class", "the greatest score"),
    "named": ("scores by name", "the greatest score"),
    "top": ("one label with its score", "that label"),
    "labels": ("only labels", "that label"),
    "answers": ("an answer in words", "that answer"),
}
#: What one number is called, and above what it stands for the second class.
_ONE: dict[Scale, tuple[str, float]] = {
    "probabilities": ("probability", 0.5),
    "percent": ("percentage", 50),
    "logits": ("logit", 0),
    "signed": ("signed score", 0),
}


class UnknownLabel(ValueError):
    pass


class Misread(InputError):
    """An answer does not fit the reading, so no verdict under that reading can be trusted."""


@dataclass
class Reader:
    """Reads every answer of one model in the same way."""

    form: Form
    #: Of its columns. For rows without names they are only counted.
    classes: Sequence[str]
    #: Whether the function itself calls its classes so.
    is_named: bool = True
    #: If every answer was under one name: that name.
    only_name: str | None = None
    scale: Scale = "logits"
    #: Whether verdicts depend on the scale. If not, it only shapes what guides a search.
    is_strict: bool = False
    #: Where each label has a probability of its own: the one that is measured.
    output: Output | None = None
    #: Where their sums showed rows to be probabilities: by how much they may miss 1.
    slack: float | None = None
    #: The class of a threshold, whose probability stays just as the model gave it.
    pinned: int | None = None

    @property
    def is_one_of_two(self) -> bool:
        """Whether it gives the score of one class by name, and leaves the other's implied."""
        return self.form == "named" and bool(self.only_name) and len(self.classes) == 2

    def understanding(self, has_threshold: bool) -> Understanding:
        (one, boundary), labels = _ONE[self.scale], self.classes if self.is_named else None
        if self.output:
            return self.output.understanding(f"a {one} for each label alone")
        if self.form == "number":
            gives = f"one {one}, of the second class" if has_threshold else f"one {one}"
            rule = f"whether that is above {boundary}, for the second class"
            return Understanding(gives, rule, labels)
        gives, rule = _GIVES[self.form]
        if has_threshold and self.scale != "probabilities":
            gives += f", read as {self.scale}"
        return Understanding(gives, rule, labels)

    def decisions(self, answers: Parsed) -> Ints | None:
        """Where the answers name a class apart from their scores."""
        if self.form != "top" or self.output:
            return None
        if isinstance(answers, list):
            return self._columns([one.chosen for one in answers])
        return self._columns(answers[:, 0].astype(np.int64))

    def predictions(self, answers: Parsed) -> Ints:
        """From the answers of an estimator's own `predict`."""
        if isinstance(answers, list) and answers[0].chosen is not None:
            return self._columns([one.chosen for one in answers])
        if isinstance(answers, list) or answers.ndim == 2:
            return np.asarray(self.scores(answers).argmax(-1))
        return self._columns(answers)

    @np.errstate(divide="ignore", invalid="ignore")
    def scores(self, answers: Parsed) -> Floats:
        """Log-probabilities. Raises `Misread`."""
        if self.form == "answers":
            return np.asarray(answers)
        if self.form == "labels":
            return only(self._columns(answers), len(self.classes))
        return np.asarray(log_softmax(self._logits(answers).astype(np.float64), axis=-1))

    def _logits(self, answers: Parsed) -> Floats:
        if self.output:
            return self._of_one(self._numbers_of(self.output, answers))
        self._require_the_likelier(answers)
        if (decided := self.decisions(answers)) is not None:
            return self._of_top(_best_of(answers), decided)
        if isinstance(answers, list):
            return self._of_all(np.stack([self._row(one) for one in answers]))
        return (
            self._of_one(answers) if self.form == "number" else self._of_all(answers.astype(float))
        )

    def _numbers_of(self, output: Output, answers: Parsed) -> Floats:
        if not isinstance(answers, list):
            return answers[:, output.column]
        if self.only_name and any(one.scores.keys() != {self.only_name} for one in answers):
            raise Misread(
                f"The model named only {self.only_name} at first, and now names another label. "
                "Have it return the score of every class."
            )
        return np.array([one.scores[output.name] for one in answers])

    def _of_one(self, numbers: Floats) -> Floats:
        """Each speaks for the second class."""
        if self.scale not in CERTAIN:
            return np.stack([-numbers / 2, numbers / 2], axis=1)
        chances = self._chances(numbers)
        return np.log(np.stack([1 - chances, chances], axis=1).astype(np.float64))

    def _of_top(self, numbers: Floats, decided: Ints) -> Floats:
        self._require_in_range(numbers)
        chances = scales.as_chances(numbers, self.scale)
        # A score that is no probability says nothing, and then counts as contradicting.
        chances = np.where(np.abs(chances - 0.5) > 0.5 + scales.NOISE, 0, chances.clip(0, 1))
        others = (1 - chances[:, None]) / max(1, len(self.classes) - 1)
        rows = np.repeat(others, len(self.classes), 1)
        rows[np.arange(len(rows)), decided] = chances
        return np.log(rows)

    def _of_all(self, rows: Floats) -> Floats:
        if self.scale not in CERTAIN:
            return rows
        if not self.is_strict:  # Only the order decides, and a row with no logarithm keeps its own.
            shares = rows / CERTAIN[self.scale]
            has_none = (shares.min(1) < 0) | (shares.max(1) == 0)
            return np.where(has_none[:, None], shares, np.log(shares))
        chances = self._chances(rows)
        if self.slack and scales.sum_gap(chances) > self.slack:
            raise self._misread("a row with another sum than all before it")
        return np.log(chances if self.pinned is None else _around(chances, self.pinned))

    def _chances(self, numbers: Floats) -> Floats:
        self._require_in_range(numbers)
        return np.where(np.isfinite(numbers), (numbers / CERTAIN[self.scale]).clip(0, 1), np.nan)

    def _require_the_likelier(self, answers: Parsed) -> None:
        """Where the reading rests on each score's being that of the likelier of two classes."""
        may_be_an_output = label_key(self.only_name) == UNNAMED and len(self.classes) == 2
        rests_on_it = may_be_an_output or (self.form == "top" and self.is_strict)
        if rests_on_it and scales.is_any_below_half(_best_of(answers), self.scale):
            raise Misread(
                "The model's score seemed to be that of the likelier of two classes, and now it "
                "is below one half. Have it return the score of every class, or just one number."
            )

    def _require_in_range(self, numbers: Floats) -> None:
        if self.is_strict and len(strays := scales.out_of_range(numbers, self.scale)):
            raise self._misread(f"{strays[0]:g}")

    def _misread(self, answer: str) -> Misread:
        return Misread(
            f"The model's numbers were read as {self.scale}, and then it gave {answer}. No record "
            f"is written. Say what they are with --scores: {', '.join(scales.SCALES)}."
        )

    def _columns(self, labels: NDArray[Any] | list[Any]) -> Ints:
        column_of = {class_key(name): column for column, name in enumerate(self.classes)}
        distinct, places = np.unique(labels, return_inverse=True)
        keys = list(map(class_key, distinct.tolist()))
        if distinct.dtype.kind == "b" and not column_of.keys() & {"true", "false"}:
            keys = [str(int(value)) for value in distinct]
        are_words = not all(map(is_number, column_of)) and not column_of.keys() >= set(keys)
        if distinct.dtype.kind in "biu" and are_words:  # A number is then a column.
            column_of = {str(column): column for column in range(len(self.classes))}
        if unknown := set(keys) - set(column_of):
            raise UnknownLabel(f"the model gave {min(unknown)[:40]!r}, which is none of its labels")
        return np.asarray(np.array([column_of[key] for key in keys])[places])

    def _row(self, answer: Named) -> Floats:
        given = np.array(list(answer.scores.values()))
        rest = len(self.classes) - len(given)
        if rest and self.is_strict and not self.is_one_of_two:
            raise ValueError("the model left out the score of a class")
        if self.scale in CERTAIN:
            other = max(0, CERTAIN[self.scale] - given.sum()) / max(1, rest)
        else:
            other = 0 if self.is_one_of_two else -np.inf
        # The classes that it leaves out share what is left, but never outdo those it names.
        other = min(other, given.min()) if len(given) > 1 else other
        row = np.full(len(self.classes), other, float)
        row[self._columns(list(answer.scores))] = given
        return row


def only(decided: Ints, classes: int) -> Floats:
    """Scores that tell nothing but the class."""
    return np.where(np.arange(classes) == decided[:, None], 0, -np.inf)


def with_decisions(scores: Floats, decided: Ints) -> Floats:
    """Scores whose greatest is that of the decided class, and that still guide a search.

    Where that class is behind, it is put ahead by a sliver, which shrinks as it falls further back.
    """
    rows = np.flatnonzero(scores.argmax(-1) != decided)
    best = scores[rows].max(-1)
    behind = (best - scores[rows, decided[rows]]).clip(max=1e3)
    scores[rows, decided[rows]] = best + SLIVER / (1 + behind)
    scores[rows] = log_softmax(scores[rows], axis=-1) if len(rows) else scores[rows]
    return scores


def _best_of(answers: Parsed) -> Floats:
    """The score that comes with each answer's label."""
    if isinstance(answers, list):
        return np.array([max(one.scores.values()) for one in answers])
    return answers[:, 1]


def _around(chances: Floats, pinned: int) -> Floats:
    """Rows that sum to 1, in which one class keeps its number, and the others their order."""
    own, others = chances[:, pinned], np.delete(chances, pinned, axis=1)
    others = np.where(others.any(1, keepdims=True), others, SUM_NOISE**2)
    fitting = others * ((1 - own) / others.sum(1))[:, None]
    # Near 1, a float32 has lost digits that the small probabilities beside it still have.
    is_whole = np.abs(chances.sum(1, keepdims=True) - 1) <= SUM_NOISE
    return np.where(is_whole, chances, np.insert(fitting, pinned, own, axis=1))
