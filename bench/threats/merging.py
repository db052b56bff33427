"""Options that a victim cannot tell apart are one option."""

import re
from collections import Counter
from collections.abc import Callable, Hashable
from functools import lru_cache

from bench.threats.target import Target

# Other white space is not that to every tokenizer: BERT's drops some, and joins the words.
_STRETCH = re.compile(r"[^ \t\r\n]+")
Options = tuple[str, ...]


class Merger:
    """`reading` is equal for stretches between spaces that may stand for each other in any text."""

    def __init__(self, reading: Callable[[str], Hashable]) -> None:
        self._reading, self._firsts = reading, lru_cache(2**16)(self._firsts_of)

    def merged(self, target: Target) -> Target:
        stretches = _STRETCH.finditer(target.text)
        around, start, end = [], 0, 0
        for index in target.positions:
            while end <= target.tokens[index].start:
                start, end = next(stretches).span()
            around.append((start, end))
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
