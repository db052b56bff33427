"""Reading what a user's function returns, in the forms that classifiers have."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from bench.core.arrays import Floats, Ints
from bench.data.labelled import FASTTEXT_MARK, is_number, label_key

#: What a function gives for a text: a row of numbers, scores by name, one label with its score,
#: one probability, one signed score, or a label.
Form = Literal["rows", "named", "top", "probability", "signed", "labels"]

# The most by which a class that was decided on, and lacks the best score, is put ahead.
SLIVER = 1e-4
_LABEL_KEYS = ("label", "class", "prediction")
_SCORE_KEYS = ("score", "probability", "confidence")


class UnknownLabel(ValueError):
    pass


class Named(NamedTuple):
    """One text's scores by the names of their classes."""

    scores: dict[str, float]
    #: The class that the model chose, if it says so apart from the scores.
    chosen: str | None = None


#: A batch's answers: (texts, classes), (texts,), or by name.
Parsed = NDArray[Any] | list[Named]


def parsed(answer: Any, count: int) -> Parsed:
    """Without the containers of any library."""
    answer = _unwrapped(answer, count)
    if isinstance(answer, list) and answer and (named := _by_name(answer)):
        if len(named) != count:
            raise ValueError(f"the model gave {len(named)} answer(s) for {count} text(s)")
        return named
    rows = np.asarray(answer)
    if count == 1 and rows.ndim < 2:  # Some functions squeeze a batch of one.
        rows = rows.reshape(1, -1)
    if rows.shape in ((count,), (count, 1)):
        return np.array(rows.ravel().tolist()) if rows.dtype == object else rows.ravel()
    if rows.ndim != 2 or len(rows) != count:
        raise ValueError(f"the model gave the shape {rows.shape} for {count} text(s)")
    return rows.astype(np.float64)


def _unwrapped(answer: Any, count: int) -> Any:
    if isinstance(answer, Mapping) and "logits" in answer:
        answer = answer["logits"]
    if hasattr(answer, "detach"):
        answer = answer.detach().cpu()
        return (answer.double() if answer.is_floating_point() else answer).numpy()
    if hasattr(answer, "toarray"):
        return answer.toarray()
    if hasattr(answer, "columns"):
        is_frame = len(answer.columns) > 1
        return (
            answer.to_dict("records") if is_frame and _label_and_score(answer.columns) else answer
        )
    if isinstance(answer, Mapping):
        return [answer]
    if isinstance(answer, tuple) and len(answer) == 2 and _are_fasttext_labels(answer[0]):
        return [list(zip(*each, strict=True)) for each in zip(*answer, strict=True)]
    if getattr(answer, "dtype", None) == np.dtype(object) and np.ndim(answer) == 1:
        answer = list(answer)
    if not isinstance(answer, list | tuple | Iterator):
        return answer
    items = list(answer)
    first = items[0] if items else None
    if hasattr(first, "detach"):
        return [_unwrapped(item, 1) for item in items]
    return [item.value for item in items] if isinstance(first, Enum) else items


def _are_fasttext_labels(labels: Any) -> bool:
    return isinstance(labels, list) and FASTTEXT_MARK in str(labels[:1]) and np.ndim(labels[0]) == 1


def _label_and_score(keys: Any) -> tuple[Any, Any] | None:
    spelling = {str(key).lower(): key for key in keys}
    label, score = (
        next((spelling[name] for name in names if name in spelling), None)
        for names in (_LABEL_KEYS, _SCORE_KEYS)
    )
    return None if label is None else (label, score)


def _by_name(items: list[Any]) -> list[Named] | None:
    if _named(items[0]) is None:
        return None
    named = [one for one in map(_named, items) if one]
    if len(named) < len(items):
        raise ValueError("the model gave answers of different forms")
    return named


def _named(item: Any) -> Named | None:
    item = getattr(item, "cats", item)  # spaCy's documents.
    if isinstance(item, Mapping):
        if "labels" in item and "scores" in item:  # A zero-shot pipeline's.
            return _named(dict(zip(item["labels"], item["scores"], strict=True)))
        if keys := _label_and_score(item):
            return _named((str(item[keys[0]]), 1.0 if keys[1] is None else item[keys[1]]))
        return Named({_name(name): float(score) for name, score in item.items()})
    if not isinstance(item, list | tuple) or not item or isinstance(item[0], Real):
        return None
    if len(item) == 2 and isinstance(item[0], str) and not isinstance(item[1], str):
        return Named({_name(item[0]): float(item[1])}, _name(item[0]))
    parts = [part for part in map(_named, item) if part]
    if len(parts) < len(item):
        return None
    scores = {name: score for part in parts for name, score in part.scores.items()}
    return parts[0] if len(parts) == 1 else Named(scores)


def _name(label: object) -> str:
    return str(label).removeprefix(FASTTEXT_MARK)


def class_key(name: object) -> str:
    """LABEL_0 is what transformers calls a class that was given no name."""
    return re.sub(r"^label_(?=\d+$)", "", label_key(_name(name)))


@dataclass(frozen=True)
class Reader:
    """Reads every answer of one function in the same way."""

    form: Form
    #: Of its columns. For rows without names they are only counted.
    classes: Sequence[str]
    #: Whether the function itself calls its classes so.
    is_named: bool

    @classmethod
    def fitting(
        cls, seen: Sequence[Parsed], labels: Sequence[str], own: bool, form: Form | None = None
    ) -> "Reader":
        """From some answers. `labels` are the classes to expect, which may be the model's `own`."""
        if named := [one for part in seen if isinstance(part, list) for one in part]:
            names = [name for one in named for name in one.scores]
            form = "top" if named[0].chosen else "named"
            return cls(form, labels if own else _classes_among(names, labels), True)
        values = np.concatenate([part for part in seen if not isinstance(part, list)])
        if values.ndim == 2:
            return cls("rows", labels if own else list(map(str, range(values.shape[1]))), own)
        form = form or _form_of(values, labels)
        return cls(form, labels, own or form == "labels")

    def scores(self, answers: Parsed) -> Floats:
        """Log-probabilities."""
        if isinstance(answers, list):
            scores = _as_log_probabilities(np.stack([self._row(one) for one in answers]))
            if self.form != "top":
                return scores
            return with_decisions(scores, self.columns(np.array([one.chosen for one in answers])))
        if answers.ndim == 2:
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
        rows = np.full((len(answers), len(self.classes)), -np.inf)
        rows[np.arange(len(answers)), self.columns(answers)] = 0
        return rows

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
        are_chances = ((given >= 0) & (given <= 1)).all() and given.sum() <= 1 + 1e-3
        # The classes that it leaves out share what is left, but never outdo those that it names.
        other = max(0, 1 - given.sum()) / max(1, rest) if are_chances else -np.inf
        row = np.full(len(self.classes), min(other, given.min()) if len(given) > 1 else other)
        row[self.columns(np.array(list(answer.scores)))] = given
        return row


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
    chances = (rows >= 0).all(-1) & np.isclose(rows.sum(-1), 1, atol=0.02) & (not are_logits)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.asarray(log_softmax(np.where(chances[:, None], np.log(rows), rows), axis=-1))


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
