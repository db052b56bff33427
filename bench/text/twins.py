"""Characters that look like Latin letters, or like nothing."""

from functools import cache
from string import ascii_letters
from unicodedata import normalize

import regex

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
_LATIN_OF = {twin: own for name in ("Cyrillic", "Greek") for own, twin in TWINS[name].items()}


@cache
def latin_twin(character: str) -> str | None:
    """The Latin letter that a letter of another script can be confused with, by UTS 39."""
    from confusable_homoglyphs.confusables import confusables_data

    if character in _LATIN_OF or not regex.match(r"(?!\p{Latin})\p{L}", character):
        return _LATIN_OF.get(character)
    alike = (one["c"] for one in confusables_data.get(character, ()))
    letter = next((one for one in alike if len(one) == 1 and one in ascii_letters), None)
    return "I" if letter == "l" and character.isupper() else letter  # UTS 39 makes them one.


def revealed(new: str, old: str) -> str:
    """A word that replaced `old`, with each look-alike and invisible character as `<U+043E>`."""
    is_latin = any(letter in ascii_letters for letter in old)

    def hides(character: str) -> bool:
        if character.isascii() or _INVISIBLE.match(character):
            return not character.isascii()
        is_twin = latin_twin(character) or normalize("NFKC", character).isascii()
        return bool(is_latin and is_twin and character not in old)

    return "".join(f"<U+{ord(one):04X}>" if hides(one) else one for one in new)
