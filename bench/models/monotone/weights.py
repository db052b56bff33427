"""A weight of at least 0 for each run. A text's score is that of its highest window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.core.arrays import Flags, Ints
from bench.models.monotone.runs import LONGEST, Runs, in_parts
from bench.threats.text.skeleton import skeleton, skeleton_codes, skeleton_spans
from bench.threats.threat import Slot


@dataclass(frozen=True)
class Weights:
    #: Sorted.
    keys: Ints
    values: Ints
    #: Of a window, in characters of the skeleton.
    width: int

    def scores(self, texts: Sequence[str]) -> Ints:
        scores: list[Ints] = [np.empty(0, np.int64)]
        for part in in_parts(list(map(skeleton_codes, texts))):
            runs, index = part.among(self.keys)
            scores.append(runs.highest(runs.window_sums(self.values[index], self.width)))
        return np.concatenate(scores)

    def least_score(self, text: str, slots: Sequence[Slot], most: int) -> int:
        """No text scores less that is this one with up to `most` of the slots changed.

        A run stays unless a changed slot touches it. A window may lose runs at its end too, as far
        as the changes inside it make it longer. Text before or after touches no run.
        """
        runs, index = Runs.of([skeleton_codes(text)]).among(self.keys)
        if not len(index):
            return 0
        weights, (starts, ends) = self.values[index], skeleton_spans(text)
        each = [(*slot[:2], g) for slot in slots if (g := _growth(text, slot)) is not None]
        slot_starts, slot_ends, growths = np.array(each, dtype=np.int64).reshape(-1, 3).T

        def touch(first: Ints, end: Ints) -> Flags:
            """(stretches of the skeleton, slots)"""
            return (slot_starts < ends[end - 1, None]) & (slot_ends > starts[first, None])

        def least_in_the_window_at(first: int) -> int:
            end = min(first + self.width, len(starts))
            grown = _largest(growths[touch(np.array([first]), np.array([end]))[0]], most)
            end = min(end, first + self.width - grown)
            inside = np.flatnonzero((runs.places >= first) & (runs.ends <= end))
            touched = touch(runs.places[inside], runs.ends[inside])
            # Of like runs, the one that is hardest to touch.
            order = np.lexsort((touched.sum(1), index[inside]))
            once = order[np.unique(index[inside][order], return_index=True)[1]]
            own, touched = weights[inside][once], touched[once]
            return int(max(own[~touched.any(1)].sum(), own.sum() - _largest(own @ touched, most)))

        # Any window gives a bound. The best are those with most weight, or most that is safe.
        hit = np.zeros(len(text) + 1, np.int64)
        np.add.at(hit, slot_starts, 1)
        np.add.at(hit, slot_ends, -1)
        hits = np.concatenate([[0], hit.cumsum().cumsum()])
        is_safe = hits[ends[runs.ends - 1]] == hits[starts[runs.places]]
        widths = (self.width, max(LONGEST, self.width * 9 // 10))
        sums = (runs.window_sums(w, n)[:-1] for w in (weights, weights * is_safe) for n in widths)
        return max(map(least_in_the_window_at, {int(one.argmax()) for one in sums}))


def _growth(text: str, slot: Slot) -> int | None:
    """By how much the slot can lengthen a skeleton; None if it cannot change one."""
    old = skeleton(text[slot.start : slot.end])
    # A new first or last character may end a repeat of its neighbour's.
    each = [
        max(0, len(new) - len(old) + (new[:1] != old[:1]) + (new[-1:] != old[-1:]))
        for new in map(skeleton, slot.options)
        if new != old
    ]
    return max(each, default=None)


def _largest(values: Ints, count: int) -> int:
    return int(np.sort(values)[::-1][:count].sum())
