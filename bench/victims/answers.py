"""What a user's function returns, out of the containers that libraries put it in."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from enum import Enum
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.data.labelled import FASTTEXT_MARK, label_key

_LABEL_KEYS = ("label", "class", "prediction", "prediction_label", "pred", "predict")
_SCORE_KEYS = ("score", "probability", "confidence", "prediction_score", "proba", "prob")


class Named(NamedTuple):
    """One text's scores by the names of their classes."""

    scores: dict[str, float]
    #: The class that the model chose, if it says so apart from the scores.
    chosen: Any = None


#: A batch's answers: (texts, classes), (texts,), or by name.
Parsed = NDArray[Any] | list[Named]


def parsed(answer: Any, count: int) -> Parsed:
    """Without the containers of any library."""
    answer = _unwrapped(answer, count)
    if isinstance(answer, list) and answer and _named(answer[0]):
        named = [one for one in map(_named, answer) if one]
        if len(named) < len(answer):
            raise ValueError("the model gave answers of different forms")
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
    answer = _fields(answer)
    if isinstance(answer, Mapping):
        if "logits" not in answer:
            return _of_columns(answer, count)
        answer = answer["logits"]
    answer = getattr(answer, "logits", answer)
    if isinstance(answer, tuple) and len(answer) == 1 and np.ndim(answer[0]) == 2:
        answer = answer[0]
    if hasattr(answer, "detach"):
        answer = answer.detach().cpu()
        return (answer.double() if answer.is_floating_point() else answer).numpy()
    if hasattr(answer, "toarray"):
        return answer.toarray()
    if hasattr(answer, "columns"):
        is_named = len(answer.columns) > 1 and _label_and_score(answer.columns)
        return answer.to_dict("records") if is_named else answer
    if isinstance(answer, tuple) and len(answer) == 2:
        if _are_fasttext_labels(answer[0]):
            return [list(zip(*each, strict=True)) for each in zip(*answer, strict=True)]
        if (
            np.ndim(answer[0]) == 1
            and np.asarray(answer[0]).dtype.kind == "U" != np.asarray(answer[1]).dtype.kind
        ):
            return list(zip(*answer, strict=True))
    if getattr(answer, "dtype", None) == np.dtype(object) and np.ndim(answer) == 1:
        answer = list(answer)
    if not isinstance(answer, list | tuple | Iterator):
        return answer
    items = list(answer)
    first = items[0] if items else None
    if hasattr(first, "detach"):
        return [_unwrapped(item, 1) for item in items]
    return [item.value for item in items] if isinstance(first, Enum) else items


def _fields(item: Any) -> Any:
    """A named tuple or a data class as a mapping, and anything else as it is."""
    if hasattr(item, "_asdict"):
        return item._asdict()
    if is_dataclass(item) and not isinstance(item, Mapping):
        return {field.name: getattr(item, field.name) for field in fields(item)}
    return item


def _of_columns(answer: Mapping[Any, Any], count: int) -> list[Any]:
    """A list under each key, or else the answer for one text."""
    if "labels" in answer or not all(np.shape(one)[:1] == (count,) for one in answer.values()):
        return [answer]
    return [dict(zip(answer, row, strict=True)) for row in zip(*answer.values(), strict=True)]


def _are_fasttext_labels(labels: Any) -> bool:
    return isinstance(labels, list) and FASTTEXT_MARK in str(labels[:1]) and np.ndim(labels[0]) == 1


def _label_and_score(keys: Any) -> tuple[Any, Any] | None:
    spelling = {str(key).lower(): key for key in keys}
    label, score = (
        next((spelling[name] for name in names if name in spelling), None)
        for names in (_LABEL_KEYS, _SCORE_KEYS)
    )
    return None if label is None else (label, score)


def _named(item: Any) -> Named | None:
    item = _fields(getattr(item, "cats", item))  # spaCy's documents have `cats`.
    if hasattr(item, "to_dict") and all(isinstance(name, str) for name in item.keys()):  # noqa: SIM118
        item = item.to_dict()
    if isinstance(item, Mapping):
        if "labels" in item and "scores" in item:  # A zero-shot pipeline's.
            return _named(dict(zip(item["labels"], item["scores"], strict=True)))
        if keys := _label_and_score(item):
            score = 1.0 if keys[1] is None else np.max(item[keys[1]])
            return Named({_name(item[keys[0]]): float(score)}, item[keys[0]])
        return Named({_name(name): float(score) for name, score in item.items()})
    if not isinstance(item, list | tuple) or not item or isinstance(item[0], Real):
        return None
    if len(item) == 2 and isinstance(item[0], str) and not isinstance(item[1], str):
        return Named({_name(item[0]): float(item[1])}, item[0])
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
