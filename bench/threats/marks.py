"""Swaps that would give a user's texts away. A stored outcome holds marks with their hashes."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from bench.core.digests import text_digest
from bench.threats.text.tokens import Swap
from bench.threats.threat import Threat

MARK = re.compile(r"<text [0-9a-f]{16}>")


def has_marks(swap: Swap) -> bool:
    return bool(MARK.search(swap.old) or MARK.search(swap.new))


@dataclass(frozen=True)
class Marks:
    #: Gives the whole texts that a swap may hold. It is called only if they are needed.
    passages: Callable[[], Iterable[str]] = tuple
    #: Those with `hides_words`.
    threats: Sequence[Threat] = ()

    def hidden(self, swaps: Sequence[Swap], text: str) -> list[Swap]:
        salt = _salt(text)

        def hide(swap: Swap) -> Swap:
            if swap.new in self._spellings(swap.old):
                return swap._replace(old=_mark(salt + swap.old), new=_mark(salt + swap.new))
            # Only an insertion, or a swap of the whole text, can hold a passage.
            may_hold = self._by_mark.values() if swap.old in ("", text) else ()
            if not (inside := tuple(one for one in may_hold if one in swap.new)):
                return swap
            return swap._replace(old=swap.old and _mark(text), new=_marked(swap.new, inside))

        return list(map(hide, swaps))

    def revealed(self, swaps: Sequence[Swap], text: str) -> list[Swap]:
        """A mark that is not known stays."""
        salt, whole = _salt(text), {_mark(text): text}

        def reveal(swap: Swap) -> Swap:
            word = text[swap.start : swap.end]
            spelt = {_mark(salt + one): one for one in (word, *self._spellings(word))}
            known = spelt if swap.new in spelt else ChainMap(spelt, whole, self._by_mark)
            old, new = (MARK.sub(lambda mark: known.get(mark[0], mark[0]), one) for one in swap[2:])
            return swap._replace(old=old, new=new)

        return [reveal(swap) if has_marks(swap) else swap for swap in swaps]

    @cached_property
    def _by_mark(self) -> dict[str, str]:
        return {_mark(passage): passage for passage in self.passages()}

    def _spellings(self, word: str) -> list[str]:
        return [one for threat in self.threats if word for one in threat.substitutes(word)]


@lru_cache(64)  # The same few paddings, of thousands of words, fool most examples.
def _marked(text: str, passages: tuple[str, ...]) -> str:
    """The split that leaves least unmarked. One passage may be another and a part of a third."""
    starts: dict[int, list[str]] = defaultdict(list)
    for passage in passages:
        for found in re.finditer(f"(?={re.escape(passage)})", text):
            starts[found.start()].append(passage)
    # From each place on: how much is left in the clear, and the first piece.
    best = {len(text): (0, "")}
    for at in reversed(range(len(text))):
        ways = [(best[at + len(one)][0], one) for one in starts.get(at, ())]
        best[at] = min([*ways, (best[at + 1][0] + (not text[at].isspace()), "")], key=_merit)
    pieces, at = [], 0
    while at < len(text):
        pieces.append(_mark(passage) if (passage := best[at][1]) else text[at])
        at += len(passage) or 1
    return "".join(pieces)


def _merit(way: tuple[int, str]) -> tuple[int, int]:
    return way[0], -len(way[1])


def _salt(text: str) -> str:
    """Only someone who has the text knows it, so no one else can try a dictionary on a word."""
    return text_digest(f"salt\0{text}")


def _mark(passage: str) -> str:
    return f"<text {text_digest(passage)}>"
