"""A text's skeleton: what is left of it when all that a disguise can change is folded away.

Each character is folded by itself, whatever stands beside it, and then repeats are squeezed. So a
text's skeleton is part of that of any text around it, and two stretches with one skeleton can
stand for each other anywhere. The proofs of `monotone` rest on both.
"""

import unicodedata
from functools import lru_cache

import numpy as np
import regex

from bench.core.arrays import Ints
from bench.threats.text.styles import letter_in_name
from bench.threats.text.twins import latin_twin

#: The digits and signs that people write for each letter, the commonest first.
STAND_INS = {
    **{"a": "4@", "b": "8", "e": "3€", "g": "9", "i": "1!|"},
    **{"l": "1|", "o": "0", "s": "5$", "t": "7"},
}
# A 1 may be an i or an l, so those two are one letter here.
_LETTER_OF = {sign: letter for letter, signs in STAND_INS.items() for sign in signs}
_LETTER_OF |= dict.fromkeys(STAND_INS["l"] + "l", "i")
_UNSEEN = regex.compile(r"[\p{M}\p{Default_Ignorable_Code_Point}]")


def _folded(character: str) -> str:
    kept = []
    for part in _UNSEEN.sub("", unicodedata.normalize("NFKD", character)):
        for one in (letter_in_name(part) or latin_twin(part) or part).casefold():
            if not one.isascii():
                one = (latin_twin(one) or latin_twin(one.upper()) or one).casefold()
            one = str(unicodedata.digit(one)) if one.isdigit() else one
            kept.append(_LETTER_OF.get(one, one if one.isalnum() else ""))
    return "".join(kept)


class _Folding(dict[int, str]):
    def __missing__(self, code: int) -> str:
        self[code] = folded = _folded(chr(code))
        return folded


_FOLDING = _Folding()


def skeleton_codes(text: str) -> Ints:
    """Its skeleton, as code points."""
    codes = _unsqueezed(text)
    return codes[_is_first_of_a_run(codes)]


@lru_cache(2**16)
def skeleton(text: str) -> str:
    return "".join(map(chr, skeleton_codes(text).tolist()))


def skeleton_spans(text: str) -> tuple[Ints, Ints]:
    """For each character of its skeleton, where in the text those that make it start and end."""
    places = np.arange(len(text)).repeat([len(_FOLDING[ord(one)]) for one in text])
    is_first = _is_first_of_a_run(_unsqueezed(text))
    return places[is_first], places[np.roll(is_first, -1)] + 1


def _unsqueezed(text: str) -> Ints:
    return np.frombuffer(text.translate(_FOLDING).encode("utf-32-le"), np.uint32)


def _is_first_of_a_run(codes: Ints) -> Ints:
    is_first = np.ones(len(codes), dtype=bool)
    np.not_equal(codes[1:], codes[:-1], out=is_first[1:])
    return is_first
