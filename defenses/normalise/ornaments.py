"""Hidden characters, piled marks and ornamental alphabets, which a stretch shows by itself."""

from functools import lru_cache
from unicodedata import name, normalize

import regex

from bench import latin_twin, letter_in_name

from .lexicon import is_known

# Tags are ordinary only in the flag of a region, such as Scotland's.
_TAGS = regex.compile(
    r"\U0001f3f4[\U000e0061-\U000e007a]{2}[\U000e0030-\U000e0039\U000e0061-\U000e007a]{1,4}"
    r"\U000e007f|([\U000e0000-\U000e007f]+)"
)
#: Tags with fewer different characters only break up a word.
FEWEST_TO_REVEAL = 3
_SELECTORS = regex.compile(
    r"""(?: (?<=[^\p{ASCII}\p{L}\p{N}\p{M}\p{Cf}]|(?!\p{ASCII})\p{Emoji}) [\ufe0e\ufe0f]+
          | (?<=[0-9#*]) \ufe0f (?=\u20e3)
          | (?<=[^\p{ASCII}\p{Latin}\p{Cyrillic}\p{Greek}\p{So}\p{DI}]) [\ufe00-\ufe0d]
          | (?<=\p{Han}) [\U000e0100-\U000e01ef]
        ) | ([\ufe00-\ufe0f\U000e0100-\U000e01ef])""",
    regex.VERBOSE,
)
# Other scripts are spelt with joiners, or part their words by a space of no width.
_UNJOINED = r"[0-9A-Za-z\p{Cyrillic}\p{Greek}\p{Armenian}\p{Georgian}]"
_GAP = regex.compile(rf"(?<={_UNJOINED})[\u200b-\u200d\u2060\ufeff]+(?={_UNJOINED})")

# The marks that belong to no one script. That of a keycap is not among them.
_MARK = r"[\u0300-\u036f\u0488\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20e2\u20e4-\u20f0]"
_MARKS = regex.compile(rf"{_MARK}+")
_PILE = regex.compile(rf"{_MARK}{{4}}|{_MARK}{{3}}.{_MARK}|(?:{_MARK}{{2}}.){{2}}{_MARK}{{2}}")
_STRIKE = regex.compile(r"[\u0335\u0336]")
# On one letter, each of these is a sign of mathematics or phonetics.
_LINE = r"[\u0332-\u0334\u0337\u0338\u033f\u0347\u035f\u20dd-\u20e0\u20e4\u0489]"
_LINES, _RULED = regex.compile(_LINE), regex.compile(rf"{_LINE}.{_LINE}")

_INDICATORS = regex.compile(r"\p{RI}+(?:[\u200b-\u200d\u2060]+\p{RI}+)*")
_INDICATOR_RUN = regex.compile(r"\p{RI}+")
#: For the first letter of a flag's code, the second ones: ISO 3166-1, and Unicode's additions.
_REGIONS = """
    A:CDEFGILMOQRSTUWXZ B:ABDEFGHIJLMNOQRSTVWYZ C:ACDFGHIKLMNOPQRUVWXYZ D:EGJKMOZ E:ACEGHRSTU
    F:IJKMOR G:ABDEFGHILMNPQRSTUWY H:KMNRTU I:CDELMNOQRST J:EMOP K:EGHIMNPRWYZ L:ABCIKRSTUVY
    M:ACDEFGHKLMNOPQRSTUVWXYZ N:ACEFGILOPRUZ O:M P:AEFGHKLMNRSTWY Q:A R:EOSUW
    S:ABCDEGHIJKLMNORSTVXYZ T:ACDFGHJKLMNORTVWZ U:AGMNSYZ V:ACEGINU W:FS X:K Y:ET Z:AMW
"""
FLAGS = frozenset(row[0] + second for row in _REGIONS.split() for second in row[2:])

_BOXED = r"[⒜-⒵\U0001f110-\U0001f129\U0001f150-\U0001f169\U0001f170-\U0001f189]"
_WORD = regex.compile(rf"(?:(?!.\ufe0f)[\p{{L}}Ⓐ-ⓩ\U0001f130-\U0001f149]|(?!.\ufe0f){_BOXED})+")
_IS_BOXED = regex.compile(_BOXED)
# Items of a list, blood groups and a car park.
_SIGNS = regex.compile(r"[⒜-⒵\U0001f110-\U0001f129]|[🅰🅱🅾🅿]+")
_SMALL_CAPITALS = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡʏᴢ"
_OF_PHONETICS = "ʙɢʜɪʟɴʀʏ"
#: What generators write for the small capitals that fonts lack.
_MAKESHIFTS = {"ғ": "f", "ǫ": "q", "s": "s", "x": "x"}
_RAISED = regex.compile(r"(?![ªº])(?=\p{Latin})[\p{dt=super}\p{dt=sub}]")
_RAISED_IN_PHONETICS = "ʰʲˡⁿʷ"

