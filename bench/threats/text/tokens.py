"""Tokens with their spans, and edits that leave every other character alone."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, overload
from unicodedata import normalize

import regex

# An apostrophe or a hyphen between letters joins them: `won't` and `half-baked` are one word.
_LETTERS = r"[\p{L}\p{N}_][\p{L}\p{N}\p{M}_]*"
_WORD = regex.compile(rf"{_LETTERS}(?:['’´\-‐‑\xad]{_LETTERS})*")
_TOKEN = regex.compile(rf"({_WORD.pattern}|\S)")
# The same on ASCII text, and three times as fast. To `regex`, \x1c to \x1f are no spaces either.
_ASCII_TOKEN = re.compile(r"(\w+(?:['-]\w+)*|\S)", re.ASCII)


#: From where to where in a text.
Span = tuple[int, int]


class Token(NamedTuple):
    start: int
    end: int
    text: str


class Swap(NamedTuple):
    """`old`, at `text[start:end]` of the original, becomes `new`."""

    start: int
    end: int
    old: str
    new: str


class Tokens(Sequence[Token]):
    """A text's tokens. Each is made only when asked for, since most work needs just `texts`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._parts = (_ASCII_TOKEN if text.isascii() else _TOKEN).split(text)
        self.texts: list[str] = self._parts[1::2]

    @property
    def gaps(self) -> list[str]:
        """What lies before, between and after them."""
        return self._parts[::2]

    def __len__(self) -> int:
        return len(self.texts)

    def __iter__(self) -> Iterator[Token]:
        return map(Token, *self._spans, self.texts)

    @overload
    def __getitem__(self, index: int) -> Token: ...
    @overload
    def __getitem__(self, index: slice) -> list[Token]: ...
    def __getitem__(self, index: int | slice) -> Token | list[Token]:
        starts, ends = self._spans
        if isinstance(index, slice):
            return list(map(Token, starts[index], ends[index], self.texts[index]))
        return Token(starts[index], ends[index], self.texts[index])

    def spans(self, indices: Iterable[int]) -> list[Span]:
        starts, ends = self._spans
        return [(starts[index], ends[index]) for index in indices]

    def index_at(self, place: int) -> int:
        """Of the token that has this character, or else of the next one, or else of the last."""
        return max(0, min(bisect_right(self._spans[1], place), len(self) - 1))

    @cached_property
    def _spans(self) -> tuple[list[int], list[int]]:
        edges = list(accumulate(map(len, self._parts)))
        return edges[:-1:2], edges[1::2]


def token_texts(text: str) -> list[str]:
    return (_ASCII_TOKEN if text.isascii() else _TOKEN).findall(text)


def fold(token: str) -> str:
    """The form under which vocabularies and synonym tables know a token."""
    return token.lower() if token.isascii() else normalize("NFC", token.lower()).replace("’", "'")


def folded_tokens(text: str) -> list[str]:
    return token_texts(text.lower()) if text.isascii() else list(map(fold, token_texts(text)))


def is_word(text: str) -> bool:
    return _WORD.fullmatch(text) is not None


def space_before(text: str, place: int) -> str:
    """To a tokenizer of word pieces, it belongs to the word at `place`."""
    return " " if text[place - 1 : place] == " " else ""


def match_case(substitute: str, original: str) -> str:
    if original.isupper() and len(original) > 1:
        return substitute.upper()
    if original[0].isupper():
        return substitute[0].upper() + substitute[1:]
    return substitute


def apply_swaps(text: str, swaps: Iterable[Swap]) -> str:
    """`swaps` are in the order of the text."""
    pieces, done = [], 0
    for swap in swaps:
        pieces += [text[done : swap.start], swap.new]
        done = swap.end
    return "".join([*pieces, text[done:]])
