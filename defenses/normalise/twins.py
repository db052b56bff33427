"""Look-alike and invisible characters in Latin words."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import product
from typing import NamedTuple
from unicodedata import bidirectional, category, decomposition, normalize

import regex

from bench import english_words, latin_twin

from .ornaments import without_ornaments

_INVISIBLE = regex.compile(r"\p{DI}")
# A joiner or a selector before it may be an emoji's, so only format characters lead a word.
_LETTERS = r"(?:(?<!\p{Cf})\p{Cf}++)?(?!\p{DI}|\p{Emoji}\ufe0f)\p{L}[\p{L}\p{M}\p{DI}]*"
_RUN, _WORD = regex.compile(_LETTERS), regex.compile(rf"{_LETTERS}(?:['’\-]{_LETTERS})*")
_JOINT = regex.compile(r"['’\-]")
_LATIN, _OTHER = regex.compile(r"\p{Latin}"), regex.compile(r"(?![\p{Latin}\p{DI}])\p{L}")
# A link is in Latin letters in a text of any script.
_LINK = regex.compile(r"(?:https?://|www\.)\S*")
# The selector makes an emoji of a letter-like sign.
_CHARACTER = regex.compile(r"(?!\p{Emoji}\ufe0f)[^\x00-\x7f]")
_CHARACTERS = regex.compile(rf"(?:{_CHARACTER.pattern})+")
_NOT_RUSSIAN_OR_GREEK = regex.compile(r"[^а-яёА-ЯЁα-ωΑ-Ω'’\-]")
_PHONETIC = regex.compile(r"[\p{InIPAExtensions}ˈˌː]")
_TRANSCRIPTION = regex.compile(r"\(?/[a-z\p{InIPAExtensions}]+/\p{P}*")
_EAST_ASIAN = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_EAST_ASIAN_NUMBER = r"[０-９①-⑨]+"
_DIRECTION = r"(?<![\p{L}\p{Cf}])\p{Bidi_C}+|(?<!\p{Cf})\p{Bidi_C}++(?![\p{L}\p{Cf}])"
#: Twins that are letters of living alphabets: Turkish, Ewe, Kabiye, Khoekhoe and others.
ALPHABETIC = "ıɣɩʋƖǀꞴ"
# Shorter words may look English by chance: the Turkish for yellow looks like `sari`.
LONG = 6
# Too short to weigh as words, but enough to break a tie.
CHAT_WORDS = ("u", "ur")
# In a word with more twins of two letters than this, each is read as the first of its two.
MOST_DOUBTS = 3


class Context(NamedTuple):
    """What the whole text says about a word that may be disguised, or else ordinary."""

    #: It has Latin letters, and no word of another script.
    is_latin: bool
    #: Its English words outweigh its other words in Latin letters.
    is_english: bool


class Signs(NamedTuple):
    """What one stretch between spaces adds to that."""

    has_latin: bool
    lacks_foreign: bool
    #: The weight of its English words, less that of its other words in Latin letters.
    english: int
    #: What it takes off that weight only by a word that is itself in doubt.
    doubted: int


def context(signs: Sequence[Signs]) -> Context:
    is_latin = any(one.has_latin for one in signs) and all(one.lacks_foreign for one in signs)
    # One word in doubt has no vote on itself. Several are a sign of another language.
    doubted = max((one.doubted for one in signs), default=0)
    return Context(is_latin, sum(one.english for one in signs) + doubted > 0)


@lru_cache(2**16)
def signs(stretch: str) -> Signs:
    least, most = (cleaned(stretch, Context(flag, flag)) for flag in (False, True))
    # Words of two letters are in every language, and a letter outside ASCII is seldom a name's.
    words = [w for w in _RUN.findall(_LINK.sub("", most)) if len(w) > 2 and _LATIN.search(w)]
    against = 1 if least.isascii() else 2
    english = sum(len(word) * (1 if _count(word) else -against) for word in words)
    english += most.lower() in CHAT_WORDS
    is_in_doubt = most.isascii() and any(letter in least for letter in ALPHABETIC)
    doubted = max(0, -english) * is_in_doubt
    has_latin = bool(_LATIN.search(_LINK.sub("", least)))
    return Signs(has_latin, not _is_foreign(least), english, doubted)


@lru_cache(2**17)
def cleaned(stretch: str, context: Context) -> str:
    if stretch.isascii() or _TRANSCRIPTION.fullmatch(stretch):
        return stretch
    stretch = without_ornaments(normalize("NFC", stretch))
    spared = []
    if _EAST_ASIAN.search(stretch):
        spared.append(_EAST_ASIAN_NUMBER)
    if not context.is_latin:  # Arabic and Hebrew put such marks around a Latin word.
        spared.append(_DIRECTION)
    parts = regex.split(f"({'|'.join(spared)})", stretch) if spared else [stretch]
    parts[::2] = [_without_twins(part, context) for part in parts[::2]]
    return "".join(parts)


def _without_twins(stretch: str, context: Context) -> str:
    def run(letters: str) -> str:
        return _unmasked(letters, context) or letters

    def word(letters: str) -> str:
        whole = _unmasked(letters, context) if context.is_latin else None
        return whole or _each(_RUN, run, letters)

    text = _CHARACTERS.sub(
        lambda found: _plain_unless_in_doubt(found[0]), normalize("NFC", stretch)
    )
    text = _CHARACTERS.sub(lambda found: _plain(found[0]), _each(_WORD, word, text))
    return normalize("NFC", text)


def _each(pattern: regex.Pattern[str], change: Callable[[str], str], text: str) -> str:
    """`pattern.sub`, in which signs and digits that imitate letters count as letters."""
    masked = _CHARACTER.sub(lambda found: "x" if latin_twin(found[0]) else found[0], text)
    pieces, done = [], 0
    for found in pattern.finditer(masked):
        pieces += [text[done : found.start()], change(text[found.start() : found.end()])]
        done = found.end()
    return "".join([*pieces, text[done:]])


def _unmasked(word: str, context: Context) -> str | None:
    """In Latin letters; None if it may be ordinary writing as it stands."""
    if _is_foreign(word):  # Several scripts are spelt with joiners.
        return None
    visible = _INVISIBLE.sub("", word)
    latin = _likeliest(visible, _own_letters(visible, context))
    plain = _plain(visible)
    strangers = [one for one in plain if _is_a_stranger(one)]
    if not _LATIN.search(plain):
        # The Russian for litter looks like `cop`. Only the rest of the text says which is meant.
        is_english = all(len(part) <= 2 or _count(part) for part in _JOINT.split(latin))
        is_likely = is_english or _NOT_RUSSIAN_OR_GREEK.search(word)
        is_disguise = context.is_latin and (latin in ("a", "i") if strangers else is_likely)
    elif not strangers or (_count(latin) and (context.is_latin or len(latin) > 2)):
        is_disguise = True
    else:
        is_disguise = context.is_latin and not _is_a_formula(plain)
    return latin if is_disguise else None


def _own_letters(word: str, context: Context) -> set[str]:
    """Its twins that may be just what they are: Latin letters of phonetics, or of its language."""
    if any(not latin_twin(letter) for letter in _PHONETIC.findall(word)):
        return set(_LATIN.findall(word))
    is_english = context.is_english or _is_long_english(word.removesuffix("'s"))
    return set() if is_english else set(ALPHABETIC)


def _is_long_english(word: str) -> bool:
    return len(word) >= LONG and bool(_count(_likeliest(word, set())))


def _likeliest(word: str, kept: set[str]) -> str:
    """With each twin as a letter. Where that may be one of two, English and letter case decide."""
    choices = [(one,) if one in kept else _letters(one) for one in word]
    doubts = sum(len(own) > 1 for own in choices)
    if not 0 < doubts <= MOST_DOUBTS or not any(one.isascii() for one in word):
        return "".join(own[0] for own in choices)

    def merit(spelt: str) -> tuple[int, int, int]:
        parts = _JOINT.split(spelt)
        is_usual = all(p.isalpha() and p in (p.lower(), p.upper(), p.title()) for p in parts)
        count = _count(spelt) or min(map(_count, parts))
        return bool(count), is_usual, count

    return max(map("".join, product(*choices)), key=merit)


@cache
def _letters(character: str) -> tuple[str, ...]:
    """What it may stand for, the likeliest first."""
    plain, twin = _plain_form(character), latin_twin(character)
    if twin is None:
        return (plain,)
    own = [plain] if plain.isascii() else []
    # A plain stroke may be either of these.
    other = {"I": "l", "l": "I"}.get(twin, twin) if plain != "l" else twin
    return tuple(dict.fromkeys([*own, twin, other]))


def _is_a_stranger(character: str) -> bool:
    """A twin that ordinary writing puts right beside Latin letters: a sign, a digit, a prefix."""
    is_letter = character.isalpha() and bidirectional(character) == "L"
    return bool(latin_twin(character)) and not is_letter


def _is_a_formula(word: str) -> bool:
    """Whether it is words or variables around signs of mathematics, as a product is."""
    operands = "".join(" " if category(one) == "Sm" else one for one in word).split(" ")
    return len(operands) > 1 and all(len(one) <= 2 or _count(one) for one in operands)


def _is_foreign(text: str) -> bool:
    """Whether it has a letter of another script that imitates no Latin one."""
    return not all(map(latin_twin, _OTHER.findall(text)))


def _count(word: str) -> int:
    """How common it is in English; 0 if it is unknown."""
    return english_words().get(word.lower().replace("’", "'"), 0)


def _plain_unless_in_doubt(characters: str) -> str:
    """A bold I among bold letters is an I. Among plain ones, its word says what it stands for."""
    is_in_doubt = len(characters) == 1 and len(_letters(characters)) > 1
    return characters if is_in_doubt else _plain(characters)


def _plain(characters: str) -> str:
    return "".join(map(_plain_form, characters))


@cache
def _plain_form(character: str) -> str:
    """Of a full-width, mathematical or circled letter or digit, or a ligature; else itself."""
    plain = normalize("NFKC", character)
    # `1º`, `m²` and `№` are ordinary writing.
    is_raised = decomposition(character).startswith(("<super>", "<sub>"))
    is_letter = (character.isalnum() or len(plain) == 1) and not is_raised
    return plain if is_letter and plain.isascii() and plain.isalnum() else character