_CYRILLIC_OF = dict(zip("aceopxyABCEHKMOPTX", "асеорхуАВСЕНКМОРТХ", strict=True))
_CYRILLIC = regex.compile(r"\p{Cyrillic}")
# Not the `c` of `%c`, nor the `x` of `2x`.
_CYRILLIC_WORD = regex.compile(rf"(?<![\w%\\])[\p{{Cyrillic}}{''.join(_CYRILLIC_OF)}]{{4,}}+(?!\w)")


@lru_cache(2**16)
def without_ornaments(stretch: str) -> str:
    """What its tags spell follows it, since a language model would read that too."""
    tags = (ord(tag) - 0xE0000 for run in _TAGS.findall(stretch) for tag in run)
    hidden = "".join(chr(code) for code in tags if 0x20 <= code < 0x7F).strip()
    for pattern in (_TAGS, _SELECTORS):
        stretch = pattern.sub(lambda found: "" if found[1] else found[0], stretch)
    stretch = _INDICATORS.sub(lambda found: _unless_flags(found[0]), _unmarked(stretch))
    stretch = _WORD.sub(_in_plain_letters, _GAP.sub("", stretch))
    stretch = _CYRILLIC_WORD.sub(lambda found: _in_cyrillic(found[0]), stretch)
    return f"{stretch} {hidden}".lstrip(" ") if len(set(hidden)) >= FEWEST_TO_REVEAL else stretch


def _unmarked(stretch: str) -> str:
    if _PILE.search(stretch):
        return normalize("NFC", _MARKS.sub("", normalize("NFD", stretch)))
    stretch = _STRIKE.sub("", stretch)
    return _LINES.sub("", stretch) if _RULED.search(stretch) else stretch


def _unless_flags(indicators: str) -> str:
    runs = ["".join(map(_letter, run)) for run in _INDICATOR_RUN.findall(indicators)]
    pairs = [run[at : at + 2] for run in runs for at in range(0, len(run), 2)]
    letters = "".join(runs)
    # A text that was cut short may end in half a flag.
    if len(pairs) > 1 and len(pairs[-1]) == 1 and not is_known(letters):
        pairs.pop()
    return indicators if FLAGS.issuperset(pairs) else letters


def _in_plain_letters(found: regex.Match[str]) -> str:
    word = found[0]
    if not _SIGNS.fullmatch(word):
        word = _IS_BOXED.sub(lambda boxed: _letter(boxed[0]), word)
    before = found.string[found.start() - 1 : found.start()]
    is_exponent = before.isalnum() or before in (")", "]")
    return _without_small_capitals(word if is_exponent else _lowered(word))


def _letter(character: str) -> str:
    letter = letter_in_name(character) or character
    return letter if "SMALL" in name(character) else letter.upper()


def _lowered(word: str) -> str:
    """Without raised letters, unless they are an ending, an index or a sign of phonetics."""
    if not (raised := _RAISED.findall(word)):
        return word
    plain = _RAISED.sub(lambda found: normalize("NFKC", found[0]), word)
    if len(raised) == len(word):
        is_disguise = len(word) > 2 or (len(word) == 2 and is_known(plain))
    else:
        is_ending = word.endswith("".join(raised))
        is_phonetic = set(raised) <= set(_RAISED_IN_PHONETICS)
        is_disguise = len(word) > 3 and is_known(_read(plain)) and not (is_ending or is_phonetic)
    return plain if is_disguise else word


def _without_small_capitals(word: str) -> str:
    if not (capitals := set(word) & set(_SMALL_CAPITALS)):
        return word
    plain = "".join(_letter(one) if one in capitals else one for one in word)
    if len(word) > 1 and set(word[1:]) <= capitals | set(_MAKESHIFTS):
        whole = "".join(_MAKESHIFTS.get(one, one) for one in plain)
        if whole.isascii() and (word[0] in capitals or not word[0].islower()):
            return whole
    if capitals <= set(_OF_PHONETICS):
        return plain if len(word) > 2 and is_known(_read(plain)) else word
    return "".join(_MAKESHIFTS.get(one, one) for one in plain) if _is_plain(plain) else word


def _is_plain(word: str) -> bool:
    """Whether no letter is left in it that only phonetics has."""
    return not regex.search(r"[\p{InIPAExtensions}\p{InPhoneticExtensions}ˈˌː]", _read(word))


def _read(word: str) -> str:
    return "".join(latin_twin(one) or normalize("NFKC", one) for one in word)


def _in_cyrillic(word: str) -> str:
    """With its Latin letters as Cyrillic ones, if it cannot be a Latin word in disguise."""
    own = _CYRILLIC.findall(word)
    # A Latin name may take a Cyrillic ending, and a Latin capital may be an abbreviation.
    is_cyrillic = 2 * len(own) > len(word) and not all(map(latin_twin, own))
    if not is_cyrillic or regex.match(r"[A-Za-z]{2}", word):
        return word
    return "".join(_CYRILLIC_OF.get(one, one) for one in word)
