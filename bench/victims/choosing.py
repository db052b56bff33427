"""Choosing how to read a function: once, from a sample of its answers."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.progress import notice
from bench.core.python_files import explained
from bench.data.dataset import Example
from bench.data.labelled import is_number, label_key
from bench.victims import scales
from bench.victims.answers import Parsed, class_key
from bench.victims.columns import (
    UNNAMED,
    Asked,
    Output,
    chosen_output,
    may_be_alone,
    named_output,
    output_of_logits,
)
from bench.victims.function import PROBE_TEXTS, Function
from bench.victims.reader import Form, Reader
from bench.victims.scales import CERTAIN, Doubt, Scale

# Two labels whose probabilities miss a sum of 1 by more have each their own.
EXACT_SUM = 1e-4
# Where the data has two labels, a greater whole number is a score, and not another class.
MOST_UNSEEN_CLASSES = 10
# So few may all score under 1%.
FEW_TEXTS = 15
#: Of the spare texts, so many are sent for the logits behind a softmax.
SPARE_FOR_LOGITS = 8
_NEEDS_CHANCES = "Have it return the probability of every class, or leave --threshold out."


def choose_reading(
    function: Function, texts: Sequence[Example], asked: Asked, spare: Callable[[], list[Example]]
) -> tuple[Function, Reader]:
    """What to call, and how to read it. The `spare` texts are sent too if `texts` leave a doubt."""

    def decided() -> Reader:
        with suppress(Doubt):
            return _Sample(function, seen, asked).fitted()
        return _Sample(function, seen + function.answers_to(spare()), asked).fitted()

    asked = asked._replace(scale=asked.scale or function.scale)
    if asked.has_threshold:  # That decides in place of the function.
        function = replace(function, decide=None)
    if function.logits and asked.scale and asked.scale not in CERTAIN:
        function = replace(function, call=function.logits, logits=None)
    seen = function.first_answers(texts, all_of_them=bool(asked.about))
    reader = decided()
    if function.decide and function.is_doubtful:
        try:
            some = texts[:PROBE_TEXTS][: function.pace.batch_size]
            reader.predictions(function.answers(some, function.decide))
        except Exception as error:
            notice(f"The model's predict is not used, since it fails. {explained(error)}")
            function = replace(function, decide=None)
            reader = decided()
    # A server takes a softmax over the labels of a multi-label checkpoint too.
    is_softmax = reader.scale == "probabilities" and not reader.output
    if function.logits and is_softmax and may_be_alone(reader.classes, asked):
        raw = replace(function, call=function.logits)
        if seen := raw.answers_to([*texts, *spare()[:SPARE_FOR_LOGITS]]):
            behind = _Sample(raw, seen, asked._replace(scale="logits"))
            # A server that does not know the request gives its softmax again.
            if behind.fitted().output and not behind.are_whole("probabilities"):
                return raw, behind.reader
    return function, reader


class _Sample:
    """Some answers of a function, and all that else bears on how to read them."""

    def __init__(self, function: Function, seen: Sequence[Parsed], asked: Asked) -> None:
        self.function, self.asked = function, asked
        self.named = [one for part in seen if isinstance(part, list) for one in part]
        self.arrays = [part for part in seen if not isinstance(part, list)]
        self.reader = self._of_form()

    def fitted(self) -> Reader:
        """With what the numbers are. Raises `Doubt` where that is open and matters."""
        reader, asked = self.reader, self.asked
        if reader.form in ("labels", "answers"):
            self._require_no_numbers()
            return reader
        self._tabulate()
        if reader.only_name and self._is_one_output():
            reader.output = chosen_output([reader.only_name], asked)
        if reader.output or reader.form == "number" or reader.is_one_of_two:
            reader.is_strict = not self.function.decide
            reader.scale = asked.scale or self._scale_of_one()
        else:
            reader.output = self._output_among(self.names) if self.names else None
            reader.is_strict = asked.has_threshold or bool(reader.output)
            reader.scale = asked.scale or self._scale_of_several()
        self._require_the_second_class()
        self._require_the_given_scale()
        if asked.has_threshold:
            self._require_probabilities()
        return reader

    def are_whole(self, scale: Scale) -> bool:
        """Whether each row shares out exactly all certainty."""
        gap = scales.sum_gap(self.rows / CERTAIN[scale])
        return scales.fits(self.rows, scale) and gap <= EXACT_SUM

    def _of_form(self) -> Reader:
        function, scale = self.function, self.asked.scale
        labels, are_own = function.labels or self.asked.expected, function.labels is not None
        if function.form == "answers":
            return Reader("answers", labels)
        if self.named:
            if not isinstance(chosen := self.named[0].chosen, str | None):
                return Reader("top", labels)
            names = [name for one in self.named for name in one.scores]
            classes = labels if are_own else _classes_among(names, labels)
            only_name = names[0] if len({*names}) == 1 else None
            return Reader("named" if chosen is None else "top", classes, only_name=only_name)
        values = np.concatenate(self.arrays)
        if values.ndim == 1:
            form = function.form or _form_of(values, labels, scale)
            return Reader(form, labels, are_own or form == "labels")
        if _are_numbered_labels_with_scores(values, labels, scale):
            return Reader("top", labels)
        if not are_own and {*map(class_key, labels)} <= {*map(class_key, function.columns)}:
            return Reader("rows", function.columns)
        if are_own or len(labels) == values.shape[1]:  # A `predict` answers with these.
            return Reader("rows", labels, are_own)
        return Reader("rows", list(map(str, range(values.shape[1]))), is_named=False)

    def _tabulate(self) -> None:
        """Its numbers as `rows`, and the columns' `names`. If those vary, all are one column."""
        reader, named = self.reader, self.named
        self.names: Sequence[str] = ()
        if not named:
            rows = np.concatenate(self.arrays).astype(np.float64)
            rows = rows[:, 1:] if reader.form == "top" else rows.reshape(len(rows), -1)
            if reader.form == "rows":
                self.names = reader.classes if reader.is_named else self.function.columns
        elif reader.form == "named" and len({frozenset(one.scores) for one in named}) == 1:
            self.names = sorted(named[0].scores)
            rows = np.array([[one.scores[name] for name in self.names] for one in named])
        else:
            rows = np.array([[score] for one in named for score in one.scores.values()])
        # Minus infinity is the logarithm of a probability of 0.
        self.rows = np.maximum(rows[np.isfinite(rows.max(1))], np.finfo(np.float32).min)
        if not len(self.rows):
            raise InputError("The model gave NaN or infinity for every text that it was tried on.")

    def _is_one_output(self) -> bool:
        """Whether its only name is that of its only output, and not that of a class."""
        reader, asked = self.reader, self.asked
        is_unnamed = label_key(reader.only_name) == UNNAMED
        if self.function.is_checkpoint and (is_unnamed or reader.form == "top"):
            return True
        if is_unnamed:
            is_asked_for = reader.form == "named" and bool(named_output([UNNAMED], asked.about))
            return is_asked_for or scales.is_any_below_half(
                self.rows, asked.scale or "probabilities"
            )
        return reader.form == "named" and (asked.has_threshold or len(reader.classes) == 1)

    def _scale_of_one(self) -> Scale:
        if self.reader.is_strict:
            return scales.scale_of_one(self.rows, len(self.asked.labels) > 1)
        return "probabilities" if scales.fits(self.rows, "probabilities") else "signed"

    def _scale_of_several(self) -> Scale:
        reader, rows, has_threshold = self.reader, self.rows, self.asked.has_threshold
        if reader.form == "top":
            is_percent = not has_threshold and 100 / len(reader.classes) <= rows.min() <= 100
            return "percent" if is_percent else "probabilities"
        if reader.form == "named" and len(self.names) < 2:  # Its best few.
            return "probabilities" if scales.fits(rows, "probabilities") else "logits"
        if reader.output:
            return scales.scale_of_distributions(rows) or scales.scale_of_labels(rows)
        if not has_threshold:  # Only their order decides.
            return scales.scale_of_distributions(rows) or "logits"
        if (scale := scales.scale_of_classes(rows)) in CERTAIN:
            reader.slack = scales.rounding_slack(rows / CERTAIN[scale])
        return scale

    def _output_among(self, names: Sequence[str]) -> Output | None:
        """The label to measure, if the columns are not the data's classes."""
        rows, asked = self.rows, self.asked
        if self.reader.form == "named" and len(names) < 2:
            return None
        scale = asked.scale or scales.scale_of_distributions(rows) or "probabilities"
        if scale not in CERTAIN or not scales.fits(rows, scale):
            return self._output_among_logits(names)
        chances, output = rows / CERTAIN[scale], named_output(names, asked.about)
        is_whole, are_classes = self.are_whole(scale), asked.can_be_classes(names)
        if is_whole and self.function.is_checkpoint:  # A softmax says nothing of each label alone.
            return None
        if output and not are_classes and len(asked.labels) <= 2:
            return output
        if is_whole or not asked.has_threshold or (scales.has_reference(rows) and not asked.scale):
            return None
        if output and len(asked.expected) <= 2:
            return output
        is_rounded = scales.sum_gap(chances) <= scales.rounding_slack(chances)
        return None if are_classes or is_rounded else chosen_output(names, asked)

    def _output_among_logits(self, names: Sequence[str]) -> Output | None:
        """A function's may have any offset, so their size does not show them to be for sigmoids."""
        asked = self.asked
        if not may_be_alone(names, asked):
            return None
        output, are_classes = output_of_logits(names, asked, self.rows), asked.can_be_classes(names)
        if self.function.is_checkpoint or (asked.scale and not are_classes):
            return output
        if not are_classes:
            raise Doubt(
                f"The model gives scores for {', '.join(names[:12])}, which are no probabilities. "
                "If each is for its label alone, say what they are with --scores logits or "
                "--scores percent. If they are classes, give the data's label for each with "
                "--labels."
            )
        if output and asked.has_threshold and self.rows.min() < 0:
            raise Doubt(
                "The model's logits may be for a softmax, or each for a sigmoid, and the verdicts "
                "depend on which. --scores cannot say that: have it return probabilities."
            )
        return None

    def _require_no_numbers(self) -> None:
        if self.asked.has_threshold and self.reader.form == "answers":
            raise InputError(
                "--threshold needs probabilities, and a chat model decides by what it writes. "
                "Leave it out, or run the model with prompt:."
            )
        if self.asked.scale:
            raise InputError(
                "--scores is for a model that gives a number for each class, or one number where "
                "there are two classes. This one gives labels. Leave it out."
            )
        if self.asked.has_threshold:
            raise InputError(
                f"--threshold needs probabilities, and the model gives none. {_NEEDS_CHANCES} If "
                "its whole numbers are scores, say which kind with --scores."
            )

    def _require_the_second_class(self) -> None:
        """One number is its, but the name of a column or of a threshold may suggest the first."""
        reader, asked, hints = self.reader, self.asked, self.function.columns[:1]
        if reader.form != "number" or asked.given:
            return
        if asked.has_threshold and not reader.is_named:
            hints += asked.about[:1]
        first, second = reader.classes
        if label_key(first) in map(label_key, hints) and not is_number(first):
            raise InputError(
                f"The model gives one number. If it is that of {first}, give --labels "
                f"{second},{first}. If it is that of {second}, give --labels {first},{second}."
            )

    def _require_the_given_scale(self) -> None:
        rows, scale = self.rows, self.asked.scale
        is_no_percent = scale == "percent" and 0.5 < rows.max() <= 1 and len(rows) > FEW_TEXTS
        if is_no_percent or (scale and not scales.fits(rows, scale)):
            raise InputError(
                f"--scores {scale} does not fit the model, whose numbers run from "
                f"{rows.min():g} to {rows.max():g}. Change it, or leave it out."
            )

    def _require_probabilities(self) -> None:
        reader, rows, scale = self.reader, self.rows, self.reader.scale
        if scale == "signed" or not (self.asked.scale or np.setdiff1d(rows, (0, 1)).size):
            meant = "logits" if scale == "signed" else "probabilities"
            raise Doubt(
                f"--threshold needs probabilities, and the model gives none. {_NEEDS_CHANCES} If "
                f"its numbers are {meant}, say so with --scores {meant}."
            )
        if reader.output or reader.form in ("rows", "number") or self.names:
            return
        if reader.form == "top" and not scales.fits(rows, scale):
            raise scales.doubt(rows, "percentages or logits", "percent", "logits")
        if (
            reader.form != "top"
            or len(reader.classes) != 2
            or scales.is_any_below_half(rows, scale)
        ):
            raise InputError(
                "--threshold needs the probability of every class, and the model gives only the "
                f"greatest. {_NEEDS_CHANCES} A pipeline gives them all with top_k=None."
            )


def _are_numbered_labels_with_scores(
    rows: NDArray[Any], labels: Sequence[str], scale: Scale | None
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


def _form_of(values: NDArray[Any], labels: Sequence[str], scale: Scale | None) -> Form:
    """Of one value a text."""
    if len(labels) != 2 or values.dtype.kind not in "fiu":
        return "labels"
    if scale:
        return "number"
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
    return [seen[key] for key in sorted(seen, key=lambda k: (len(k) if is_number(k) else 0, k))]
