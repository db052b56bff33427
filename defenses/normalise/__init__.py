"""Undoing disguised spellings before a model reads a text.

It takes three steps: characters (`ornaments`, `twins`), letters with spaces between them
(`spacing`), and whole words (`words`). The first and the last treat each stretch between spaces by
itself, given a few facts about the whole text. The result is in composed form (NFC).

What may be ordinary writing stays: formulas, phonetics, emoji, other scripts, codes and emphasis.
That has a price. A long s for the f of `fun` is read as `sun`, and enough Turkish words keep a
dotless i in short English ones. One Latin word among letters that all look Latin decides for them,
and a name in lower case may lose its accent.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, NamedTuple

from numpy.random import Generator

from bench import Purifier

from . import spacing, twins, words

_STRETCH = re.compile(r"[^ \t\r\n]+")


@dataclass(frozen=True)
class Step:
    """Cleans each stretch in the context that the signs of all stretches make."""

    #: Of a stretch: a named tuple of numbers.
    signs: Callable[[str], Any]
    #: A named tuple of flags. No flag may fall when a sign rises.
    context: Callable[[Sequence[Any]], Any]
    cleaned: Callable[[str, Any], str]
    #: Those that its texts may have.
    contexts: tuple[Any, ...]

    def apply(self, text: str) -> str:
        context = self.context([*map(self.signs, _STRETCH.findall(text))])
        return _STRETCH.sub(lambda stretch: self.cleaned(stretch[0], context), text)

    def results(self, stretch: str) -> set[str]:
        return {self.cleaned(stretch, context) for context in self.contexts}

    def reading(self, stretch: str) -> str | None:
        first, *others = self.results(stretch)
        return first if not others and _STRETCH.fullmatch(first) else None

    def tells_apart(self, one: str, other: str) -> bool:
        """Whether the rest of a text may be cleaned otherwise with one than with the other."""
        return len(self.contexts) > 1 and self.signs(one) != self.signs(other)

    def among(self, spellings: Sequence[Collection[str]]) -> "Step":
        signs = [[*map(self.signs, own)] for own in spellings]
        least, most = (
            self.context([own[0]._make(map(end, zip(*own, strict=True))) for own in signs])
            for end in (min, max)
        )
        between = product(*map(set, zip(least, most, strict=True)))
        return replace(self, contexts=tuple(map(least._make, sorted(between))))


class Steps(NamedTuple):
    characters: Step
    #: Whether some text has spaced letters that are joined.
    may_join: bool
    words: Step


_FLAGS = list(product((False, True), repeat=2))
IN_ANY_TEXT = Steps(
    Step(twins.signs, twins.context, twins.cleaned, tuple(map(twins.Context._make, _FLAGS))),
    True,
    Step(words.signs, words.context, words.cleaned, tuple(map(words.Context._make, _FLAGS))),
)


class Normalise(Purifier):
    """Undoes look-alike, invisible and styled characters, and spellings such as fr33 or f r e e."""

    version = 3
    uses_table = False
    steps = IN_ANY_TEXT

    def purify(self, text: str, rng: Generator) -> str:
        if not text.isascii():
            text = self.steps.characters.apply(text)
        text = spacing.joined(text)
        return self.steps.words.apply(text) if any(map(_is_suspect, text.split(" "))) else text

    def reading(self, stretch: str) -> str | None:
        first, may_join, last = self.steps
        plain = first.reading(stretch)
        if plain is None or (may_join and spacing.is_loose(plain)):
            return None
        read = last.reading(plain)
        # All stretches with one reading then weigh on their text as that reading does.
        if read is None or first.tells_apart(stretch, read) or last.tells_apart(plain, read):
            return None
        return read

    def among(self, spellings: Iterable[Sequence[str]]) -> Purifier:
        spellings = list(spellings)
        first, last = IN_ANY_TEXT.characters.among(spellings), IN_ANY_TEXT.words
        plain = [set().union(*map(first.results, own)) for own in spellings]
        are_stretches = all(_STRETCH.fullmatch(one) for own in plain for one in own)
        may_join = not are_stretches or spacing.may_join(plain)
        steps = Steps(first, may_join, last if may_join else last.among(plain))
        if steps not in self._narrowed:
            self._narrowed[steps] = copy(self)
            self._narrowed[steps].steps = steps
        return self._narrowed[steps]

    @cached_property
    def _narrowed(self) -> dict[Steps, "Normalise"]:
        """Kept, since readings are cached by purifier."""
        return {}


@lru_cache(2**17)
def _is_suspect(part: str) -> bool:
    """The last step leaves a text without such a part, as most are."""
    return any(map(words.is_suspect, _STRETCH.findall(part)))
