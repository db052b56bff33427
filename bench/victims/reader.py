"""From a model's answers to log-probabilities, and to the class that it decided on.

How to read them is decided once, from a sample, and then holds for every answer.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax

from bench.core.arrays import Floats, Ints
from bench.core.errors import InputError
from bench.data.labelled import is_number, label_key
from bench.victims import scales
from bench.victims.answers import Named, Parsed, class_key
from bench.victims.columns import (
    UNNAMED,
    Asked,
    Output,
    chosen_output,
    may_be_alone,
    named_output,
    output_of_logits,
)
from bench.victims.scales import CERTAIN, Doubt, Scale

#: What a function gives for a text: a row of numbers, scores by name, one label with its score,
#: one number, or a label. `answers` are an adapter's finished scores.
Form = Literal["rows", "named", "top", "number", "labels", "answers"]

# The most by which a class that was decided on, and lacks the best score, is put ahead.
SLIVER = 1e-4
# By which float32 probabilities miss a sum of 1.
SUM_NOISE = 3e-7
# Two labels whose probabilities miss it by more have each their own.
EXACT_SUM = 1e-4
# Where the data has two labels, a greater whole number is a score, and not another class.
MOST_UNSEEN_CLASSES = 10
# So few may all score under 1%.
FEW_TEXTS = 15
_NEEDS_CHANCES = "Have it return the probability of every class, or leave --threshold out."


class UnknownLabel(ValueError):
    pass


class Misread(InputError):
    """An answer does not fit the reading, so no verdict under that reading can be trusted."""


@dataclass(frozen=True)
class Reader:
    """Reads every answer of one model in the same way."""

    form: Form
    #: Of its columns. For rows without names they are only counted.
    classes: Sequence[str]
    #: Whether the function itself calls its classes so.
    is_named: bool
    scale: Scale = "logits"
    #: Whether verdicts depend on the scale. If not, it only shapes what guides a search.
    is_strict: bool = False
    #: Where each label has a probability of its own: the one that is measured.
    output: Output | None = None
    #: If every answer was under one name: that name.
    only_name: str | None = None
    #: Where their sums showed rows to be probabilities: by how much they may miss 1.
    slack: float | None = None
    #: The class of a threshold, whose probability stays just as the model gave it.
    pinned: int | None = None

    @classmethod
    def of_form(
        cls,
        seen: Sequence[Parsed],
        labels: Sequence[str],
        own: bool,
        form: Form | None,
        scale: Scale | None,
    ) -> "Reader":
        """With no scale yet. `labels` are the classes to expect, which may be the model's `own`."""
        if form == "answers":
            return cls(form, labels, True)
        if named := _named_in(seen):
            names = [name for one in named for name in one.scores]
            form = "named" if named[0].chosen is None else "top"
            if not isinstance(named[0].chosen, str | None):
                return cls(form, labels, True)
            only_name = names[0] if len({*names}) == 1 else None
            classes = labels if own else _classes_among(names, labels)
            return cls(form, classes, True, only_name=only_name)
        values = np.concatenate([part for part in seen if not isinstance(part, list)])
        if values.ndim == 1:
            is_score = scale and values.dtype.kind in "fiu" and len(labels) == 2
            form = form or ("number" if is_score else _form_of(values, labels))
            return cls(form, labels, own or form == "labels")
        if _are_numbered_labels_with_scores(values, labels, scale):
            return cls("top", labels, True)
        return cls("rows", labels if own else list(map(str, range(values.shape[1]))), own)

    def fitted(
        self,
        seen: Sequence[Parsed],
        asked: Asked,
        columns: Sequence[str] | None = None,
        only_guides: bool = False,
        is_checkpoint: bool = False,
    ) -> "Reader":
        """With what the numbers are. Raises `Doubt` where that is open and matters.

        `columns` name a frame's. `only_guides` says that another method gives the label. A
        checkpoint gives every output: as logits, after a softmax, or if only one, after a sigmoid.
        """
        if self.form in ("labels", "answers"):
            self._require_no_numbers(asked)
            return self
        names, rows = self._table(seen, columns)
        if not len(rows):
            raise InputError("The model gave NaN or infinity for every text that it was tried on.")
        reader = replace(self, is_strict=asked.has_threshold)
        if self.only_name and self._is_one_output(rows, asked, is_checkpoint):
            reader = replace(reader, output=chosen_output([self.only_name], asked))
        if reader.output or self.form == "number" or self._is_one_of_two:
            reader = reader._of_one_number(rows, asked, only_guides)
        elif self.form == "top":
            is_percent = not asked.has_threshold and 100 / len(self.classes) <= rows.min() <= 100
            usual: Scale = "percent" if is_percent else "probabilities"
            reader = replace(reader, scale=asked.scale or usual)
        elif self.form == "named" and len(names or ()) < 2:  # Its best few.
            is_chance = scales.fits(rows, "probabilities")
            reader = replace(reader, scale=asked.scale or ("logits", "probabilities")[is_chance])
        else:
            reader = reader._of_rows(names, rows, asked, is_checkpoint)
        if self.form == "number" and columns and not asked.given:
            first, second = self.classes
            if label_key(columns[0]) == label_key(first) and not is_number(first):
                raise InputError(
                    f"One number is that of the second class, but the model's column is named "
                    f"{first}. If it speaks for {first}, give --labels {second},{first}."
                )
        is_no_percent = asked.scale == "percent" and 0.5 < rows.max() <= 1 and len(rows) > FEW_TEXTS
        if is_no_percent or (asked.scale and not scales.fits(rows, asked.scale)):
            raise InputError(
                f"--scores {asked.scale} does not fit the model, whose numbers run from "
                f"{rows.min():g} to {rows.max():g}. Change it, or leave it out."
            )
        if asked.has_threshold:
            reader._require_probabilities(seen, rows, asked, is_whole=names is not None)
        return reader

    def _table(
        self, seen: Sequence[Parsed], columns: Sequence[str] | None
    ) -> tuple[Sequence[str] | None, Floats]:
        """The sample's numbers, and their columns' names. Where those vary, all are one column."""
        names = self.classes if self.is_named and self.form == "rows" else columns
        if named := _named_in(seen):
            names = sorted(named[0].scores)
            if any(one.scores.keys() != {*names} for one in named):
                names = None
            rows = np.array(
                [[one.scores[name] for name in names] for one in named]
                if names
                else [[score] for one in named for score in one.scores.values()]
            )
        else:
            rows = np.concatenate([np.asarray(part, np.float64) for part in seen])
            rows = rows[:, 1:] if self.form == "top" else rows.reshape(len(rows), -1)
        # Minus infinity is the logarithm of a probability of 0.
        rows = rows[np.isfinite(rows.max(1))]
        return names, np.maximum(rows, np.finfo(np.float32).min)

    def _require_no_numbers(self, asked: Asked) -> None:
        if asked.has_threshold and self.form == "answers":
            raise InputError(
                "--threshold needs probabilities, and a chat model decides by what it writes. "
                "Leave it out, or run the model with prompt:."
            )
        if asked.scale:
            raise InputError(
                "--scores is for a model that gives a number for each class, or one number where "
                "there are two classes. This one gives labels. Leave it out."
            )
        if asked.has_threshold:
            raise InputError(
                f"--threshold needs probabilities, and the model gives none. {_NEEDS_CHANCES} If "
                "its whole numbers are scores, say which kind with --scores."
            )

    @property
    def _is_one_of_two(self) -> bool:
        """Whether it gives the score of one class by name, and leaves the other's implied."""
        return self.form == "named" and bool(self.only_name) and len(self.classes) == 2

    def _is_one_output(self, numbers: Floats, asked: Asked, is_checkpoint: bool) -> bool:
        """Whether its only name is that of its only output, and not that of a class."""
        is_unnamed = label_key(self.only_name) == UNNAMED
        if is_checkpoint and (is_unnamed or self.form == "top"):
            return True
        if is_unnamed:
            is_named = self.form == "named" and named_output([UNNAMED], asked.about)
            return bool(is_named) or _are_below_half(numbers, asked.scale or "probabilities")
        return self.form == "named" and (asked.has_threshold or len(self.classes) == 1)

    def _of_one_number(self, numbers: Floats, asked: Asked, only_guides: bool) -> "Reader":
        if only_guides:
            usual: Scale = "probabilities" if scales.fits(numbers, "probabilities") else "signed"
            return replace(self, scale=asked.scale or usual)
        scale = asked.scale or scales.scale_of_one(numbers, len(asked.labels) > 1)
        return replace(self, scale=scale, is_strict=True)

    def _of_rows(
        self, names: Sequence[str] | None, rows: Floats, asked: Asked, is_checkpoint: bool
    ) -> "Reader":
        if names and (output := _output_among(names, rows, asked, is_checkpoint)):
            scale = (
                asked.scale or scales.scale_of_distributions(rows) or scales.scale_of_labels(rows)
            )
            return replace(self, scale=scale, output=output, is_strict=True)
        if asked.scale or not asked.has_threshold:  # Without one, only their order decides.
            scale = asked.scale or scales.scale_of_distributions(rows) or "logits"
            return replace(self, scale=scale)
        scale = scales.scale_of_classes(rows)
        slack = scales.rounding_slack(rows / CERTAIN[scale]) if scale in CERTAIN else None
        return replace(self, scale=scale, slack=slack)

    def _require_probabilities(
        self, seen: Sequence[Parsed], numbers: Floats, asked: Asked, is_whole: bool
    ) -> None:
        if self.scale == "signed" or not (asked.scale or np.setdiff1d(numbers, (0, 1)).size):
            meant = "logits" if self.scale == "signed" else "probabilities"
            raise Doubt(
                f"--threshold needs probabilities, and the model gives none. {_NEEDS_CHANCES} If "
                f"its numbers are {meant}, say so with --scores {meant}."
            )
        if self.output or self.form in ("rows", "number") or (self.form == "named" and is_whole):
            return
        if self.form == "top" and not scales.fits(numbers, self.scale):
            raise scales.doubt(numbers, "percentages or logits", "percent", "logits")
        if self.form != "top" or len(self.classes) != 2 or _are_below_half(numbers, self.scale):
            raise InputError(
                "--threshold needs the probability of every class, and the model gives only the "
                f"greatest. {_NEEDS_CHANCES} A pipeline gives them all with top_k=None."
            )

    def decisions(self, answers: Parsed) -> Ints | None:
        """Where the answers name a class apart from their scores."""
        if self.form != "top" or self.output:
            return None
        if isinstance(answers, list):
            return self.columns(np.array([one.chosen for one in answers]))
        return self.columns(answers[:, 0].astype(np.int64))

    def scores(self, answers: Parsed) -> Floats:
        """Log-probabilities. Raises `Misread`."""
        if self.form == "answers":
            return np.asarray(answers)
        if self.form == "labels":
            return only(self.columns(np.asarray(answers)), len(self.classes))
        if self.output:
            return self._of_one(self._numbers_of(self.output, answers))
        self._require_the_likelier(answers)
        if (decided := self.decisions(answers)) is not None:
            return self._of_top(answers, decided)
        if isinstance(answers, list):
            return self._of_all(np.stack([self._row(one) for one in answers]))
        if self.form == "number":
            return self._of_one(answers)
        return self._of_all(answers.astype(np.float64))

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
            return _normalised(np.stack([-numbers / 2, numbers / 2], axis=1))
        self._require_in_range(numbers)
        chances = np.where(
            np.isfinite(numbers), _as_chances(numbers, self.scale).clip(0, 1), np.nan
        )
        return _normalised(_log(np.stack([1 - chances, chances], axis=1)))

    def _of_top(self, answers: Parsed, decided: Ints) -> Floats:
        self._require_in_range(numbers := _best_of(answers))
        chances = _as_chances(numbers, self.scale)
        # A score that is no probability says nothing, and then counts as contradicting.
        chances = np.where(np.abs(chances - 0.5) > 0.5 + scales.NOISE, 0, chances.clip(0, 1))
        others = (1 - chances[:, None]) / max(1, len(self.classes) - 1)
        rows = np.repeat(others, len(self.classes), 1)
        rows[np.arange(len(rows)), decided] = chances
        return _normalised(_log(rows))

    def _of_all(self, rows: Floats) -> Floats:
        if self.scale not in CERTAIN:
            return _normalised(rows)
        self._require_in_range(rows)
        chances = rows / CERTAIN[self.scale]
        if not self.is_strict:  # Only the order decides, and a row with no logarithm keeps its own.
            has_none = (chances.min(1) < 0) | (chances.max(1) == 0)
            return _normalised(np.where(has_none[:, None], chances, _log(chances)))
        chances = np.where(np.isfinite(chances), chances.clip(0, 1), np.nan)
        if self.slack and scales.sum_gap(chances) > self.slack:
            raise self._misread("a row with another sum than all before it")
        return _normalised(_log(chances if self.pinned is None else _around(chances, self.pinned)))

    def _require_the_likelier(self, answers: Parsed) -> None:
        """Where the reading rests on each score's being that of the likelier of two classes."""
        may_be_an_output = label_key(self.only_name) == UNNAMED and len(self.classes) == 2
        rests_on_it = may_be_an_output or (self.form == "top" and self.is_strict)
        if rests_on_it and _are_below_half(_best_of(answers), self.scale):
            raise Misread(
                "The model's score seemed to be that of the likelier of two classes, and now it "
                "is below one half. Have it return the score of every class, or just one number."
            )

    def _require_in_range(self, numbers: Floats) -> None:
        if self.is_strict and not scales.fits(numbers, self.scale):
            stray = next(
                one for one in numbers.ravel() if not scales.fits(np.array(one), self.scale)
            )
            raise self._misread(f"{stray:g}")

    def _misread(self, answer: str) -> Misread:
        return Misread(
            f"The model's numbers were read as {self.scale}, and then it gave {answer}. No record "
            f"is written. Say what they are with --scores: {', '.join(scales.SCALES)}."
        )

    def columns(self, labels: NDArray[Any]) -> Ints:
        column_of = {class_key(name): column for column, name in enumerate(self.classes)}
        distinct, places = np.unique(labels, return_inverse=True)
        keys = list(map(class_key, distinct.tolist()))
        if labels.dtype.kind == "b" and not column_of.keys() & {"true", "false"}:
            keys = [str(int(value)) for value in distinct]
        are_words = not all(map(is_number, column_of)) and not column_of.keys() >= set(keys)
        if labels.dtype.kind in "biu" and are_words:  # A number is then a column.
            column_of = {str(column): column for column in range(len(self.classes))}
        if unknown := set(keys) - set(column_of):
            raise UnknownLabel(f"the model gave {min(unknown)[:40]!r}, which is none of its labels")
        return np.asarray(np.array([column_of[key] for key in keys])[places])

    def _row(self, answer: Named) -> Floats:
        given = np.array(list(answer.scores.values()))
        rest = len(self.classes) - len(given)
        if rest and self.is_strict and not self._is_one_of_two:
            raise ValueError("the model left out the score of a class")
        if self.scale in CERTAIN:
            # The classes that it leaves out share what is left, but never outdo those it names.
            other = max(0, CERTAIN[self.scale] - given.sum()) / max(1, rest)
        else:
            other = 0 if self._is_one_of_two else -np.inf
        row = np.full(
            len(self.classes), min(other, given.min()) if len(given) > 1 else other, float
        )
        row[self.columns(np.array(list(answer.scores)))] = given
        return row


