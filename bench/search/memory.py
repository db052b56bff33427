"""The scores that one search has been given, so that no candidate is scored twice."""

from functools import cache

import numpy as np

from bench.core.arrays import Floats, Ints
from bench.threats.target import Target
from bench.threats.text.edits import Edits

# A remembered candidate costs its scores, and this much in Python objects.
ENTRY_BYTES = 110


class Memory:
    """A candidate is known by the exclusive or of 64 random bits for each of its swaps.

    An edit's key thus takes two steps, however long the text. Among a million candidates, two share
    a key with a chance of 3e-8; no proof rests on that, and the referee checks every success.
    """

    def __init__(self, target: Target, classes: int) -> None:
        # A position's codes: a blank's, the original's, which is 0, and the substitutes'.
        self._firsts = (target.sizes + 1).cumsum() - target.sizes
        total = int(target.sizes.sum()) + len(target.sizes)
        self._codes = _codes(1 << total.bit_length())[:total].copy()
        self._codes[self._firsts] = 0
        self._rows: dict[int, int] = {}
        self._scores = np.empty((0, classes))
        self._used = 0

    @property
    def bytes_held(self) -> int:
        return ENTRY_BYTES * len(self._rows) + self._scores.nbytes

    def keys(self, candidates: Edits) -> list[int]:
        bases, source, at = candidates.bases, candidates.source, candidates.positions
        codes = self._codes.take(self._firsts + bases)
        keys = np.bitwise_xor.reduce(codes, axis=1)[source] ^ codes[source, at]
        listed: list[int] = (
            keys ^ self._codes.take(self._firsts[at] + candidates.choices)
        ).tolist()
        return listed

    def key(self, candidate: Ints) -> int:
        return int(np.bitwise_xor.reduce(self._codes.take(self._firsts + candidate)))

    def fresh(self, keys: list[int]) -> dict[int, int]:
        """Each key without a score, once, with one of its places in `keys`."""
        places = dict(zip(keys, range(len(keys)), strict=True))
        for key in self._rows.keys() & places.keys():
            del places[key]
        return places

    def add(self, keys: list[int], scores: Floats) -> None:
        start, self._used = self._used, self._used + len(scores)
        if self._used > len(self._scores):
            larger = np.empty((self._used + start // 2, scores.shape[1]))
            larger[:start] = self._scores[:start]
            self._scores = larger
        self._scores[start : self._used] = scores
        self._rows.update(zip(keys, range(start, self._used), strict=True))

    def scores(self, keys: list[int]) -> Floats:
        rows = np.fromiter(map(self._rows.__getitem__, keys), np.int64, len(keys))
        return self._scores.take(rows, axis=0)

    def score(self, key: int) -> Floats | None:
        return None if (row := self._rows.get(key)) is None else self._scores[row]

    def clear(self) -> None:
        self._rows, self._used, self._scores = {}, 0, self._scores[:0].copy()


@cache
def _codes(count: int) -> Ints:
    return np.random.default_rng(0).integers(-(2**63), 2**63, count)
