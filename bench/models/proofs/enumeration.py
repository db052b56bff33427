"""Every candidate of an example, by its number of swaps."""

from collections.abc import Iterator

import numpy as np

from bench.core.arrays import Ints
from bench.threats.target import Target
from bench.threats.text.edits import Edits

CHUNK = 2048


def level_sizes(target: Target, limit: float) -> Iterator[int]:
    """The number of candidates with one swap, with two, and so on; it ends once past `limit`."""
    positions = list(
        enumerate(zip((target.sizes - 1).tolist(), target.next_free.tolist(), strict=True))
    )
    # For each position and for the end, the candidates with no swap before it.
    later, total = [1] * (len(positions) + 1), 0
    for _ in range(target.max_swaps):
        fewer, later = later, [0] * len(later)
        for position, (substitutes, free) in reversed(positions):
            later[position] = later[position + 1] + substitutes * fewer[free]
        if not (size := later[0]):  # So many swaps always overlap.
            return
        yield size
        if (total := total + size) > limit:
            return


def with_swaps(target: Target, swaps: int) -> Iterator[Edits]:
    """Each candidate with exactly so many swaps, once, in chunks of about `CHUNK`."""
    if swaps == 1:
        yield from _extended(target, target.original[None], np.zeros(1, dtype=np.int64))
        return
    for fewer in with_swaps(target, swaps - 1):
        yield from _extended(target, fewer[:], target.next_free[fewer.positions])


def _extended(target: Target, bases: Ints, firsts: Ints) -> Iterator[Edits]:
    """Each base with one more swap, at or after its first free position."""
    singles = target.substitutions(target.original, np.arange(len(target.positions)))
    starts = singles.positions.searchsorted(firsts)
    counts = len(singles) - starts
    bases, starts, counts = bases[counts > 0], starts[counts > 0], counts[counts > 0]
    ends = counts.cumsum()
    for first in range(0, int(counts.sum()), CHUNK):
        numbers = np.arange(first, min(first + CHUNK, ends[-1]))
        source = ends.searchsorted(numbers, side="right")
        single = starts[source] + numbers - (ends - counts)[source]
        edits = Edits(bases, source, singles.positions[single], singles.choices[single])
        yield edits.take(slice(None))