def only(decided: Ints, classes: int) -> Floats:
    """Scores that tell nothing but the class."""
    rows = np.full((len(decided), classes), -np.inf)
    rows[np.arange(len(decided)), decided] = 0
    return rows


def are_distributions(seen: Sequence[Parsed]) -> bool:
    """Of answers by name."""
    rows = np.array([[*one.scores.values()] for one in _named_in(seen)])
    return scales.fits(rows, "probabilities") and scales.sum_gap(rows) <= EXACT_SUM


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


def _named_in(seen: Sequence[Parsed]) -> list[Named]:
    return [one for part in seen if isinstance(part, list) for one in part]


def _as_chances(numbers: Floats, scale: Scale) -> Floats:
    """Each by itself."""
    return np.asarray(numbers / CERTAIN[scale] if scale in CERTAIN else expit(numbers))


def _are_below_half(numbers: Floats, scale: Scale) -> bool:
    """Whether any is."""
    return bool((_as_chances(numbers, scale) < 0.5).any())


def _best_of(answers: Parsed) -> Floats:
    """The score that comes with each answer's label."""
    if isinstance(answers, list):
        return np.array([max(one.scores.values()) for one in answers])
    return answers[:, 1]


def _log(chances: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(np.log(chances.astype(np.float64)))


def _normalised(logits: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(log_softmax(logits.astype(np.float64), axis=-1))


def _around(chances: Floats, pinned: int) -> Floats:
    """Rows that sum to 1, in which one class keeps its number, and the others their order."""
    own, others = chances[:, pinned], np.delete(chances, pinned, axis=1)
    others = np.where(others.any(1, keepdims=True), others, SUM_NOISE**2)
    fitting = others * ((1 - own) / others.sum(1))[:, None]
    # Near 1, a float32 has lost digits that the small probabilities beside it still have.
    is_whole = np.abs(chances.sum(1, keepdims=True) - 1) <= SUM_NOISE
    return np.where(is_whole, chances, np.insert(fitting, pinned, own, axis=1))


def _output_among(
    names: Sequence[str], rows: Floats, asked: Asked, is_checkpoint: bool
) -> Output | None:
    """The label to measure, if the columns are not the data's classes."""
    scale = asked.scale or scales.scale_of_distributions(rows) or "probabilities"
    if scale not in CERTAIN or not scales.fits(rows, scale):
        return _output_among_logits(names, rows, asked, is_checkpoint)
    chances, output = rows / CERTAIN[scale], named_output(names, asked.about)
    is_whole, are_classes = scales.sum_gap(chances) <= EXACT_SUM, asked.can_be_classes(names)
    if is_whole and is_checkpoint:  # Its softmax says nothing of each label alone.
        return None
    if output and not are_classes and len(asked.labels) <= 2:
        return output
    if is_whole or not asked.has_threshold or (scales.has_reference(rows) and not asked.scale):
        return None
    if output and len(asked.expected) <= 2:
        return output
    is_rounded = scales.sum_gap(chances) <= scales.rounding_slack(chances)
    return None if are_classes or is_rounded else chosen_output(names, asked)


def _output_among_logits(
    names: Sequence[str], rows: Floats, asked: Asked, is_checkpoint: bool
) -> Output | None:
    """A function's may have any offset, so their size does not show that they are for sigmoids."""
    output = output_of_logits(names, asked, lambda: rows)
    if is_checkpoint or not may_be_alone(names, asked):
        return output
    if not asked.can_be_classes(names):
        if asked.scale:
            return output
        raise Doubt(
            f"The model gives scores for {', '.join(names[:12])}, which are no probabilities. If "
            "each is for its label alone, say what they are with --scores logits or --scores "
            "percent. If they are classes, give the data's label for each with --labels."
        )
    if output and asked.has_threshold and rows.min() < 0:
        raise Doubt(
            "The model's logits may be for a softmax, or each for a sigmoid, and the verdicts "
            "depend on which. --scores cannot say that: have it return probabilities."
        )
    return None


def _are_numbered_labels_with_scores(
    rows: Floats, labels: Sequence[str], scale: Scale | None
) -> bool:
    """As in (1, 0.9) and (0, 0.8)."""
    if rows.shape[1] != 2 or scale not in (None, "probabilities"):
        return False
    first, second = rows.T
    known = [*range(len(labels)), *(int(one) for one in labels if is_number(one))]
    if not (np.isin(first, known).all() and scales.fits(second, "probabilities")):
        return False
    if not (second % 1).any() or scales.sum_gap(rows) <= scales.SUM_TOLERANCE:
        return False
    if np.ptp(first):  # Two logits never look so.
        return True
    is_likeliest = bool(second.min() >= 1 / max(2, len(labels)))
    if is_likeliest and not scale:
        readings = "a label with its probability or two logits"
        raise scales.doubt(rows, readings, "probabilities", "logits")
    return is_likeliest


def _form_of(values: NDArray[Any], labels: Sequence[str]) -> Form:
    """Of one value a text."""
    if len(labels) != 2 or values.dtype.kind not in "fiu":
        return "labels"
    keys, known = set(map(label_key, values.tolist())), set(map(label_key, labels))
    if values.dtype.kind != "f":
        # -1, 0 and 1 may be three classes.
        is_count = values.min() < 0 and (0 not in values or np.abs(values).max() > 1)
        is_count |= values.max() > MOST_UNSEEN_CLASSES
        return "number" if is_count and not keys <= known else "labels"
    return "labels" if keys <= known and known != {"0", "1"} else "number"


def _classes_among(names: Sequence[str], labels: Sequence[str]) -> list[str]:
    """`labels` and any others, if the names are theirs. Otherwise the names, sorted."""
    seen, known = {class_key(name): name for name in names}, set(map(class_key, labels))
    if seen.keys() <= known or known <= seen.keys():
        return [*labels, *(seen[key] for key in sorted(seen.keys() - known))]
    if all(re.fullmatch(r"\d{1,4}", key) for key in seen) and any(map(str.isalpha, names[0])):
        return [f"LABEL_{n}" for n in range(max(len(labels), *(int(key) + 1 for key in seen)))]
    return [seen[key] for key in sorted(seen, key=lambda key: (len(key) * is_number(key), key))]
