"""How common an English word is."""

from functools import cache
from math import inf

from bench import english_words

#: Ranks in the word list. The shorter a word, the more often a code or a name spells it by chance.
EVERYDAY, FAMILIAR, COMMON = 2_000, 10_000, 40_000


def rank(word: str) -> float:
    """0 for the most frequent, and infinite for one that is unknown."""
    return _ranks().get(word.lower(), inf)


def is_known(word: str) -> bool:
    return word.lower() in _ranks()


def has_usual_case(word: str) -> bool:
    return word in (word.lower(), word.upper(), word.capitalize())


@cache
def _ranks() -> dict[str, int]:
    return {word: place for place, word in enumerate(english_words())}
