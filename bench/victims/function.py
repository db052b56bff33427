"""A user's function as a victim."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from bench.core.arrays import Floats, Ints
from bench.core.errors import InputError, describe
from bench.core.progress import notice
from bench.data.dataset import Example
from bench.data.labelled import is_number, label_key
from bench.victims.batching import Batcher
from bench.victims.victim import Victim

Predict = Callable[[list[Any]], Any]

PROBE_TEXTS, PROBE_CALLS = 16, 4
# Log-probabilities that differ by less are float noise, not a draw.
NOISE = 1e-4
_EXPECTED = "It must take a list of texts, and return probabilities, logits or a label for each."


def as_function(model: Any, name: str) -> "Function":
    """A function, or an object with one of scikit-learn's methods."""
    owner = getattr(model, "__self__", model)
    classes = getattr(owner, "classes_", None)
    labels = None if classes is None else list(map(str, np.asarray(classes).tolist()))
    for method in ("predict_proba", "__call__", "predict"):
        if callable(function := getattr(model, method, None)):
            is_predict = method == "predict" or getattr(function, "__name__", "") == "predict"
            return Function(function, labels, gives_labels=is_predict and labels is not None)
    raise InputError(f"{name} is no function, and has no predict_proba or predict. {_EXPECTED}")


class Function(NamedTuple):
    call: Predict
    #: What an estimator calls its columns.
    labels: Sequence[str] | None
    gives_labels: bool = False


class _UnknownLabel(ValueError):
    pass


class FunctionVictim(Victim):
    seeded = False

    def __init__(
        self,
        function: Predict,
        texts: Sequence[Example],
        labels: Sequence[str] = ("0", "1"),
        gives_labels: bool = False,
    ) -> None:
        """Tries the function on some of `texts`, to learn what it gives and whether it is random.

        `labels` are the classes of a function that returns labels.
        """
        self.function = function
        self._column_of = {label_key(label): column for column, label in enumerate(labels)}
        #: The names of a DataFrame's columns.
        self.columns: list[str] | None = None
        self.gives_labels = gives_labels
        probe = list(islice(cycle(texts), PROBE_TEXTS))
        super().__init__(self._count_classes(probe))
        batcher, seeds = Batcher(self), np.zeros(len(probe), dtype=np.int64)
        (first, failures), *again = (batcher.predict(probe, seeds) for _ in range(PROBE_CALLS))
        for failure in failures.values():
            # Its other answers may be misread too: say 0 and 1, for the labels 1 and 2.
            if failure.startswith(_UnknownLabel.__name__):
                raise InputError(
                    f"For a text, {failure.partition(': ')[2]}: {', '.join(labels[:12])}. Have it "
                    "return those, or name all of its labels with --labels."
                )
        others = [answers.scores for answers in again]
        if any((np.abs(other - first) > NOISE * (1 + np.abs(first))).any() for other in others):
            self.treat_as_randomised()

    def treat_as_randomised(self) -> None:
        self.deterministic = False
        notice("The model answers differently when asked twice; treating it as randomised.")

    def predict(self, texts: Sequence[Example], seeds: Ints) -> Floats:
        rows = self._call(texts)
        # Row by row, so that the reading of a row does not depend on its batch.
        probabilities = (rows >= 0).all(-1) & np.isclose(rows.sum(-1), 1, atol=0.02)
        with np.errstate(divide="ignore", invalid="ignore"):
            return log_softmax(np.where(probabilities[:, None], np.log(rows), rows), axis=-1)

    def _call(self, texts: Sequence[Example]) -> Floats:
        answer = self.function(list(texts))
        if hasattr(answer, "detach"):
            answer = answer.detach().cpu()
            answer = answer.double() if answer.is_floating_point() else answer
        if hasattr(answer, "columns"):
            self.columns = self.columns or list(map(str, answer.columns))
            answer = answer.rename(columns=str)[self.columns]
        rows = np.asarray(answer)
        if rows.shape in ((len(texts),), (len(texts), 1)):
            return self._from_one_value(rows.ravel())
        if rows.ndim != 2 or len(rows) != len(texts):
            raise ValueError(f"the model gave the shape {rows.shape} for {len(texts)} text(s)")
        return rows.astype(np.float64)

    def _from_one_value(self, values: NDArray[Any]) -> Floats:
        """A label for each text, or the probability of the second of two classes."""
        classes, keys = len(self._column_of), [label_key(value) for value in values.tolist()]
        may_be_chances = not self.gives_labels and self._column_of.keys() != {"-1", "1"}
        if values.dtype.kind == "f" and classes == 2 and may_be_chances:
            if ((values < 0) | (values > 1)).any():
                raise ValueError("the model gave one number for a text, which is no probability")
            return np.stack([1 - values, values], axis=1).astype(np.float64)
        self.gives_labels = True
        column_of = self._column_of
        if values.dtype.kind == "b" and not column_of.keys() & {"true", "false"}:
            keys = [str(int(value)) for value in values]
        if values.dtype.kind in "biu" and not all(map(is_number, column_of)):
            # Labels that are words: a number is then a column.
            column_of, keys = {str(n): n for n in range(classes)}, [str(int(v)) for v in values]
        if unknown := set(keys) - set(column_of):
            raise _UnknownLabel(
                f"the model gave {min(unknown)[:40]!r}, which is none of its labels"
            )
        return np.asarray(np.equal.outer([column_of[k] for k in keys], range(classes)), np.float64)

    def _count_classes(self, texts: Sequence[Example]) -> int:
        failures = []
        for text in texts:
            try:
                # Copies, because some functions squeeze a batch of one.
                return int(self._call([text] * 3).shape[1])
            except (Exception, SystemExit) as error:
                failures.append(describe(error))
        raise InputError(
            f"The model failed on every text it was tried on, such as {str(texts[0])[:60]!r}. "
            f"{failures[0]}. {_EXPECTED}"
        )
