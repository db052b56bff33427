"""Tokens with their spans, and edits that leave every other character alone."""

import re
from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import normalize

import regex

# An apostrophe or a hyphen between letters joins them: `won't` and `half-baked` are one word.
_LETTERS = r"[\p{L}\p{N}_][\p{L}\p{N}\p{M}_]*"
_WORD = regex.compile(rf"{_LETTERS}(?:['’´\-‐‑\xad]{_LETTERS})*")
_TOKEN = regex.compile(rf"{_WORD.pattern}|\S")
# The same on ASCII text, and three times as fast. To `regex`, \x1c to \x1f are no spaces either.
_ASCII_TOKEN = re.compile(r"\w+(?:['-]\w+)*|\S", re.ASCII)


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


def tokenize(text: str) -> list[Token]:
    matches = (_ASCII_TOKEN if text.isascii() else _TOKEN).finditer(text)
    # Not `Token(...)`, whose constructor is written in Python and would take most of the time.
    return [tuple.__new__(Token, (match.start(), match.end(), match[0])) for match in matches]


def token_texts(text: str) -> list[str]:
    return (_ASCII_TOKEN if text.isascii() else _TOKEN).findall(text)


def fold(token: str) -> str:
    """The form under which vocabularies and synonym tables know a token."""
    return token.lower() if token.isascii() else normalize("NFC", token.lower()).replace("’", "'")


def folded_tokens(text: str) -> list[str]:
    return token_texts(text.lower()) if text.isascii() else list(map(fold, token_texts(text)))


def is_word(text: str) -> bool:
    return _WORD.fullmatch(text) is not None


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
