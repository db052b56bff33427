"""Runs of characters in skeletons, and the windows that hold them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bench.core.arrays import Flags, Ints

SHORTEST, LONGEST = 2, 6
# A key is a hash of a run, and then its length. With the run's place it fits 63 bits, which sort
# several times as fast as pairs do. Runs that share a hash share a weight, which harms no proof.
_LENGTH_BITS, _PLACE_BITS, _HASH_BITS = 3, 26, 34
_MIXER = np.uint64(0x9E3779B97F4A7C15)
CHARACTERS_AT_ONCE = 2**17


@dataclass(frozen=True)
class Runs:
    """Those of some skeletons, which stand end to end. Sorted by key, and then by place."""

    keys: Ints
    places: Ints
    #: Of each skeleton.
    sizes: Ints

    @classmethod
    def of(cls, skeletons: Sequence[Ints]) -> "Runs":
        codes = np.concatenate(skeletons).astype(np.uint64)
        sizes = np.fromiter(map(len, skeletons), np.int64, len(skeletons))
        left = sizes.cumsum().repeat(sizes) - np.arange(len(codes))
        hashes, found = np.zeros_like(codes), []
        for length in range(1, LONGEST + 1):
            hashes = (hashes[: len(codes[length - 1 :])] + codes[length - 1 :]) * _MIXER
            hashes ^= hashes >> np.uint64(32)
            if length >= SHORTEST:
                places = np.flatnonzero(left >= length)
                keys = (hashes[places] >> np.uint64(64 - _HASH_BITS)).astype(np.int64)
                found.append((keys << _LENGTH_BITS | length) << _PLACE_BITS | places)
        packed = np.sort(np.concatenate(found))
        return cls(packed >> _PLACE_BITS, packed & (2**_PLACE_BITS - 1), sizes)

    def among(self, known: Ints) -> tuple["Runs", Ints]:
        """Those whose keys are among the sorted `known`, and the index of each there."""
        index = known.searchsorted(self.keys)
        is_known = index < len(known)
        is_known[is_known] = known[index[is_known]] == self.keys[is_known]
        return Runs(self.keys[is_known], self.places[is_known], self.sizes), index[is_known]

    @cached_property
    def ends(self) -> Ints:
        return np.asarray(self.places + (self.keys & (2**_LENGTH_BITS - 1)))

    @cached_property
    def starts_of_texts(self) -> Ints:
        return np.asarray(self.sizes.cumsum() - self.sizes)

    @cached_property
    def texts(self) -> Ints:
        """For each run, the number of its skeleton."""
        return np.arange(len(self.sizes)).repeat(self.sizes)[self.places]

    @cached_property
    def is_first(self) -> Flags:
        """Whether no like run stands before it in its skeleton."""
        is_first = np.ones(len(self.keys), dtype=bool)
        is_first[1:] = (self.keys[1:] != self.keys[:-1]) | (self.texts[1:] != self.texts[:-1])
        return is_first

    def earliest_windows(self, width: int) -> Ints:
        """A run counts in the windows that start from here up to its own place.

        In an earlier one it is cut off, or a like run counts in its stead.
        """
        after = np.where(
            self.is_first, self.starts_of_texts[self.texts], np.roll(self.places, 1) + 1
        )
        return np.maximum(after, self.ends - width)

    def window_sums(self, weights: Ints, width: int) -> Ints:
        """For each place, and one more: the `weights` of the runs in the window that starts there.

        They are whole numbers, so that no rounding can make a longer text score less.
        """
        size = self.sizes.sum() + 1
        steps = np.bincount(self.earliest_windows(width), weights, size)
        return (steps - np.bincount(self.places + 1, weights, size)).cumsum().astype(np.int64)

    def highest(self, sums: Ints) -> Ints:
        """For each skeleton, the greatest of its `window_sums`."""
        return np.where(self.sizes > 0, np.maximum.reduceat(sums, self.starts_of_texts), 0)


def in_parts(skeletons: Sequence[Ints]) -> Iterator[Runs]:
    """A few skeletons at a time, in their order."""
    first = size = 0
    for end, skeleton in enumerate(skeletons, 1):
        if (size := size + len(skeleton)) >= CHARACTERS_AT_ONCE or end == len(skeletons):
            yield Runs.of(skeletons[first:end])
            first, size = end, 0
