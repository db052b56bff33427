"""Spellings that people use to get past a filter, and that a reader still takes for the word."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any, NamedTuple
from unicodedata import normalize

import regex
from pydantic import field_validator

from bench.core import settings as base
from bench.threats.text.english import common_words, word_list_checksum
from bench.threats.text.skeleton import STAND_INS
from bench.threats.text.styles import STYLES, alphabet
from bench.threats.text.tokens import Span, Tokens, fold, is_word
from bench.threats.threat import Slot, Threat, Trick
from bench.threats.typos import NO_ALPHABET

# A longer word is changed only as a whole.
MOST_CHARACTERS = 40
# With a letter masked, a shorter word could be many words.
FEWEST_TO_MASK = 4
# A space or a dash in a shorter number would make two numbers of it.
FEWEST_DIGITS_TO_PART = 5
#: Acute and diaeresis; a stroke through a letter, and a line under it.
ACCENTS, LINES = "\u0301\u0308", "\u0336\u0332"
SEPARATORS = " .-_"
#: A tag space, a tag letter, and two variation selectors.
INVISIBLES = "\U000e0020\U000e0061\ufe0f\U000e0100"
VOWELS = frozenset("aeiouAEIOU")

#: A word's characters, each with its accents.
Letters = Sequence[str]


class Change(NamedTuple):
    """One way to write a word's letters otherwise."""

    #: The new spelling of the letter at an index.
    spell: Callable[[Letters, int], str]
    #: Whether it is an option at each letter alone, and at all letters together.
    singly: bool = True
    wholly: bool = True


def _each(spell: Callable[[str], str], *, singly: bool = True) -> Change:
    return Change(lambda letters, at: spell(letters[at]), singly)


def _alternating(parity: int, letters: Letters, at: int) -> str:
    return letters[at].upper() if at % 2 == parity else letters[at].lower()


def _repeated(times: int, letter: str) -> str:
    return letter * times if _is_alphabetic(letter) else letter


def _stand_in(choice: int, letter: str) -> str:
    signs = STAND_INS.get(letter.lower(), letter if letter.isascii() else [letter])
    return signs[min(choice, len(signs) - 1)]


def _masked(letters: Letters, at: int) -> str:
    is_inner = 0 < at < len(letters) - 1 and len(letters) >= FEWEST_TO_MASK
    return "*" if is_inner and _is_alphabetic(letters[at]) else letters[at]


def _masked_once(letters: Letters, at: int) -> str:
    """At the first inner vowel, as people do, or else at the second letter."""
    vowels = (n for n in range(1, len(letters) - 1) if letters[n] in VOWELS)
    return _masked(letters, at) if at == next(vowels, 1) else letters[at]


def _marked(mark: str, letter: str) -> str:
    return normalize("NFC", letter + mark) if _is_alphabetic(letter) else letter


def _parted(separator: str, letters: Letters, at: int) -> str:
    pair = letters[at - 1][0] + letters[at][0] if at else ""
    near = letters[max(0, at - FEWEST_DIGITS_TO_PART) : at + FEWEST_DIGITS_TO_PART]
    may_part = pair.isalpha() or (
        pair.isalnum()
        and separator in " -"
        and sum(map(str.isdigit, near)) >= FEWEST_DIGITS_TO_PART
    )
    return separator + letters[at] if may_part else letters[at]


def _hidden(invisible: str, letters: Letters, at: int) -> str:
    return letters[at] + invisible if at < len(letters) - 1 else letters[at]


def _is_alphabetic(letter: str) -> bool:
    return letter[0].isalpha() and not NO_ALPHABET.match(letter)


def _styled(style: str, letter: str) -> str:
    return letter.translate(alphabet(style))


def _on_vowels(spell: Callable[[str], str]) -> Change:
    return _each(lambda letter: spell(letter) if letter in VOWELS else letter, singly=False)


