"""The English word behind one spelling, and what a text must show before it is read so."""

from enum import IntEnum
from functools import lru_cache
from itertools import product
from math import inf, prod
from typing import NamedTuple
from unicodedata import normalize

import regex

from bench import letter_in_name

from .lexicon import COMMON, EVERYDAY, FAMILIAR, has_usual_case, is_known, rank


class Needs(IntEnum):
    """The more ordinary a spelling may be, the more its text must show."""

    NOTHING = 0
    ENGLISH = 1
    DISGUISE = 2


class Respelling(NamedTuple):
    word: str
    needs: Needs
    #: How far it shows that its text is disguised: 0, `HINT` or `PROOF`.
    evidence: int = 0


HINT, PROOF = 1, 2
LETTERS_OF = {
    **{"4": "a", "@": "a", "8": "b", "3": "e", "€": "e", "9": "g", "0": "o"},
    **{"1": "il", "|": "il", "!": "i", "5": "s", "$": "s", "7": "t"},
}
MOST_CHARACTERS, MOST_READINGS = 60, 256
#: Names and terms that look like disguises.
NAMES = frozenset(("LaTeX", "M*A*S*H", "a11y", "l10n", "L10n", "L10N"))
# Words and names that English writes with accents too, or that are foreign words with them.
_ACCENTED = """adios andre anime apero applique apres apropos area attache auteur barrage beau bebe
    bete blase bogota bon boutique bronte buffet cafe cafes canape canon cesar chateau chloe cinema
    cliche cliches clientele communique cooperate cooperation cooperative coordinate coordinated
    coordination cote coupe creme crepe crepes dais debacle debris debut debuts decor deja deluxe
    depot derriere detente divorce divorcee eclair elan elite elites emigre entree entrees expose
    exposes facade facades fete fiance fiancee flambe for fur garcia garcon gateau gerard grace
    habitue hotel ingenue jalapeno jesus jose lame leon mache maria martin mas mate matinee melange
    melee menage mere metier mexico michele moire montreal nacre naive naively naivete nee negligee
    nino noel noir ole outre panama papa passe pate peche perez peru pinata pique precis preeminent
    premier premiere premieres protege puree quebec ragout reelect reelection reenter regime regimes
    rene renee repertoire resume resumes reveille risque role roles rose sake sanchez saute sauteed
    seance senor soiree souffle the touche tres uber vis voila zoe"""
ACCENTED = frozenset(_ACCENTED.split())
# Words that people draw out for emphasis, and cries.
_DRAWN_OUT = """again ages amazing argh awesome awful away baby babe best boring ciao cool crazy
    cute damn dear dude easy ever evil forever funny goal good great happy hard hate hello help home
    huge just know late little long lots loud love loved lovely many miss more much never nice night
    okay oops over please pretty real really right shit sleep slow slowly soon sorry super sure
    sweet thanks that there this tired very well what whoa wrong yeah"""
DRAWN_OUT = frozenset(_DRAWN_OUT.split())

_MARK = regex.compile(r"\p{M}")
_REPEAT = regex.compile(r"([a-z])\1{2,}", regex.IGNORECASE)
_PIECE = regex.compile(r"([a-z])\1{2,}|.", regex.IGNORECASE)
_DOUBLED = regex.compile(r"(?:([a-z])\1){2,}", regex.IGNORECASE)
_NUMERAL = regex.compile(r"[ivxlcdm]+|[a-f0-9]+", regex.IGNORECASE)
_QUANTITY = regex.compile(
    r"[$€]?(?:\d+(?:st|nd|rd|th|[ap]m|ft|in|[cmk]m|[kmgt]b|[km]g|lbs?|oz|ml|hrs?|mins?|secs?|pts?"
    r"|bn|mph|ppm)|\d{2,}[bcdgkmpsx]|\d[pk])",
    regex.IGNORECASE,
)
_DIGITS_APART = regex.compile(r"\d\D+\d")
_ALTERNATING = regex.compile(r"[A-Z]?(?:[a-z][A-Z])+[a-z]?")
_RISE = regex.compile(r"[a-z][A-Z]")
# Vietnamese has these, and many of its syllables are English words without them.
_VIETNAMESE = regex.compile(r"[\u0302\u0303\u0306\u0309\u031b\u0323đĐ]")


@lru_cache(2**16)
def respelling(spelt: str) -> Respelling | None:
    """None if it is plain, or no disguise of a word."""
    if len(spelt) > MOST_CHARACTERS or spelt in NAMES or _QUANTITY.fullmatch(spelt):
        return None
    bare = "".join(map(_base, _MARK.sub("", normalize("NFD", spelt))))
    if not any(map(str.isalpha, bare)) or not all(map(_may_be_a_letter, bare)):
        return None
    word = _likeliest(bare)
    if word is None:
        return _of_an_unknown_word(spelt, bare)
    verdicts = []
    if bare != spelt:
        verdicts.append(_of_accents(spelt, word))
    if not bare.isalpha():
        verdicts.append(_of_signs(bare, word))
    if len(word) < len(bare):
        verdicts.append(_of_repeats(spelt, word))
    if not has_usual_case(word):
        verdicts.append(_of_case(word))
        word = word.lower()
    if not verdicts:
        return None
    needs, evidence = zip(*verdicts, strict=True)
    if len(word) > 4:  # One sure disguise gives it away. A shorter word may still be a code.
        return Respelling(word, min(needs), max(evidence))
    return Respelling(word, max(needs), min(evidence))


def _base(character: str) -> str:
    """Of a letter with a stroke or a hook, which Unicode does not decompose."""
    letter = character.isalpha() and not character.isascii() and letter_in_name(character)
    return (letter.upper() if character.isupper() else letter) if letter else character


