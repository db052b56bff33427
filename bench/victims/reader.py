"""From a function's answers to log-probabilities, and to the class that it decided on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from bench.core.arrays import Floats, Ints
from bench.core.errors import InputError
from bench.data.labelled import is_number, label_key
from bench.victims.answers import Named, Parsed, class_key
from bench.victims.outputs import Output, chosen_output

#: What a function gives for a text: a row of numbers, scores by name, one label with its score,
#: one probability, one signed score, or a label. `answers` are an adapter's finished scores.
Form = Literal["rows", "named", "top", "probability", "signed", "labels", "answers"]

# The most by which a class that was decided on, and lacks the best score, is put ahead.
SLIVER = 1e-4
SUM_TOLERANCE = 0.02
# Of scores that are never negative.
LARGEST_LOGIT = 20


class UnknownLabel(ValueError):
    pass


@dataclass(frozen=True)
class Reader:
    """Reads every answer of one function in the same way."""

    form: Form
    #: Of its columns. For rows without names they are only counted.
    classes: Sequence[str]
    #: Whether the function itself calls its classes so.
    is_named: bool
    #: Where each label has a probability of its own: the one that is measured.
    output: Output | None = None
    #: Whether a row that is no distribution is an error, and not logits.
    needs_chances: bool = False

    @classmethod
    def fitting(
        cls, seen: Sequence[Parsed], labels: Sequence[str], own: bool, form: Form | None = None
    ) -> "Reader":
        """From some answers. `labels` are the classes to expect, which may be the model's `own`."""
        if form == "answers":
            return cls(form, labels, True)
        if named := [one for part in seen if isinstance(part, list) for one in part]:
            names = [name for one in named for name in one.scores]
            form = "named" if named[0].chosen is None else "top"
            if not isinstance(named[0].chosen, str | None):
                return cls(form, labels, True)
            return cls(form, labels if own else _classes_among(names, labels), True)
        values = np.concatenate([part for part in seen if not isinstance(part, list)])
        if values.ndim == 2 and _are_numbered_labels_with_scores(values, labels):
            return cls("top", labels, True)
        if values.ndim == 2:
            return cls("rows", labels if own else list(map(str, range(values.shape[1]))), own)
        form = form or _form_of(values, labels)
        return cls(form, labels, own or form == "labels")

    def for_a_threshold(
        self,
        seen: Sequence[Parsed],
        about: Sequence[str],
        labels: int,
        columns: Sequence[str] | None,
    ) -> "Reader":
        """It needs true probabilities. `labels` counts the data's; `columns` name a frame's."""
        remedy = "Have it return the probability of every class, or leave --threshold out."
        if self.form == "answers":
            raise InputError(
                "--threshold needs probabilities, and a chat model decides by what it writes. "
                "Leave it out, or run the model with prompt:."
            )
        answers = [one for part in seen for one in part]
        numbers = (
            one.scores.values() if isinstance(one, Named) else np.ravel(one) for one in answers
        )
        if self.form in ("labels", "signed") or {*chain(*numbers)} <= {0, 1}:
            raise InputError(f"--threshold needs probabilities, and the model gives none. {remedy}")
        if self.form == "probability" or self._gives_the_likelier_of_two(seen):
            return self
        names = [{*one.scores} for one in answers if isinstance(one, Named)]
        if self.form == "top" or any(one != names[0] for one in names):
            raise InputError(
                "--threshold needs the probability of every class, and the model gives only the "
                f"greatest. {remedy} A pipeline gives them all with top_k=None."
            )
        rows = np.array([[*one.scores.values()] if names else one for one in answers], np.float64)
        rows = rows[~np.isnan(rows).any(1)]
        if rows.min(initial=0) >= 0 and rows.max(initial=0) > LARGEST_LOGIT:
            raise InputError(
                f"--threshold needs probabilities, and these look like percent. {remedy}"
            )
        if ((rows < 0) | (rows > 1)).any():
            return self
        gap = np.abs(rows.sum(1) - 1).max(initial=0)
        own = sorted(names[0]) if names else self.classes if self.is_named else columns
        if gap <= (1e-4 if own and labels <= 2 else SUM_TOLERANCE):
            return replace(self, needs_chances=True)
        if not own:
            raise InputError(
                "The model's rows do not sum to 1, so each label seems to have a probability of "
                "its own. Have it return them by name, or return only the one to measure."
            )
        return replace(self, output=chosen_output(own, about))

    def _gives_the_likelier_of_two(self, seen: Sequence[Parsed]) -> bool:
        if self.form != "top" or len(self.classes) != 2:
            return False
        return all((self.scores(part).argmax(-1) == self.decisions(part)).all() for part in seen)

    def decisions(self, answers: Parsed) -> Ints | None:
        """Where the answers name a class apart from their scores."""
        if self.form != "top":
            return None
        if isinstance(answers, list):
            return self.columns(np.array([one.chosen for one in answers]))
        return self.columns(answers[:, 0].astype(np.int64))

    def scores(self, answers: Parsed) -> Floats:
        """Log-probabilities."""
        if self.form == "answers":
            return np.asarray(answers)
        if self.output:
            return self._of_one_output(answers, self.output)
        if (decided := self.decisions(answers)) is not None:
            is_named = isinstance(answers, list)
            chances = np.array([max(a.scores.values()) if is_named else a[1] for a in answers])
            # A score that is no probability says nothing, and then counts as contradicting.
            chances = np.where((chances < 0) | (chances > 1), 0, chances)
            rows = np.repeat(
                (1 - chances[:, None]) / max(1, len(self.classes) - 1), len(self.classes), 1
            )
            rows[np.arange(len(rows)), decided] = chances
            return _as_log_probabilities(rows)
        if isinstance(answers, list):
            answers = np.stack([self._row(one) for one in answers])
        if answers.ndim == 2:
            if self.needs_chances and not _are_chances(answers).all():
                raise ValueError("the model gave probabilities that do not sum to 1, as others did")
            return _as_log_probabilities(answers)
        if self.form == "signed":
            return _as_log_probabilities(np.stack([-answers / 2, answers / 2], axis=1), True)
        if self.form == "probability":
            if ((answers < 0) | (answers > 1)).any():
                raise ValueError(
                    "the model gave a number outside 0 to 1, after only probabilities. If it is "
                    "a signed score s, return the row [0, s]"
                )
            return _as_log_probabilities(np.stack([1 - answers, answers], axis=1))
        return only(self.columns(answers), len(self.classes))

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

    def _of_one_output(self, answers: Parsed, output: Output) -> Floats:
        if isinstance(answers, list):
            chances = np.array([one.scores[output.name] for one in answers])
        else:
            chances = answers[:, output.column]
        if ((chances < 0) | (chances > 1)).any():
            raise ValueError("the model gave a number outside 0 to 1, after only probabilities")
        return _as_log_probabilities(np.stack([1 - chances, chances], axis=1))

    def _row(self, answer: Named) -> Floats:
        given = np.array(list(answer.scores.values()))
        rest = len(self.classes) - len(given)
        are_chances = ((given >= 0) & (given <= 1)).all() and given.sum() <= 1 + 1e-3
        # The classes that it leaves out share what is left, but never outdo those that it names.
        other = max(0, 1 - given.sum()) / max(1, rest) if are_chances else -np.inf
        row = np.full(len(self.classes), min(other, given.min()) if len(given) > 1 else other)
        row[self.columns(np.array(list(answer.scores)))] = given
        return row


