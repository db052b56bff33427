"""Options that a victim cannot tell apart are one option."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Callable, Hashable
from functools import lru_cache
from itertools import chain

from bench.threats.target import Target

# Other white space is not that to every tokenizer: BERT's drops some, and joins the words.
_STRETCH = re.compile(r"[^ \t\r\n]+")
Options = tuple[str, ...]


def stretches(text: str) -> list[tuple[int, int]]:
    """The spans between spaces."""
    return [found.span() for found in _STRETCH.finditer(text)]


def stretch_of_each(target: Target) -> list[int]:
    """For each position, the number of its stretch."""
    ends = [end for _, end in stretches(target.text)]
    return [bisect_right(ends, target.tokens[index].start) for index in target.positions]


class Merger:
    """`reading` is equal for stretches between spaces that may stand for each other in any text.

    With `reads_alone` that holds for any parts of a text, with or without spaces around them.
    """

    def __init__(self, reading: Callable[[str], Hashable], reads_alone: bool = False) -> None:
        self._reads_alone = reads_alone
        self._reading, self._firsts = reading, lru_cache(2**16)(self._firsts_of)

    def merged(self, target: Target) -> Target:
        if self._reads_alone:
            each = zip(target.options, target.is_open_end, strict=True)
            return target.keeping(
                [
                    [True] * len(own[1:]) if is_open else self._firsts("", own, "")
                    for own, is_open in each
                ]
            )
        text, spans = target.text, stretches(target.text)
        starts, ends = [start for start, _ in spans], [end for _, end in spans]
        touched = [range(bisect_left(ends, a), bisect_right(starts, b)) for a, b in target.spans]
        touches, keep = Counter(chain.from_iterable(touched)), []
        for (start, end), options, own in zip(target.spans, target.options, touched, strict=True):
            # What an option reads as may depend on the choice at a position beside it.
            is_alone = len(own) == 1 and touches[own[0]] == 1
            if is_alone and (first := starts[own[0]]) <= start <= end <= (last := ends[own[0]]):
                keep.append(self._firsts(text[first:start], options, text[end:last]))
            else:
                keep.append((True,) * (len(options) - 1))
        return target.keeping(keep)

    def _firsts_of(self, left: str, options: Options, right: str) -> tuple[bool, ...]:
        """For each substitute, whether no earlier option reads like it."""
        first_of: dict[Hashable, int] = {}
        spelt = (left + option + right for option in options)
        # Nothing but spaces is no stretch, and so has no reading.
        readings = (
            self._reading(one) if one.strip() or self._reads_alone else object() for one in spelt
        )
        return tuple(first_of.setdefault(one, n) == n for n, one in enumerate(readings))[1:]
