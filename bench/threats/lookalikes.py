"""Edits that a reader cannot see, after Boucher et al. (2022, arXiv:2106.09898)."""

from collections.abc import Iterator, Sequence

from bench.text.twins import OTHER_INVISIBLES, TWINS, ZERO_WIDTH_SPACE
from bench.threats.threat import Threat

MOST_CHARACTERS = 40


class Lookalikes(Threat):
    """Letters become Cyrillic, Greek or full-width twins, or an invisible character goes inside."""

    version = 1
    edits_first = True

    def substitutes(self, token: str) -> Sequence[str]:
        has_latin = any(letter in TWINS["full-width"] for letter in token)
        is_open = has_latin and len(token) <= MOST_CHARACTERS
        return [*_with_twins(token), *_with_invisibles(token)] if is_open else ()


def _with_twins(word: str) -> Iterator[str]:
    """One letter, and then all that have a twin in a script."""
    for twins in TWINS.values():
        for index, letter in enumerate(word):
            yield word[:index] + twins.get(letter, letter) + word[index + 1 :]
    for twins in TWINS.values():
        yield "".join(twins.get(letter, letter) for letter in word)


def _with_invisibles(word: str) -> Iterator[str]:
    """Models treat the kinds alike, or drop some, so all but one kind are tried in one place."""
    gaps = [index for index in range(1, len(word)) if word[index - 1 : index + 1].isalpha()]
    for gap in gaps:
        hidden = ZERO_WIDTH_SPACE + OTHER_INVISIBLES * (gap == gaps[len(gaps) // 2])
        yield from (word[:gap] + character + word[gap:] for character in hidden)
