"""Correcting English spelling before a model reads a text."""

from collections import Counter
from collections.abc import Iterable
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

# A word is the data's own if so many training texts have it, and at least this share of them.
FEWEST_TEXTS, LEAST_SHARE = 3, 1 / 2000
# The word list has these contractions only with their apostrophe, or not at all.
_NEGATED = """ain amn aren can couldn daren didn doesn don hadn hasn haven isn mayn mightn mustn
    needn oughtn shan shouldn wasn weren won wouldn"""
_DENIALS = "cannot neither never nobody none nope nor not nothing nowhere without"
NEGATIONS = frozenset([*(f"{stem}t" for stem in _NEGATED.split()), *_DENIALS.split()])
# Contractions spelt by ear, which may be more than a slip away from any of those.
_BY_EAR = regex.compile(r"(?:(?:c|w|sh)(?:u|oo)?l?d|(?:du|doe|wu|wa|i)z|[dw]us)e?nt")
_CHAT = """afaik aight alot asap bday bff brb bro bruh btw cmon cnt coz cud cuz dat dem dint dnt
    dunno fav fomo ftw fwiw fyi gimme gonna gotcha gotta gtg haha hahaha hehe hmm hmmm idc idk iirc
    ikr imho imma imo innit irl kinda lemme lmao lmfao lmk lol luv meh msg msgs naw ngl noo nooo
    nothin nuthin nvm nvr okie omg omw outta pic pics pls plz ppl prolly rofl shud smh soo sooo
    sorta sry srsly sux tbh tho thnx thru thx til tmr tmrw ttyl txt ugh umm wanna wat wnt wtf wud
    yall yay yep yup"""


class Spelling(Purifier):
    """Replaces each unknown word by the most frequent English word that is nearest to it."""

    class Settings(bench.Settings):
        distance: int = Field(1, ge=1, le=2)
        """The most letters to add, drop, change or swap in a word."""

    version = 2
    uses_table = False
    settings: Settings

    @classmethod
    def resources(cls, settings: Settings) -> dict[str, Any]:
        words = english_words()
        return {"words": [len(words), sum(words.values())], "lexicon": installed("lemminflect")}

    def learn(self, texts: Iterable[str]) -> Iterable[str]:
        """Names and slang: the words that it would change, though many texts have them."""
        each = [{word.lower() for word in _WORD.findall(text)} for text in texts]
        fewest = max(FEWEST_TEXTS, LEAST_SHARE * len(each))
        counts = Counter(word for words in each for word in words)
        common = (word for word, count in counts.items() if count >= fewest)
        return [word for word in common if _corrected(word, self.settings.distance) != word]

    def purify(self, text: str, rng: Generator) -> str:
        return self.reading(text)

    def reading(self, stretch: str) -> str:
        return _STRETCH.sub(lambda found: self._unless_an_address(found[0]), stretch)

    def _unless_an_address(self, stretch: str) -> str:
        if _ADDRESS.search(stretch):
            return stretch
        return _WORD.sub(lambda word: self._unless_learnt(word[0]), stretch)

    def _unless_learnt(self, word: str) -> str:
        return word if word.lower() in self.words else _corrected(word, self.settings.distance)


@lru_cache(2**17)
def _corrected(word: str, distance: int) -> str:
    from lemminflect import getAllLemmas
    from symspellpy import Verbosity

    # The word list lacks some American spellings, such as `humor`.
    if (lower := word.lower()) in english_words() or lower in _informal() or getAllLemmas(lower):
        return word
    nearest = _index(distance).lookup(lower, Verbosity.CLOSEST)
    if not nearest:
        return word
    best: str = min(nearest, key=lambda found: (-found.count, found.term)).term
    # `nver` is as near to `never` as to `over`, and a wrong guess would turn the meaning around.
    denials = {found.term for found in nearest if found.term.replace("'", "") in NEGATIONS}
    if (denials or _BY_EAR.fullmatch(lower)) and best not in denials:
        return word
    return best.upper() if word.isupper() else best.capitalize() if word[0].isupper() else best


@cache
def _informal() -> frozenset[str]:
    """Chat spellings, contractions without their apostrophe, and the `didn` of `didn t`."""
    bare = (word.replace("'", "") for word in english_words() if "'" in word)
    return NEGATIONS.union(bare, _NEGATED.split(), _CHAT.split())


@cache
def _index(distance: int) -> Any:
    from symspellpy import SymSpell

    index = SymSpell(max_dictionary_edit_distance=distance)
    # A slip in `doesnt` must find it, and it is about as common as `doesn't`.
    bare = {word: english_words().get(f"{word[:-1]}'t", 1) for word in sorted(NEGATIONS)}
    for word, count in (bare | dict(english_words())).items():
        index.create_dictionary_entry(word, count)
    return index
