"""Undoing look-alike and invisible characters before a model reads a text."""

from functools import cache
from unicodedata import decomposition, normalize

import regex
from numpy.random import Generator

from bench import Purifier, english_words, latin_twin

_INVISIBLE = regex.compile(r"\p{DI}")
# A joiner or a selector before it may be an emoji's, so only format characters lead a word.
_LETTERS = r"\p{Cf}*(?!\p{DI}|\p{Emoji}\ufe0f)\p{L}[\p{L}\p{M}\p{DI}]*"
_RUN, _WORD = regex.compile(_LETTERS), regex.compile(rf"{_LETTERS}(?:['’\-]{_LETTERS})*")
_LATIN, _OTHER = regex.compile(r"\p{Latin}"), regex.compile(r"(?![\p{Latin}\p{DI}])\p{L}")
# A link is in Latin letters in a text of any script.
_LINK = regex.compile(r"(?:https?://|www\.)\S*")
# The selector makes an emoji of a letter-like sign.
_CHARACTER = regex.compile(r"(?!\p{Emoji}\ufe0f)[^\x00-\x7f]")
_NOT_RUSSIAN_OR_GREEK = regex.compile(r"[^а-яёА-ЯЁα-ωΑ-Ω'’\-]")


class Normalise(Purifier):
    """Turns look-alikes in Latin words into plain letters, and drops invisible characters."""

    version = 1
    uses_table = False

    def purify(self, text: str, rng: Generator) -> str:
        if text.isascii():
            return text
        text = _locally_clean(text)
        # The Russian for litter looks like `cop`. Only the rest of the text says which is meant.
        if _LATIN.search(_LINK.sub("", text)) and not _is_foreign(text):
            return _WORD.sub(lambda word: _among_latin_words(word[0]), text)
        return text

    def reading(self, stretch: str) -> str | None:
        stretch = _locally_clean(stretch)
        is_latin = _LATIN.search(_LINK.sub("", stretch)) and not _OTHER.search(stretch)
        return stretch if is_latin else None


def _locally_clean(text: str) -> str:
    """All that needs no look at other words."""

    def clean(run: str) -> str:
        if _is_foreign(run):  # Several scripts are spelt with joiners.
            return run
        return _in_latin(run) if _LATIN.search(run) else run

    plain = _CHARACTER.sub(lambda character: _plain_form(character[0]), text)
    return _RUN.sub(lambda run: clean(run[0]), plain)


def _among_latin_words(word: str) -> str:
    if not _OTHER.search(word):
        return word
    latin = _in_latin(word)
    parts = regex.split(r"['’\-]", latin.lower())
    is_english = all(len(part) <= 2 or part in english_words() for part in parts)
    return latin if is_english or _NOT_RUSSIAN_OR_GREEK.search(word) else word


def _is_foreign(text: str) -> bool:
    """Whether it has a letter of another script that imitates no Latin one."""
    return not all(map(latin_twin, _OTHER.findall(text)))


def _in_latin(word: str) -> str:
    return "".join(latin_twin(letter) or letter for letter in _INVISIBLE.sub("", word))


@cache
def _plain_form(character: str) -> str:
    """Of a full-width, mathematical or circled letter or digit, or a ligature; else itself."""
    plain = normalize("NFKC", character)
    # `1º`, `m²` and `№` are ordinary writing.
    is_raised = decomposition(character).startswith(("<super>", "<sub>"))
    is_letter = (character.isalnum() or len(plain) == 1) and not is_raised
    return plain if is_letter and plain.isascii() and plain.isalnum() else character