def _may_be_a_letter(character: str) -> bool:
    return character in LETTERS_OF or (character.isascii() and character.isalpha())


def _likeliest(bare: str) -> str | None:
    """The most frequent word that it is with letters for its signs, and without its repeats."""
    if is_known(bare):
        return bare
    if _DOUBLED.fullmatch(bare) and is_known(bare[::2]):
        return bare[::2]
    letters = "".join(filter(str.isalpha, bare))
    is_upper = letters.isupper() and (len(letters) > 1 or not bare[0].isalpha())

    def readings(piece: str) -> list[str]:
        if piece in LETTERS_OF:
            return [*(LETTERS_OF[piece].upper() if is_upper else LETTERS_OF[piece])]
        return [piece[0], piece[:2]] if len(piece) > 1 else [piece]

    choices = [readings(piece[0]) for piece in _PIECE.finditer(bare)]
    if prod(map(len, choices)) > MOST_READINGS:
        return None
    best = min(map("".join, product(*choices)), key=rank)
    return best if rank(best) < (FAMILIAR if len(best) < 4 else inf) else None


def _of_an_unknown_word(spelt: str, bare: str) -> Respelling | None:
    """A name or a chat word loses a disguise that covers all of it, among other such words."""
    if bare != spelt and _has_only_marked_vowels(spelt):
        return Respelling(bare, Needs.DISGUISE)
    if _ALTERNATING.fullmatch(spelt):
        return Respelling(spelt.lower(), Needs.DISGUISE)
    if _DOUBLED.fullmatch(spelt):
        return Respelling(spelt[::2], Needs.DISGUISE)
    return None


def _has_only_marked_vowels(spelt: str) -> bool:
    return not regex.search(r"[aeiouAEIOU](?!\p{M})", spelt)


def _of_accents(spelt: str, word: str) -> tuple[Needs, int]:
    marked = [one.lower() for one in regex.findall(r"\X", spelt) if not one.isascii()]
    # No alphabet has a letter for these.
    strays = sum(len(one) > 1 for one in marked)
    is_vietnamese = bool(_VIETNAMESE.search(normalize("NFD", spelt)))
    is_covered = _has_only_marked_vowels(spelt) and rank(word) < COMMON
    # French has `précédé`, and Yoruba a mark on each vowel.
    is_overdone = is_covered and len(marked) > 1 and not (set(marked) == {"é"} or is_vietnamese)
    has_one_mark = len({normalize("NFD", one)[1:] for one in marked}) == 1
    # Icelandic has `Búrúndí`.
    is_sure = is_overdone and has_one_mark and not (word.istitle() and rank(word) >= EVERYDAY)
    if len(word) > 2 and len(marked) > 2 and (strays > 1 or is_sure):
        return Needs.NOTHING, PROOF
    if word.lower() in ACCENTED:
        return Needs.DISGUISE, 0
    evidence = HINT if is_covered and not is_vietnamese and rank(word) < FAMILIAR else 0
    evidence = PROOF if is_overdone and len(word) > 3 else evidence
    is_name = word.istitle() and not (is_covered and len(marked) > 1)
    is_telling = len(word) > 2 and rank(word) < (EVERYDAY if len(word) == 3 else COMMON)
    return Needs.ENGLISH if is_telling and not is_name else Needs.DISGUISE, evidence


def _of_signs(bare: str, word: str) -> tuple[Needs, int]:
    core = bare.strip("".join(LETTERS_OF))
    if bare.isupper() and bare.isalnum() and len(bare) < 7 and _DIGITS_APART.search(bare):
        is_sure = False  # As the code `A1D5`.
    elif bare.endswith("$$"):
        is_sure = rank(word) < COMMON
    elif len(word) < 4:  # As `s3x`, and not `B4D` or `mp3`.
        is_sure = not core.isalpha() and not bare.isupper() and rank(word) < EVERYDAY
    elif not core.isalpha():
        is_sure = rank(word) < (COMMON if len(word) == 4 else inf)
    elif is_known(core) or bare[0] in "@$":  # As `top5`, `4ward`, `@name` and `$port`.
        is_sure = False
    else:
        is_sure = len(core) > 1 and rank(word) < (EVERYDAY if len(core) < 4 else FAMILIAR)
    if not is_sure:
        return Needs.DISGUISE, 0
    return Needs.ENGLISH if _NUMERAL.fullmatch(bare) else Needs.NOTHING, PROOF


def _of_repeats(spelt: str, word: str) -> tuple[Needs, int]:
    if _DOUBLED.fullmatch(spelt) and len(spelt) == 2 * len(word) and len(set(word.lower())) > 2:
        return Needs.NOTHING, PROOF
    repeats = len(_REPEAT.findall(spelt))  # French `créée` has none.
    if not repeats or len(word) < 4 or rank(word) >= COMMON or _NUMERAL.fullmatch(spelt):
        return Needs.DISGUISE, 0
    if word.lower() in DRAWN_OUT:
        return Needs.DISGUISE, 0
    return Needs.NOTHING if rank(word) < FAMILIAR else Needs.ENGLISH, PROOF if repeats > 1 else HINT


def _of_case(word: str) -> tuple[Needs, int]:
    """One capital inside a word is ordinary, as in `eBay` and `SoHo`."""
    if len(word) > 4 or word[0].islower():
        is_sure = len(_RISE.findall(word)) > 1
    else:
        is_two_words = is_known(word[:2]) and is_known(word[2:])
        is_everyday = len(word) == 4 and rank(word) < EVERYDAY
        is_sure = is_everyday and bool(_ALTERNATING.fullmatch(word)) and not is_two_words
    if is_sure:
        return Needs.NOTHING, PROOF
    return Needs.DISGUISE, HINT if _ALTERNATING.fullmatch(word) and rank(word) < EVERYDAY else 0
