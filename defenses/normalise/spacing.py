"""Words whose letters are s p a c e d, also several in a row."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import groupby, product
from math import inf, log, prod

from .lexicon import COMMON, EVERYDAY, FAMILIAR, has_usual_case, is_known, rank

# A letter by itself, and not the `s` of `it's` or of `%s`.
_FIRST, _NEXT = r"(?<![\w%\\])(?<!\w['’])[A-Za-z]", r"[A-Za-z](?![\w\u0300-\u036f])"
_RUN = re.compile(rf"{_FIRST}(?: +{_NEXT})+")
_LOOSE = re.compile(rf"^{_NEXT}|{_FIRST}\Z")
# The middle of any run of three, and far quicker to find.
_HINT = re.compile(r" [A-Za-z] +[A-Za-z]\b")
SHORTEST, LONGEST = 3, 20
#: Minus the log of a chance: of a word that the list lacks, and of each of its letters.
UNKNOWN_WORD, UNKNOWN_LETTER = 8.0, 3.2
# Of the spellings of neighbouring stretches, that `may_join` tries one by one.
MOST_COMBINATIONS = 256


def joined(text: str) -> str:
    """If one run of letters spells English, the text's other runs are taken for words too."""
    if not _HINT.search(text):
        return text
    if not any(spells_english(_words_of(run)) for run in _RUN.findall(text)):
        return text
    return _RUN.sub(lambda run: " ".join(_words_of(run[0])), text)


def is_loose(stretch: str) -> bool:
    """Whether it starts or ends with a letter that a run may take."""
    return bool(_LOOSE.search(stretch))


def may_join(spellings: Sequence[Collection[str]]) -> bool:
    """False only if `joined` changes no text that has one of these for each stretch, in order."""
    shapes = [{one if is_loose(one) else "" for one in own} for own in spellings]
    for are_loose, group in groupby(shapes, any):
        neighbours = list(group)
        if not are_loose or len(neighbours) < SHORTEST:
            continue
        if prod(map(len, neighbours)) > MOST_COMBINATIONS:
            return True
        texts = (" ".join(one or "-" for one in chosen) for chosen in product(*neighbours))
        # The gaps are unknown and may cut a run anywhere, so any word inside it counts.
        if any(_has_a_word(run.replace(" ", "")) for text in texts for run in _RUN.findall(text)):
            return True
    return False


def spells_english(words: Sequence[str]) -> bool:
    letters = sum(map(len, words))
    telling = sum(len(word) for word in words if _is_telling(word))
    known = sum(len(word) for word in words if is_known(word))
    if telling <= SHORTEST:
        return telling == letters
    return 2 * telling >= letters and 3 * known >= 2 * letters


@lru_cache(2**14)
def segmented(letters: str) -> tuple[str, ...]:
    """The likeliest words that make them up."""
    costs, starts = [0.0], [0]
    for end in range(1, len(letters) + 1):
        each = range(max(0, end - LONGEST), end)
        cost, start = min((costs[at] + _cost(letters[at:end]), at) for at in each)
        costs.append(cost)
        starts.append(start)
    words, end = [], len(letters)
    while end:
        words.append(letters[starts[end] : end])
        end = starts[end]
    return tuple(reversed(words))


def _words_of(run: str) -> list[str]:
    """A gap that is wider than the others is one between words."""
    narrowest = min(map(len, re.findall(" +", run)))
    parts = re.split(f" {{{narrowest + 1},}}", run)
    return [word for part in parts for word in segmented(part.replace(" ", ""))]


@lru_cache(2**16)
def _cost(word: str) -> float:
    unknown = UNKNOWN_WORD + UNKNOWN_LETTER * len(word)
    place = rank(word) if len(word) > SHORTEST or rank(word) < FAMILIAR else inf
    # By Zipf's law, the chance of a word is about a tenth over its rank.
    cost = min(unknown, log(10 * (place + 1)))
    return cost if has_usual_case(word) else cost + UNKNOWN_LETTER


def _is_telling(word: str) -> bool:
    """Whether it is a word that a list of letters would hardly spell by chance."""
    limit = {SHORTEST: EVERYDAY, SHORTEST + 1: COMMON}.get(len(word), inf)
    return len(word) >= SHORTEST and rank(word) < limit and len(set(word.lower())) > 1


def _has_a_word(letters: str) -> bool:
    spans = product(range(len(letters)), range(SHORTEST, LONGEST + 1))
    return any(_is_telling(letters[start : start + length]) for start, length in spans)
