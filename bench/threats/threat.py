"""The threat model: what an attack may do to a text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, compress, count
from operator import ne
from pathlib import Path
from typing import Literal

from pydantic import Field

from bench.core.errors import InputError, shortened
from bench.core.files import users_path
from bench.core.settings import Settings
from bench.data.files.decoding import read_users_file
from bench.text.synonyms import Synonyms
from bench.text.tokens import (
    Swap,
    Tokens,
    fold,
    folded_tokens,
    is_word,
    match_case,
)
from bench.threats.goal import Goal


class ThreatSettings(Settings):
    """What an attack may swap."""

    min_count: int = Field(0, ge=0)
    """Keep only words and substitutes seen this often in training (DNE's code: 3); 0 keeps all."""


class OutsideThreatModel(Exception):
    """The text is no allowed edit of the original. The message quotes neither."""


def parse_max_swaps(value: int | str | None) -> int | str | None:
    """A count, or a share such as `15%`, in one spelling."""
    if value is None:
        return None
    text = shortened(value).replace(" ", "")
    if re.fullmatch(r"\d{1,18}", text) and int(text) >= 1:
        return int(text)
    if re.fullmatch(r"\d+(\.\d+)?%", text) and 0 < float(text[:-1]) <= 100:
        return f"{float(text[:-1]):f}".rstrip("0").rstrip(".") + "%"
    raise InputError(
        f"--max-swaps {shortened(value)} is not allowed. Give a count of at least 1, such as 3, "
        "or a share of the words up to 100%, such as 15%."
    )


def protected_words(given: str | Path | Sequence[str]) -> frozenset[str]:
    """From a file or a list. Each word of a name of several words is protected."""
    if isinstance(given, str | Path):
        lines = read_users_file(users_path(given), "--protect file").splitlines()
        given = [line for line in lines if not line.lstrip().startswith("# ")]
    if words := frozenset(filter(is_word, folded_tokens(" ".join(given)))):
        return words
    raise InputError("--protect has no words. Give one a line.")


class _Options(dict[str, tuple[str, ...]]):
    """For a token: itself, and then what may stand in its place, in its letter case."""

    def __init__(self, synonyms: Synonyms, protected: frozenset[str]) -> None:
        self.synonyms, self.protected = synonyms, protected

    def __missing__(self, token: str) -> tuple[str, ...]:
        words = () if (word := fold(token)) in self.protected else self.synonyms.substitutes(word)
        if words and not token.islower():
            cased = [(match_case(word, token), word) for word in words]
            # Upper case can make another word of it: `maße` would become `MASSE`.
            words = [text for text, word in cased if fold(text) == word and is_word(text)]
        self[token] = options = (token, *words)
        return options


@dataclass(frozen=True)
class Threat:
    synonyms: Synonyms
    max_swaps: int | str | None = None
    max_queries: int | None = None
    #: Folded words that may not be swapped.
    protected: frozenset[str] = frozenset()
    goal: Goal = field(default_factory=Goal)

    @cached_property
    def options(self) -> Mapping[str, tuple[str, ...]]:
        return _Options(self.synonyms, self.protected)

    def substitutes(self, token: str) -> Sequence[str]:
        return self.options[token][1:]

    def swap_limit(self, tokens: Tokens) -> int:
        if isinstance(self.max_swaps, str):
            words = sum(map(is_word, tokens.texts))
            return max(1, int(Fraction(self.max_swaps[:-1]) * words / 100))
        return len(tokens) if self.max_swaps is None else self.max_swaps

    def require_limits(self, original: str, edits: Sequence[Swap]) -> None:
        """What binds an attack that has a threat model of its own, too."""
        if self.max_swaps is not None and len(edits) > self.swap_limit(Tokens(original)):
            raise OutsideThreatModel("it has more swaps than --max-swaps allows")
        for edit in edits:
            if self.protected & (set(folded_tokens(edit.old)) - set(folded_tokens(edit.new))):
                raise OutsideThreatModel("it changes a protected word")

    def swaps_between(self, original: str, edited: str) -> list[Swap]:
        """The swaps that give `edited`, worked out from the two texts alone."""
        before, after = Tokens(original), Tokens(edited)
        if len(before) != len(after):
            raise OutsideThreatModel("it adds or removes tokens")
        changed = compress(count(), map(ne, before.texts, after.texts))
        swaps = [Swap(*before[index], after.texts[index]) for index in changed]
        if any(swap.new not in self.substitutes(swap.old) for swap in swaps):
            raise OutsideThreatModel("it swaps in a word that the table does not allow")
        if before.gaps != after.gaps:
            raise OutsideThreatModel("it changes the spacing")
        if len(swaps) > self.swap_limit(before):
            raise OutsideThreatModel("it has more swaps than --max-swaps allows")
        return swaps


def any_edits(original: str, edited: str) -> list[Swap]:
    """Whatever differs between two texts, as swaps of stretches between their spaces."""
    before, after = (re.split(r"(\s+)", text) for text in (original, edited))
    starts = [0, *accumulate(map(len, before))]
    changes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [
        Swap(starts[first], starts[end], "".join(before[first:end]), "".join(after[low:high]))
        for kind, first, end, low, high in changes
        if kind != "equal"
    ]


class ProtocolSettings(Settings):
    """How a randomised model is attacked."""

    randomised: Literal["stand-in", "published"] = "stand-in"
    """`stand-in` searches without noise and judges on a fresh draw. `published` draws new noise
    for each query and counts any flip, as DNE's code does."""
    checks: int = Field(32, ge=1, le=10_000)
    """Under `stand-in`, the draws of the real model that a flip must survive to end a search."""