def only(decided: Ints, classes: int) -> Floats:
    """Scores that tell nothing but the class."""
    rows = np.full((len(decided), classes), -np.inf)
    rows[np.arange(len(decided)), decided] = 0
    return rows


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


def _as_log_probabilities(rows: NDArray[Any], are_logits: bool = False) -> Floats:
    rows = rows.astype(np.float64)
    # Row by row, so that the reading of a row does not depend on its batch.
    chances = _are_chances(rows) & (not are_logits)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(log_softmax(np.where(chances[:, None], np.log(rows), rows), axis=-1))


def _are_chances(rows: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((rows >= 0).all(-1) & np.isclose(rows.sum(-1), 1, atol=SUM_TOLERANCE))


def _are_numbered_labels_with_scores(rows: Floats, labels: Sequence[str]) -> bool:
    """As in (1, 0.9) and (0, 0.8). Two logits never look so."""
    if rows.shape[1] != 2:
        return False
    first, second = rows.T
    is_label = np.isin(
        first, [*range(len(labels)), *(int(one) for one in labels if is_number(one))]
    )
    is_chance = (second >= 0) & (second <= 1)
    return bool((is_label & is_chance).all() and np.ptp(first) and (second % 1).any())


def _form_of(values: NDArray[Any], labels: Sequence[str]) -> Form:
    """Of one value a text."""
    if len(labels) != 2 or values.dtype.kind not in "fiu":
        return "labels"
    keys, known = set(map(label_key, values.tolist())), set(map(label_key, labels))
    if values.dtype.kind != "f":
        # -1, 0 and 1 may be three classes.
        is_count = values.min() < 0 and (0 not in values or np.abs(values).max() > 1)
        return "signed" if is_count and not keys <= known else "labels"
    if keys <= known and known != {"0", "1"}:
        return "labels"
    return "signed" if ((values < 0) | (values > 1)).any() else "probability"


def _classes_among(names: Sequence[str], labels: Sequence[str]) -> list[str]:
    """`labels` and any others, if the names are theirs. Otherwise the names, sorted."""
    seen, known = {class_key(name): name for name in names}, set(map(class_key, labels))
    if seen.keys() <= known or known <= seen.keys():
        return [*labels, *(seen[key] for key in sorted(seen.keys() - known))]
    if all(re.fullmatch(r"\d{1,4}", key) for key in seen) and any(map(str.isalpha, names[0])):
        return [f"LABEL_{n}" for n in range(max(len(labels), *(int(key) + 1 for key in seen)))]
    return [seen[key] for key in sorted(seen, key=lambda key: (len(key) * is_number(key), key))]
