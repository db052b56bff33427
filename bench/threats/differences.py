"""The swaps that turn one text into another, worked out from the two texts alone."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import accumulate

from bench.threats.text.tokens import Swap
from bench.threats.threat import Slot

#: How much of the original and of the edited text some swaps account for, and those swaps.
Way = tuple[tuple[int, int], tuple[Swap, ...]]


def fewest_swaps(original: str, edited: str, slots: Iterable[Slot]) -> list[Swap] | None:
    """Among the options of these sorted slots; None if no choice of them spells `edited`."""

    def copied_up_to(place: int, ways: list[Way]) -> dict[tuple[int, int], tuple[Swap, ...]]:
        """The shortest of the ways that go on, if the original is left alone as far as `place`."""
        shortest: dict[tuple[int, int], tuple[Swap, ...]] = {}
        for (read, spelt), swaps in ways:
            if edited.startswith(copied := original[read:place], spelt):
                reached = read + len(copied), spelt + len(copied)
                if len(swaps) <= len(shortest.get(reached, swaps)):
                    shortest[reached] = swaps
        return shortest

    ways: list[Way] = [((0, 0), ())]
    for start, end, options in slots:
        earlier, ways = copied_up_to(start, ways), []
        for (read, spelt), swaps in earlier.items():
            ways.append(((read, spelt), swaps))
            if read == start:  # Otherwise its last swap overlaps this slot.
                ways += [
                    ((end, spelt + len(new)), (*swaps, Swap(start, end, original[start:end], new)))
                    for new in options
                    if edited.startswith(new, spelt)
                ]
    found = copied_up_to(len(original), ways).get((len(original), len(edited)))
    return None if found is None else list(found)


def any_edits(original: str, edited: str) -> list[Swap]:
    """Whatever differs between two texts, as swaps of stretches between their spaces."""
    before, after = (re.split(r"(\s+)", text) for text in (original, edited))
    starts = [0, *accumulate(map(len, before))]
    changes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [
        Swap(starts[first], starts[end], "".join(before[first:end]), "".join(after[low:high]))
        for kind, first, end, low, high in changes
        if kind != "equal"
    ]
