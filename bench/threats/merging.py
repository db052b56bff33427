"""Options that a victim cannot tell apart are one option."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable
from functools import lru_cache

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
    """`reading` is equal for stretches between spaces that may stand for each other in any text."""

    def __init__(self, reading: Callable[[str], Hashable]) -> None:
        self._reading, self._firsts = reading, lru_cache(2**16)(self._firsts_of)

    def merged(self, target: Target) -> Target:
        spans = stretches(target.text)
        around = [spans[number] for number in stretch_of_each(target)]
        shared, keep = Counter(around), []
        for index, options, (start, end) in zip(
            target.positions, target.options, around, strict=True
        ):
            token, text = target.tokens[index], target.text
            if shared[start, end] > 1:  # What an option reads as may depend on its neighbour's.
                keep.append((True,) * (len(options) - 1))
            else:
                keep.append(self._firsts(text[start : token.start], options, text[token.end : end]))
        return target.keeping(keep)

    def _firsts_of(self, left: str, options: Options, right: str) -> tuple[bool, ...]:
        """For each substitute, whether no earlier option reads like it."""
        first_of: dict[Hashable, int] = {}
        readings = (self._reading(left + option + right) for option in options)
        return tuple(first_of.setdefault(one, n) == n for n, one in enumerate(readings))[1:]
