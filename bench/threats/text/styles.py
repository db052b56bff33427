"""Unicode's alphabets of styled Latin letters, such as bold ones, ⓕⓡⓔⓔ and ꜰʀᴇᴇ."""

import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from string import ascii_letters, digits

#: The name of each alphabet's letters. `{case}` is SMALL or CAPITAL.
_LETTER_NAMES = {
    "small capitals": "LATIN LETTER SMALL CAPITAL {letter}",
    "bold": "MATHEMATICAL BOLD {case} {letter}",
    "italic": "MATHEMATICAL SANS-SERIF ITALIC {case} {letter}",
    "script": "MATHEMATICAL BOLD SCRIPT {case} {letter}",
    "fraktur": "MATHEMATICAL BOLD FRAKTUR {case} {letter}",
    "double-struck": "MATHEMATICAL DOUBLE-STRUCK {case} {letter}",
    "monospace": "MATHEMATICAL MONOSPACE {case} {letter}",
    "full-width": "FULLWIDTH LATIN {case} LETTER {letter}",
    "circled": "CIRCLED LATIN {case} LETTER {letter}",
    "squared": "SQUARED LATIN CAPITAL LETTER {letter}",
    "black circled": "NEGATIVE CIRCLED LATIN CAPITAL LETTER {letter}",
}
_DIGIT_NAMES = {
    **dict.fromkeys(("bold", "script", "fraktur"), "MATHEMATICAL BOLD {digit}"),
    "double-struck": "MATHEMATICAL DOUBLE-STRUCK {digit}",
    "monospace": "MATHEMATICAL MONOSPACE {digit}",
    "full-width": "FULLWIDTH {digit}",
    "circled": "CIRCLED {digit}",
}
STYLES = tuple(_LETTER_NAMES)
_NAMED_LETTER = re.compile(
    r"(?:LATIN (?:LETTER SMALL CAPITAL|(?:CAPITAL|SMALL) LETTER)|INDICATOR SYMBOL LETTER) ([A-Z])"
    r"(?: WITH .*)?$"
)


@cache
def alphabet(style: str) -> Mapping[int, str]:
    """For `str.translate`. Some alphabets lack a few letters, which stay plain."""
    names = {
        one: _LETTER_NAMES[style].format(
            case="SMALL" if one.islower() else "CAPITAL", letter=one.upper()
        )
        for one in ascii_letters
    }
    names |= {d: _DIGIT_NAMES.get(style, "").format(digit=unicodedata.name(d)) for d in digits}
    found = {}
    for plain, name in names.items():
        with suppress(KeyError):
            found[ord(plain)] = unicodedata.lookup(name)
    return found


def letter_in_name(character: str) -> str | None:
    """The ASCII letter after which Unicode names it. NFKC leaves many such alone, as ᴀ and ø."""
    named = _NAMED_LETTER.search(unicodedata.name(character, ""))
    return named[1].lower() if named else None
