"""A user's function as a victim."""

import importlib.util
import sys
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import cycle, islice
from typing import Any

import numpy as np
from scipy.special import log_softmax

from bench.core.arrays import Floats, Ints
from bench.core.digests import digest
from bench.core.errors import InputError, describe, unknown_name
from bench.core.files import users_path
from bench.core.progress import notice
from bench.data.dataset import Example
from bench.models.batching import Batcher
from bench.models.victim import Victim

Predict = Callable[[list[Any]], Any]

PREFIX = "py:"
PROBE_TEXTS, PROBE_CALLS = 16, 4
# Probabilities that differ by less are float noise, not a draw.
NOISE = 1e-5
_EXPECTED = "It must take a list of texts, and return one row of probabilities or logits for each."


def import_function(reference: str) -> Predict:
    """The function that `py:FILE:NAME` names."""
    file, _, name = reference[len(PREFIX) :].rpartition(":")
    if not file or not name:
        raise InputError(f"{reference!r} must have the form py:FILE:NAME, as py:model.py:predict.")
    path = users_path(file)
    # A name of its own, because the file may be called `bench.py` or `tokenizers.py`.
    module_name = f"_bench_user_{digest(str(path.resolve()))[:8]}"
    spec = importlib.util.spec_from_file_location(module_name, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"There is no Python file {path}.")
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # So that it finds its neighbours, as a script would.
    try:
        # Not through the loader, whose bytecode cache can miss a quick edit.
        exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"{path} failed when it was imported. {describe(error)}") from None
    try:
        function: Any = reduce(getattr, name.split("."), module)
    except AttributeError:
        offered = [key for key, value in vars(module).items() if callable(value)]
        raise unknown_name(f"function of {path}", name, offered) from None
    if not callable(function):
        raise InputError(f"{name} in {path} is not a function. {_EXPECTED}")
    predict: Predict = function
    return predict


class FunctionVictim(Victim):
    seeded = False

    def __init__(self, function: Predict, texts: Sequence[Example]) -> None:
        """Tries the function on some of `texts`, to learn its classes and whether it is random."""
        self.function = function
        probe = list(islice(cycle(texts), PROBE_TEXTS))
        super().__init__(self._count_classes(probe))
        batcher, seeds = Batcher(self), np.zeros(len(probe), dtype=np.int64)
        calls = np.exp([batcher.predict(probe, seeds).scores for _ in range(PROBE_CALLS)])
        if (np.abs(calls - calls[0]) > NOISE).any():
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
            answer = answer.detach().cpu().double()
        rows = np.asarray(answer, dtype=np.float64)
        if rows.ndim != 2 or len(rows) != len(texts) or rows.shape[1] < 2:
            raise ValueError(f"the model gave the shape {rows.shape} for {len(texts)} text(s)")
        return rows

    def _count_classes(self, texts: Sequence[Example]) -> int:
        failures = []
        for text in texts:
            try:
                # Two copies, because some functions squeeze a batch of one.
                return int(self._call([text, text]).shape[1])
            except (Exception, SystemExit) as error:
                failures.append(describe(error))
        raise InputError(
            f"The model failed on every text it was tried on. {failures[0]}. {_EXPECTED}"
        )
