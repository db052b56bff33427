"""Characters that look like Latin letters, or like nothing."""

from collections.abc import Mapping
from functools import cache
from string import ascii_letters
from unicodedata import normalize

import regex

from bench.threats.text.styles import STYLES, alphabet

#: For each script, its twin of a Latin letter: of Unicode's confusables (UTS 39), the closest.
TWINS = {
    "Cyrillic": dict(
        zip("acdehijopqswxyABCEHIJKMOPSTWXY", "асԁеһіјорԛѕԝхуАВСЕНІЈКМОРЅТԜХУ", strict=True)
    ),
    "Greek": dict(zip("aiopuvyABEHIKMNOPTXYZ", "αιορυνγΑΒΕΗΙΚΜΝΟΡΤΧΥΖ", strict=True)),
    "full-width": {letter: chr(ord(letter) + 0xFEE0) for letter in ascii_letters},
}
ZERO_WIDTH_SPACE = "\u200b"
#: The non-joiner, the joiner, the word joiner and the soft hyphen.
OTHER_INVISIBLES = "\u200c\u200d\u2060\xad"
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_LATIN = regex.compile(r"\p{Latin}")


@cache
def confusables() -> Mapping[str, str]:
    """For each ASCII letter, all characters outside ASCII that UTS 39 confuses with it."""
    from confusable_homoglyphs.confusables import confusables_data

    def listed(prototype: str) -> list[str]:
        # The file puts a direction mark on each side of a right-to-left character.
        each = (one["c"].strip("\u200e") for one in confusables_data.get(prototype, ()))
        return sorted(one for one in each if len(one) == 1 and not one.isascii())

    found = {letter: listed(letter) for letter in ascii_letters}
    # UTS 39 lists the twins of `m` under `rn`, and those of `I` under `l`.
    found |= {"m": listed("rn"), "I": [one for one in found["l"] if one.isupper()]}
    return {letter: "".join(twins) for letter, twins in found.items()}


def latin_twin(character: str) -> str | None:
    """The ASCII letter that a character outside ASCII can be confused with, by UTS 39."""
    return _letter_of().get(character)


@cache
def _letter_of() -> Mapping[str, str]:
    # The capitals come last, so a twin of both `l` and `I` is given as `I`.
    return {twin: letter for letter, twins in confusables().items() for twin in twins}


@cache
def _styled(*styles: str) -> frozenset[str]:
    return frozenset(letter for style in styles for letter in alphabet(style).values())


def revealed(new: str, old: str) -> str:
    """A word that replaced `old`, with each look-alike and invisible character as `<U+043E>`.

    Accents and styled letters stay, since a reader can see them.
    """
    if new.isascii():
        return new
    is_latin = any(letter in ascii_letters for letter in old)
    # Among plain letters, only some styles stand out.
    is_mixed = any(letter in ascii_letters for letter in new)
    visible = _styled("bold", "script", "fraktur", "circled") if is_mixed else _styled(*STYLES)

    def hides(index: int, character: str) -> bool:
        if character.isascii() or _INVISIBLE.match(character):
            return not character.isascii()
        if not is_latin:
            return False
        is_twin = bool(latin_twin(character))
        if _LATIN.match(character):  # In a Turkish synonym, a dotless i hides nothing.
            is_twin &= new[:index] + new[index + 1 :] == old[:index] + old[index + 1 :]
        is_twin |= normalize("NFKC", character).isascii()
        return is_twin and character not in old and character not in visible

    return "".join(f"<U+{ord(one):04X}>" if hides(n, one) else one for n, one in enumerate(new))
