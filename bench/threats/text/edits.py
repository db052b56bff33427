"""Many candidates at once, each as one edit of a base."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from bench.core.arrays import Ints


@dataclass(frozen=True, eq=False)
class Edits:
    """Candidate n is `bases[source[n]]`, with `choices[n]` at `positions[n]`.

    It reads like the array of those candidates, but a scorer can see what they share.
    """

    bases: Ints  # (bases, positions)
    source: Ints
    positions: Ints
    choices: Ints

    @classmethod
    def of(cls, candidates: "Ints | Edits") -> "Edits":
        """In an array, each candidate is its own base, under an edit that changes nothing."""
        if isinstance(candidates, Edits):
            return candidates
        count = len(candidates)
        return cls(candidates, np.arange(count), np.zeros(count, np.int64), candidates[:, 0])

    @classmethod
    def joined(cls, *parts: "Ints | Edits") -> "Edits":
        """Their candidates, one part after another."""
        edits = [cls.of(part) for part in parts]
        firsts = accumulate((len(part.bases) for part in edits), initial=0)
        return cls(
            np.concatenate([part.bases for part in edits]),
            np.concatenate([p.source + first for p, first in zip(edits, firsts, strict=False)]),
            np.concatenate([part.positions for part in edits]),
            np.concatenate([part.choices for part in edits]),
        )

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: int | np.integer[Any] | slice | Ints) -> Ints:
        """Spelt out."""
        candidates = self.bases.take(self.source[rows], axis=0)
        if candidates.ndim == 1:
            candidates[self.positions[rows]] = self.choices[rows]
        else:
            candidates[np.arange(len(candidates)), self.positions[rows]] = self.choices[rows]
        return candidates

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Ints:
        return np.asarray(self[:], dtype)

    def take(self, rows: slice | Ints) -> "Edits":
        """Some of the candidates, without the bases before and after theirs."""
        source, bases = self.source[rows], self.bases
        if len(bases) > 1 and len(source):
            first = source.min()
            source, bases = source - first, bases[first : source.max() + 1]
        return Edits(bases, source, self.positions[rows], self.choices[rows])
