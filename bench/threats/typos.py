"""Misspellings, after Pruthi et al. (2019, ACL P19-1561)."""

from collections.abc import Iterator, Sequence
from typing import Any

import regex

from bench.threats.text.english import common_words, word_list_checksum
from bench.threats.text.tokens import fold, is_word
from bench.threats.threat import Threat

FEWEST_LETTERS, MOST_LETTERS = 4, 40
# Where a character is a syllable or a word, dropping one changes the meaning.
NO_ALPHABET = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]")
_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
# Each row lies a part of a key to the right of the row above it.
_AROUND = ((0, -1), (0, 1), (-1, 0), (-1, 1), (1, -1), (1, 0))
_KEY_AT = {(row, column): key for row, keys in enumerate(_ROWS) for column, key in enumerate(keys)}
NEIGHBOURS = {
    key: "".join(_KEY_AT.get((row + down, column + right), "") for down, right in _AROUND)
    for (row, column), key in _KEY_AT.items()
}
NEIGHBOURS |= {key.upper(): others.upper() for key, others in NEIGHBOURS.items()}


class Typos(Threat):
    """One slip inside a word: two letters swapped, one dropped or doubled, or a nearby key."""

    version = 1
    edits_first = True

    @classmethod
    def resources(cls, settings: Any) -> dict[str, Any]:
        return {"words": word_list_checksum()}

    def substitutes(self, token: str) -> Sequence[str]:
        parts = regex.findall(r"\X", token)  # A letter keeps its accents.
        letters = [index for index, part in enumerate(parts) if part[0].isalpha()]
        if not FEWEST_LETTERS <= len(letters) <= MOST_LETTERS or NO_ALPHABET.search(token):
            return ()
        # Another common word may change the meaning.
        slips, common = _slips(parts, letters[1:-1]), common_words()
        return [typo for typo in slips if is_word(typo) and fold(typo) not in common]


def _slips(parts: list[str], inner: list[int]) -> Iterator[str]:
    for index in inner:
        before, own, after = "".join(parts[:index]), parts[index], "".join(parts[index + 1 :])
        if index + 1 in inner:
            yield before + parts[index + 1] + own + "".join(parts[index + 2 :])
        yield from (before + typed + after for typed in ("", own * 2, *NEIGHBOURS.get(own, "")))
