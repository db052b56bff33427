"""Correcting English spelling before a model reads a text."""

from functools import cache, lru_cache
from importlib.metadata import version as installed
from typing import Any

import regex
from numpy.random import Generator
from pydantic import Field

import bench
from bench import Purifier, english_words

# Not a part of a longer word, of a name such as `@user`, or of `isn't`; nor an acronym.
_WORD = regex.compile(r"(?<![\w@#])(?![A-Z]{3,4}\b)[A-Za-z]{3,40}(?!\w|['’][tT]\b)")
_STRETCH = regex.compile(r"\S+")
_ADDRESS = regex.compile(r"://|\bwww\.|\w@\w|\w\.(?:com|org|net|edu|gov|io)\b|\.[a-z]{2,3}/")


class Spelling(Purifier):
    """Replaces each unknown word by the most frequent English word that is nearest to it."""

    class Settings(bench.Settings):
        distance: int = Field(1, ge=1, le=2)
        """The most letters to add, drop, change or swap in a word."""

    version = 1
    uses_table = False
    settings: Settings

    @classmethod
    def resources(cls, settings: Settings) -> dict[str, Any]:
        words = english_words()
        return {"words": [len(words), sum(words.values())], "lexicon": installed("lemminflect")}

    def purify(self, text: str, rng: Generator) -> str:
        return self.reading(text)

    def reading(self, stretch: str) -> str:
        return _STRETCH.sub(lambda found: self._unless_an_address(found[0]), stretch)

    def _unless_an_address(self, stretch: str) -> str:
        if _ADDRESS.search(stretch):
            return stretch
        return _WORD.sub(lambda word: _corrected(word[0], self.settings.distance), stretch)


@lru_cache(2**17)
def _corrected(word: str, distance: int) -> str:
    from lemminflect import getAllLemmas
    from symspellpy import Verbosity

    # The word list lacks some American spellings, such as `humor`.
    if (lower := word.lower()) in english_words() or getAllLemmas(lower):
        return word
    nearest = _index(distance).lookup(lower, Verbosity.CLOSEST)
    if not nearest:
        return word
    best: str = min(nearest, key=lambda found: (-found.count, found.term)).term
    return best.upper() if word.isupper() else best.capitalize() if word[0].isupper() else best


@cache
def _index(distance: int) -> Any:
    from symspellpy import SymSpell

    index = SymSpell(max_dictionary_edit_distance=distance)
    for word, count in english_words().items():
        index.create_dictionary_entry(word, count)
    return index
