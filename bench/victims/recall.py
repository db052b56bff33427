"""A transformer's memory of its answers, by the exact pieces that it was given."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from hashlib import blake2b
from itertools import islice

import numpy as np
from torch import nn

from bench.core.arrays import Floats, Ints

MOST_BYTES, BYTES_A_KEY = 32 * 2**20, 250
_is_allowed = ContextVar("recalls", default=False)


@contextmanager
def recalling() -> Iterator[None]:
    """Only meanwhile is the memory used. Elsewhere a model is really asked, as the tests that it
    repeats itself need, and the timing of it."""
    token = _is_allowed.set(True)
    try:
        yield
    finally:
        _is_allowed.reset(token)


def may_recall() -> bool:
    return _is_allowed.get()


class Recall:
    """It belongs to a victim, and each run opens its own. So it never outlives a run."""

    def __init__(self, network: nn.Module) -> None:
        # A tensor from `inference_mode` counts no changes.
        self._weights = [one for one in network.parameters() if not one.is_inference()]
        self._changes = 0
        self._scores: dict[tuple[str | None, bytes], Floats] = {}

    def scores(
        self,
        encoded: Mapping[str, Sequence[Sequence[int]]],
        shortcuts: str | None,
        score: Callable[[Ints], Floats],
    ) -> Floats:
        """`score` gets the rows that are new. A pass with `shortcuts` may use a plain answer, but
        never the other way round."""
        known = self._scores
        if (changes := sum(one._version for one in self._weights)) != self._changes:
            self._changes = changes
            known.clear()
        rows = zip(*encoded.values(), strict=True)
        inputs = [blake2b(repr(row).encode(), digest_size=16).digest() for row in rows]
        keys = [(None if (None, one) in known else shortcuts, one) for one in inputs]
        if new := {key: row for row, key in enumerate(keys) if key not in known}:
            known.update(zip(new, score(np.array([*new.values()])), strict=True))
        found = np.array([known[key] for key in keys])
        if len(known) > (most := MOST_BYTES // (BYTES_A_KEY + found[0].nbytes)):
            self._scores = dict(islice(known.items(), len(known) - most // 2, None))
        return found
