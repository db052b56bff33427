"""English words with accents, signs, repeats, separators or odd case, read by their text."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from .lexicon import COMMON, is_known, rank
from .respelling import NAMES, PROOF, Needs, Respelling, respelling
from .spacing import segmented, spells_english

# An exclamation mark at the end of a word is just that.
_PART = r"(?:[\p{L}\p{N}@$€|]\p{M}*+|!(?=!?[\p{L}\p{N}@$€|]))"
_SEPARATOR = regex.compile(r"[.\-_*/+~·•\p{Zs}]")
_TOKEN = regex.compile(
    rf"{_PART}(?:{_SEPARATOR.pattern}{_PART}(?!{_PART}))++"
    rf"|{_PART}++(?:([.\-_]){_PART}++(?:\1{_PART}++)*+)?"
)
_PARTS = regex.compile(rf"{_PART}++")
_ADDRESS_OR_CODE = regex.compile(
    r"://|\bwww\.|@[\w-]++\.\w\w|\w\.(?:com|org|net|edu|gov|io)\b|\.[a-z]{2,3}/"
    r"|[`=\\]|\(\)|%[\w$]|&#|#[0-9a-fA-F]{3}"
)
# Frequent in English, and rare in other languages.
_MARKERS = """about all and are be been but by can from get got had has have he her him his how if
    is it its just my not now of or our out she should that the their them there they this to u ur
    was we were what when which who why will with would you your"""
# The reverse: French, Spanish, Portuguese and Italian have many English words, but for an accent.
_FOREIGN_MARKERS = "avec dans de del des du el est et la las le les los pas pour que sur una une"
#: A marker, or a word that is surely disguised, outweighs so many other words.
OUTWEIGHS = 12
MARKERS = dict.fromkeys(_MARKERS.split(), OUTWEIGHS)
MARKERS |= dict.fromkeys(_FOREIGN_MARKERS.split(), -OUTWEIGHS)
#: Two words that are surely disguised, or more that hint at it.
LEAST_EVIDENCE = 2 * PROOF


class Context(NamedTuple):
    is_english: bool
    #: So many of its words are disguised that the doubtful ones are taken to be so too.
    is_disguised: bool


class Signs(NamedTuple):
    """What one stretch adds to that. Each is summed over the text."""

    #: The letters of its English words, less those of its other words.
    english: int
    #: Its markers, weighed against its other words.
    markers: int
    evidence: int
    #: Its disguised words, weighed against its other words.
    disguised: int


class Word(NamedTuple):
    start: int
    end: int
    other: Respelling | None


def context(signs: Sequence[Signs]) -> Context:
    total = _sum(signs)
    return Context(
        is_english=total.english > 0 and total.markers > 0,
        is_disguised=total.evidence >= LEAST_EVIDENCE and total.disguised > 0,
    )


@lru_cache(2**16)
def signs(stretch: str) -> Signs:
    return _sum([_signs_of(stretch[start:end], other) for start, end, other in _words(stretch)])


@lru_cache(2**17)
def cleaned(stretch: str, context: Context) -> str:
    shown = max(Needs.DISGUISE * context.is_disguised, Needs.ENGLISH * context.is_english)
    pieces, done = [], 0
    for start, end, other in _words(stretch):
        if other and other.needs <= shown:
            pieces += [stretch[done:start], other.word]
            done = end
    return "".join([*pieces, stretch[done:]])


def is_suspect(stretch: str) -> bool:
    """Whether it shows a disguise, or may change in a text that shows none."""
    others = (other for _, _, other in _words(stretch) if other)
    return any(other.evidence or other.needs < Needs.DISGUISE for other in others)


def _sum(signs: Sequence[Signs]) -> Signs:
    return Signs._make(map(sum, zip((0, 0, 0, 0), *signs, strict=True)))


def _signs_of(spelt: str, other: Respelling | None) -> Signs:
    if not any(map(str.isalpha, spelt)):
        return Signs(0, 0, 0, 0)
    word = other.word if other and other.needs == Needs.NOTHING else spelt
    if other and word == spelt:  # A word in doubt has no vote on the language.
        english = 0
    else:
        english = len(word) * (len(word) > 2) * (1 if rank(word) < COMMON else -1)
    markers = MARKERS.get(word.lower(), -1)
    if other:
        return Signs(english, markers, other.evidence, (0, 1, OUTWEIGHS)[other.evidence])
    return Signs(english, markers, 0, -1 if spelt.isascii() else -2)


@lru_cache(2**16)
def _words(stretch: str) -> tuple[Word, ...]:
    if _ADDRESS_OR_CODE.search(stretch):
        return ()
    return tuple(word for token in _TOKEN.finditer(stretch) for word in _words_in(token))


def _words_in(token: regex.Match[str]) -> Iterator[Word]:
    parts = list(_PARTS.finditer(token.string, *token.span()))
    if len(parts) > 1 and (whole := _joined(token, [part[0] for part in parts])):
        yield Word(*token.span(), whole)
        return
    for part in parts:
        other = respelling(part[0])
        # A part of an identifier, or of a serial number.
        if other and len(parts) > 1 and ("_" in token[0] or regex.search(r"\d{3}", token[0])):
            other = Respelling(other.word, Needs.DISGUISE)
        yield Word(*part.span(), other)


def _joined(token: regex.Match[str], parts: list[str]) -> Respelling | None:
    """Without its separators, if they part letters or syllables and not words."""
    letters = "".join(parts)
    if token[0] in NAMES or 2 * sum(map(str.isalpha, letters)) < len(letters):
        return None
    other = respelling(letters)
    word = other.word if other else letters
    if not word.isascii() or not word.isalpha():
        return None
    if any(len(regex.findall(r"\X", part)) > 1 for part in parts):
        words = sum(rank(part) < COMMON for part in parts)
        if other or words == len(parts) or len(word) < 4 or rank(word) >= COMMON:
            return None
        # Two parts may be `e-mail` or `file.py`. Vietnamese writes names as `U-ru-guay`.
        is_name = "-" in token[0] and word.istitle()
        is_sure = len(parts) > 2 and len(word) > 4 and 2 * words < len(parts) and not is_name
        return Respelling(word, Needs.NOTHING if is_sure else Needs.DISGUISE, PROOF * is_sure)
    spelt = (word,) if is_known(word) else segmented(word)
    has_last_dot = token.string.startswith(".", token.end())
    is_short = len(word) < 4 and (has_last_dot or word.isupper() or "/" in token[0])
    is_acronym = is_short or ("." in token[0] and word.isupper() and has_last_dot)
    is_sure = spells_english(spelt) and not is_acronym and (not other or len(word) > 3)
    needs = Needs.NOTHING if is_sure else Needs.DISGUISE
    return Respelling(" ".join(spelt), needs, PROOF * is_sure)