#: By kind. `joins` changes no word, but the space between two.
CHANGES: dict[str, list[Change]] = {
    "styled": [_each(partial(_styled, style), singly=style == "bold") for style in STYLES],
    "digits": [
        *(_each(partial(_stand_in, choice)) for choice in range(3)),
        _on_vowels(partial(_stand_in, 0)),
    ],
    "accents": [
        *(_each(partial(_marked, mark), singly=mark == ACCENTS[0]) for mark in ACCENTS + LINES),
        *(_on_vowels(partial(_marked, mark)) for mark in ACCENTS),
    ],
    "separators": [Change(partial(_parted, one)) for one in SEPARATORS],
    "invisible": [Change(partial(_hidden, one), one == INVISIBLES[0]) for one in INVISIBLES],
    "repeats": [
        _each(partial(_repeated, 2)),
        _each(partial(_repeated, 3))._replace(wholly=False),
        _on_vowels(partial(_repeated, 3)),
        _on_vowels(partial(_repeated, 5)),
    ],
    "masks": [Change(_masked, wholly=False), Change(_masked_once, singly=False)],
    "case": [
        _each(str.swapcase),
        _each(str.upper, singly=False),
        _each(str.lower, singly=False),
        *(Change(partial(_alternating, parity), singly=False) for parity in (0, 1)),
    ],
    "joins": [],
}


def _kinds_in(given: str) -> list[str]:
    return [kind for kind in regex.split(r"[\s+]+", given.lower()) if kind]


class Disguise(Threat):
    """The same word to a reader: FrEe, fr33, f r e e, fréé, ꜰʀᴇᴇ, fr*e, freeee or freeentry."""

    class Settings(base.Settings):
        only: str = ""
        """The kinds to use, joined by +: styled, digits, accents, separators, invisible, repeats,
        masks, case, joins. All of them, if it is empty."""
        without: str = ""
        """Kinds to leave out. All but `masks` keep the skeleton that `monotone` reads."""

        @field_validator("only", "without")
        @classmethod
        def _are_kinds(cls, given: str) -> str:
            if not set(kinds := _kinds_in(given)) <= set(CHANGES):
                raise ValueError(f"the kinds are {', '.join(CHANGES)}; join several by +")
            return "+".join(sorted(set(kinds)))

        @property
        def kinds(self) -> list[str]:
            wanted = set(_kinds_in(self.only) or CHANGES) - set(_kinds_in(self.without))
            return [kind for kind in CHANGES if kind in wanted]

        def model_post_init(self, _: Any) -> None:
            if not self.kinds:
                raise ValueError("it leaves no kind of disguise")

    version = 1
    hides_words = True
    settings: Settings

    @classmethod
    def resources(cls, settings: Any) -> dict[str, Any]:
        return {"words": word_list_checksum()}

    def __getstate__(self) -> dict[str, Any]:
        """A cluster's workers are sent it, and a cache of a local function cannot be pickled."""
        return {name: value for name, value in vars(self).items() if name != "_wholes"}

    def substitutes(self, token: str) -> list[str]:
        if not is_word(token):
            return []
        letters, options = regex.findall(r"\X", token), [*self._wholes(token)]
        places = range(len(letters) if len(letters) <= MOST_CHARACTERS else 0)
        for _, change in self._changes:
            for at in places if change.singly else ():
                spelt = change.spell(letters, at)
                options.append("".join([*letters[:at], spelt, *letters[at + 1 :]]))
        # A repeat may make another word, as of `god`.
        own, common = fold(token), common_words()
        return [one for one in options if fold(one) == own or fold(one) not in common]

    def slots(self, text: str) -> Iterator[Slot]:
        if "joins" in self.settings.kinds:
            yield from (Slot(*span, [""]) for span in _spaces_between_words(text))

    def tricks(self, text: str) -> Iterator[Trick]:
        words = [word for word in Tokens(text) if is_word(word.text)]
        spans, styles = [word[:2] for word in words], (self._wholes(word.text) for word in words)
        for spelt in zip(*styles, strict=True):
            yield dict(zip(spans, spelt, strict=True))
        if "joins" in self.settings.kinds:
            yield dict.fromkeys(_spaces_between_words(text), "")

    @cached_property
    def _changes(self) -> list[tuple[str, Change]]:
        return [(kind, change) for kind in self.settings.kinds for change in CHANGES[kind]]

    @cached_property
    def _wholes(self) -> Callable[[str], list[str]]:
        """A word under each change of all its letters."""

        def wholes(word: str) -> list[str]:
            letters = regex.findall(r"\X", word)
            spellers = (change.spell for _, change in self._changes if change.wholly)
            places = range(len(letters))
            return ["".join(spell(letters, at) for at in places) for spell in spellers]

        return lru_cache(2**14)(wholes)


def _spaces_between_words(text: str) -> Iterator[Span]:
    for left, right in pairwise(Tokens(text)):
        are_words = left.text[-1].isalpha() and right.text[0].isalpha()
        if are_words and text[left.end : right.start] == " ":
            yield left.end, right.start
